"""/dev."""
import pytest

DEFAULT_DEVICES = dict(null="1:3", zero="1:5", full="1:7", random="1:8", urandom="1:9", tty="5:0")
LINKS = {"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1",
         "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx"}
# A number that is set aside for local use has no driver: ENXIO shows that the cgroup let the open through.
SPARE = {"type": "c", "major": 60, "minor": 7}


@pytest.mark.parametrize("variant", ["tmpfs", "user namespace", "the image's own"])
def test_the_default_devices_and_links(runtime, bundle, variant):
    if variant == "user namespace":
        bundle.user_namespace()
    if variant == "the image's own":
        del bundle.config["mounts"][1]
    bundle.shell(f"cd /dev; stat -c '%t:%T %a' {' '.join(DEFAULT_DEVICES)}; "
                 f"for link in {' '.join(LINKS)}; do readlink $link; done; "
                 "head -c 3 zero | wc -c; probe open w null full ptmx")
    assert runtime.run(bundle).ok().splitlines() == [
        *(f"{number} 666" for number in DEFAULT_DEVICES.values()), *LINKS.values(), "3", "OK", "OK", "OK"]


def test_nothing_else_is_there(runtime, bundle):
    names = set(runtime.run(bundle.command("ls", "/dev")).ok().split())
    assert names - {"core"} == {*DEFAULT_DEVICES, *LINKS, "mqueue", "pts", "shm"}


def test_a_read_only_dev_is_filled_first(runtime, bundle):
    bundle.config["mounts"][1]["options"].append("ro")
    assert runtime.run(bundle.command("probe", "open", "c", "/dev/null", "/dev/new")).ok() == "OK\nEROFS\n"


@pytest.mark.root
def test_the_configs_devices(runtime, bundle):
    bundle.linux["devices"] = [
        {"path": "/dev/deep/char", **SPARE, "fileMode": 0o640, "uid": 5, "gid": 6},
        {"path": "/dev/block", **SPARE, "type": "b", "minor": 300},
        {"path": "/outside/fifo", "type": "p", "fileMode": 0o600},
        {"path": "/dev/random", "type": "c", "major": 1, "minor": 9, "fileMode": 0o444},
    ]
    bundle.command("stat", "-c", "%F %t:%T %a %u:%g", *(each["path"] for each in bundle.linux["devices"]))
    assert runtime.run(bundle).ok().splitlines() == [
        "character special file 3c:7 640 5:6", "block special file 3c:12c 666 0:0", "fifo 0:0 600 0:0",
        "character special file 1:9 444 0:0"]


@pytest.mark.root
@pytest.mark.parametrize("access, outcomes", [
    (None, "EPERM EPERM"), ("r", "ENXIO EPERM"), ("rw", "ENXIO ENXIO")])
def test_a_node_that_the_container_makes_needs_a_rule(runtime, bundle, inside, access, outcomes):
    if access:
        bundle.resources["devices"].append({"allow": True, **SPARE, "access": access})
    script = "mknod /dev/made c 60 7; probe open r /dev/made; probe open w /dev/made"
    assert inside.shell(runtime, bundle, script).split() == outcomes.split()


def test_a_user_namespace_gets_the_hosts_node(runtime, bundle):
    bundle.user_namespace().linux["devices"] = [{"path": "/dev/full", "type": "c", "major": 1, "minor": 7}]
    assert runtime.run(bundle.command("stat", "-c", "%t:%T", "/dev/full")).ok() == "1:7\n"


@pytest.mark.root
def test_a_bound_dev_is_left_as_it_is(runtime, bundle, workspace):
    dev = workspace.directory(mine="")
    bundle.without_mounts("/dev").bind(dev, "/dev").bind("/dev/null", "/dev/null").command("ls", "/dev")
    assert runtime.run(bundle).ok().split() == ["mine", "null"]
