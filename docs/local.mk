man1_MANS = $(wildcard $(srcdir)/docs/*.1)
EXTRA_DIST += $(man1_MANS) $(wildcard $(srcdir)/docs/*.md $(srcdir)/docs/*.svg)
