"""`userns`: root's containers have ids of their own, and their files keep their owners."""
import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support import Facts, host, wait_for
from support.box import Boxes
from support.sandbox import Sandbox

pytestmark = [pytest.mark.agentbox]
as_root = pytest.mark.root

RANGES = Path("/run/agentbox/.ids@1")
SIZE, LOW_IDS, HIGH = 1 << 18, 260000, 1000650000
HOSTS_IDS = ["0", "0", "4294967295"]


@pytest.fixture
def private(hardened):
    return hardened.with_settings({"userns": "private"})


@pytest.fixture
def unmappable(workspace):
    return workspace.mount(workspace.new_path("volume"), "-t", "ramfs", "ramfs")


def id_map(pid, kind="uid"):
    return Path(f"/proc/{pid}/{kind}_map").read_text().split()


def first_id(container):
    return int(id_map(container.pid)[1])


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


def leases(runtime):
    """Other tests' come and go meanwhile."""
    found = subprocess.run(["find", RANGES, "-lname", f"{runtime.workspace.path}/*"], capture_output=True,
                           text=True)
    return [Path(line) for line in found.stdout.splitlines()]


@as_root
def test_each_container_has_a_range_under_any_root(hardened, new_bundle, workspace):
    runtimes = [hardened, hardened, hardened.using(root=workspace.new_path("state"))]
    containers = [runtime.start(new_bundle()) for runtime in runtimes]
    for container in containers:
        first = first_id(container)
        assert id_map(container.pid) == id_map(container.pid, "gid") == ["0", str(first), str(LOW_IDS)]
        assert first % SIZE == 0 and 1 << 30 < first < 1 << 31
        assert owner(Path(f"/proc/{container.pid}")) == (first, first)
        assert container.shell("id -u; id -G; cat /proc/self/uid_map").split()[:4] == [*"000", str(first)]
    assert len({first_id(container) for container in containers}) == len(leases(hardened)) == 3
    for container in containers:
        container.delete()
    assert leases(hardened) == []


@as_root
def test_the_kernels_files_are_not_the_workloads(hardened, bundle, inside):
    """Only a file's owner can change its mode."""
    script = "stat -c %u /proc/cpuinfo /proc/version /proc/sys/kernel /sys/kernel /proc/self/ /dev/null /tmp"
    assert inside.shell(hardened, bundle, script).split() == [*["65534"] * 4, *"000"]


@as_root
def test_host_keeps_the_hosts_ids(hardened, bundle):
    runtime = hardened.with_settings({"userns": "host"})
    assert runtime.run(bundle.shell("cat /proc/self/uid_map")).ok().split() == HOSTS_IDS


@as_root
@pytest.mark.parametrize("rootfs", ["engine", "ephemeral"])
def test_files_keep_their_owners(hardened, bundle, workspace, rootfs):
    volume = workspace.directory(old="")
    os.chown(volume / "old", 1234, 200000)
    os.chown(bundle.write("/old", ""), 5, 6)
    script = "stat -c %u:%g /old /work/old; touch /new /work/new /work/given; busybox chown 7:8 /work/given"
    runtime = hardened.with_settings({"extends": "dev", "rootfs": rootfs, "userns": "private"})
    assert runtime.run(bundle.bind(volume, "/work").shell(script)).ok() == "5:6\n1234:200000\n"
    assert [owner(volume / name) for name in ("new", "given")] == [(0, 0), (7, 8)]
    # The runtime's mount points too.
    assert {owner(path) for path in bundle.rootfs.iterdir()} == {(0, 0), (5, 6)}


@as_root
def test_ids_in_the_config_are_the_containers(private, bundle):
    bundle.mount("/data", "tmpfs", "uid=12", f"gid={HIGH}").process["user"] = {"uid": 3, "gid": 4,
                                                                               "additionalGids": [5]}
    bundle.linux["devices"] = [{"path": "/dev/other", "type": "c", "major": 1, "minor": 3, "uid": 9}]
    bundle.linux["sysctl"] = {"net.ipv4.ping_group_range": "4 4"}
    bundle.shell("stat -c %u:%g /data /dev/other; id -G; probe ping; cat /proc/sys/net/ipv4/ping_group_range")
    assert private.run(bundle).ok().split() == [f"12:{HIGH}", "9:0", "4", "5", "OK", "4", "4"]


@as_root
def test_a_high_id_is_mapped_if_the_container_starts_with_it(hardened, bundle, workspace):
    """An image chooses its user, and must not get the host's ids that way."""
    volume = workspace.directory()
    os.chown(volume, HIGH, HIGH + 1)
    bundle.bind(volume, "/work").process["user"] = {"uid": HIGH, "gid": HIGH + 2}
    container = hardened.start(bundle)
    assert owner(Path(f"/proc/{container.pid}"))[0] == first_id(container) + LOW_IDS
    assert container.shell("stat -c %u:%g /work; touch /work/new") == f"{HIGH}:{HIGH + 1}\n"
    assert owner(volume / "new") == (HIGH, HIGH + 2)
    assert '"userns" to "host"' in container.exec("true", flags=("--user", HIGH + 3)).error()


@as_root
def test_the_images_accounts_are_mapped(private, bundle):
    bundle.write("/etc/passwd", f"person:x:{HIGH}:{HIGH + 1}::/:/bin/sh\n")
    assert private.start(bundle).exec("id", "-u", flags=("--user", f"{HIGH}:{HIGH + 1}")).ok() == f"{HIGH}\n"


@as_root
def test_a_high_id_that_its_pod_lacks_gets_a_range_of_its_own(hardened, new_bundle):
    runtime = hardened.with_settings({"capabilities": ["NET_ADMIN"]})
    first = runtime.start(new_bundle())
    second = new_bundle().join(first.pid, "network")
    second.process["user"] = {"uid": HIGH, "gid": 0}
    assert first_id(runtime.start(second)) not in (0, first_id(first))
    third = new_bundle().join(first.pid, "network").grant("CAP_NET_ADMIN")
    third.process["user"] = second.process["user"]
    assert "which its pod lacks" in runtime.refusal(third)


@as_root
def test_too_many_high_ids_are_refused(hardened, bundle):
    bundle.process["user"]["additionalGids"] = list(range(HIGH, HIGH + 129))
    assert f"uid or gid {HIGH + 128}" in hardened.refusal(bundle)


@as_root
def test_a_high_owner_appears_as_root(private, bundle, workspace):
    volume = workspace.directory()
    os.chown(volume, HIGH, HIGH)
    assert private.run(bundle.bind(volume, "/work").shell("cd /work; stat -c %u .; touch new")).ok() == "0\n"
    assert owner(volume / "new") == (HIGH, HIGH)


def test_an_annotation_cannot_ask_for_the_hosts_ids(hardened, bundle):
    assert 'refuses to loosen "userns"' in hardened.refusal(bundle.annotate({"agentbox.userns": "host"}))


OBSTACLES = {
    "cannot id-map the volume": lambda bundle, volume: bundle.bind(volume, "/work"),
    "or a mount below it": lambda bundle, volume: bundle.bind(volume / "..", "/work"),
    "cannot id-map the root": lambda bundle, volume: bundle.config["root"].update(
        path=str(shutil.copytree(bundle.rootfs, volume / "root", symlinks=True))),
    "CAP_SYS_NICE": lambda bundle, volume: bundle.grant("CAP_SYS_NICE"),
    "createContainer": lambda bundle, volume: bundle.hook("createContainer", "true"),
    "mounts below /work later": lambda bundle, volume: bundle.bind(bundle.rootfs / "home", "/work", "rslave"),
    "net.ipv6.route.gc_thresh": lambda bundle, volume: bundle.linux.update(
        sysctl={"net.ipv6.route.gc_thresh": "999"}),
}


@as_root
@pytest.mark.parametrize("reason", OBSTACLES)
def test_auto_falls_back_and_says_why_and_private_refuses(hardened, bundle, workspace, reason):
    volume = workspace.mount(workspace.directory() / "volume", "-t", "ramfs", "ramfs")
    OBSTACLES[reason](bundle.shell("cat /proc/self/uid_map"), volume)
    auto, private = (hardened.with_settings({"userns": value, "capabilities": ["SYS_NICE"]})
                     for value in ("auto", "private"))
    assert auto.run(bundle).ok().split() == HOSTS_IDS
    explained = " ".join(auto("explain", "--bundle", bundle.path).ok().split())
    assert reason in explained.split("the container has the host's user ids, since")[1]
    refusal = private.refusal(bundle)
    assert reason in refusal and 'set "userns" to "auto"' in refusal
    assert leases(hardened) == []


@as_root
def test_in_a_chroot_it_has_the_hosts_ids(hardened, bundle, workspace):
    """The kernel makes no user namespace there."""
    script = f'mount --rbind / {(top := workspace.directory())}; exec chroot {top} "$@"'
    runtime = hardened.under("unshare", "--mount", "sh", "-ec", script, "sh")
    assert "may not make a user namespace" in " ".join(runtime("explain", "-b", bundle.save()).ok().split())


@as_root
def test_a_socket_keeps_the_hosts_ids_only_under_auto(hardened, bundle, descriptor_socket):
    bundle.bind(descriptor_socket.path, "/socket").shell("cat /proc/self/uid_map; stat -c %u /socket")
    auto, private = (hardened.with_settings({"userns": value, "allow-mounts": [str(descriptor_socket.path)]})
                     for value in ("auto", "private"))
    assert auto.run(bundle).ok().split() == [*HOSTS_IDS, "0"]
    assert private.run(bundle).ok().split()[2:] == [str(LOW_IDS), "0"]


@as_root
def test_a_socket_that_the_workload_makes_does_not_give_it_the_hosts_ids(hardened, bundle, workspace):
    volume = workspace.directory()
    os.mknod(volume / "docker.sock", stat.S_IFSOCK)
    bundle.bind(volume, "/data").command("cat", "/proc/self/uid_map")
    assert hardened.with_settings({"allow-mounts": [str(volume)]}).run(bundle).ok().split()[2] == str(LOW_IDS)


@as_root
def test_a_range_is_kept_for_processes_that_delete_cannot_reach(hardened, new_bundle):
    unlimited = hardened.using(flags=("--cgroup-manager=disabled",)).with_settings({"pids": "none"})
    first = unlimited.start(new_bundle())
    second = unlimited.start(new_bundle().join(first.pid, "pid"))
    unlimited.force_delete(second.id).ok()
    second.wait()
    unlimited.force_delete(first.id).ok()
    [lease] = leases(hardened)
    assert os.readlink(lease).endswith(second.id)
    lease.unlink()


@as_root
def test_the_networks_capabilities_work(hardened, bundle):
    runtime = hardened.with_settings({"userns": "private", "capabilities": ["NET_ADMIN", "SYS_NICE"]})
    container = runtime.start(bundle.grant("CAP_NET_ADMIN"))
    container.shell("ip link set lo mtu 1400")
    assert "CAP_SYS_NICE: it has no effect" in container.exec("true", flags=("--cap", "CAP_SYS_NICE")).error()


@as_root
def test_a_pod_shares_a_range_until_its_last_container_goes(hardened, new_bundle):
    first = hardened.start(new_bundle())
    second = hardened.start(new_bundle().join(first.pid, "network", "ipc"))
    assert host.namespace(first.pid, "user") == host.namespace(second.pid, "user")
    assert hardened.run(new_bundle("kill", "-0", "1").join(first.pid, "pid")).ok() == ""
    first.delete()
    assert [lease.parent.name for lease in leases(hardened)] == [str(first_id(second))]
    third = hardened.start(new_bundle().join(second.pid, "network"))
    assert first_id(third) == first_id(second)


@as_root
def test_joining_a_container_that_has_the_hosts_ids(hardened, private, new_bundle):
    first = hardened.with_settings({"userns": "host"}).start(new_bundle("probe", "listen", "8080"))
    script = "probe connect 127.0.0.1 8080; probe ping; cat /proc/self/uid_map"
    beside = private.run(new_bundle().shell(script).join(first.pid, "network")).ok().split()
    assert beside[:2] == ["OK", "OK"] and beside[-1] == str(LOW_IDS)
    among = new_bundle().shell(f"kill -0 1; {script}").join(first.pid, "network", "pid", "ipc")
    assert hardened.run(among).ok().split() == ["OK", "OK", *HOSTS_IDS]
    assert '"userns"' in private.refusal(among)


@as_root
def test_the_hosts_root_gains_nothing_in_a_pod(hardened, new_bundle, unmappable):
    """Whoever owns a user namespace has every capability over it."""
    first = hardened.start(new_bundle())
    script = "cat /proc/self/uid_map; ip link set lo mtu 1400 || echo no; kill -0 1 || echo no"
    second = new_bundle().shell(script).bind(unmappable, "/work").join(first.pid, "network", "pid")
    assert hardened.run(second).out.split() == [*HOSTS_IDS, "no", "no"]


@pytest.fixture
def own_ranges(hardened, workspace):
    """Gives a runtime for which accounts have every range but those listed, and no other test has any."""
    run, files = workspace.directory(), workspace.directory()

    def leaving(*free, **accounts):
        ends = [0, *(end for first in sorted(free) for end in (first, first + SIZE)), 1 << 31]
        rows = [f"someone:{start}:{end - start}\n" for start, end in zip(ends[::2], ends[1::2])]
        accounts = {"subuid": "".join(rows), "subgid": "", "passwd": "", "group": "", **accounts}
        for name, text in accounts.items():
            (files / name).write_text(text)
        script = f'mount --bind {run} /run/agentbox; cd {files}; for f in *; do mount --bind $f /etc/$f; done'
        return hardened.under("unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh")

    RANGES.parent.mkdir(0o700, exist_ok=True)
    for name in ("subuid", "subgid"):
        Path("/etc", name).touch()
    return leaving


@as_root
@pytest.mark.isolated
def test_no_range_holds_an_account(own_ranges, bundle):
    free = [index * SIZE for index in range(100, 105)]
    runtime = own_ranges(*free, passwd=f"a:x:{free[0] + 5}:0::/:/bin/sh\nb:x:1:{free[2] - 1}::/:/bin/sh\n",
                         group=f"c:x:{free[3]}:\n", subgid=f"d:{free[4] + SIZE - 1}:1\n")
    assert runtime.run(bundle.shell("cat /proc/self/uid_map")).ok().split()[1] == str(free[2])


@as_root
@pytest.mark.isolated
@pytest.mark.parametrize("end", ["delete", "damaged state", "lost state"])
def test_the_last_range_is_not_shared_and_comes_back(own_ranges, new_bundle, end):
    only = (200 + ["delete", "damaged state", "lost state"].index(end)) * SIZE
    runtime = own_ranges(only).using(flags=("--cgroup-manager=disabled",)).with_settings(
        {"pids": "none", "memory": "none"})
    first, second = runtime.start(new_bundle()), new_bundle("true")
    if end == "lost state":
        shutil.rmtree(runtime.root / first.id)
    assert "every range of ids" in runtime.refusal(second)
    if end == "lost state":
        os.kill(first.pid, 9)
        first.wait()
    else:
        if end == "damaged state":
            (runtime.root / first.id / "state.json").write_text("{")
        assert runtime.force_delete(first.id).code == 0
    runtime.run(second).ok()


@as_root
def test_a_create_that_is_killed_leaves_its_range_to_delete(hardened, bundle, workspace):
    waiting = workspace.new_path("waiting")
    bundle.hook("createRuntime", f"touch {waiting}; while [ -e {waiting} ]; do sleep 0.01; done")
    call = hardened.spawn("create", "--bundle", bundle.save(), bundle.id)
    wait_for(waiting.exists, "the hook")
    call.process.kill()
    call.wait()
    waiting.unlink()
    assert len(leases(hardened)) == 1
    hardened.force_delete(bundle.id).ok()
    assert leases(hardened) == []


@as_root
def test_exec_finds_the_namespace_when_init_has_left_it(hardened, bundle):
    runtime = hardened.with_settings({"allow-syscalls": ["unshare"]})
    container = runtime.start(bundle.command("busybox", "unshare", "-U", "probe", "pause"))
    container.expect("ready\n")
    assert container.shell("cat /proc/self/uid_map").split()[::2] == ["0", str(LOW_IDS)]


@pytest.mark.maps_etc
@pytest.mark.parametrize("way", ["2>&1 | cat >{}", ">{} 2>&1", ">>{} 2>&1"])
def test_a_sandbox_opens_its_streams_again(private, workspace, way):
    log = workspace.new_path("log")
    runtime = private.in_shell('{ echo 1; "$@"; echo 5; } ' + way.format(log))
    Sandbox(runtime).shell("echo 2; echo 3 >>/dev/stderr; echo 4 >>/dev/stdout").ok()
    assert (log.read_text().split(), owner(log)) == ([*"12345"], (0, 0))


@as_root
def test_two_containers_open_one_pipe_again(private, new_bundle):
    reader, writer = os.pipe()
    containers = [private.create(new_bundle().shell("echo said >/dev/stdout"), stdout=writer) for _ in "12"]
    os.close(writer)
    assert [container.start().wait() for container in containers] == [0, 0]
    with open(reader) as output:
        assert output.read() == "said\n" * 2


@as_root
def test_a_named_pipe_keeps_its_owner(private, bundle, workspace):
    os.mkfifo(fifo := workspace.new_path("fifo"), 0o600)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader, open(fifo, "w") as writer:
        private.run(bundle.shell("echo said >/dev/stdout"), stdin=reader, stdout=writer).ok()
        assert (reader.readline(), owner(fifo)) == ("said\n", (0, 0))


@pytest.mark.maps_etc
def test_a_box_stores_the_ids_that_it_shows(hardened, workspace):
    checkout = workspace.directory(old="")
    boxes = Boxes(hardened.with_settings({"extends": "dev", "userns": "private"}))
    box = boxes.new("-w", checkout)
    box.shell("touch new /tmp/new /new; chown 7:8 old").ok()
    box("stop").ok()
    assert box.fork().shell("stat -c %u:%g old new /tmp/new /new").ok().split() == ["7:8", *["0:0"] * 3]
    assert {owner(path) for path in boxes.data.rglob("*") if not path.is_symlink()} == {(0, 0), (7, 8)}


def test_a_namespace_of_the_callers_or_the_configs_is_kept(private, bundle):
    bundle.user_namespace().command("probe", "facts", "pause")
    container = private.start(bundle)
    container.expect("ready\n")
    assert Facts(container.out.splitlines()[0]).uid == 0
    assert first_id(container) == bundle.linux["uidMappings"][0]["hostID"]


@as_root
def test_private_refuses_a_namespace_that_maps_the_hosts_root(private, new_bundle):
    hosts, others = [(0, 0, 65536)], [(0, 100000, 65536)]
    for change in (lambda bundle: bundle.map_ids(hosts, others), lambda bundle: bundle.map_ids(others, hosts),
                   lambda bundle: bundle.namespace("user", "/proc/self/ns/user"),
                   lambda bundle: bundle.map_ids(others, others).namespace("user", "/proc/self/ns/user")):
        bundle = new_bundle()
        change(bundle)
        assert "maps the host's root" in private.refusal(bundle)


@as_root
def test_the_saved_ids_are_as_in_the_fixture(hardened, bundle):
    sample = json.loads((host.TESTS / "fixtures/users-1/users.json").read_text())
    bundle.process["user"] = {"uid": HIGH, "gid": 0}
    container = hardened.start(bundle)
    saved = json.loads((hardened.root / bundle.id / "policy.json").read_text())
    sample["users"]["firstId"] = first_id(container)
    assert saved.items() >= sample.items()
