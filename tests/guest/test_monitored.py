"""The monitored settings under systemd, rootless Podman and a kubelet.

It has a user, a containerd and a kubelet of its own, so that it can run beside the other suites.
"""
import json
import os
import pwd
import secrets
import signal
from pathlib import Path

import pytest

from cluster import import_image
from guest import call, output
from support import DEADLINE, host, wait_for
from support.cgroups import MIB, systemctl, unit_properties
from support.sandbox import PROBE, Sandbox, denials, helpers, limit, monitors, syscall
from support.system import mounts_below, stopped, unmount

USER = "monitored"
SETTINGS = {"timeout": "10s", "audit": "journal", "rootfs": "ephemeral", "hide": ["/etc/group"]}
SCRIPT = "cat /etc/group; probe open c /etc/new; probe syscalls bpf; exec sleep 1000"
OUTPUT = ["OK", "EPERM"]


def journal(*matches):
    lines = output(call("journalctl", "--identifier=agentbox", "--output=cat", "--all", "--quiet", *matches))
    return [json.loads(line) for line in lines.splitlines() if line.startswith("{")]


def created_under(runtime):
    return [entry["id"] for entry in journal("AGENTBOX_EVENT=create")
            if f"agentbox-{entry['profile']}" == runtime.name]


def assert_timed_out(container):
    [end] = wait_for(lambda: journal(f"AGENTBOX_ID={container}", "AGENTBOX_EVENT=exit"), "the exit event")
    assert (end["report"]["error_type"], denials(end["report"])) == (
        "TIMEOUT", {syscall("bpf"): 1, limit("timeout"): 1})
    assert [entry["event"] for entry in journal(f"AGENTBOX_ID={container}")] == [
        "create", "start", "denial", "denial", "exit"]


@pytest.fixture(scope="module")
def new_runtime(session_directory):
    """agentbox under a new name, which selects SETTINGS and marks its containers in the journal."""
    profiles = []

    def make():
        profiles.append(Path(f"/etc/agentbox/profiles/monitored{secrets.token_hex(4)}.json"))
        profiles[-1].parent.mkdir(parents=True, exist_ok=True)
        profiles[-1].write_text(json.dumps(SETTINGS))
        link = session_directory / f"agentbox-{profiles[-1].stem}"
        link.symlink_to(host.BINARY)
        return link

    yield make
    for profile in profiles:
        profile.unlink()


@pytest.fixture
def managed(hardened, bundle):
    bundle.linux["cgroupsPath"] = f"system.slice:test:{bundle.id}"
    return hardened.using(flags=("--systemd-cgroup",))


@pytest.mark.parametrize("way, expected", [("create", "1h 30s"), ("run", "1h 5s"), ("sandbox", "1h 5s")])
def test_systemd_knows_the_time_limit(managed, bundle, way, expected):
    runtime, name = managed.with_settings({"timeout": "1h"}), bundle.id
    if way == "create":
        runtime.create(bundle)
    else:
        running = runtime.spawn_run(bundle) if way == "run" else Sandbox(runtime).spawn(PROBE, "pause")
        running.expect("ready")
        [name] = Sandbox(runtime).containers() or [name]
    unit = host.cgroup_directory(json.loads(runtime("state", name).ok())["pid"], "pids").name
    assert unit_properties(unit, "RuntimeMaxUSec") == {"RuntimeMaxUSec": expected}
    if way != "create":
        running.process.terminate()
        running.wait().ok()


def test_systemd_ends_a_container_whose_monitor_and_watchdog_were_killed(managed, bundle):
    """As process 1, sleep ignores SIGTERM."""
    container = managed.with_settings({"timeout": "1s"}).create(bundle.command("sleep", "1000"))
    victims = [*monitors(bundle.id), *wait_for(lambda: helpers("wdog", bundle.id), "the watchdog")]
    with stopped(*victims):
        container.start()
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
    assert container.wait() == -signal.SIGKILL


@pytest.fixture(scope="module")
def as_user():
    if call("id", USER).code != 0:
        output(call("useradd", "--create-home", USER))
    user = pwd.getpwnam(USER)
    env = {"HOME": user.pw_dir, "PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": f"/run/user/{user.pw_uid}"}
    systemctl("start", f"user@{user.pw_uid}.service")
    yield lambda *command: call(*command, user=user.pw_uid, group=user.pw_gid, extra_groups=[], env=env,
                                cwd=user.pw_dir)
    systemctl("stop", f"user@{user.pw_uid}.service")


def test_an_ordinary_users_sandbox_has_limits_from_their_systemd(as_user, session_directory):
    script = f"cat /sys/fs/cgroup/cpu.max; {PROBE} forks 50; exec {PROBE} eat 256"
    result = as_user(host.BINARY, "sandbox", "--json", "--ro", f"{session_directory}/probe:{PROBE}",
                     "--memory=48m", "--pids=10", "--cpus=0.9", "--cpu-time=1h", "sh", "-c", script)
    report = json.loads(result.out)
    assert (report["error_type"], report["stdout"]) == ("OUT_OF_MEMORY", "90000 100000\n7 EAGAIN\n"), report
    assert denials(report).keys() == {limit("pids"), limit("memory")}
    assert 40 * MIB < report["usage"]["memory_peak"] < 50 * MIB


def test_rootless_podman(as_user, new_runtime, layer):
    runtime = new_runtime()
    output(as_user("podman", "import", "--change", "ENV PATH=/bin", layer, "busybox"))
    result = as_user("podman", "--runtime", runtime, "run", "--rm", "--network=none", "busybox", "sh", "-c",
                     SCRIPT)
    assert (result.code, result.out.split()) == (137, OUTPUT), result
    assert_timed_out(*created_under(runtime))


def write_node(directory, runtime):
    """A kubelet with no API server, and one static pod."""
    (directory / "pods").mkdir(parents=True)
    (directory / "pods/pod.json").write_text(json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "monitored"},
        "spec": {"hostNetwork": True,
                 "containers": [{"name": "main", "image": "busybox:1", "command": ["sh", "-c", SCRIPT]}]}}))
    (directory / "containerd.toml").write_text(f"""
        version = 2
        root = "{directory}/images"
        state = "{directory}/run"
        grpc = {{ address = "{directory}/socket" }}
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "docker.io/library/pause:1"
        [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
        runtime_type = "io.containerd.runc.v2"
        options = {{ BinaryName = "{runtime}", Root = "{directory}/state" }}""")
    (directory / "kubelet.json").write_text(json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "staticPodPath": f"{directory}/pods", "podLogsDir": f"{directory}/logs",
        "containerRuntimeEndpoint": f"unix://{directory}/socket",
        "cgroupsPerQOS": False, "enforceNodeAllocatable": [], "failSwapOn": False,
        "enableServer": False, "healthzPort": 0, "makeIPTablesUtilChains": False,
        "authentication": {"webhook": {"enabled": False}}, "authorization": {"mode": "AlwaysAllow"}}))


@pytest.fixture
def node(session_directory, new_runtime, layer, monkeypatch):
    directory, runtime = session_directory / "node", new_runtime()
    service = ("systemd-run", "--quiet", "--collect", "--property=KillSignal=SIGKILL", "--setenv=GOGC=400")
    write_node(directory, runtime)
    monkeypatch.setenv("CONTAINERD_ADDRESS", f"{directory}/socket")
    try:
        output(call(*service, "--unit=monitored-containerd", "--property=Type=notify",
                    "--property=TimeoutStartSec=infinity",
                    "containerd", f"--config={directory}/containerd.toml"))
        import_image(layer, directory)
        # Every kubelet uses these two directories, whatever its own is.
        output(call(*service, "--unit=monitored-kubelet",
                    "--property=TemporaryFileSystem=/var/lib/kubelet /var/log/containers", "kubelet",
                    f"--config={directory}/kubelet.json", f"--root-dir={directory}/kubelet"))
        yield directory, runtime
    finally:
        call("systemctl", "stop", "monitored-kubelet", "monitored-containerd")
        for container in created_under(runtime):
            output(call(runtime, "--root", directory / "state/k8s.io", "delete", "--force", container))
        for point in reversed(mounts_below(directory)):
            unmount(point)


def test_a_pod_whose_pause_container_has_no_time_limit(node):
    directory, runtime = node
    wait_for(lambda: any(directory.glob("logs/*/main/0.log")), "the pod", 3 * DEADLINE)
    pause, main, *_ = wait_for(lambda: len(found := created_under(runtime)) > 1 and found, "its containers")
    assert_timed_out(main)
    [log] = directory.glob("logs/*/main/0.log")
    assert [line.split()[-1] for line in log.read_text().splitlines()] == OUTPUT
    state = output(call(runtime, "--root", directory / "state/k8s.io", "state", pause))
    assert json.loads(state)["status"] == "running"
