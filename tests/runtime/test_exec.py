"""exec. What it shares with init is tested for both, by subject."""
import os
import signal

import pytest

from support import Facts, host
from support.runtime import reap
from support.system import process_fields


@pytest.fixture
def container(runtime, bundle):
    return runtime.start(bundle)


def test_the_streams_and_the_exit_status_pass(container):
    result = container.exec("sh", "-c", "cat; echo err >&2; exit 9", input="in\n")
    assert (result.code, result.out, result.err) == (9, "in\n", "err\n")
    assert container.exec("sh", "-c", "kill -KILL $$").code == 137


def test_options_end_at_the_id(container):
    assert container.exec("echo", "--detach", "-u", "1").ok() == "--detach -u 1\n"


def test_it_enters_every_namespace(runtime, bundle):
    container = runtime.start(bundle.user_namespace().namespace("time"))
    facts = container.facts()
    assert facts.namespaces == {name: host.namespace(container.pid, name) for name in facts.namespaces}
    assert all(inode != host.namespace("self", name) for name, inode in facts.namespaces.items())
    assert facts.pid > 1 and facts.fds == [0, 1, 2]


def test_a_detached_process_is_the_callers_child_in_inits_cgroups(container):
    pid, call = container.exec_detached("probe", "pause")
    call.expect("ready")
    assert int(process_fields(pid)[1]) == os.getpid()
    with open(f"/proc/{pid}/cgroup") as theirs, open(f"/proc/{container.pid}/cgroup") as inits:
        assert theirs.read() == inits.read()
    os.kill(pid, signal.SIGKILL)
    assert reap(pid) == -signal.SIGKILL


def test_signals_are_forwarded(runtime, container):
    call = runtime.spawn("exec", container.id, "probe", "pause")
    call.expect("ready")
    call.process.terminate()
    assert call.wait().ok() == "ready\nsignal 15\n"
    assert container.out == "ready\n"


def test_flags_change_inits_process(runtime, bundle):
    bundle.process["env"] += ["KEPT=1", "CHANGED=old"]
    facts = runtime.start(bundle).facts("--cwd", "/etc", "-e", "CHANGED=new", "-e=ADDED=a,b=c",
                                        "--no-new-privs")
    assert (facts.cwd, facts.status["NoNewPrivs"]) == ("/etc", "1")
    assert facts.env == {"PATH": "/bin", "HOME": "/root", "KEPT": "1", "CHANGED": "new", "ADDED": "a,b=c"}
    assert len(facts.environ) == len(facts.env)


@pytest.mark.many_ids
def test_user_and_groups(container):
    facts = container.facts("--user", "1000:2000", "-g", "7", "-g", "8")
    assert (facts.uid, facts.gid, facts.groups, facts.env["HOME"]) == (1000, 2000, [7, 8], "/home/user")


def test_cap_adds_a_capability(container):
    before, after = container.facts().capabilities, container.facts("--cap", "CAP_SYS_PTRACE").capabilities
    assert {name: after[name] ^ before[name] for name in before} == {
        "CapInh": 0, "CapAmb": 0, "CapPrm": 1 << 19, "CapEff": 1 << 19, "CapBnd": 1 << 19}


def test_a_process_file_replaces_inits_process(container):
    facts = Facts(container.exec_process("/bin/probe", "facts", cwd="/var", env=["ONLY=this"]).ok())
    assert (facts.cwd, facts.env) == ("/var", {"ONLY": "this", "HOME": "/root"})


def test_a_process_file_without_capabilities_gets_inits(container):
    facts = Facts(container.exec_process("probe", "facts", capabilities=None).ok())
    assert facts.capabilities == container.facts().capabilities


def test_a_failure_exits_255_and_writes_no_pid_file(container, workspace):
    pid_file = workspace.path / "exec.pid"
    for args, flags in [(["/missing"], ()), (["true"], ("--cwd", "/missing")), ([], ()),
                        ([], ("--process", workspace.path / "missing"))]:
        result = container.exec(*args, flags=("--detach", "--pid-file", pid_file, *flags))
        assert result.error() and result.code == 255 and not pid_file.exists()
    assert container.status == "running"


def test_an_unknown_or_stopped_container(runtime, container):
    assert "container does not exist" in runtime("exec", "unknown", "true").error()
    assert "cannot exec in a stopped container" in container.stop().exec("true").error()


def test_a_created_container_can_be_entered_and_stays_created(runtime, bundle):
    container = runtime.create(bundle)
    assert container.exec("hostname").ok() == "box\n"
    assert container.status == "created"


@pytest.mark.cgroups
def test_a_paused_container(runtime, container):
    runtime("pause", container.id).ok()
    assert "cannot exec in a paused container" in container.exec("true").error()
    call = runtime.spawn("exec", "--ignore-paused", container.id, "echo", "thawed")
    runtime("resume", container.id).ok()
    assert call.wait().ok() == "thawed\n"


@pytest.mark.root
@pytest.mark.parametrize("value", [pytest.param("child", marks=pytest.mark.cgroup_v2),
                                   pytest.param("pids:child", marks=pytest.mark.cgroup_v1)])
def test_cgroup_selects_a_child_cgroup(container, value):
    container.exec("true", flags=("--cgroup", value)).error()
    (container.cgroup() / "child").mkdir()
    pid, _ = container.exec_detached("probe", "pause", flags=("--cgroup", value))
    assert host.cgroup_directory(pid, "pids") == container.cgroup() / "child"
    if not host.CGROUP_V2:
        assert host.cgroup_directory(pid, "memory") == container.cgroup("memory")


def test_several_at_once(runtime, container):
    calls = [runtime.spawn("exec", container.id, "echo", number) for number in range(6)]
    assert [int(call.wait().ok()) for call in calls] == list(range(6))
