# Static, to run in any root, and so without sanitizers.
check_PROGRAMS += tests/probe/probe
tests_probe_probe_SOURCES = \
	tests/probe/facts.c \
	tests/probe/main.c tests/probe/probe.h \
	tests/probe/syscalls.c
tests_probe_probe_CFLAGS = -std=gnu11 $(WARNING_CFLAGS)
tests_probe_probe_LDFLAGS = -static
tests_probe_probe_LDADD =

# `make check` runs the unit tests, then the black-box suite unless UNIT_ONLY=1 is given, also to distcheck.
# PYTEST_FLAGS goes to pytest: make check-runtime PYTEST_FLAGS='-k mounts'
RUN_SUITE = AGENTBOX=$(abs_builddir)/agentbox $(srcdir)/tests/run

check-local: check-TESTS
	$(AM_V_at)test -n "$(UNIT_ONLY)" || $(RUN_SUITE) runtime $(PYTEST_FLAGS)

check-runtime check-rootless check-engines check-clients check-upgrade: all tests/probe/probe
	$(AM_V_at)$(RUN_SUITE) $(@:check-%=%) $(PYTEST_FLAGS)

# The threat model's promises and the agent workloads, under each of WALLS: make check-walls WALLS=userns=host
WALLS = userns=private userns=host
WALL_RUNTIME_TESTS = test_hardened_files.py test_hardened_network.py test_hardened_process.py \
	test_hardened_reach.py test_hardened_refusals.py test_promises.py test_scratch.py test_setuid.py \
	test_own_files.py
WALL_ENGINE_TESTS = test_agent_work.py

# The workloads keep one processor busy, so they run beside the rest.
check-walls: all tests/probe/probe
	$(AM_V_at)status=0; for wall in $(WALLS); do \
		echo "Under $$wall:"; export AGENTBOX_TEST_SETTINGS=$$wall; \
		AGENTBOX_TEST_FILES='$(WALL_ENGINE_TESTS)' $(RUN_SUITE) engines $(PYTEST_FLAGS) >walls.log 2>&1 & \
		AGENTBOX_TEST_FILES='$(WALL_RUNTIME_TESTS)' $(RUN_SUITE) runtime $(PYTEST_FLAGS) || status=1; \
		wait $$! || status=1; cat walls.log; \
	done; rm -f walls.log; exit $$status

# gVisor is slow, so it gets a sample of the same tests. `make check-gvisor GVISOR_SAMPLE=` runs them all.
GVISOR_SAMPLE = test_under_an_engine[agent] or test_in_a_sandbox[system-strict] \
	or test_only_the_scratch_directories_are_writable[run] or test_a_network_wired_after_create[False-start] \
	or test_a_pods_containers_meet_on_localhost_only[start] or test_work[c] or test_work[git]

check-gvisor: all tests/probe/probe
	$(AM_V_at)test -n "$$AGENTBOX_TEST_GVISOR" || AGENTBOX_TEST_GVISOR=$$($(srcdir)/tests/gvisor/install-engine) || exit; \
	export AGENTBOX_TEST_GVISOR AGENTBOX_TEST_SETTINGS=isolation=gvisor; status=0; echo "Under isolation=gvisor:"; \
	for suite in runtime rootless; do \
		AGENTBOX_TEST_FILES='$(WALL_RUNTIME_TESTS)' $(RUN_SUITE) $$suite -k '$(GVISOR_SAMPLE)' $(PYTEST_FLAGS) || status=1; \
	done; \
	AGENTBOX_TEST_FILES='$(WALL_ENGINE_TESTS)' $(RUN_SUITE) engines -k '$(GVISOR_SAMPLE)' $(PYTEST_FLAGS) && exit $$status

# Each boot takes seconds on an emulated processor, so the promises get a sample here too.
MICROVM_SAMPLE = test_under_an_engine[agent] or test_only_the_scratch_directories_are_writable[run] or \
	test_forking_stops_at_the_pids_limit[run] or test_the_default_still_denies_it or \
	test_a_network_wired_by_a_hook[start]

check-microvm: all tests/probe/probe
	$(AM_V_at)test -n "$$AGENTBOX_TEST_KERNELS" || AGENTBOX_TEST_KERNELS=$$($(srcdir)/tests/microvm/install-kernels) || exit; \
	export AGENTBOX_TEST_KERNELS AGENTBOX_TEST_DEADLINE=150; status=0; echo "Under isolation=microvm:"; \
	AGENTBOX_TEST_FILES=test_microvm.py $(RUN_SUITE) runtime $(PYTEST_FLAGS) || status=1; \
	AGENTBOX_TEST_FILES=test_docker_microvm.py $(RUN_SUITE) engines $(PYTEST_FLAGS) >microvm.log 2>&1 & \
	AGENTBOX_TEST_FILES=test_microvm.py $(RUN_SUITE) rootless -k 'test_a_box or c_build' $(PYTEST_FLAGS) || status=1; \
	AGENTBOX_TEST_SETTINGS=isolation=microvm AGENTBOX_TEST_FILES='$(WALL_RUNTIME_TESTS)' \
		$(RUN_SUITE) runtime -k '$(MICROVM_SAMPLE)' $(PYTEST_FLAGS) || status=1; \
	wait $$! || status=1; cat microvm.log; rm -f microvm.log; exit $$status

.PHONY: check-gvisor check-microvm check-runtime check-rootless check-engines check-clients check-upgrade check-walls

EXTRA_DIST += \
	tests/conftest.py tests/engines/debian-root tests/engines/small-images tests/isolated tests/pytest.ini \
	tests/clients/conftest.py tests/clients/install-modules $(wildcard $(srcdir)/tests/clients/*/*.*) \
	tests/gvisor/install-engine tests/microvm/install-kernels tests/wasm/install-engine tests/wasm/module.c \
	tests/run tests/upgrade/build-releases $(wildcard $(srcdir)/tests/engines/images/*.*) \
	$(wildcard $(addprefix $(srcdir)/tests/,engines/*.py engines/work/*.sh runtime/*.py support/*.py upgrade/*.py))
