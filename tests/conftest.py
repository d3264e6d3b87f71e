"""Fixtures and markers for the black-box tests. support/host.py lists the variables that steer them."""
import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import Bundle, DescriptorSocket, Runtime, gvisor, host, microvm, settings, wasm  # noqa: E402
from support.bundle import collect_programs  # noqa: E402
from support.system import become_subreaper, separate_etc  # noqa: E402
from support.workspace import Workspace, remove_tree  # noqa: E402

# Marker: what it needs, and whether that is here.
NEEDS = {
    "root": ("root", host.ROOT),
    "rootless": ("an ordinary user", not host.ROOT),
    "many_ids": ("root or subordinate ids", host.MANY_IDS),
    "isolated": ("tests/isolated, as it changes /etc or /run", host.ISOLATED),
    "cgroups": ("cgroups: root, or the user's systemd", host.CGROUPS),
    "cgroup_v1": ("cgroup v1", host.CGROUPS and not host.CGROUP_V2),
    "cgroup_v2": ("cgroup v2", host.CGROUPS and host.CGROUP_V2),
    "cgroupfs": ("the cgroupfs manager", host.ROOT and not host.SYSTEMD),
    "systemd": ("the systemd manager", host.SYSTEMD),
    "sys_resource": ("CAP_SYS_RESOURCE", host.SYS_RESOURCE),
    "maps_etc": ("root, and a kernel that can id-map /etc", host.MAPS_ETC),
    "agentbox": ("agentbox, not a peer", host.IS_AGENTBOX),
    "gvisor": ("$AGENTBOX_TEST_GVISOR, from tests/gvisor/install-engine", gvisor.ENGINE.exists()),
    "microvm": ("$AGENTBOX_TEST_KERNELS, from tests/microvm/install-kernels", microvm.CLOUD.exists()),
    "wasm": ("$AGENTBOX_TEST_WASM, from tests/wasm/install-engine", wasm.MODULE.exists()),
    "tls_proxy": ("a build with tls-proxy", (host.helper_directory() / "tls-proxy").exists()),
}


def pytest_configure(config):
    for name, (what, _) in NEEDS.items():
        config.addinivalue_line("markers", f"{name}: needs {what}")
    config.addinivalue_line("markers", "not_under(*settings, reason): skipped if the run has one of them")
    if host.ISOLATED and hasattr(config, "workerinput"):  # parallel workers would see each other's changes
        separate_etc(config.workerinput["workerid"])
    elif host.ROOT:
        settings.install()
    if not settings.are_installed():
        raise pytest.UsageError("AGENTBOX_TEST_SETTINGS needs tests/run, as root")


def pytest_collection_modifyitems(items):
    for item in items:
        if "userns=private" in settings.WORDS and host.ROOT:
            item.add_marker(pytest.mark.maps_etc)
        for name in sorted({marker.name for marker in item.iter_markers()} & NEEDS.keys()):
            what, present = NEEDS[name]
            if not present:
                item.add_marker(pytest.mark.skip(reason=f"needs {what}"))
        for marker in item.iter_markers("not_under"):
            reason = marker.kwargs["reason"]
            for word in {*marker.args} & {*settings.WORDS}:
                item.add_marker(pytest.mark.skip(reason=f"not under {word}: {reason}"))


@pytest.fixture(scope="session")
def session_directory():
    """Unlike pytest's own, open to the users of user namespaces, and short enough for socket names."""
    os.umask(0o022)
    become_subreaper()
    # A script's background job or nohup ignores these, and so would every shell that a test starts.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    path = Path(tempfile.mkdtemp(prefix="agentbox-")).resolve()
    path.chmod(0o755)
    collect_programs(path)
    yield path
    remove_tree(path)


@pytest.fixture
def workspace(session_directory):
    """Afterwards its containers are deleted; then any state, process, cgroup, mount or unit is a failure."""
    workspace = Workspace(session_directory)
    yield workspace
    workspace.finish()


@pytest.fixture
def new_bundle(workspace, session_directory):
    """new_bundle(*args) makes one more bundle."""
    return lambda *args: Bundle(workspace.new_path("bundle"), workspace.new_id(), session_directory, args)


@pytest.fixture
def bundle(new_bundle):
    return new_bundle()


@pytest.fixture
def runtime(workspace):
    """Under the oci profile, with a state root of its own."""
    return Runtime(workspace, "oci", workspace.path / "state")


@pytest.fixture
def hardened(runtime):
    """Under the default profile, with the same state root."""
    if not host.IS_AGENTBOX:
        pytest.skip("needs agentbox, not a peer")
    return runtime.using(profile=None)


@pytest.fixture
def descriptor_socket(workspace):
    server = DescriptorSocket(workspace.new_path("socket"))
    workspace.cleanup.callback(server.close)
    return server
