"""`isolation: microvm`, on an emulated processor. A boot takes seconds, so a test asks much of one guest."""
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

from support import DEADLINE, host, wait_for
from support.box import Boxes
from support.cgroups import MIB
from support.https import VALUE
from support.microvm import CLOUD, KERNELS, ORDINARY, SETTINGS, release
from support.runtime import reap
from support.sandbox import PROBE, Sandbox, denials, limit, status, syscall
from support.secrets import FETCH, WithSecret, authority, site
from support.system import family
from support.terminal import Terminal

pytestmark = [pytest.mark.agentbox, pytest.mark.microvm]
FIXTURES = authority, site


@pytest.fixture
def walled(hardened):
    return hardened.with_settings(SETTINGS)


def changed(runtime, **settings):
    changes = {key.replace("_", "-"): value for key, value in settings.items()}
    return runtime.with_settings(SETTINGS | changes)


def by_name(pid):
    return {status(each)["Name"]: each for each in family(pid)}


def test_a_container(hardened, walled, bundle, new_bundle):
    """Its processes, their signals and streams, pause and update."""
    bundle.linux["sysctl"] = {"kernel.shmmax": "1234567"}
    container = walled.start(bundle.shell("echo $$; uname -r; cat /proc/sys/kernel/shmmax; exec probe pause"))
    container.expect("ready\n")
    assert container.out.split() == ["1", release(), "1234567", "ready"]
    proxy, other = container.exec_detached("probe", "pause")
    other.expect("ready\n")
    assert {*by_name(container.pid), *by_name(proxy)} == {"agentbox-wall", "virtiofsd", "qemu-system-x86"}

    container.kill("USR1")
    container.expect("signal 10\n")
    walled("kill", "--all", container.id, "USR2").ok()
    other.expect("signal 12\n")
    os.kill(proxy, signal.SIGKILL)
    assert reap(proxy) == -signal.SIGKILL
    wait_for(lambda: container.shell("ps -o comm").split().count("probe") == 1, "its process to end too")

    text = os.urandom(MIB // 2).hex()
    result = container.exec("sh", "-c", "cat; echo wrong >/dev/stderr; exit 9", input=text)
    assert (result.code, result.out, result.err) == (9, text, "wrong\n")
    call = walled.spawn("exec", container.id, "cat", "/dev/zero", stdout=subprocess.PIPE)
    assert call.process.stdout.read(1) == b"\0"
    call.process.stdout.close()
    assert call.wait().code == 128 + signal.SIGPIPE
    assert "not found" in container.exec("missing").error()
    assert "is inside its microVM" in hardened.refusal(new_bundle().join(container.pid, "network"))

    assert "cx16" not in container.shell("cat /proc/cpuinfo").split(), "QEMU 7.2 emulates it wrongly"

    # The guest's root owns these, and could take the guest over through them.
    paths = "/proc/sysrq-trigger", "/proc/sys/kernel/core_pattern", "/sys/kernel/uevent_seqnum", "/etc/passwd"
    assert "OK" not in container.exec("probe", "open", "w", *paths).ok()
    if host.CGROUPS:
        walled("pause", container.id).ok()
        container.kill("HUP")
        assert (container.status, "signal 1\n" in container.out) == ("paused", False)
        walled("resume", container.id).ok()
        container.expect("signal 1\n")
        assert "make a new container" in walled("update", "--memory", 512 * MIB, container.id).error()
    container.kill("TERM")
    assert container.wait() == 0


@pytest.mark.root
def test_qemu_and_virtiofsd_are_confined_and_their_end_is_the_containers(hardened, bundle):
    container = changed(hardened, userns="private", vm_kernel=str(ORDINARY)).start(bundle)
    assert container.shell("uname -r") == release(ORDINARY) + "\n"
    processes = by_name(container.pid)
    for name, pid in processes.items():
        facts = status(pid)
        assert "0" not in f"{facts['Uid']} {facts['Gid']}".split(), name
        assert (facts["NoNewPrivs"], facts["Seccomp"]) == ("1", "2"), name
        assert os.readlink(f"/proc/{pid}/ns/user") != os.readlink("/proc/self/ns/user")
        assert host.namespace(pid, "net") != host.namespace("self", "net")
    qemu, virtiofsd = processes["qemu-system-x86"], processes["virtiofsd"]
    assert int(status(qemu)["CapPrm"], 16) == 0 and status(qemu)["Uid"] != status(virtiofsd)["Uid"]
    assert os.listdir(f"/proc/{qemu}/root/rootfs") == []
    assert not Path(f"/proc/{qemu}/root/etc/passwd").exists()
    os.kill(virtiofsd, signal.SIGKILL)
    assert container.wait() == 128 + signal.SIGKILL


def test_python_and_a_c_build_on_a_workspace(walled, workspace):
    work = workspace.directory(**{".env": "secret\n", "main.c": 'int puts(); int main() { puts("built"); }'})
    for path in (work, *work.iterdir()) if host.ROOT else ():
        os.chown(path, 1234, 1234)
    script = ("cc main.c -o made && ./made; python3 -Sc 'print(6 * 7)' >answer; cat answer .env; "
              f"mv .env moved; chmod 4755 made; {PROBE} open c /usr/new /tmp/new; exit 3")
    report = Sandbox(walled).report(script, "-w", work, "--hide", work / ".env")
    assert (report["exit_code"], report["stdout"].split()) == (3, ["built", "42", "EROFS", "OK"]), report
    assert denials(report) == {syscall("fchmodat"): 1}
    made = (work / "made").stat()
    assert (made.st_uid, made.st_gid) == (work.stat().st_uid, work.stat().st_gid)
    assert not made.st_mode & stat.S_ISUID
    assert (work / ".env").read_text() == "secret\n"


def test_dev_drops_the_setuid_bit(hardened, workspace):
    work = workspace.directory(file="")
    report = Sandbox(changed(hardened, extends="builtin:dev")).report("chmod 4711 file", "-w", work)
    assert report["exit_code"] == 0, report
    assert [each["kind"] for each in report["warnings"]] == ["setuid-dropped"]
    assert stat.S_IMODE((work / "file").stat().st_mode) == 0o711


def test_the_limits_and_the_report(walled):
    script = (f"{PROBE} forks 99; head -c 2M /dev/zero >/tmp/big; echo $?; rm /tmp/big; "
              f"cp /bin/true /tmp; /tmp/true; echo $?; {PROBE} syscalls bpf,9999; exec {PROBE} eat 200")
    report = Sandbox(walled).report(script, "--pids", 12, "--memory", "384MiB", "--scratch", "1MiB",
                                    "--scratch-exec", "false")
    assert report["stdout"].split() == ["9", "EAGAIN", "1", "126", "EPERM"], report
    assert (report["exit_code"], report["error_type"]) == (137, "OUT_OF_MEMORY")
    assert denials(report).keys() == {limit("pids"), limit("memory"), limit("scratch"), syscall("bpf")}


def test_a_box(walled, workspace):
    """With its commands' terminals and time limits, and both ways between its loopback and the host's."""
    boxes, work, here = Boxes(walled), workspace.directory(), workspace.directory()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = workspace.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    server.settimeout(DEADLINE)
    box = boxes.new("-w", work, "--inbound", f"{port}:8000",
                    "--allow-hosts", f"127.0.0.1:{server.getsockname()[1]}")

    stalled = box.spawn("exec", "--", "cat", "/dev/zero", stdout=subprocess.PIPE)
    assert stalled.process.stdout.read(1) == b"\0"
    assert box.shell("uname -r; echo made >new").ok() == release() + "\n"
    stalled.process.stdout.close()
    assert stalled.wait().code == 128 + signal.SIGPIPE
    assert box("diff").ok() == "A\tnew\n" and not (work / "new").exists()
    assert box.report("trap '' TERM; sleep 999", "--timeout", "1s")["error_type"] == "TIMEOUT"
    box("code", "--language", "bash", input="x=6").ok()
    assert box("code", "--language", "bash", input="echo $((x * 7))").ok() == "42\n"
    (here / "sent").write_bytes(os.urandom(MIB // 2))
    boxes("cp", here / "sent", f"{box.name}:/tmp/file").ok()
    boxes("cp", f"{box.name}:/tmp/file", here / "back").ok()
    assert (here / "back").read_bytes() == (here / "sent").read_bytes()

    terminal, options = Terminal.open(workspace.cleanup)
    script = "echo ready >/dev/tty; read line; stty size; exec sleep 999"
    call = box.spawn("exec", "--", "sh", "-c", script, **options)
    terminal.expect("ready\n")
    terminal.resize(31, 97)
    wait_for(lambda: box.shell("stty size </dev/pts/0").out == "31 97\n", "the new size")
    terminal.type("\n")
    terminal.expect("31 97\n")
    terminal.type("\x03")
    assert call.wait().code == -signal.SIGINT

    job = box("exec", "-d", "--", PROBE, "greet", 8000).ok().strip()
    wait_for(lambda: "ready" in box("logs", job).out, "the server")
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as connection:
        assert connection.recv(1) == b"!"
    assert "--inbound 9000" in box("port", 9000).error()
    call = box.spawn("exec", "--", PROBE, "hear", server.getsockname()[1])
    with server.accept()[0] as connection:
        connection.send(b"!")
    call.wait().ok()


@pytest.mark.root
@pytest.mark.isolated
@pytest.mark.tls_proxy
def test_allow_hosts_and_secrets(walled, site):
    report = WithSecret(walled).script(f"{FETCH}; getent hosts other.test || echo refused; echo $TOKEN")
    assert report["stdout"].split()[:2] == ["welcome", "refused"] and VALUE not in report["stdout"], report
    assert [each["name"] for each in report["denials"]] == ["other.test"]


def test_a_guest_that_panics(hardened, bundle):
    bundle.grant("CAP_SYS_ADMIN")
    bundle.shell("busybox mount -t proc proc /tmp; echo c >/tmp/sysrq-trigger; sleep 999")
    result = changed(hardened, capabilities=["SYS_ADMIN"], allow_syscalls=["mount"], pids="none").run(bundle)
    assert result.code == 128 + signal.SIGKILL, result
    assert re.fullmatch("agentbox: .*Kernel panic.*\n", result.err), result


@pytest.fixture
def kernel_copy(workspace):
    """The cloud kernel with the network card's modules alone; and their directory."""
    top, modules = workspace.directory(), Path("usr/lib/modules") / release()
    card = [*(KERNELS / modules).rglob("*failover*.ko*"), *(KERNELS / modules).rglob("virtio_net.ko*")]
    for path in [CLOUD.resolve(), *(KERNELS / modules).glob("modules.*"), *card]:
        (top / path.relative_to(KERNELS)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, top / path.relative_to(KERNELS))
    return top / CLOUD.resolve().relative_to(KERNELS), top / modules


def test_a_kernel_that_lacks_something(hardened, bundle, kernel_copy):
    kernel, modules = kernel_copy
    runtime = changed(hardened, vm_kernel=str(kernel), inbound=["8000"])
    next(modules.rglob("virtio_net.ko*")).write_text("damaged")
    assert 'failed at the step "module /virtio_net.ko' in Sandbox(runtime)("true").error()
    next(modules.rglob("virtio_net.ko*")).unlink()
    assert "lacks the module" in runtime.refusal(bundle)
    builtin = modules / "modules.builtin"
    builtin.write_text(builtin.read_text().replace("virtiofs.ko", "other.ko"))
    assert "lacks virtiofs" in runtime.refusal(bundle)
    shutil.rmtree(modules)
    assert "has no modules in" in runtime.refusal(bundle)
    kernel.write_bytes(bytes(4096))
    assert "is not a Linux kernel" in runtime.refusal(bundle)
    kernel.unlink()
    assert "finds no kernel at" in runtime.refusal(bundle)


def covering(runtime, cover, *paths):
    """With that file or directory in place of each of these that exists."""
    script = "".join(f"[ ! -e {path} ] || mount --bind {cover} {path} || exit; " for path in paths)
    return runtime.under("unshare", "--mount").in_shell(script + 'exec "$@"')


@pytest.mark.root
def test_what_the_host_lacks_is_named(hardened, walled, bundle, workspace):
    unusable = workspace.new_path("socket")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(unusable))
    unusable.chmod(0o600)
    without_kvm = covering(changed(hardened, vm_accel="kvm"), unusable, "/dev/kvm")
    assert "needs /dev/kvm" in without_kvm.refusal(bundle)
    places = "/usr/lib/qemu/virtiofsd", "/usr/libexec/virtiofsd"
    assert "the package virtiofsd" in covering(walled, unusable, *places).refusal(bundle)
    without_qemu = covering(walled, unusable, "/usr/bin/qemu-system-x86_64")
    assert "the package qemu-system-x86" in without_qemu.refusal(bundle)
    without_kernel = covering(changed(hardened, vm_kernel="none"), workspace.directory(), "/boot")
    assert "the package linux-image-cloud-amd64" in without_kernel.refusal(bundle)


@pytest.mark.root
@pytest.mark.skipif(not os.path.exists("/dev/kvm"), reason="needs /dev/kvm, whose deadline is the short one")
def test_a_guest_that_never_answers(hardened, workspace):
    qemu = workspace.directory() / "bin/qemu-system-x86_64"
    qemu.parent.mkdir()
    qemu.write_text("#!/usr/bin/sh\nexec /usr/bin/sleep 999\n")
    qemu.chmod(0o755)
    sandbox = Sandbox(changed(hardened, vm_accel="kvm", isolation_engine=str(qemu)))
    call = sandbox.spawn("true")
    call.process.wait(30 + DEADLINE)
    assert "no answer in 30 seconds" in sandbox.wait(call).error()


@pytest.mark.parametrize("settings, words", [
    ({"network": "engine"}, 'set it to "none"'),
    ({"allow_devices": ["/dev/fuse"]}, 'set it to "none"'),
    ({"inbound": ["any"]}, "list the ports"),
    ({"allow_hosts": ["[2001:db8::1]:80"]}, "list the host by its name"),
    ({"allow_hosts": ["127.0.0.2:80"]}, "list the host by its name"),
    ({"memory": "256MiB"}, "at least 384MiB"),
], ids=str)
def test_a_setting_that_it_cannot_enforce_is_refused(hardened, bundle, settings, words):
    assert words in changed(hardened, **settings).refusal(bundle)


def test_what_cannot_cross_the_wall_is_refused(hardened, walled, new_bundle, workspace):
    path = workspace.new_path("socket")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
    allowing = changed(hardened, allow_mounts=[str(path)])
    assert "cannot reach the host's sockets" in allowing.refusal(new_bundle().bind(path, "/socket"))
    hooked = new_bundle().hook("startContainer", "true")
    assert "a startContainer hook under a microVM" in walled.refusal(hooked)
    plain, waiting = hardened.start(new_bundle()), walled.create(new_bundle())
    assert "whose localhost is its own" in walled.refusal(new_bundle().join(plain.pid, "network"))
    assert "start the container first" in waiting.exec("true").error()


def test_explain_says_that_emulation_is_no_boundary(walled, bundle):
    explained = walled("explain", "--bundle", bundle.save()).ok()
    assert "for tests: QEMU does not make it a security boundary" in explained


def test_doctor_boots_one(walled):
    checks = json.loads(walled("doctor", "--json").out)["checks"]
    [check] = [each for each in checks if each["name"] == "microvm"]
    assert check["status"] == "ok" and "a sandbox ran behind" in json.dumps(check), check


def test_a_stored_policy(hardened):
    shutil.copytree(host.TESTS / "fixtures/microvm-1", hardened.root, copy_function=shutil.copyfile)
    assert json.loads(hardened("explain", "--json", "walled").ok())["isolation"]["name"] == "microvm"
    assert "boots /opt/kernel/boot/vmlinuz" in hardened("explain", "walled").ok()
    hardened("delete", "walled").ok()
