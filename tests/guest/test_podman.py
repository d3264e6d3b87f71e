"""Rootless Podman under the user's systemd, set up by `agentbox install podman`."""
import contextlib
import json
import os
from pathlib import Path

import pytest

from guest import (OPENSSL_MOUNTS, SERVE, GuestEngine, assert_hardened, call, checks, create_profile, fetch,
                   fetches, output, trusted_site, use_token)
from support import cgroups, flows, gvisor, host, wait_for
from support.cgroups import MIB, systemctl
from support.sandbox import SPIN
from support.secrets import RULE, write_secret

UID = 1000
# pasta gives a container the guest's own address, and maps this one to the guest.
GATEWAY = "169.254.1.2"
ENVIRONMENT = {"HOME": "/home/dev", "PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": f"/run/user/{UID}"}
AS_USER = {"user": UID, "group": UID, "extra_groups": [], "env": ENVIRONMENT, "cwd": "/home/dev"}
PIDS = 2048  # Podman's own default, which the profile keeps


def as_user(*command):
    return call(*command, **AS_USER)


def podman(*args):
    return as_user("podman", "--runtime", "agentbox", *args)


class Podman(GuestEngine):
    outside, client, options = GATEWAY, ["podman"], AS_USER

    def add_profile(self, name, settings):
        output(as_user(*create_profile(f"own-{name}", settings)))  # Docker's tests make `name` for everyone
        return f"agentbox-own-{name}"

    def mounts(self):
        return self.output("unshare", "cat", "/proc/self/mountinfo").splitlines()


engine = Podman()


def start(*args):
    """The id and the pid of a detached container."""
    container = output(podman("run", "--detach", *args)).strip()
    return container, int(output(podman("inspect", "--format={{.State.Pid}}", container)))


@pytest.fixture(scope="module", autouse=True)
def image(layer):
    systemctl("start", f"user@{UID}.service")
    output(podman("import", "--change", "ENV PATH=/bin", layer, "busybox"))
    yield
    output(podman("pod", "rm", "--all", "--force", "--time=0"))
    output(podman("rm", "--all", "--force", "--time=0"))
    units = output(as_user("systemctl", "--user", "list-units", "--all", "--no-legend", "libpod-*"))
    assert [line for line in units.splitlines() if "conmon" not in line] == [], "a unit was left behind"
    assert not [*Path(f"/run/user/{UID}/agentbox").glob("[0-9a-f]*/")], "state was left behind"


def test_hardened_with_no_flags(port):
    assert output(as_user("podman", "run", "--rm", "busybox", "probe", "connect", GATEWAY, port)) == "OK\n"
    assert_hardened(output(podman("run", "--rm", "busybox", "sh", "-c", checks(GATEWAY, port))), PIDS)


def test_keep_id(port, session_directory):
    volume = session_directory / "volume"
    volume.mkdir()
    os.chown(volume, UID, UID)
    report = output(podman("run", "--rm", "--userns=keep-id", "-v", f"{volume}:/work", "busybox", "sh", "-c",
                           f"touch /work/made; {checks(GATEWAY, port)}"))
    assert assert_hardened(report, PIDS).status["Uid"].split()[0] == str(UID)
    assert (volume / "made").stat().st_uid == UID


def test_a_scope_of_the_users_with_exec_update_and_pause(port):
    container, pid = start("--memory=128m", "--cpus=0.9", "busybox", "probe", "pause")
    directory = host.cgroup_directory(pid, "pids")
    assert f"user@{UID}.service" in directory.parts and directory.name == f"libpod-{container}.scope"
    assert_hardened(output(podman("exec", container, "sh", "-c", checks(GATEWAY, port))), PIDS)
    output(podman("update", "--pids-limit=77", container))
    output(as_user("systemctl", "--user", "daemon-reload"))
    output(podman("pause", container))
    assert "frozen 1" in cgroups.read(pid, "cgroup.events")
    assert cgroups.limits(pid) == {"pids": 77, "memory": 128 * MIB, "swap": 256 * MIB, "quota": 90000,
                                   "period": 100000}
    output(podman("unpause", container))
    output(as_user("podman", "stop", "--time=120", container))  # it remembers the runtime
    assert json.loads(output(podman("inspect", container)))[0]["State"]["ExitCode"] == 0
    assert not directory.exists()


def test_cpu_time_counts_what_exec_starts():
    container, _ = start("--network=none", "--annotation=agentbox.cpu-time=5s", "busybox", "sleep", "10000")
    assert podman("exec", container, "sh", "-c", SPIN).code != 0
    assert output(podman("wait", container)) == "137\n"


def test_a_pod_shares_one_private_localhost(port):
    output(podman("pod", "create", "--name=pod"))
    output(podman("run", "--detach", "--pod=pod", "busybox", "probe", "listen", 80))
    script = f"until probe connect 127.0.0.1 80 | grep -q OK; do sleep 1; done; {checks(GATEWAY, port)}"
    assert_hardened(output(podman("run", "--rm", "--pod=pod", "busybox", "sh", "-c", script)), PIDS)


def test_a_pod_under_gvisor(port):
    """Its members must be known for such: no other container may join a network that is inside gVisor."""
    def run(*args):
        return output(as_user("podman", "--runtime", gvisor.RUNTIME, *args))

    run("pod", "create", "--name=walled")
    server = run("run", "--detach", "--pod=walled", "busybox", "probe", "listen", 80).strip()
    script = ("until probe connect 127.0.0.1 80 | grep -q OK; do sleep 1; done; "
              f"uname -r; probe connect {GATEWAY} {port}; probe open c /etc/new /tmp/new")
    assert run("run", "--rm", "--pod=walled", "busybox", "sh", "-c", script).split() == [
        gvisor.RELEASE, "ENETUNREACH", "EROFS", "OK"]
    assert run("exec", "--tty", server, "uname", "-r").split() == [gvisor.RELEASE]
    run("pod", "rm", "--force", "--time=0", "walled")


def test_a_missing_command_and_a_refusal_reach_the_user():
    assert podman("run", "--rm", "--network=none", "busybox", "missing").code == 127
    refused = podman("run", "--rm", "--network=none", "--cap-add=SYS_ADMIN", "busybox", "true")
    assert refused.code != 0 and 'profile "agent" refuses' in refused.err


def test_allow_hosts_and_inbound(greeter):
    container, _ = start("--annotation=agentbox.inbound=8000", "--publish=127.0.0.1:8080:8000",
                         f"--annotation=agentbox.allow-hosts=allowed.test:{greeter},{GATEWAY}",
                         *(f"--add-host={name}.test:{GATEWAY}" for name in ("allowed", "other")),
                         "busybox", "sh", "-c", SERVE)
    assert wait_for(lambda: fetch(8080), "the published port") == b"hello\n"
    script = fetches(greeter, "allowed.test", "other.test")
    assert output(podman("exec", container, "sh", "-c", script)) == "hello\nrefused\n"


def test_a_secret_of_the_users(directory):
    with trusted_site(directory, "allowed.test") as port, contextlib.ExitStack() as cleanup:
        runtime = engine.add_profile("secret", {"secrets": [f"{RULE}:{port}"], "allow-hosts": [GATEWAY]})
        secret = write_secret(cleanup, top=Path("/home/dev/.config/agentbox"))
        for path in secret, secret.parent:
            os.chown(path, UID, UID)
        volumes = (f"--volume={source}:{place}:ro" for place, source in OPENSSL_MOUNTS.items())
        printed = engine.run(f"--add-host=allowed.test:{GATEWAY}", *volumes, "busybox", "sh", "-c",
                             use_token(f"allowed.test:{port}"), runtime=runtime)
    assert output(printed).startswith("welcome\nagentbox-placeholder-")


def test_a_coding_benchmark_sees_what_it_does_under_runc(directory, greeter):
    flows.benchmark(engine, directory, greeter)


def test_init_stops_a_service_that_dropped_to_its_user():
    flows.init_stops_a_service(engine)


def test_nginx_redis_and_postgres(greeter):
    flows.services(engine, greeter, "postgres-initialized")


@pytest.mark.parametrize("rootfs, place", flows.COPY_SAMPLE.items(), ids=flows.COPY_SAMPLE)
def test_cp_works_both_ways(directory, rootfs, place):
    flows.copy_both_ways(engine, directory, rootfs, {"rootfs": rootfs}, place)
