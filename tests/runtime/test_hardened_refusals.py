"""What a hardened profile refuses, in one line that names the request and the setting that would allow it.

A refused config is only ever given to `create`, so its process could not run even if the refusal failed.
"""
import os
import re
import socket

import pytest

from support import host

# Engines turn these words into the exit codes 126 and 127.
MISLEADING = ("permission denied|operation not permitted|not found|no such file|is a directory|"
              "not a directory|does not exist")
SPARE_DEVICE = {"type": "c", "major": 60, "minor": 7}


@pytest.fixture
def refused(hardened):
    def check(bundle, *words, flags=()):
        message = hardened.refusal(bundle, *flags)
        assert not re.search(MISLEADING, message, re.I)
        assert all(word in message for word in ('profile "agent"', *map(str, words))), message

    return check


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
    return path


def test_an_added_capability(refused, new_bundle):
    for name in ("bounding", "permitted", "effective", "inheritable", "ambient"):
        bundle = new_bundle()
        bundle.process["capabilities"].setdefault(name, []).append("CAP_SYS_ADMIN")
        refused(bundle, "CAP_SYS_ADMIN", '"capabilities"')


@pytest.mark.parametrize("kind", ["mount", "pid", "ipc"])
def test_the_hosts_namespace(refused, bundle, kind):
    refused(bundle.without_namespace(kind), kind)
    refused(bundle.namespace(kind, f"/proc/{os.getpid()}/ns/{kind.replace('mount', 'mnt')}"), kind)


@pytest.mark.parametrize("kind", ["pid", "ipc"])
@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="each container has its own kernel")
def test_only_an_equally_confined_container_can_be_joined(refused, runtime, hardened, new_bundle, kind):
    for looser in (runtime, hardened.with_settings({"seccomp": "engine"})):
        other = looser.start(new_bundle())
        refused(new_bundle().join(other.pid, kind), kind, other.id)
    equal = hardened.start(new_bundle())
    facts = hardened.facts(new_bundle().join(equal.pid, kind, "network"))
    assert facts.namespaces[kind] == host.namespace(equal.pid, kind)


def test_a_device_node_or_rule(refused, new_bundle):
    bundle = new_bundle()
    bundle.linux["devices"] = [{"path": "/dev/spare", **SPARE_DEVICE}]
    refused(bundle, "/dev/spare", '"allow-devices"')
    for rule in (SPARE_DEVICE, {"type": "c", "major": 60}, {}):
        bundle = new_bundle()
        bundle.resources["devices"] = [{"allow": False}, {"allow": True, "access": "rw", **rule}]
        refused(bundle, '"allow-devices"')


@pytest.mark.root
@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="allow-devices is refused")
def test_a_bound_device_unless_it_is_allowed(refused, hardened, bundle, workspace):
    node = workspace.directory() / "spare0"
    os.mknod(node, 0o20666, os.makedev(60, 7))
    refused(bundle.bind(node, "/dev/spare"), node, '"allow-devices"')
    allowed = hardened.with_settings({"allow-devices": [f"{node.parent}/spare*"]})
    assert allowed.run(bundle.command("stat", "-c", "%t:%T", "/dev/spare")).ok() == "3c:7\n"


@pytest.mark.root
def test_a_device_inside_a_volume_or_the_image_cannot_be_opened(hardened, bundle, workspace):
    volume = workspace.directory()
    for directory in (volume, bundle.rootfs):
        os.mknod(directory / "node", 0o20666, os.makedev(60, 7))
    del bundle.linux["resources"]
    bundle.bind(volume, "/data").command("probe", "open", "r", "/data/node", "/node")
    assert hardened.run(bundle).ok().split() in (["EACCES", "EACCES"], ["EACCES", "EPERM"])


@pytest.mark.parametrize("source, options", [("/", ["ro"]), ("/proc", ["ro"]), ("/proc/sys", ["ro"]),
                                             ("/dev", ["ro"]), ("/sys", []), ("/etc/..", ["ro"])], ids=str)
def test_a_bind_of_the_hosts_system_directories(refused, bundle, source, options):
    refused(bundle.bind(source, "/host", *options), source, '"allow-mounts"')


def test_a_source_is_judged_by_what_it_leads_to(refused, bundle, workspace):
    (workspace.path / "innocent").symlink_to(make_socket(workspace.path / "socket"))
    refused(bundle.bind(workspace.path / "innocent", "/data"), "socket", '"allow-mounts"')


@pytest.mark.not_under("isolation=microvm", reason="a socket is refused")
def test_a_socket_unless_it_is_allowed(refused, hardened, bundle, workspace):
    path = make_socket(workspace.path / "service")
    refused(bundle.bind(path, "/service", "ro"), path, "socket", '"allow-mounts"')
    allowed = hardened.with_settings({"allow-mounts": [str(path)]})
    assert allowed.run(bundle.command("stat", "-c", "%F", "/service")).ok() == "socket\n"


def test_a_directory_with_an_engines_socket_but_not_with_any_other(refused, hardened, bundle, workspace):
    directory = workspace.directory()
    make_socket(directory / "database.sock")
    assert hardened.run(bundle.bind(directory, "/data").command("ls", "/data")).ok() == "database.sock\n"
    make_socket(directory / "docker.sock")
    refused(bundle, directory, '"allow-mounts"')


@pytest.mark.isolated
def test_the_directory_where_engines_listen(refused, bundle):
    refused(bundle.bind("/run", "/data", "ro"), "/run", '"allow-mounts"')


@pytest.mark.root
def test_a_users_broken_socket_stops_no_container(hardened, bundle, workspace):
    own = workspace.directory()
    (own / "bus").symlink_to("x" * 300)
    bundle.bind(workspace.directory(file=""), "/data").command("ls", "/data")
    assert hardened.using(env={**hardened.env, "XDG_RUNTIME_DIR": str(own)}).run(bundle).ok() == "file\n"


def test_no_pivot(refused, bundle):
    refused(bundle, "--no-pivot", flags=("--no-pivot",))


@pytest.mark.parametrize("part, fields, word", [
    ("linux", {"netDevices": {"nosuchlink": {}}}, "nosuchlink"),
    ("process", {"scheduler": {"policy": "SCHED_FIFO", "priority": 1}}, "SCHED_FIFO"),
    ("process", {"ioPriority": {"class": "IOPRIO_CLASS_RT", "priority": 0}}, "real-time I/O"),
], ids=["net device", "scheduler", "io priority"])
def test_fields_that_would_lead_round_the_profile(refused, bundle, part, fields, word):
    bundle.config[part].update(fields)
    refused(bundle, word)


def test_an_annotation_may_tighten_but_loosen_only_if_overridable(hardened, bundle):
    bundle.annotate({"agentbox.rootfs": "engine"}).command("probe", "open", "c", "/new")
    message = hardened.refusal(bundle)
    assert "agentbox.rootfs" in message and "overridable" in message
    assert hardened.with_settings({"overridable": ["rootfs"]}).run(bundle).ok() == "OK\n"
    bundle.annotate({"agentbox.rootfs": "readonly"})
    assert hardened.with_settings({"rootfs": "engine"}).run(bundle).ok() == "EROFS\n"


def test_an_unknown_annotation(hardened, bundle):
    assert "agentbox.netwrk" in hardened.refusal(bundle.annotate({"agentbox.netwrk": "none"}))
