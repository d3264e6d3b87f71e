"""The monitor beside an engine's container: clocks and the audit log."""
import datetime
import json
import os
import signal
from pathlib import Path

import pytest

from support import cgroups, host, wait_for
from support.runtime import reap
from support.sandbox import (SANITIZED, SPIN, denials, events, helpers, kill_monitor, limit, monitors, status,
                             syscall)
from support.syscalls import ALL_DENIED, let_through
from support.system import deny_signals, is_alive, process_fields, stopped

AWAIT_GO = "until test -e /tmp/go; do sleep 0.01; done"
CAP_KILL = 1 << 5
HAS_CGROUP_KILL = host.CGROUP_V2 or (host.CGROUP_ROOT / "unified/cgroup.procs").exists()
CLOCKS = ["timeout", pytest.param("cpu-time", marks=pytest.mark.cgroups)]


@pytest.fixture
def log(workspace):
    return workspace.new_path("audit")


@pytest.fixture
def audited(hardened, log):
    return hardened.with_settings({"audit": str(log)})


def last_report(log):
    return wait_for(lambda: events(log, "exit"), "the exit event")[-1]["report"]


@pytest.mark.parametrize("settings", [{}, {"hide": ["/etc/group"], "rootfs": "ephemeral"}])
def test_a_container_that_needs_none_gets_none(hardened, bundle, settings):
    assert monitors(hardened.with_settings(settings).start(bundle).id) == []


@pytest.mark.parametrize("setting", [*CLOCKS, "audit"])
def test_there_is_one_and_it_ends_with_its_container(hardened, bundle, log, setting):
    container = hardened.with_settings({setting: str(log) if setting == "audit" else "1h"}).start(bundle)
    container.shell("true")
    [pid] = monitors(bundle.id)
    container.kill("TERM")
    assert container.wait() == 0
    wait_for(lambda: not is_alive(pid), "the monitor to end")


def test_it_ends_with_a_container_that_never_started(audited, bundle, log):
    container = audited.create(bundle)
    [pid] = monitors(bundle.id)
    audited.force_delete(container.id).ok()
    assert not is_alive(pid) and [entry["event"] for entry in events(log)] == ["create", "exit"]


def test_a_failed_create_leaves_none(audited, bundle):
    audited.refusal(bundle.hook("createRuntime", "exit 1"))
    assert monitors(bundle.id) == []


def test_it_is_small_unprivileged_and_out_of_sight(hardened, bundle, log):
    container = hardened.with_settings({"audit": str(log), "timeout": "1h"}).start(bundle)
    container.shell(f"for i in 1 2 3 4 5; do probe syscalls {' '.join(ALL_DENIED)}; done")
    [pid] = monitors(bundle.id)
    facts = status(pid)
    assert {int(facts[name], 16) & ~CAP_KILL for name in ("CapEff", "CapPrm", "CapInh", "CapAmb")} == {0}
    assert facts["NoNewPrivs"] == "1"
    assert SANITIZED or int(facts["RssAnon"].split()[0]) + int(facts["RssShmem"].split()[0]) < 1024
    assert not host.CGROUPS or host.cgroup_directory(pid, "pids") != container.cgroup()
    assert "agentbox" not in container.shell("kill -KILL -1 2>/dev/null; cat /proc/[0-9]*/comm")
    assert is_alive(pid)


def test_it_does_not_hold_the_engines_streams(audited, bundle):
    reader, writer = os.pipe()
    with open(reader) as source:
        audited.create(bundle.shell("exec >&- 2>&-; sleep 1000"), stdout=writer, stderr=writer).start()
        os.close(writer)
        assert audited.workspace.background("cat", stdin=source).wait(60) == 0


def test_the_engine_sees_the_real_init_and_status(audited, bundle):
    container = audited.create(bundle.shell("echo $$; exit 7"))
    assert status(container.pid)["NSpid"].split()[-1] == "1"
    assert (container.start().wait(), container.out) == (7, "1\n")


def test_the_clock_runs_from_start(hardened, new_bundle):
    runtime = hardened.with_settings({"timeout": "0.1s"})
    waiting, started = runtime.create(new_bundle()), runtime.create(new_bundle())
    assert started.start().wait() == -signal.SIGKILL
    assert (waiting.status, started.status) == ("created", "stopped")


@pytest.mark.parametrize("setting", CLOCKS)
def test_a_clock_covers_exec(hardened, bundle, log, setting):
    """Init does nothing, so it is the other process that uses the CPU time."""
    runtime = hardened.with_settings({"audit": str(log)})
    container = runtime.create(bundle.annotate({f"agentbox.{setting}": "0.3s"}))
    pid, _ = container.exec_detached("sh", "-c", f"trap '' TERM; {SPIN}")
    container.start()
    assert (reap(pid), container.wait()) == (-signal.SIGKILL, -signal.SIGKILL)
    report = last_report(log)
    assert (report["error_type"], denials(report)) == (setting.upper().replace("-", "_"), {limit(setting): 1})


@pytest.mark.cgroups
def test_a_paused_container_meets_its_time_limit(hardened, bundle):
    container = hardened.with_settings({"timeout": "0.1s"}).create(bundle)
    with stopped(*monitors(bundle.id)):  # so that even a slow machine is in time to pause it
        container.start()
        hardened("pause", container.id).ok()
    assert container.wait() == -signal.SIGKILL


@pytest.mark.cgroups
@pytest.mark.parametrize("ending", ["sleep 1000", "true"], ids=["at the limit", "with init"])
def test_in_a_shared_pid_namespace_every_process_ends(hardened, bundle, new_bundle, ending):
    first = hardened.start(new_bundle())
    bundle.join(first.pid, "pid").annotate({"agentbox.timeout": "0.3s"})
    second = hardened.create(bundle.shell(f"sleep 1000 & {ending}"))
    directory = second.cgroup()
    assert second.pid in cgroups.members(directory)
    second.start().wait()
    wait_for(lambda: not cgroups.members(directory), "the container to empty")
    assert first.status == "running"


def test_run_is_cut_short_too(hardened, bundle):
    assert hardened.with_settings({"timeout": "0.1s"}).run(bundle).code == 137


def test_sigterm_does_not_end_it(audited, bundle, log):
    container = audited.start(bundle)
    [pid] = monitors(bundle.id)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        os.kill(pid, number)
    assert container.shell("probe syscalls bpf") == "EPERM\n" and events(log, "denial")


@pytest.mark.parametrize("kind, pod, exempt", [("sandbox", None, True), ("sandbox", "forged", False),
                                               ("container", None, False)])
def test_only_a_pause_container_is_exempt_from_time_limits(hardened, bundle, new_bundle, kind, pod, exempt):
    runtime = hardened.with_settings({"timeout": "0.1s"})
    bundle.annotate({"io.kubernetes.cri.container-type": kind,
                     "io.kubernetes.cri.sandbox-id": pod or bundle.id})
    container = runtime.create(bundle).start()
    runtime.run(new_bundle())
    if exempt:
        assert container.shell("probe syscalls bpf; probe open c /new") == "EPERM\nEROFS\n"
    else:
        assert container.wait() == -signal.SIGKILL


@pytest.mark.parametrize("key, value", [("timeout", "2h"), ("timeout", "none"), ("audit", "/tmp/log"),
                                        ("audit", "none"), ("hide", "none"), ("rootfs", "ephemeral")])
def test_an_annotation_cannot_loosen(hardened, bundle, log, key, value):
    runtime = hardened.with_settings({"timeout": "1h", "audit": str(log), "hide": ["/etc/group"]})
    assert key in runtime.refusal(bundle.annotate({f"agentbox.{key}": value}))


def test_without_it_denied_calls_stay_denied(audited, bundle):
    script = f"{AWAIT_GO}; probe syscalls {' '.join(ALL_DENIED)}"
    container = audited.start(bundle.shell(script))
    kill_monitor(bundle.id)
    assert let_through(ALL_DENIED, container.exec("probe", "syscalls", *ALL_DENIED).ok()) == {}
    Path(f"/proc/{container.pid}/root/tmp/go").touch()
    assert container.wait() == 0
    assert set(let_through(ALL_DENIED, container.out).values()) == {"ENOSYS"}


def test_without_it_a_container_does_not_start(audited, bundle):
    container = audited.create(bundle.command("echo", "ran"))
    kill_monitor(bundle.id)
    assert "monitor" in audited("start", bundle.id).error() and container.out == ""


@pytest.mark.parametrize("setting", CLOCKS)
@pytest.mark.parametrize("paused", [False, pytest.param(True, marks=pytest.mark.cgroups)])
def test_without_it_a_container_with_a_time_limit_ends(hardened, bundle, log, setting, paused):
    container = hardened.with_settings({setting: "1h", "audit": str(log)}).start(bundle)
    if paused:
        hardened("pause", bundle.id).ok()
    kill_monitor(bundle.id)
    assert container.wait() == -signal.SIGKILL
    assert wait_for(lambda: events(log, "warning"), "the warning")[0]["kind"] == "monitor-died"


def test_a_kill_aimed_at_its_name_or_group_spares_the_watchdog(hardened, bundle):
    container = hardened.with_settings({"timeout": "1h"}).start(bundle)
    [monitor], [watchdog] = monitors(bundle.id), wait_for(lambda: helpers("wdog", bundle.id), "the watchdog")
    assert "monitor" not in Path(f"/proc/{watchdog}/cmdline").read_text()
    wait_for(lambda: os.getpgid(watchdog) != monitor, "its own group")
    os.killpg(monitor, signal.SIGKILL)
    assert container.wait() == -signal.SIGKILL


def test_a_watchdog_that_dies_is_replaced(hardened, bundle):
    container = hardened.with_settings({"timeout": "1h"}).start(bundle)
    [first] = wait_for(lambda: helpers("wdog", bundle.id), "the watchdog")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: set(helpers("wdog", bundle.id)) - {first}, "another watchdog")
    assert container.status == "running"
    kill_monitor(bundle.id)
    assert container.wait() == -signal.SIGKILL


@pytest.mark.root
@pytest.mark.skipif(not HAS_CGROUP_KILL, reason="needs a cgroup v2 tree")
@pytest.mark.parametrize("by", ["timeout", "kill", "delete"])
def test_where_signals_are_denied_the_cgroup_ends_it(hardened, bundle, log, by):
    runtime = hardened.with_settings({"timeout": "0.1s" if by == "timeout" else "1h", "audit": str(log)})
    container = runtime.create(bundle, preexec_fn=deny_signals).start()
    if by != "timeout":
        words = ("kill", bundle.id, "KILL") if by == "kill" else ("delete", "--force", bundle.id)
        runtime(*words, preexec_fn=deny_signals).ok()
    assert container.wait() == -signal.SIGKILL
    assert last_report(log)["error_type"] == ("TIMEOUT" if by == "timeout" else None)


@pytest.mark.root
def test_a_kill_that_failed_is_not_reported_as_done(hardened, bundle, log):
    runtime = hardened.using(flags=("--cgroup-manager=disabled",)).with_settings(
        {"timeout": "0.1s", "audit": str(log), "pids": "none"})
    container = runtime.create(bundle, preexec_fn=deny_signals).start()
    [warning] = wait_for(lambda: events(log, "warning"), "the warning")
    assert (warning["kind"], container.status, events(log, "denial")) == ("kill-failed", "running", [])
    assert "permission denied" in runtime("kill", bundle.id, "KILL", preexec_fn=deny_signals).error()
    container.expect("ready")
    container.kill("TERM")
    assert container.wait() == 0
    report = last_report(log)
    assert (report["error_type"], [each["kind"] for each in report["warnings"]]) == (None, ["kill-failed"])


@pytest.mark.isolated
@pytest.mark.root
def test_a_process_that_gets_its_pid_is_left_alone(audited, bundle, workspace):
    call = audited.spawn_run(bundle)
    call.expect("ready")
    [pid] = monitors(bundle.id)
    kill_monitor(bundle.id)
    wait_for(lambda: not process_fields(pid), "`run` to reap it")

    def take_its_pid():
        Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
        process = workspace.background("sleep", "1000")
        return process.pid == pid and process

    bystander = wait_for(take_its_pid, "the pid to be free")
    call.process.terminate()
    call.wait().ok()
    bystander.terminate()
    assert bystander.wait() == -signal.SIGTERM


def test_a_signal_never_lets_a_denied_call_through(audited, bundle):
    outcomes = audited.run(bundle.command("probe", "interrupted", "2000")).ok().split()
    assert set(outcomes) - {"EINTR"} == {"EPERM"}


def test_allowed_calls_do_not_wait_for_it(audited, bundle):
    container = audited.start(bundle.shell(f"{AWAIT_GO}; probe syscalls clone3"))
    with stopped(*monitors(bundle.id)):
        wait_for(lambda: Path(f"/proc/{container.pid}/comm").read_text() == "sh\n", "the shell")
        Path(f"/proc/{container.pid}/root/tmp/go").touch()
        assert (container.wait(), container.out) == (0, "ENOSYS\n")


def test_the_audit_log_tells_a_containers_life(audited, bundle, log):
    secret = "not-for-the-log"
    bundle.process["env"].append(f"TOKEN={secret}")
    container = audited.start(bundle.shell("probe syscalls bpf; exec probe pause"))
    container.expect("ready")
    result = container.exec("probe", "syscalls", "keyctl", 'a "b"\n', flags=("--env", f"OTHER={secret}"))
    container.kill("TERM")
    container.wait()
    report = last_report(log)
    create, _, _, executed, _, ended, _ = entries = events(log)
    assert [entry["event"] for entry in entries] == ["create", "start", "denial", "exec", "denial",
                                                     "exec-exit", "exit"]
    assert {entry["id"] for entry in entries} == {bundle.id}
    assert all(datetime.datetime.strptime(entry["time"][:19], "%Y-%m-%dT%H:%M:%S") for entry in entries)
    assert create["changes"] == json.loads(audited("explain", "--json", bundle.id).ok())["changes"]
    assert executed["args"] == ["probe", "syscalls", "keyctl", 'a "b"\n']
    assert denials(report) == {syscall("bpf"): 1, syscall("keyctl"): 1}
    assert (ended["pid"], ended["exit_code"]) == (executed["pid"], result.code)
    assert report["exit_code"] == (0 if host.PIDFD_TELLS_STATUS else None)
    assert not {"stdout", "stderr"} & report.keys()
    assert secret not in log.read_text() and log.stat().st_mode & 0o777 == 0o600


def test_a_create_that_did_not_happen_is_not_logged(audited, bundle, new_bundle, log):
    audited.refusal(new_bundle().hook("createRuntime", "exit 1"))
    audited.refusal(new_bundle("missing"))
    container = audited.start(bundle)
    assert "already exists" in audited.try_create(bundle).error()
    assert "already exists" in audited.try_create(bundle.grant("CAP_SYS_MODULE")).error()
    assert "not found" in container.exec("missing").error()
    assert [(entry["id"], entry["event"]) for entry in events(log)] == [
        (bundle.id, "create"), (bundle.id, "start")]


def test_a_refusal_is_logged(audited, bundle, log):
    audited.refusal(bundle.grant("CAP_SYS_MODULE"))
    assert [(entry["event"], entry["refused"]) for entry in events(log)] == [("create", True)]


@pytest.mark.cgroups
def test_changes_to_a_running_container_are_logged(audited, bundle, log):
    audited.start(bundle)
    audited("update", "--pids-limit", "77", bundle.id).ok()
    audited("update", "--cpu-rt-runtime", "1000", bundle.id).error()
    for command in ("pause", "resume"):
        audited(command, bundle.id).ok()
        audited(command, bundle.id).error()
    assert [entry["event"] for entry in events(log)] == ["create", "start", "update", "pause", "resume"]
    assert events(log, "update")[0]["resources"]["pids"] == {"limit": 77}


def test_the_end_of_each_exec_is_logged(audited, bundle, log):
    container = audited.start(bundle)
    assert container.exec("sh", "-c", "exit 3").code == 3
    pid, _ = container.exec_detached("sh", "-c", "exit 4")
    assert reap(pid) == 4
    wait_for(lambda: len(events(log, "exec-exit")) == 2, "both ends")
    assert [(entry["pid"], entry["exit_code"]) for entry in events(log, "exec-exit")] == [
        (events(log, "exec")[0]["pid"], 3), (pid, 4 if host.PIDFD_TELLS_STATUS else None)]


def test_run_logs_the_exit_status_and_appends(audited, new_bundle, log):
    for code in (0, 7):
        audited.run(new_bundle().shell(f"exit {code}"))
    assert [entry["report"]["exit_code"] for entry in events(log, "exit")] == [0, 7]


def test_repeats_are_counted_not_logged(audited, bundle, log):
    audited.run(bundle.command("probe", "syscalls", *["bpf"] * 150)).ok()
    assert [entry["count"] for entry in events(log, "denial")] == [1, 10, 100]
    assert denials(last_report(log)) == {syscall("bpf"): 150}


def test_a_call_that_both_filters_deny_is_seen(audited, bundle, log):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                               "syscalls": [{"names": ["bpf", "getpriority"], "action": "SCMP_ACT_ERRNO"}]}
    assert audited.run(bundle.command("probe", "syscalls", "bpf", "getpriority")).ok() == "EPERM\nEPERM\n"
    assert denials(last_report(log)) == {syscall("bpf"): 1}


@pytest.mark.cgroups
def test_limits_that_an_exec_meets_are_logged(hardened, bundle, log):
    container = hardened.with_settings({"audit": str(log), "pids": 10, "memory": "48m"}).start(bundle)
    container.exec("probe", "forks", "20")
    container.exec("probe", "eat", "256")
    wait_for(lambda: {entry["name"] for entry in events(log, "denial")} == {"pids", "memory"}, "both limits")


def test_a_log_that_cannot_be_written_stops_the_container(hardened, bundle, workspace):
    directory = workspace.directory(victim="")
    (directory / "link").symlink_to("victim")
    for path in (directory / "missing/log", directory / "link", directory, "/dev/full"):
        assert "audit log" in hardened.with_settings({"audit": str(path)}).refusal(bundle)
    assert (directory / "victim").read_text() == ""


@pytest.mark.skipif(not host.ISOLATED, reason="needs a /run with no journald")
def test_an_absent_journal_stops_the_container(hardened, bundle):
    assert "journal" in hardened.with_settings({"audit": "journal"}).refusal(bundle)
