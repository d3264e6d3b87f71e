"""An ordinary user's containers, under both profiles. The whole suite also runs as an ordinary user."""
import os
import shutil

import pytest

from support import Facts, host

USER, FIRST_SUBORDINATE = 23456, 5000000
pytestmark = [pytest.mark.root, pytest.mark.cgroupfs]


@pytest.fixture(params=["oci", pytest.param("agent", marks=pytest.mark.agentbox)])
def runtime(runtime, workspace, request):
    """Called by USER, who may not be able to reach the build tree."""
    os.chown(workspace.path, USER, USER)
    binary = host.copy_runtime(workspace.directory())
    runtime.binary, runtime.profile = binary, request.param
    runtime.prefix = ("setpriv", "--reuid", USER, "--regid", USER, "--clear-groups")
    runtime.env = {"PATH": os.environ["PATH"], "HOME": str(workspace.path)}
    return runtime


@pytest.fixture
def bundle(bundle):
    del bundle.linux["cgroupsPath"], bundle.linux["resources"]
    return bundle.user_namespace(USER).map_ids([(0, USER, 1)], [(0, USER, 1)])


@pytest.fixture
def subordinate_ids():
    if not (host.ISOLATED and shutil.which("newuidmap")):
        pytest.skip("needs newuidmap, and tests/isolated to add a user")
    for name, line in [("passwd", f"rootless:x:{USER}:{USER}::/:/bin/false\n"),
                       ("subuid", f"rootless:{FIRST_SUBORDINATE}:65536\n"),
                       ("subgid", f"rootless:{FIRST_SUBORDINATE}:65536\n")]:
        with open(f"/etc/{name}", "a") as file:
            file.write(line)


def test_a_single_id(runtime, bundle, inside):
    result = inside.shell(runtime, bundle, "id -u; cat /proc/self/setgroups /proc/self/uid_map >/tmp/file; "
                                           "cat /tmp/file; echo >/dev/null")
    assert result.split() == ["0", "deny", "0", str(USER), "1"]


def test_the_lifecycle(runtime, bundle):
    container = runtime.start(bundle)
    assert runtime("list", "-q").ok() == bundle.id + "\n"
    assert os.stat(f"/proc/{container.pid}").st_uid == USER
    container.kill("TERM")
    assert (container.wait(), container.status) == (0, "stopped")
    runtime("delete", bundle.id).ok()


@pytest.mark.agentbox
def test_subordinate_ids(runtime, bundle, workspace, subordinate_ids, inside):
    volume = workspace.directory()
    volume.chmod(0o777)
    maps = [(0, USER, 1), (1, FIRST_SUBORDINATE, 65536)]
    bundle.map_ids(maps, maps).bind(volume, "/volume")
    bundle.process["user"] = {"uid": 1000, "gid": 1000, "additionalGids": [7]}
    facts = Facts(inside.shell(runtime, bundle, "touch /volume/file; probe facts"))
    assert (facts.uid, facts.groups) == (1000, [7])
    assert (volume / "file").stat().st_uid == FIRST_SUBORDINATE + 999


@pytest.mark.agentbox
def test_ids_that_are_not_the_users_are_refused(runtime, bundle):
    assert "map" in runtime.refusal(bundle.map_ids([(0, USER + 1, 1)], [(0, USER, 1)]))


def test_it_needs_a_user_namespace(runtime, bundle):
    del bundle.without_namespace("user").linux["uidMappings"], bundle.linux["gidMappings"]
    assert "user namespace" in runtime.refusal(bundle)


@pytest.mark.agentbox
def test_a_limit_that_cannot_be_enforced_is_an_error(runtime, bundle):
    bundle.resources["memory"] = {"limit": 1 << 28}
    message = runtime.refusal(bundle)
    assert "cgroup" in message or "memory" in message


def test_state_goes_to_the_users_runtime_directory(runtime, bundle, workspace):
    default = runtime.using(root=None, env={**runtime.env, "XDG_RUNTIME_DIR": str(workspace.path)})
    assert default("list", "-q").ok() == ""
    container = default.start(bundle)
    assert (workspace.path / host.BINARY.name / bundle.id).is_dir()
    container.delete()


def test_a_terminal(runtime, bundle, descriptor_socket):
    descriptor_socket.path.chmod(0o777)
    bundle.process["terminal"] = True
    runtime.start(bundle.command("tty"), "--console-socket", descriptor_socket.path)
    assert descriptor_socket.terminal().read_all() == "/dev/pts/0\n"


@pytest.mark.agentbox
@pytest.mark.parametrize("runtime", ["agent"], indirect=True)
def test_the_profile_holds_without_cgroups(runtime, bundle, every_way):
    bundle.write("/root/kept", "")
    bundle.annotate({"agentbox.pids": "20"})
    script = "probe open c /new /tmp/new /root/new; ls /root; probe forks 100; exec probe facts"
    *lines, forks, facts = every_way.shell(runtime, bundle, script).splitlines()
    facts = Facts(facts)
    assert lines == ["EROFS", "OK", "OK", "kept", "new"]
    assert forks.endswith("EAGAIN") and int(forks.split()[0]) < 20
    assert (set(facts.capabilities.values()), facts.status["Seccomp"]) == ({0}, "2")
