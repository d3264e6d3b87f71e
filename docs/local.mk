dist_man_MANS = docs/agentbox.1 docs/agentbox-profile.5
EXTRA_DIST += $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
