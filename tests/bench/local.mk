# BENCH_FLAGS goes to the script: make bench BENCH_FLAGS='--rounds 5 run exec'
bench: all
	$(AM_V_at)AGENTBOX=$(abs_builddir)/agentbox $(srcdir)/tests/bench/run $(BENCH_FLAGS)

.PHONY: bench

EXTRA_DIST += tests/bench/floor.c tests/bench/run $(wildcard $(srcdir)/tests/bench/*.py)
