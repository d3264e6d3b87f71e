"""What is particular to `isolation: gvisor`. `make check-gvisor` runs the other tests under it."""
import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from support import DEADLINE, cgroups, host, wait_for
from support.box import Boxes
from support.cgroups import MIB
from support.gvisor import ENGINE, PROFILE, RELEASE, host_tasks
from support.https import VALUE
from support.runtime import reap
from support.sandbox import PROBE, Sandbox, advised_flags, status
from support.secrets import FETCH, WithSecret, authority, site
from support.syscalls import AT_FDCWD
from support.system import family
from support.terminal import Terminal

pytestmark = [pytest.mark.agentbox, pytest.mark.gvisor]
FIXTURES = authority, site


@pytest.fixture
def walled(hardened):
    return hardened.with_settings(PROFILE)


@pytest.fixture
def sandbox(walled):
    return Sandbox(walled)


def with_settings(runtime, **settings):
    return runtime.with_settings({**PROFILE, **settings})


def test_the_workload_and_exec_run_only_on_gvisors_kernel(walled, bundle):
    container = walled.start(bundle.shell("echo $$; uname -r; exec probe pause"))
    container.expect("ready\n")
    assert container.out.split() == ["1", RELEASE, "ready"]
    proxy, call = container.exec_detached("sh", "-c", "uname -r; cat /proc/1/comm; exec probe pause")
    call.expect("ready\n")
    assert call.out.split() == [RELEASE, "probe", "ready"]
    names = {status(pid)["Name"] for pid in {*family(container.pid), *family(proxy)}}
    assert names and not names & {"probe", "sh", "busybox"}

    os.kill(proxy, signal.SIGKILL)
    assert reap(proxy) == -signal.SIGKILL
    wait_for(lambda: container.shell("ps -o comm").split().count("probe") == 1, "its process to end too")


@pytest.mark.root
@pytest.mark.parametrize("settings", [{"userns": "private"}, {"userns": "private", "inbound": ["80"]},
                                      {"userns": "host"}], ids=str)
def test_gvisor_has_no_privilege_on_the_host(hardened, bundle, settings):
    container = with_settings(hardened, **settings).start(bundle)
    processes = family(container.pid)
    assert len(processes) >= 5  # the proxy, the link, runsc, its gofer and its kernel
    for pid in processes:
        facts = status(pid)
        if os.readlink(f"/proc/{pid}/ns/user") == os.readlink("/proc/self/ns/user"):
            assert (settings["userns"], int(facts["CapPrm"], 16)) == ("host", 0), facts
        assert settings["userns"] == "host" or "0" not in f"{facts['Uid']} {facts['Gid']}".split(), facts
        assert (facts["NoNewPrivs"], facts["Seccomp"]) == ("1", "2"), facts


def test_signals(walled, bundle):
    container = walled.start(bundle)
    proxy, other = container.exec_detached("probe", "pause")
    other.expect("ready\n")
    container.kill("USR1")
    container.expect("signal 10\n")
    walled("kill", "--all", container.id, "USR2").ok()
    container.expect("signal 12\n")
    other.expect("signal 12\n")
    os.kill(proxy, signal.SIGTERM)
    assert (reap(proxy), other.out) == (0, "ready\nsignal 12\nsignal 15\n")

    container.shell("kill -KILL 1; kill -STOP 1")  # Linux drops these
    container.kill("STOP")
    container.kill("HUP")
    container.shell("true")
    assert "signal 1\n" not in container.out
    container.kill("CONT")
    container.expect("signal 1\n")
    container.kill("TERM")
    assert container.wait() == 0


def test_exit_codes(sandbox, walled, bundle):
    assert [sandbox("--", *command).code for command in (
        ["sh", "-c", "exit 7"], ["sh", "-c", "kill -SEGV $$"], ["/etc/passwd"], ["missing"])] == [
            7, 128 + signal.SIGSEGV, 126, 127]
    assert "not found" in walled.refusal(bundle.command("missing"))
    container = walled.start(bundle.command("probe", "pause"))
    assert container.exec("sh", "-c", "exit 9").code == 9
    assert "permission denied" in container.exec("/etc/passwd").error()


def test_a_terminal(walled, bundle, descriptor_socket):
    bundle.process["terminal"] = True
    bundle.shell("trap 'stty size' WINCH; trap 'go=1' INT; echo ready; until [ $go ]; do sleep 0.1; done; "
                 "read line; echo \"[$line]\"; trap 'exit 1' INT; stty raw -echo; echo raw; "
                 "head -c 3 | busybox od -An -tx1")
    container = walled.create(bundle, "--console-socket", descriptor_socket.path)
    terminal = descriptor_socket.terminal()
    container.start()
    terminal.expect("ready\n")
    terminal.resize(31, 97)
    terminal.expect("31 97\n")
    terminal.type("\x03words\n")
    terminal.expect("[words]\nraw\n")
    terminal.type("a\x03b")
    terminal.expect("61 03 62")
    assert container.wait() == 0


def test_a_sandbox_on_the_callers_terminal(sandbox, workspace):
    terminal, options = Terminal.open(workspace.cleanup)
    call = sandbox.spawn("--", "sh", "-c", "test -t 0 && test -t 1 && echo ready; exec sleep 999", **options)
    terminal.expect("ready\n")
    terminal.type("\x03")
    assert sandbox.wait(call).code == -signal.SIGINT


def test_streams(walled, bundle):
    container = walled.start(bundle)
    text = os.urandom(2 * MIB).hex()
    assert container.exec("cat", input=text).ok() == text
    # One call of write, which must not come back short.
    result = container.exec("dd", "if=/dev/zero", "bs=4M", "count=1", "iflag=fullblock")
    assert (result.code, len(result.out)) == (0, 4 * MIB)
    call = walled.spawn("exec", container.id, "cat", "/dev/zero", stdout=subprocess.PIPE)
    assert call.process.stdout.read(1) == b"\0"
    call.process.stdout.close()
    assert call.wait().code == 128 + signal.SIGPIPE


def test_two_readers_of_one_input_hold_nothing_else_up(walled, bundle):
    container = walled.start(bundle)
    reading, writing = os.pipe()
    with open(reading) as shared, open(writing, "wb", buffering=0) as source:
        calls = [walled.spawn("exec", container.id, "sh", "-c", "echo ready; cat", stdin=shared)
                 for _ in range(2)]
        for call in calls:
            call.expect("ready\n")
        source.write(b"x")
        wait_for(lambda: any("x" in call.out for call in calls), "one of them to get it")
        assert container.shell("echo still") == "still\n"
    assert sorted(call.wait().ok() for call in calls) == ["ready\n", "ready\nx"]


@pytest.mark.root
def test_gvisor_is_not_shown_what_proc_covers(walled, bundle, workspace):
    """This config leaves a /proc without masks there, and a box with pins a copy of its root."""
    def shown(pid):
        [runsc, *_] = [each for each in family(pid) if os.path.isdir(f"/proc/{each}/root/rootfs")]
        return os.listdir(f"/proc/{runsc}/root/rootfs/proc")

    bundle.linux["readonlyPaths"] = ["/proc"]
    assert shown(walled.start(bundle).pid) == []
    boxes = Boxes(walled)
    box = boxes.new("--ro", f"{workspace.directory()}:/tmp/pinned/volume")
    assert shown(json.loads(walled("state", boxes.listed()[box.name]["container"]).ok())["pid"]) == []


@pytest.mark.cgroups
def test_pause_and_update(walled, bundle):
    bundle.resources["pids"] = {"limit": 50}
    container = walled.start(bundle)
    walled("pause", container.id).ok()
    container.kill("USR1")
    assert (container.status, container.out) == ("paused", "ready\n")
    walled("resume", container.id).ok()
    container.expect("signal 10\n")
    walled("update", "--memory", 512 * MIB, "--pids-limit", 50, container.id).ok()
    limits = cgroups.limits(container.pid)
    assert (limits["memory"], limits["pids"]) == (512 * MIB, host_tasks(50))
    assert "make a new container" in walled("update", "--pids-limit", 60, container.id).error()


def test_the_pids_limit_is_met_before_gvisors_own(sandbox):
    result = sandbox.shell(f"{PROBE} forks 999; echo alive", "--pids", 40)
    count, outcome, after = result.out.split()
    assert (result.code, outcome, after) == (0, "EAGAIN", "alive") and 35 <= int(count) < 40


def test_read_only_mounts_cost_gvisor_no_tasks(sandbox, workspace):
    """With threads for each of them, it would meet its own limit before it had started."""
    given, below = workspace.directory(), workspace.directory()
    (given / "file").write_text("given\n")
    (given / "below").mkdir()
    below.chmod(0o777)
    volumes = [f"--ro={given}:/given/{number}" for number in range(100)]
    script = f"cat /given/99/file; {PROBE} open c /given/99/file /given/99/new /given/99/below/new"
    assert sandbox.shell(script, "--pids", 8, *volumes, f"--rw={below}:/given/99/below").ok().split() == [
        "given", "EROFS", "EROFS", "OK"]


@pytest.mark.cgroups
def test_the_memory_limit(sandbox):
    report = sandbox.report(f"exec {PROBE} eat 512", "--memory", "128MiB")
    assert (report["exit_code"], report["error_type"]) == (137, "OUT_OF_MEMORY"), report


def test_a_time_limit(sandbox):
    report = sandbox.report("trap '' TERM; sleep 999", "--timeout", "1s")
    assert (report["exit_code"], report["error_type"]) == (124, "TIMEOUT"), report


@pytest.mark.parametrize("profile", ["agent", "dev"])
def test_volumes_owners_hide_and_setuid(hardened, workspace, profile):
    work, reference = workspace.directory(), workspace.directory()
    (work / ".env").write_text("secret\n")
    (work / "given").write_text("given\n")
    for path in (work, *work.iterdir()) if host.ROOT else ():
        os.chown(path, 1234, 1234)
    script = (f"cat .env given; {PROBE} open c /reference/new; cp /bin/true made; mv .env moved; "
              "chmod 4755 made; echo $?; cat .env")
    result = Sandbox(with_settings(hardened, extends=f"builtin:{profile}", isolation="gvisor")).shell(
        script, "-w", work, "--ro", f"{reference}:/reference", "--hide", work / ".env")
    assert result.out.split() == ["given", "EROFS", "0" if profile == "dev" else "1"], result
    made = (work / "made").stat()
    # A workload that may change its user sees volumes with their real owners.
    owner = os.geteuid() if profile == "dev" else work.stat().st_uid
    assert (made.st_uid, made.st_mode & stat.S_ISUID) == (owner, 0)
    assert (work / ".env").read_text() == "secret\n"


def test_a_named_semaphore_wakes_its_waiter(sandbox):
    """The second sem_open finds the file by another name than the one that it was made with."""
    code = """if 1:
        import ctypes, os, time
        libc = ctypes.CDLL(None)
        libc.sem_open.restype = ctypes.c_void_p
        made = ctypes.c_void_p(libc.sem_open(b"/name", os.O_CREAT, 0o600, 0))
        if os.fork() == 0:
            libc.sem_close(made)
            time.sleep(0.2)
            os._exit(libc.sem_post(ctypes.c_void_p(libc.sem_open(b"/name", 0))))
        print(libc.sem_wait(made))"""
    assert sandbox("--", "/usr/bin/python3", "-Sc", code).ok() == "0\n"


def test_dev_shm_keeps_its_size_and_a_volume_there_its_files(walled, new_bundle, workspace):
    filling = new_bundle("dd", "if=/dev/zero", "of=/dev/shm/large", "bs=1M", "count=65")
    assert "No space left" in walled.run(filling).err
    bundle = new_bundle("cat", "/dev/shm/file").without_mounts("/dev/shm")
    assert walled.run(bundle.bind(workspace.directory(file="given"), "/dev/shm")).ok() == "given"


def test_newer_calls_that_could_set_the_setuid_bit_are_absent(hardened, bundle):
    """So that a C library falls back to those whose bit `dev` drops."""
    bundle.shell(f"cd /tmp; touch file; probe syscalls 452,{AT_FDCWD},file,04700; probe setuid new write")
    assert with_settings(hardened, extends="builtin:dev", isolation="gvisor").run(bundle).ok().split() == [
        "ENOSYS", "ENOSYS"]


@pytest.mark.root
@pytest.mark.isolated
@pytest.mark.tls_proxy
def test_allow_hosts_and_secrets(walled, site):
    script = f"uname -r; {FETCH}; curl -s https://other.test/ || echo refused; echo $TOKEN"
    report = WithSecret(walled).script(script)
    assert report["stdout"].split()[:3] == [RELEASE, "welcome", "refused"] and VALUE not in report["stdout"]
    assert [each["name"] for each in report["denials"] if each["kind"] == "host"] == ["other.test"]


def test_a_box(walled, workspace):
    boxes, work, here = Boxes(walled), workspace.directory(), workspace.directory()
    box = boxes.new("-w", work)
    stalled = box.spawn("exec", "--max-output", "none", "--", "cat", "/dev/zero", stdout=subprocess.PIPE)
    assert stalled.process.stdout.read(1) == b"\0"
    assert box.shell("uname -r; echo made >new").ok().split() == [RELEASE]
    stalled.process.stdout.close()
    assert stalled.wait().code == 128 + signal.SIGPIPE

    box("code", input="x = 6").ok()
    assert box("code", input="print(x * 7)").ok() == "42\n"
    (here / "sent").write_bytes(os.urandom(MIB))
    boxes("cp", here / "sent", f"{box.name}:/tmp/file").ok()
    boxes("cp", f"{box.name}:/tmp/file", here / "back").ok()
    assert (here / "back").read_bytes() == (here / "sent").read_bytes()
    fork = box.fork()
    assert fork.shell("uname -r; cat new").ok().split() == [RELEASE, "made"]
    assert fork("diff").ok() == "A\tnew\n" and not (work / "new").exists()


def test_a_port_of_a_box_needs_inbound(walled):
    boxes = Boxes(walled)
    advice = boxes.new()("port", 8000).error()
    box = boxes.new(*advised_flags(advice.replace(" with -", " add -")))
    job = box("exec", "-d", "--", PROBE, "greet", 8000).ok().strip()
    wait_for(lambda: "ready" in box("logs", job).out, "the server")
    port = int(re.fullmatch(r"127\.0\.0\.1:(\d+)\n", box("port", 8000).ok())[1])
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as connection:
        assert connection.recv(1) == b"!"


def filter_with(action):
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["getcwd"], "action": action}]}


# The advice for each is to drop it, which leaves the bundle that the other tests run.
REFUSED = {
    "the sysctl kernel.shmmax": lambda bundle: bundle.linux.update(sysctl={"kernel.shmmax": "1000000"}),
    "timeOffsets": lambda bundle: bundle.namespace("time").linux.update(
        timeOffsets={"boottime": {"secs": 1}}),
    "SCMP_ACT_LOG": lambda bundle: bundle.linux.update(seccomp=filter_with("SCMP_ACT_LOG")),
    "the AppArmor profile own": lambda bundle: bundle.process.update(apparmorProfile="own"),
    "an SELinux label": lambda bundle: bundle.process.update(selinuxLabel="system_u:system_r:container_t:s0"),
    "a startContainer hook": lambda bundle: bundle.hook("startContainer", "true"),
    "a personality": lambda bundle: bundle.linux.update(personality={"domain": "LINUX"}),
}


@pytest.mark.parametrize("what", REFUSED)
def test_what_gvisor_lacks_is_refused(walled, bundle, what):
    REFUSED[what](bundle)
    assert f"{what} under gVisor" in walled.refusal(bundle)


def test_settings_that_gvisor_cannot_enforce_are_refused(hardened, bundle):
    assert 'take it out of "hide"' in with_settings(hardened, hide=["/proc/cpuinfo"]).refusal(bundle)
    assert "without raw sockets" in with_settings(hardened, capabilities=["NET_RAW"]).refusal(bundle)
    assert 'set it to "none"' in with_settings(hardened, **{"allow-devices": ["/dev/fuse"]}).refusal(bundle)


@pytest.mark.many_ids
def test_ambient_capabilities_are_only_for_root(hardened, bundle):
    bundle.command("uname", "-r").process["user"] = {"uid": 1000, "gid": 1000}
    bundle.process["capabilities"].update(ambient=["CAP_KILL"], inheritable=["CAP_KILL"])
    assert "no ambient set" in with_settings(hardened, capabilities=["KILL"]).refusal(bundle)
    assert with_settings(hardened, capabilities="none").run(bundle).ok().split() == [RELEASE]
    bundle.process["user"] = {"uid": 0, "gid": 0}
    assert with_settings(hardened, capabilities=["KILL"]).run(bundle).ok().split() == [RELEASE]


def test_what_cannot_cross_the_wall_is_refused(walled, bundle, new_bundle):
    container = walled.create(bundle)
    assert "start the container first" in container.exec("true").error()
    container.start().exec("true").ok()
    assert "a shared pid namespace" in walled.refusal(new_bundle().join(container.pid, "pid"))
    passing = walled.in_shell('exec "$@" 3</dev/null')
    assert "drop --preserve-fds" in passing.refusal(new_bundle(), "--preserve-fds", 1)
    assert "drop --preserve-fds" in passing("exec", "--preserve-fds", 1, container.id, "true").error()


def test_a_network_is_shared_only_if_it_is_outside_gvisor(hardened, walled, new_bundle):
    def client(server):
        return new_bundle("probe", "connect", "127.0.0.1", "8000").join(server.pid, "network")

    closed = walled.create(new_bundle())
    if host.ROOT:
        assert "start it first" in walled.refusal(client(closed))
    closed.start()
    assert 'a port in "inbound"' in walled.refusal(client(closed))
    opened = with_settings(hardened, inbound=["8000"])
    assert opened.run(client(opened.start(new_bundle("probe", "listen", "8000")))).ok() == "OK\n"


def test_doctor_runs_a_sandbox_behind_it(walled):
    [check] = [each for each in json.loads(walled("doctor", "--json").out)["checks"]
               if each["name"] == "gvisor"]
    assert check["status"] == "ok" and f"a sandbox ran behind {ENGINE}" in json.dumps(check), check


def test_a_stored_policy(hardened):
    shutil.copytree(host.TESTS / "fixtures/gvisor-1", hardened.root, copy_function=shutil.copyfile)
    wall = json.loads(hardened("explain", "--json", "walled").ok())["isolation"]
    assert (wall["name"], Path(wall["engine"])) == ("gvisor", ENGINE)
    hardened("delete", "walled").ok()
