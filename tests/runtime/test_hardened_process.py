"""Privilege, limits and system calls under a hardened profile."""
import errno
import json
import resource
import signal
import subprocess

import pytest

from support import Facts, host, microvm
from support.gvisor import host_tasks
from support.settings import UNDER_GVISOR, UNDER_MICROVM, UNDER_OWN_KERNEL
from support.syscalls import ABSENT, ALL_DENIED, DEBUGGING, EVERYDAY, X86_64, let_through, outcomes

MIB = 1 << 20
MEMORY_FILE = "memory.max" if host.CGROUP_V2 else "memory.limit_in_bytes"
LITTLE_MEMORY = 400 if UNDER_MICROVM else 32  # MiB


@pytest.fixture
def strict(hardened):
    if not (host.CGROUPS and host.MANY_IDS):
        pytest.skip("needs cgroups and more than one id")
    return hardened.using(profile="strict")


def limits(container):
    pids = int((container.cgroup() / "pids.max").read_text())
    if UNDER_GVISOR:
        tasks, pids = pids, container.facts().rlimits[resource.RLIMIT_NPROC][1]
        assert tasks == host_tasks(pids)
    elif UNDER_MICROVM:  # the guest shows no cgroup; test_forking_stops_at_the_pids_limit meets this number
        assert pids == microvm.HOST_TASKS
        pids = json.loads((container.runtime.root / container.id / "policy.json").read_text())["wallPids"]
    return pids, int((container.cgroup("memory") / MEMORY_FILE).read_text()) // MIB


def test_no_capabilities_and_no_new_privileges(hardened, bundle, every_way):
    bundle.process["capabilities"].update(inheritable=["CAP_KILL"], ambient=["CAP_KILL"])
    facts = every_way.facts(hardened, bundle)
    assert set(facts.capabilities.values()) == {0}
    assert (facts.uid, facts.status["NoNewPrivs"], facts.status["Seccomp"]) == (0, "1", "2")


def test_listed_capabilities_are_kept_but_not_added(hardened, bundle, inside):
    facts = inside.facts(hardened.with_settings({"capabilities": ["CAP_CHOWN", "CAP_SYS_PTRACE"]}), bundle)
    assert facts.capabilities == {"CapBnd": 1, "CapPrm": 1, "CapEff": 1, "CapInh": 0, "CapAmb": 0}


def test_uts_and_cgroup_namespaces_are_added(hardened, bundle, inside):
    del bundle.without_namespace("uts").without_namespace("cgroup").config["hostname"]
    found = inside.facts(hardened, bundle).namespaces
    assert all(found[name] != host.namespace("self", name) for name in ("uts", "cgroup"))


def test_strict_runs_root_as_nobody(strict, bundle, every_way):
    bundle.process["user"]["additionalGids"] = [0]
    facts = Facts(every_way.shell(strict, bundle, "touch ~/file; probe facts"))
    assert (facts.uid, facts.gid) == (65534, 65534) and 0 not in facts.groups


def test_strict_leaves_other_users_and_holds_exec(strict, bundle):
    bundle.process["user"] = {"uid": 1000, "gid": 1000}
    container = strict.start(bundle)
    assert (container.facts().uid, container.facts("--user", "0:0").uid) == (1000, 65534)


def test_exec_is_held_to_the_profile_saved_at_create(runtime, hardened, bundle):
    container = hardened.start(bundle)
    container.runtime = runtime
    assert container.facts().capabilities["CapBnd"] == 0
    result = container.exec("true", flags=("--cap", "CAP_SYS_ADMIN"))
    assert "CAP_SYS_ADMIN" in result.error() and '"capabilities"' in result.err


def test_forking_stops_at_the_pids_limit(hardened, bundle, every_way):
    bundle.annotate({"agentbox.pids": "20"})
    others = 2 if every_way.way.startswith("exec") else 1  # the probe, and init if that is not the probe
    assert every_way(hardened, bundle, "probe", "forks", 99).ok() == f"{20 - others} EAGAIN\n"


@pytest.mark.cgroups
@pytest.mark.parametrize("given", [None, 0, -1])
def test_limits_that_are_not_finite_are_filled_in(hardened, bundle, given):
    bundle.resources.update(pids=None if given is None else {"limit": given}, memory={"limit": given})
    assert limits(hardened.start(bundle)) == (1024, 4096)


def test_only_a_ceiling_caps_the_configs_limits(hardened, strict, new_bundle):
    def started(runtime, pids, memory):
        bundle = new_bundle()
        bundle.resources.update(pids={"limit": pids}, memory={"limit": memory * MIB})
        return limits(runtime.start(bundle))

    assert started(hardened, 5000, 8192) == (5000, 8192)
    assert started(strict, 5000, 8192) == (128, 512)
    assert started(strict, 50, 400) == (50, 400)


@pytest.mark.cgroups
def test_the_memory_limit_kills(hardened, bundle):
    bundle.annotate({"agentbox.memory": f"{LITTLE_MEMORY}MiB"})
    assert hardened.run(bundle.command("probe", "eat", "8")).ok() == "OK\n"
    assert hardened.run(bundle.command("probe", "eat", str(2 * LITTLE_MEMORY))).code == 128 + signal.SIGKILL


@pytest.mark.cgroup_v2
def test_unified_does_not_lead_round_a_ceiling(strict, bundle):
    bundle.resources["unified"] = {"pids.max": "max", "memory.max": "max", "memory.swap.max": "max"}
    container = strict.start(bundle)
    assert limits(container) == (128, 512)
    assert (container.cgroup() / "memory.swap.max").read_text() == "0\n"


def test_strict_has_one_cpu_and_no_swap(strict, bundle):
    container = strict.start(bundle)
    if host.CGROUP_V2:
        quota, period = (container.cgroup() / "cpu.max").read_text().split()
        swap, none = container.cgroup() / "memory.swap.max", 0
    else:
        quota, period = ((container.cgroup("cpu") / f"cpu.cfs_{name}_us").read_text()
                         for name in ("quota", "period"))
        swap, none = container.cgroup("memory") / "memory.memsw.limit_in_bytes", 512 * MIB
    assert quota == period
    if not swap.exists():
        pytest.skip("needs a kernel that counts swap")
    assert int(swap.read_text()) == none


def test_update_is_held_to_the_profile(strict, bundle):
    container = strict.start(bundle)
    strict("update", "--pids-limit", "-1", "--memory", str(8192 * MIB), "--memory-swap", "-1", bundle.id).ok()
    assert limits(container) == (128, 512)
    if UNDER_OWN_KERNEL:
        assert "make a new container" in strict("update", "--pids-limit", "50", bundle.id).error()
        return
    strict("update", "--pids-limit", "50", bundle.id).ok()
    assert limits(container) == (50, 512)


@pytest.mark.root
def test_a_limit_that_cannot_be_enforced_names_its_setting(hardened, bundle):
    without_cgroups = hardened.using(flags=("--cgroup-manager=disabled",))
    assert '"pids"' in without_cgroups.refusal(bundle)
    assert without_cgroups.with_settings({"pids": "none"}).run(bundle.command("echo", "ran")).ok() == "ran\n"
    assert '"memory"' in without_cgroups.with_settings({"pids": "none", "limits": "ceiling"}).refusal(bundle)


def test_denied_calls(hardened, bundle, every_way):
    assert let_through(ALL_DENIED, every_way(hardened, bundle, "probe", "syscalls", *ALL_DENIED).ok()) == {}


@pytest.mark.root
@pytest.mark.not_under("userns=private", reason="it needs capabilities on the host")
def test_it_is_the_filter_that_denies_them(hardened, bundle):
    capabilities = ["CAP_SYS_ADMIN", "CAP_SYS_MODULE", "CAP_DAC_READ_SEARCH", "CAP_SYS_PTRACE"]
    bundle.grant(*capabilities).command("probe", "syscalls", *ALL_DENIED)
    unfiltered = hardened.with_settings({"capabilities": capabilities, "seccomp": "engine"}).run(bundle).ok()
    keyrings = ["add_key,1", "request_key,1"] if UNDER_GVISOR else []  # it denies these itself
    assert list(let_through(ALL_DENIED, unfiltered)) == [call for call in ALL_DENIED if call not in keyrings]
    filtered = hardened.with_settings({"capabilities": capabilities}).run(bundle).ok()
    assert let_through(ALL_DENIED, filtered) == {}


def test_absent_and_everyday_calls(hardened, bundle, inside):
    expected = dict.fromkeys(ABSENT, "ENOSYS") | dict.fromkeys(EVERYDAY + DEBUGGING, "OK")
    if UNDER_GVISOR:
        expected["personality,0x0040000"] = "EINVAL"  # it cannot turn address randomization off
    assert outcomes([*expected], inside(hardened, bundle, "probe", "syscalls", *expected).ok()) == expected


def test_strict_also_denies_debugging(strict, bundle, inside):
    calls = [*ALL_DENIED, *DEBUGGING, *EVERYDAY]
    output = inside(strict, bundle, "probe", "syscalls", *calls).ok()
    assert let_through(calls, output) == dict.fromkeys(EVERYDAY, "OK")


@pytest.mark.skipif(not X86_64, reason="needs x86-64")
def test_foreign_abis_are_denied_even_if_the_engine_allows_them(hardened, bundle, workspace):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                               "architectures": ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"]}
    output = hardened.run(bundle.command("probe", "syscalls", "i386_getpid", 1 << 30 | 39)).ok()
    # Where the kernel has no 32-bit entry point, the call faults before any filter sees it.
    on_host = subprocess.run([workspace.probe, "syscalls", "i386_getpid"], check=True, capture_output=True)
    assert output.split() == [{b"OK\n": "ENOSYS", b"SIGSEGV\n": "SIGSEGV"}[on_host.stdout], "ENOSYS"]


def test_both_filters_hold_and_ours_gives_the_errno(hardened, bundle, inside):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["getpriority", "clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.EXDEV}]}
    result = inside(hardened, bundle, "probe", "syscalls", "getpriority", "clone3", "bpf,9999")
    assert result.ok().split() == ["EXDEV", "ENOSYS", "EPERM"]


def test_an_engine_filter_that_denies_seccomp_does_not_keep_ours_out(hardened, bundle):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["seccomp", "prctl"], "action": "SCMP_ACT_ERRNO"}]}
    assert hardened.run(bundle.command("probe", "syscalls", "keyctl,9999")).ok() == "EPERM\n"


def test_allow_syscalls_lifts_only_our_denials(hardened, bundle):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["add_key"], "action": "SCMP_ACT_ERRNO"}]}
    looser = hardened.with_settings({"allow-syscalls": ["setns", "add_key", "seccomp"]})
    bundle.command("probe", "syscalls", "setns,-1", "add_key,1", "keyctl,9999", "seccomp,1,8,1")
    assert looser.run(bundle).ok().split() == ["EBADF", "EPERM", "EPERM", "EPERM"]
