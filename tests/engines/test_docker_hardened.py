"""With no flag but --runtime=agentbox, a Docker container is hardened."""
import io
import socket
import subprocess
import tarfile

import pytest

from engines import BRIDGE
from support import Facts
from support.syscalls import ABSENT, ALL_DENIED, let_through

pytestmark = pytest.mark.agentbox
PAUSE = ("busybox", "probe", "pause")
GATEWAY = "203.0.113.1"


@pytest.fixture(scope="module")
def port(dockerd):
    """Of a server on every bridge. The kernel completes its connections."""
    with socket.create_server(("", 0), backlog=100) as server:
        yield server.getsockname()[1]


@pytest.fixture(scope="module")
def own_network(dockerd):
    dockerd("network", "create", f"--subnet={GATEWAY}/24", f"--gateway={GATEWAY}", "own").ok()
    return "own"


@pytest.fixture(params=["run", "exec"])
def shell(docker, request):
    def run(script, *flags, runtime="agentbox"):
        if request.param == "run":
            return docker.run(*flags, "busybox", "sh", "-c", script, runtime=runtime).ok()
        return docker("exec", docker.start(*flags, *PAUSE, runtime=runtime), "sh", "-c", script).ok()

    return run


def look_around(address, port):
    return f"probe connect {address} {port}; ip -o -4 address | cut -d ' ' -f 2"


@pytest.mark.parametrize("network, address", [("bridge", BRIDGE), ("own", GATEWAY), ("host", BRIDGE)],
                         ids=["bridge", "own", "host"])
def test_only_loopback(shell, own_network, port, network, address):
    script, flags = look_around(address, port), () if network == "bridge" else (f"--network={network}",)
    assert shell(script, *flags, runtime="agentbox-oci").startswith("OK\n")
    assert shell(script, *flags).split() == ["ENETUNREACH", "lo"]


@pytest.mark.parametrize("runtime, expected", [("agentbox-oci", "OK lo eth0 eth1"),
                                               ("agentbox", "ENETUNREACH lo")])
def test_network_connect_adds_nothing(docker, own_network, port, runtime, expected):
    script = f"echo ready; until test -e /tmp/go; do sleep 0.05; done; {look_around(GATEWAY, port)}"
    container = docker.start("busybox", "sh", "-c", script, runtime=runtime)
    docker.expect(container, "ready")
    docker("network", "connect", own_network, container).ok()
    assert docker("exec", container, "sh", "-c", look_around(GATEWAY, port)).ok().split() == expected.split()
    docker("exec", container, "touch", "/tmp/go")
    docker("wait", container).ok()
    assert docker("logs", container).ok().split() == ["ready", *expected.split()]


def test_a_container_that_joins_another_shares_only_its_loopback(docker, shell, port):
    first = docker.start("busybox", "probe", "listen", "80")
    output = shell(f"probe connect 127.0.0.1 80; {look_around(BRIDGE, port)}", f"--network=container:{first}")
    assert output.split() == ["OK", "ENETUNREACH", "lo"]


def test_the_hostname_works(docker):
    container = docker.start("busybox", "probe", "listen", "80")
    assert docker("exec", container, "sh", "-c", "probe connect $(hostname -i) 80").ok() == "OK\n"


def test_files_and_privilege(shell):
    script = "probe open c /new /etc/hosts /etc/resolv.conf /tmp/new ~/new; probe facts"
    *outcomes, facts = shell(script).splitlines()
    assert outcomes == ["EROFS", "EROFS", "EROFS", "OK", "OK"]
    assert (set(Facts(facts).capabilities.values()), Facts(facts).status["NoNewPrivs"]) == ({0}, "1")


def test_forking_stops_at_the_pids_limit(shell):
    count, outcome = shell("probe forks 2000").split()
    assert 1000 < int(count) < 1024 and outcome == "EAGAIN"


@pytest.mark.parametrize("flags", [(), ("--security-opt=seccomp=unconfined",)], ids=["usual", "unconfined"])
def test_denied_calls(shell, flags):
    denied, absent = shell(f"probe syscalls {' '.join(ALL_DENIED)}; echo; probe syscalls {' '.join(ABSENT)}",
                           *flags).split("\n\n")
    assert let_through(ALL_DENIED, denied) == {}
    assert absent.split() == ["ENOSYS"] * len(ABSENT)


@pytest.mark.parametrize("flags, words", [
    (["--privileged"], ["--privileged", "capabilities"]),
    (["--cap-add", "SYS_ADMIN"], ["CAP_SYS_ADMIN", "capabilities"]),
    (["--pid", "host"], ["pid namespace", "oci"]),
    (["--ipc", "host"], ["ipc namespace", "oci"]),
    (["--volume", "{socket}:/run/docker.sock"], ["docker.sock", "allow-mounts"]),
    (["--volume", "{socket.parent}:/engine:ro"], ["allow-mounts"]),
], ids=["privileged", "cap-add", "pid", "ipc", "socket", "socket's directory"])
def test_refusals_give_their_remedy(docker, flags, words):
    result = docker.run(*(flag.format(socket=docker.socket) for flag in flags), "busybox", "echo", "ran")
    assert (result.code, result.out) == (125, "")
    assert all(word in result.err for word in ("refuses", *words)), result.err


def test_a_privileged_exec_is_refused(docker):
    result = docker("exec", "--privileged", docker.start(*PAUSE), "echo", "has", "run")
    assert result.code != 0 and "refuses" in result.out + result.err and "has run" not in result.out


@pytest.mark.parametrize("runtime", ["agentbox", "agentbox-strict"])
def test_ping_reaches_loopback(docker, debian, images, volume, runtime):
    """busybox's ping wants a raw socket."""
    subprocess.run(["dpkg-deb", "--extract", *images.glob("debs/iputils-ping*"), volume], check=True)
    result = docker.run(f"--volume={volume}:/package:ro", debian, "/package/bin/ping", "-c1", "127.0.0.1",
                        runtime=runtime)
    assert "1 received" in result.ok()


@pytest.mark.maps_etc
@pytest.mark.parametrize("runtime", ["agentbox", "agentbox-dev"])
def test_it_has_ids_of_its_own_and_docker_sees_the_images(docker, runtime):
    container = docker.start(*PAUSE, runtime=runtime)
    script = "cat /proc/self/uid_map; touch /tmp/new; stat -c %u /bin"
    _, first, _, owner = docker.shell(container, script).split()
    assert int(first) > 1 << 30 and owner == "0"
    copy = subprocess.check_output([*docker.client, "cp", f"{container}:/tmp/new", "-"])
    with tarfile.open(fileobj=io.BytesIO(copy)) as archive:
        assert [(member.uid, member.gid) for member in archive] == [(0, 0)]
    beside = docker.run(f"--network=container:{container}", "busybox", "sh", "-c", script, runtime=runtime)
    assert beside.ok().split()[1] == first
