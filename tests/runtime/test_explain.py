"""`explain`, and through it the profile's judgement of real files, mounts and namespaces."""
import json
import os
import socket
import stat
from pathlib import Path

import pytest
from support import host

pytestmark = pytest.mark.agentbox


def explain(runtime, bundle):
    result = runtime("explain", "--json", "--config", "-b", bundle.save())
    assert result.err == "", result
    report = json.loads(result.out)
    assert (report["version"], result.code) == (1, int(report["refused"]))
    return report


def texts(report, kind):
    return [change["text"] for change in report["changes"] if change["kind"] == kind]


def refusal(runtime, bundle):
    """The only one."""
    (text,) = texts(explain(runtime, bundle), "refusal")
    return text


def accepted(runtime, bundle):
    report = explain(runtime, bundle)
    assert texts(report, "refusal") == []
    return report["config"]


def listen(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
    return path


def test_it_shows_each_change_and_starts_nothing(hardened, bundle):
    lines = [line.split(None, 1) for line in hardened("explain", cwd=bundle.save()).ok().splitlines()]
    assert ["rootfs", "made the root read-only"] in lines
    assert ["network", "replaced the network with a private loopback"] in lines
    assert ["scratch", "added scratch space (1GiB) at /tmp, /var/tmp, /run, /root"] in lines
    assert not hardened.root.exists()


def test_the_config_is_hardened_and_stays_so(hardened, bundle):
    bundle.without_namespace("uts").without_namespace("cgroup").linux.pop("readonlyPaths")
    config = json.loads(hardened("explain", "--config", "-b", bundle.save()).ok())
    assert config["root"]["readonly"] and config["process"]["noNewPrivileges"]
    assert not any(config["process"]["capabilities"].values())
    assert {"uts", "cgroup"} <= {each["type"] for each in config["linux"]["namespaces"]}
    assert "/proc/sys" in config["linux"]["readonlyPaths"] and "/proc/scsi" in config["linux"]["maskedPaths"]
    bundle.config = config
    assert accepted(hardened, bundle) == config


def test_oci_changes_nothing_and_takes_no_settings(runtime, bundle):
    report = explain(runtime, bundle.bind("/", "/host").grant("CAP_SYS_ADMIN"))
    assert report["changes"] == [] and report["config"]["mounts"] == bundle.config["mounts"]
    assert "has no settings" in runtime.refusal(bundle.annotate({"agentbox.pids": "5"}))


def score(files, network, processes, syscalls):
    """An ordinary user's bundle has a user namespace, which is worth 20 more."""
    processes += 0 if host.ROOT else 20
    total = (30 * files + 25 * network + 25 * processes + 20 * syscalls + 50) // 100
    return {"files": files, "network": network, "processes": processes, "syscalls": syscalls, "total": total}


def test_it_ends_with_a_score_that_its_advice_raises(hardened, bundle):
    settings = {"extends": "service", "allow-hosts": ["*.example.com"], "userns": "host", "memory": "none"}
    chosen = hardened.with_settings(settings)
    report = explain(chosen, bundle)
    assert report["score"] == score(files=65, network=55, processes=45, syscalls=60)
    last = chosen("explain", "-b", bundle.path).ok().splitlines()[-1]
    advised = "+{gain} if you {text}".format(**report["advice"]["total"])
    assert last.split(None, 2) == ["total", str(report["score"]["total"]), advised]
    assert report["advice"]["syscalls"]["settings"] == {"isolation": "gvisor"}
    for part in ("files", "network"):
        advice = report["advice"][part]
        after = explain(hardened.with_settings({**settings, **advice["settings"]}), bundle)
        assert not after["refused"] and after["score"][part] == report["score"][part] + advice["gain"]


def test_under_oci_the_score_is_the_configs(runtime, bundle):
    plain = explain(runtime, bundle)["score"]
    assert plain == score(files=65, network=15, processes=30, syscalls=0)
    report = explain(runtime, bundle.bind("/", "/host").grant("CAP_SYS_ADMIN").without_namespace("network"))
    assert report["score"] == score(files=15, network=0, processes=15, syscalls=0)
    assert "drop the mounts of the host's root" in report["advice"]["files"]["text"]


def test_it_lists_every_refusal_and_create_gives_the_first(hardened, bundle):
    report = explain(hardened, bundle.grant("CAP_NET_ADMIN").without_namespace("pid").bind("/", "/host"))
    refusals = [change for change in report["changes"] if change["kind"] == "refusal"]
    assert [change["setting"] for change in refusals] == ["capabilities", None, "allow-mounts"]
    assert report["config"] is None
    first = f'profile "agent" refuses {refusals[0]["text"]}'
    assert first in hardened.refusal(bundle)
    assert first in hardened("explain", "--config", "-b", bundle.path).error()


def test_a_container_is_explained_as_it_was_created(hardened, bundle):
    chosen = hardened.with_settings({"pids": 50})
    before = explain(chosen, bundle.annotate({"agentbox.pids": "40"}))
    assert before["profile"]["settings"]["pids"] == "40" and before["profile"]["annotated"] == ["pids"]
    chosen.create(bundle)
    os.unlink(chosen.profile)
    assert json.loads(hardened("explain", "--json", "--config", bundle.id).ok()) == before
    assert "not both" in hardened("explain", "-b", bundle.path, bundle.id).error()
    assert "does not exist" in hardened("explain", "absent").error()


@pytest.mark.root
def test_it_needs_no_root(hardened, workspace, bundle):
    bundle.rootfs.chmod(0o700)
    user = hardened.using(prefix=("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups"), root=None,
                          binary=host.copy_runtime(workspace.directory()))
    config = accepted(user, bundle.join(os.getpid(), "network"))
    assert config["linux"]["resources"]["pids"] == {"limit": 1024}


def test_a_missing_source_is_a_note_and_fails_create(hardened, workspace, bundle):
    bundle.bind(workspace.path / "absent\n\x1b", "/data")
    assert any("absent\n\x1b: no such file" in note for note in texts(explain(hardened, bundle), "note"))
    assert "absent\\x0a\\x1b: no such file" in hardened("explain", "-b", bundle.path).ok()
    assert "no such file or directory" in hardened.refusal(bundle)


@pytest.mark.parametrize("source, options, words", [
    ("/", ["ro"], "the host's root"),
    ("/proc", ["ro"], "/proc"),
    ("/proc/sys/kernel", ["ro"], "/proc"),
    ("/proc/self/root", ["ro"], "the host's root"),
    ("/proc/self/ns/net", [], "nsfs"),
    ("/dev", ["ro"], "/dev"),
    ("/dev/pts", [], "/dev"),
    ("/sys", [], "writable"),
    ("/sys/kernel", ["ro", "rrw"], "writable"),
    ("/sys/fs/cgroup", ["bind"], "writable"),
    ("/run", ["ro"], "socket"),
])
def test_the_host_is_refused_under_any_name(hardened, bundle, source, options, words):
    (bundle.path / "innocent").symlink_to(source)
    text = refusal(hardened, bundle.bind("innocent", "/data", *options))
    assert words in text and '"allow-mounts"' in text


def test_sockets_are_refused_unless_listed(hardened, workspace, new_bundle):
    plain, engine = listen(workspace.directory() / "app.sock"), listen(workspace.directory() / "docker.sock")
    assert refusal(hardened, new_bundle().bind(plain, "/s")) == (
        f'the bind mount of {plain}: it is a Unix socket; list it in "allow-mounts" to accept the risk')
    assert str(engine) in refusal(hardened, new_bundle().bind(engine.parent, "/s"))
    accepted(hardened, new_bundle().bind(plain.parent, "/s"))
    lenient = hardened.with_settings({"allow-mounts": [str(plain)]})
    accepted(lenient, new_bundle().bind(plain, "/s"))
    plain.unlink()
    plain.symlink_to(engine)
    assert f"list {engine} in" in refusal(lenient, new_bundle().bind(plain, "/s"))


@pytest.mark.isolated
@pytest.mark.root
@pytest.mark.parametrize("path", ["systemd/private", "user/1000/systemd/private", "user/1000/bus"])
def test_the_way_to_a_well_known_socket_is_refused(hardened, workspace, new_bundle, path):
    run = workspace.mount(Path("/run"), "-t", "tmpfs", "tmpfs")
    for directory in listen(run / path).relative_to(run).parents:
        assert "socket" in refusal(hardened, new_bundle().bind(run / directory, "/data", "ro"))
    accepted(hardened, new_bundle().bind(listen(run / "app/app.sock").parent, "/data"))


@pytest.mark.root
@pytest.mark.parametrize("arguments", [("-t", "proc", "proc"), ("-t", "sysfs", "sysfs"), ("--bind", "/"),
                                       ("--bind", "/dev")], ids=["proc", "sys", "root", "dev"])
def test_a_recursive_bind_is_judged_with_what_it_brings(hardened, workspace, new_bundle, arguments):
    volume = workspace.path / "a volume"
    below = workspace.mount(volume / "deep/down", *arguments)
    assert f"list {below} in" in refusal(hardened, new_bundle().bind(volume, "/data"))
    accepted(hardened, new_bundle().bind(volume, "/data", "bind"))
    (volume / "dee").mkdir()
    accepted(hardened, new_bundle().bind(volume / "dee", "/data"))


@pytest.mark.root
def test_a_read_only_sys_is_kept_with_the_rest_masked(hardened, workspace, bundle):
    sys = workspace.mount(workspace.new_path("sys"), "-t", "sysfs", "sysfs")
    workspace.mount(sys / "fs/cgroup", "-t", "proc", "proc")
    config = accepted(hardened, bundle.bind(sys, "/host/sys", "ro"))
    assert "rro" in config["mounts"][-1]["options"]
    assert "/host/sys/fs/cgroup" in config["linux"]["maskedPaths"]


@pytest.mark.parametrize("destination, kind, options", [
    ("/mnt", "devtmpfs", []), ("/mnt", "overlay", ["lowerdir=/"]), ("/mnt", "ext4", []), ("/mnt", "bpf", []),
    ("/mnt", "proc", []), ("/mnt", "sysfs", ["ro"]), ("/sys", "sysfs", ["rw"]), ("/mnt", "cgroup2", ["rw"]),
    ("/sys", "none", ["remount", "bind"]), ("/", "tmpfs", []),
])
def test_other_mounts_that_reach_the_host_are_refused(hardened, bundle, destination, kind, options):
    assert explain(hardened, bundle.mount(destination, kind, *options))["refused"]


def test_volumes_keep_their_mode_and_lose_suid_and_dev(hardened, workspace, new_bundle):
    volume = workspace.directory(hosts="")
    bundle = new_bundle().bind(volume, "/a", "rw", "suid", "rdev").bind(volume, "/b", "ro")
    bundle.bind("/dev/null", "/c").bind(volume / "hosts", "/etc/hosts", "rw")
    assert [" ".join(mount["options"]) for mount in accepted(hardened, bundle)["mounts"][-4:]] == [
        "rbind rw rnosuid rnodev", "rbind ro rnosuid rnodev", "rbind rnosuid", "rbind rro rnosuid rnodev"]
    assert "shared" in refusal(hardened, new_bundle().bind(volume, "/a", "rshared"))


@pytest.mark.root
def test_a_device_is_known_by_its_numbers(hardened, workspace, new_bundle):
    nodes = workspace.directory()
    os.mknod(nodes / "gpu0", stat.S_IFCHR, os.makedev(240, 0))
    lenient = hardened.with_settings({"allow-devices": [f"{nodes}/gpu*"]})

    def asking(minor):
        node, rule = new_bundle(), new_bundle()
        node.linux["devices"] = [{"path": f"{nodes}/gpu0", "type": "c", "major": 240, "minor": minor}]
        rule.resources["devices"] = [{"allow": True, "type": "c", "major": 240, "minor": minor}]
        return [node, rule]

    for bundle in [*asking(0), new_bundle().bind(nodes / "gpu0", "/dev/gpu")]:
        assert '"allow-devices"' in refusal(hardened, bundle)
        accepted(lenient, bundle)
    for bundle in asking(1):
        assert "240:1" in refusal(lenient, bundle)


def test_a_volume_cannot_bring_the_containers_own_mounts(hardened, new_bundle):
    for source in (".", "rootfs", ".."):
        assert "own root" in refusal(hardened, new_bundle().bind(source, "/data", "ro"))
    flat = new_bundle("ls", "/data/rootfs/proc").bind(".", "/data", "bind")
    assert hardened.run(flat).ok() == ""


def test_a_misspelt_syscall_is_found(hardened, bundle):
    misspelt = hardened.with_settings({"allow-syscalls": ["chrot"]})
    assert '"chrot"' in misspelt("explain", "-b", bundle.save()).error()


def test_the_hosts_root_is_no_image(hardened, bundle):
    bundle.config["root"]["path"] = "/"
    assert "the host's root" in refusal(hardened, bundle)


@pytest.mark.parametrize("given, mode, home", [
    (None, 0o700, "/root"), ("", 0o700, "/root"), (None, 0o550, "/tmp"), ("/", 0o700, "/tmp"),
    ("/absent", 0o700, "/tmp"), ("/etc/passwd", 0o700, "/tmp"), ("/home", 0o700, "/home"),
    ("/work/me", 0o700, "/work/me"), ("/dev/null", 0o700, "/tmp"),
])
def test_home_is_somewhere_writable(hardened, bundle, given, mode, home):
    (bundle.rootfs / "root").chmod(mode)
    bundle.mount("/work", "tmpfs").process["env"] += [] if given is None else [f"HOME={given}"]
    assert accepted(hardened, bundle)["process"]["env"] == ["PATH=/bin", f"HOME={home}"]


def test_scratch_gives_way_to_the_config_and_to_links(hardened, new_bundle):
    linked = new_bundle()
    linked.link("/var/tmp", "/tmp")
    for bundle, places in ((new_bundle().mount("/tmp/", "tmpfs").mount("/root", "tmpfs"), "/var/tmp, /run"),
                           (new_bundle().mount("/var", "tmpfs").mount("/run", "tmpfs"), "/tmp, /root"),
                           (linked, "/tmp, /run, /root")):
        assert f"added scratch space (1GiB) at {places}" in texts(explain(hardened, bundle), "rewrite")


def test_unit_properties_are_only_those_that_engines_send(hardened, bundle):
    accepted(hardened, bundle.annotate({"org.systemd.property.TimeoutStopUSec": "uint64 10000000"}))
    assert "TasksMax" in refusal(hardened, bundle.annotate({"org.systemd.property.TasksMax": "9999"}))


def test_a_namespace_path_must_be_that_namespace(runtime, workspace, new_bundle):
    fifo = workspace.new_path("fifo")
    os.mkfifo(fifo)
    assert "not a namespace" in runtime.refusal(new_bundle().namespace("network", fifo))
    assert "not a pid namespace" in runtime.refusal(new_bundle().namespace("pid", "/proc/self/ns/uts"))


def test_the_hosts_namespaces_by_path(hardened, new_bundle):
    for kind in ("pid", "ipc"):
        assert f"--{kind} host" in refusal(hardened, new_bundle().namespace(kind, f"/proc/self/ns/{kind}"))
    assert "not new" in refusal(hardened, new_bundle().namespace("mount", "/proc/self/ns/mnt"))
    for kind in ("uts", "cgroup"):
        config = accepted(hardened, new_bundle().namespace(kind, f"/proc/self/ns/{kind}"))
        assert {"type": kind} in config["linux"]["namespaces"]


@pytest.mark.parametrize("kind", ["pid", "ipc", "network"])
def test_namespaces_are_shared_only_with_an_equal(runtime, hardened, new_bundle, kind):
    accepted(hardened, new_bundle().join(hardened.start(new_bundle()).pid, kind))
    for other in (runtime, hardened.with_settings({"network": "engine"})):
        peer = other.start(new_bundle())
        assert f"container {peer.id}" in refusal(hardened, new_bundle().join(peer.pid, kind))


@pytest.mark.root
def test_a_strangers_ipc_namespace_is_refused(runtime, hardened, workspace, new_bundle):
    stranger = runtime.using(root=workspace.new_path("state")).start(new_bundle())
    assert "no agentbox container" in refusal(hardened, new_bundle().join(stranger.pid, "ipc"))


@pytest.mark.root
def test_without_cgroups_the_hosts_root_cannot_be_limited(hardened, bundle):
    disabled = hardened.using(flags=("--cgroup-manager=disabled",))
    assert 'set "pids" to "none"' in refusal(disabled, bundle)
    bundle.process["user"] = {"uid": 54321, "gid": 54321}
    report = explain(disabled, bundle)
    assert report["config"]["process"]["rlimits"] == [{"type": "RLIMIT_NPROC", "soft": 1024, "hard": 1024}]
    notes = [text for text in texts(report, "note") if "limited" in text]
    assert notes == ["memory is not limited: there is no memory cgroup"]


def test_no_pivot_is_refused(hardened, bundle):
    assert "refuses --no-pivot" in hardened.refusal(bundle, "--no-pivot")


@pytest.mark.parametrize("link_in", ["image", "volume"])
def test_it_agrees_with_create_on_a_link_that_would_lead_a_mask_astray(hardened, bundle, workspace, link_in):
    if link_in == "image":
        (bundle.rootfs / "outer").mkdir()
        (bundle.rootfs / "outer/work").symlink_to("/proc/sys")
    else:
        outer = workspace.directory()
        (outer / "work").symlink_to("/etc")
        bundle.bind(outer, "/outer", "ro")
    bundle.bind(workspace.directory(secret="text"), "/outer/work")
    runtime = hardened.with_settings({"hide": ["/outer/work/secret"]})
    explained = runtime("explain", "-b", bundle.save())
    assert explained.code == 1 and "the way there has a link" in explained.out
    assert "refuses the mount at /outer/work" in runtime.refusal(bundle)


def test_a_mask_follows_its_volume_through_a_link_in_the_image(hardened, bundle, workspace):
    for name in "outer", "data":
        (bundle.rootfs / name).mkdir()
    (bundle.rootfs / "outer/work").symlink_to("/data")
    bundle.bind(workspace.directory(secret="hidden", other="shown"), "/outer/work")
    runtime = hardened.with_settings({"hide": ["/outer/work/secret"]})
    accepted(runtime, bundle.shell("cat /outer/work/secret /data/secret /outer/work/other"))
    assert runtime.run(bundle).ok() == "shown"


def test_explain_knows_the_limit_on_inbound_ports(hardened, bundle):
    explained = hardened.with_settings({"inbound": list(range(1, 258))})("explain", "-b", bundle.save())
    assert explained.code == 1 and "more than the limit of 256" in explained.out


def profile_of(runtime, container_id):
    return json.loads(runtime("explain", "--json", container_id).ok())["profile"]["name"]


def test_the_start_of_an_id_is_enough(hardened, new_bundle, workspace):
    for ending, profile in ("a", "agent"), ("ab", "oci"), ("bc", "dev"):
        bundle = new_bundle()
        bundle.id = workspace.token + ending
        hardened.using(profile=profile).create(bundle)
    assert [profile_of(hardened, workspace.token + start) for start in ("a", "b")] == ["agent", "dev"]
    assert "matches 3 containers" in hardened("explain", workspace.token).error()
    assert "does not exist" in hardened("explain", workspace.token + "c").error()
    assert "invalid container ID" in hardened("explain", "").error()


ENGINE_ROOTS = ["agentbox", "docker/runtime-runc/moby", "docker/runtime-agentbox/moby",
                "containerd/runc/k8s.io", "runc"]


@pytest.mark.parametrize("root", ENGINE_ROOTS)
@pytest.mark.parametrize("owner", [pytest.param("root", marks=[pytest.mark.root, pytest.mark.isolated]),
                                   pytest.param("user", marks=pytest.mark.rootless)])
def test_it_finds_an_engines_container(hardened, bundle, workspace, root, owner):
    run = Path("/run") if owner == "root" else workspace.directory()
    hardened.using(root=run / root).create(bundle)
    searching = hardened.using(root=None, env={"XDG_RUNTIME_DIR": str(run)})
    assert profile_of(searching, bundle.id) == profile_of(searching, bundle.id[:-1]) == "agent"
    assert "does not exist" in hardened("explain", bundle.id).error()


@pytest.mark.root
@pytest.mark.isolated
def test_an_engines_container_that_cannot_be_explained(hardened, bundle, workspace):
    root = Path("/run/containerd/runc/default")
    hardened.using(root=root).create(bundle)
    user = hardened.using(prefix=("setpriv", "--reuid=54321", "--regid=54321", "--clear-groups"), root=None,
                          binary=host.copy_runtime(workspace.directory()), env={})
    assert "sudo" in user("explain", bundle.id).error()

    theirs = Path("/run/containerd/runc/other", workspace.new_id())
    theirs.mkdir(parents=True)
    (theirs / "state.json").write_text('{"id": "x", "init_process_pid": 1}')
    assert "another runtime" in hardened.using(root=None)("explain", theirs.name).error()
