bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_bashcompletion_DATA = contrib/completions/bash/agentbox
dist_zshcompletion_DATA = contrib/completions/zsh/_agentbox

EXTRA_DIST += \
	contrib/bootstrap \
	contrib/debian \
	contrib/examples \
	$(wildcard $(srcdir)/contrib/kubernetes/*) \
	contrib/rpm/agentbox.spec \
	tests/packaging/run

check-packaging:
	$(AM_V_at)$(srcdir)/tests/packaging/run

.PHONY: check-packaging
