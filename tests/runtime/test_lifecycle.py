"""create, start, run, state, kill, pause, resume and delete."""
import os
import signal
from datetime import datetime

import pytest

from support import wait_for
from support.runtime import reap
from support.system import is_alive, process_fields


def test_a_container_is_created_then_running_then_stopped(runtime, bundle):
    container = runtime.create(bundle)
    assert (container.status, container.out) == ("created", "")
    container.start().expect("ready")
    assert container.status == "running"
    container.kill("TERM")
    assert container.wait() == 0
    assert (container.status, container.state()["pid"]) == ("stopped", 0)
    assert runtime("delete", container.id).ok() == ""
    assert "container does not exist" in runtime("state", container.id).error()


def test_state_has_what_engines_read(runtime, bundle):
    annotations = {"plain": "value", 'a "b",\n': "é: \\ \t,", "empty": ""}
    container = runtime.create(bundle.annotate(annotations))
    state = container.state()
    assert datetime.fromisoformat(state.pop("created")).tzinfo
    assert state.pop("ociVersion").startswith("1.")
    assert isinstance(state.pop("owner"), str)
    expected = {"id": bundle.id, "pid": container.pid, "status": "created", "bundle": str(bundle.path),
                "rootfs": str(bundle.rootfs), "annotations": annotations}
    assert expected.items() <= state.items()


def test_the_pid_file_is_digits_and_replaces_the_old_file(runtime, bundle, workspace):
    directory = workspace.directory(pid="old")
    with open(directory / "pid") as old:
        runtime.try_create(bundle, "--pid-file", directory / "pid").ok()
        assert old.read() == "old"
    assert (directory / "pid").read_text().isdigit()
    assert os.listdir(directory) == ["pid"]


def test_a_failed_create_writes_no_pid_file(runtime, new_bundle, workspace):
    runtime.refusal(new_bundle("/missing"), "--pid-file", workspace.path / "pid")
    assert not (workspace.path / "pid").exists()


def test_a_pid_file_that_cannot_be_written_undoes_the_create(runtime, bundle, workspace):
    assert "no such file or directory" in runtime.refusal(bundle, "--pid-file", workspace.path / "no/pid")


def test_relative_paths_are_the_callers(runtime, bundle, workspace):
    runtime("create", "-b", bundle.save().name, "--pid-file", "here.pid", bundle.id).ok()
    assert (workspace.path / "here.pid").exists()
    assert f'"{bundle.path}"' in runtime("state", bundle.id).ok()


def test_the_bundle_is_the_working_directory_by_default(runtime, new_bundle):
    bundle = new_bundle("echo", "hello")
    assert runtime("run", bundle.id, cwd=bundle.save()).ok() == "hello\n"


def test_init_becomes_the_callers_child_and_keeps_its_exit_status(runtime, bundle):
    container = runtime.create(bundle.shell("echo out; echo err >&2; exit 42"))
    assert int(process_fields(container.pid)[1]) == os.getpid()
    assert runtime("start", bundle.id).ok() == ""
    assert (container.wait(), container.out, container.creation.err) == (42, "out\n", "err\n")


def test_an_init_that_nobody_has_reaped_is_stopped(runtime, new_bundle):
    container = runtime.start(new_bundle("true"))
    wait_for(lambda: not is_alive(container.pid))
    assert container.status == "stopped"
    runtime("delete", container.id).ok()


def test_a_config_changed_after_create_has_no_effect(runtime, new_bundle):
    container = runtime.create(new_bundle("echo", "first"))
    container.bundle.command("echo", "second").save()
    assert (container.start().wait(), container.out) == (0, "first\n")


def test_run_passes_the_streams_and_the_exit_status(runtime, bundle):
    result = runtime.run(bundle.shell("cat; echo err >&2; exit 7"), input="in\n")
    assert (result.code, result.out, result.err) == (7, "in\n", "err\n")


def test_run_forwards_signals(runtime, bundle):
    call = runtime.spawn_run(bundle)
    call.expect("ready")
    for number in (signal.SIGUSR1, signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        call.process.send_signal(number)
        call.expect(f"signal {number:d}\n")
    assert call.wait().code == 0


def test_run_exits_with_128_plus_the_signal(runtime, bundle):
    call = runtime.spawn_run(bundle)
    call.expect("ready")
    wait_for(lambda: '"running"' in runtime("state", bundle.id).out)
    runtime("kill", bundle.id, "KILL").ok()
    assert call.wait().code == 137


def test_run_detached_leaves_the_container_running(runtime, bundle, workspace):
    call = runtime.spawn_run(bundle, "--detach", "--pid-file", workspace.path / "pid")
    call.wait().ok()
    call.expect("ready")
    runtime("kill", bundle.id).ok()
    assert reap(int((workspace.path / "pid").read_text())) == 0


@pytest.mark.parametrize("flag", ["--no-subreaper", "-no-subreaper", "--no-new-keyring", "--no-pivot"])
def test_run_accepts(runtime, bundle, flag):
    assert runtime.run(bundle.shell("exit 3"), flag).code == 3


def test_an_id_in_use_is_refused_and_its_container_unharmed(runtime, bundle):
    container = runtime.start(bundle)
    assert "container with given ID already exists" in runtime.try_create(bundle).error()
    assert container.status == "running"


def test_an_id_can_be_used_again(runtime, bundle):
    runtime.start(bundle).delete()
    assert runtime.start(bundle).status == "running"


def test_one_of_several_racing_creates_wins(runtime, bundle):
    calls = [runtime.spawn("create", "--bundle", path, bundle.id) for path in [bundle.save()] * 4]
    assert sorted(call.wait().code for call in calls) == [0, 1, 1, 1]
    runtime("start", bundle.id).ok()


def test_ids_may_hold_punctuation(runtime, new_bundle):
    bundle = new_bundle("echo", "hello")
    bundle.id += "_A+b-9.z"
    assert runtime.run(bundle).ok() == "hello\n"


def test_start_works_only_once(runtime, bundle):
    container = runtime.start(bundle)
    assert "cannot start an already running container" in runtime("start", bundle.id).error()
    container.stop()
    assert "cannot start a container that has stopped" in runtime("start", bundle.id).error()


@pytest.mark.parametrize("command", ["start", "state", "kill", "delete", "pause", "resume", "ps"])
def test_an_unknown_id(runtime, command):
    result = runtime(command, "unknown")
    assert "container does not exist" in result.error()
    assert (result.code, result.out) == (1, "")


def test_kill_takes_names_and_numbers(runtime, bundle):
    container = runtime.start(bundle)
    for spelling, number in {"10": 10, "HUP": 1, "SIGINT": 2, "usr2": 12, "sigQuit": 3, "40": 40}.items():
        container.kill(spelling)
        container.expect(f"signal {number}\n")
    assert "NOSUCH" in runtime("kill", bundle.id, "NOSUCH").error()
    runtime("kill", bundle.id).ok()
    assert container.wait() == 0 and container.out.endswith("signal 15\n")


def test_kill_ends_a_created_container(runtime, bundle):
    container = runtime.create(bundle)
    container.kill("KILL")
    assert (container.wait(), container.status, container.out) == (-signal.SIGKILL, "stopped", "")


@pytest.mark.agentbox  # runc signals only init
@pytest.mark.cgroups
def test_kill_all_signals_every_process(runtime, bundle):
    container = runtime.start(bundle)
    _, other = container.exec_detached("probe", "pause")
    other.expect("ready")
    runtime("kill", "--all", bundle.id, "USR1").ok()
    container.expect("signal 10")
    other.expect("signal 10")


def test_kill_all_accepts_a_stopped_container(runtime, bundle):
    runtime.start(bundle).stop()
    assert runtime("kill", "--all", bundle.id, "9").ok() == ""


@pytest.mark.root
@pytest.mark.parametrize("ending", [("kill", "{}", "KILL"), ("delete", "--force", "{}")], ids=lambda e: e[0])
def test_a_container_in_the_hosts_pid_namespace_ends_whole(runtime, bundle, ending):
    container = runtime.start(bundle.without_namespace("pid"))
    other, _ = container.exec_detached("probe", "pause")
    runtime(*(word.format(bundle.id) for word in ending)).ok()
    assert (container.wait(), reap(other)) == (-signal.SIGKILL, -signal.SIGKILL)


@pytest.mark.root
def test_delete_ends_what_outlived_init(runtime, bundle):
    container = runtime.start(bundle.without_namespace("pid"))
    other, _ = container.exec_detached("probe", "pause")
    container.kill("TERM")
    container.wait()
    runtime("delete", bundle.id).ok()
    assert reap(other) == -signal.SIGKILL


def test_delete_takes_a_created_container(runtime, bundle):
    container = runtime.create(bundle)
    runtime("delete", bundle.id).ok()
    assert not is_alive(container.pid) and container.out == ""


def test_delete_needs_force_for_a_running_container(runtime, bundle):
    container = runtime.start(bundle)
    # containerd takes these words for success.
    assert "does not exist" not in runtime("delete", bundle.id).error()
    assert container.status == "running"
    runtime("delete", "-f", bundle.id).ok()
    assert not is_alive(container.pid)


def test_forced_delete_accepts_an_unknown_id_and_removes_a_leftover(runtime):
    assert runtime("delete", "--force", "unknown").ok() == ""
    (runtime.root / "leftover").mkdir(parents=True)
    runtime("delete", "--force", "leftover").ok()
    assert not (runtime.root / "leftover").exists()


@pytest.mark.agentbox
def test_a_create_killed_halfway_can_be_deleted(runtime, bundle, workspace):
    # Shims give the runtime a parent-death SIGKILL.
    bundle.hook("createRuntime", f"touch {workspace.path}/hooked; "
                                 f"until test -e {workspace.path}/killed; do sleep 0.05; done")
    call = runtime.spawn("create", "--bundle", bundle.save(), bundle.id)
    wait_for((workspace.path / "hooked").exists)
    call.process.kill()
    call.wait()
    (workspace.path / "killed").touch()
    runtime("delete", "--force", bundle.id).ok()
    assert not (runtime.root / bundle.id).exists()


@pytest.mark.cgroups
def test_pause_holds_a_signal_until_resume(runtime, bundle):
    container = runtime.start(bundle)
    assert "container not paused" in runtime("resume", bundle.id).error()
    assert runtime("pause", bundle.id).ok() == ""
    os.kill(container.pid, signal.SIGUSR1)
    assert (container.status, container.out) == ("paused", "ready\n")
    assert runtime("resume", bundle.id).ok() == ""
    container.expect("signal 10")
    assert container.status == "running"


@pytest.mark.cgroups
@pytest.mark.parametrize("ending", [("kill", "{}", "KILL"), ("delete", "--force", "{}")], ids=lambda e: e[0])
def test_a_paused_container_can_be_ended(runtime, bundle, ending):
    container = runtime.start(bundle)
    runtime("pause", bundle.id).ok()
    runtime(*(word.format(bundle.id) for word in ending)).ok()
    assert container.wait() == -signal.SIGKILL


@pytest.mark.cgroups
def test_a_stopped_container_cannot_be_paused(runtime, bundle):
    runtime.start(bundle).stop()
    assert "container not running" in runtime("pause", bundle.id).error()


@pytest.mark.cgroups
def test_later_commands_need_no_flags_and_no_environment(runtime, bundle):
    container = runtime.start(bundle)
    kept = {key: value for key, value in runtime.env.items() if key == "XDG_RUNTIME_DIR"}
    bare = runtime.using(profile=None, flags=(), env=kept)
    for command in ("pause", "resume", "kill"):
        bare(command, bundle.id).ok()
    container.wait()
    bare("delete", bundle.id).ok()
