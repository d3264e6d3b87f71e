"""The host lets the runtime down: no room, damaged state, a pid that is now another's, a hook that hangs."""
import itertools
import json
import os
import shutil
import signal

import pytest

from stress import INSTRUMENTED
from support import wait_for
from support.system import is_alive

pytestmark = [pytest.mark.agentbox]
PAGE = os.sysconf("SC_PAGE_SIZE")
DAMAGE = {
    "empty": lambda text: b"",
    "truncated": lambda text: text[:len(text) // 2],
    "zeroed": lambda text: bytes(len(text)),
    "another shape": lambda text: b'{"format": 1, "pid": "one"}',
}


@pytest.fixture
def state_disk(hardened, workspace):
    """Remounts the state root, a filesystem of its own, with other options."""
    workspace.mount(hardened.root, "-t", "tmpfs", "tmpfs")
    return lambda options: workspace.background("mount", "-o", f"remount,{options}", hardened.root).wait()


def assert_gone(runtime, bundle):
    assert not (runtime.root / bundle.id).exists()
    runtime.workspace.wait_until_gone(bundle.id)


@pytest.mark.root
@pytest.mark.parametrize("option, unit", [("size", PAGE), ("nr_inodes", 1)])
def test_the_state_directory_fills_up_at_each_step(hardened, bundle, state_disk, option, unit):
    bundle.command("echo", "ran")
    for room in range(1, 20):
        assert state_disk(f"{option}={room * unit}") == 0
        result = hardened.run(bundle)
        assert_gone(hardened, bundle)
        if result.code == 0:
            break
        assert "no space left on device" in result.error() and result.out == ""
    assert room > 1 and result.out == "ran\n"


@pytest.mark.root
def test_a_full_state_directory_does_not_stop_the_rest_of_a_life(hardened, bundle, state_disk):
    container = hardened.create(bundle)
    used = os.statvfs(hardened.root)
    assert state_disk(f"size={(used.f_blocks - used.f_bfree) * used.f_frsize}") == 0
    assert container.start().shell("echo ran") == "ran\n"
    container.stop().delete()
    assert_gone(hardened, bundle)


@pytest.mark.root
def test_a_read_only_state_directory(hardened, new_bundle, state_disk):
    running, created = hardened.start(new_bundle()), hardened.create(new_bundle())
    assert state_disk("ro") == 0
    assert "read-only file system" in hardened.refusal(new_bundle())
    assert "read-only file system" in hardened("start", created.id).error()
    assert running.shell("echo ran") == "ran\n"
    assert "read-only file system" in hardened("delete", "--force", running.id).error()
    assert not is_alive(running.pid)
    assert state_disk("rw") == 0
    for container in (running, created):
        container.delete()
        assert_gone(hardened, container.bundle)
    assert created.out == ""


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_state_file(hardened, new_bundle, damage):
    sound, container = hardened.start(new_bundle()), hardened.start(new_bundle())
    file = hardened.root / container.id / "state.json"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    for command in (["state"], ["start"], ["kill"], ["delete"]):
        assert "state.json" in hardened(*command, container.id).error()
    assert "state.json" in container.exec("true").error()
    listing = hardened("list", "-q")
    assert (listing.code, listing.out) == (0, f"{sound.id}\n") and container.id in listing.err
    assert hardened.force_delete(container.id).code == 0
    wait_for(lambda: not is_alive(container.pid), "init to end")
    assert_gone(hardened, container.bundle)
    assert sound.status == "running"


def test_a_damaged_state_file_of_a_container_without_a_cgroup(runtime, bundle):
    bundle.linux.pop("resources", None)
    container = runtime.using(flags=("--cgroup-manager=disabled",)).start(bundle)
    (runtime.root / container.id / "state.json").write_text("")
    assert runtime.force_delete(container.id).code == 0
    assert not is_alive(container.pid)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_policy_starts_nothing(hardened, bundle, damage):
    container = hardened.create(bundle.hook("poststop", "true"))
    file = hardened.root / container.id / "policy.json"
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert "policy.json" in hardened("start", container.id).error()
    assert "policy.json" in container.exec("true").error()
    assert hardened.force_delete(container.id).code == 0
    assert container.out == "" and not is_alive(container.pid)
    assert_gone(hardened, bundle)


def test_a_pid_that_is_now_another_process(hardened, bundle, workspace):
    container = hardened.start(bundle).stop()
    started = hardened.root / container.id / "state.json"
    state = json.loads(started.read_text())
    # A pid comes round again no sooner than the next tick of the clock that counts start times.
    wait_for(lambda: float(open("/proc/uptime").read().split()[0]) * 100 > state["startTime"] + 1)
    stranger = workspace.holder()
    for file in (hardened.root / container.id).glob("*.json"):
        file.write_text(file.read_text().replace(f'"pid":{container.pid},', f'"pid":{stranger},'))
    assert json.loads(started.read_text())["pid"] == stranger
    assert container.status == "stopped"
    for command in (["kill", container.id, "KILL"], ["exec", container.id, "true"], ["pause", container.id]):
        hardened(*command).error()
    hardened("kill", "--all", container.id, "KILL").ok()
    container.delete()
    assert is_alive(stranger)


# A poststart hook may outlast init, so only its caller's end is its end.
@pytest.mark.parametrize("stage, end", [
    *itertools.product(["prestart", "createRuntime", "createContainer", "startContainer"],
                       ["delete", "kill"]), ("poststart", "kill")])
def test_a_hook_that_hangs_without_a_timeout(hardened, bundle, workspace, stage, end):
    notes = workspace.directory()
    bundle.bind(notes, str(notes)).hook(stage, f"echo >{notes}/hooked; exec /bin/sleep 1000")
    call = hardened.spawn_run(bundle)
    wait_for((notes / "hooked").exists, "the hook")
    assert hardened("list", "-q").ok() == f"{bundle.id}\n"
    if end == "kill":
        call.process.send_signal(signal.SIGKILL)
        call.wait()
    hardened("delete", "--force", bundle.id).ok()
    assert call.wait().code != 0
    assert stage == "poststart" or call.out == ""
    assert_gone(hardened, bundle)


def test_a_bundle_that_has_gone(hardened, bundle):
    container = hardened.start(bundle)
    shutil.rmtree(bundle.path)
    assert container.status == "running"
    container.delete()
    assert_gone(hardened, bundle)


@pytest.mark.skipif(INSTRUMENTED, reason="waits half a minute, so once is enough")
@pytest.mark.root
def test_a_neighbour_that_stops_init_does_not_hang_start(hardened, new_bundle):
    first = hardened.start(new_bundle())
    second = hardened.create(new_bundle("echo", "ran").join(first.pid, "pid"))
    first.shell("kill -STOP -1")
    call = hardened.spawn("start", second.id)
    assert "does not answer" in call.wait().error()
    assert (second.wait(), second.out) == (-signal.SIGKILL, "")
