"""What can be written, executed and seen under a hardened profile."""
import os
from pathlib import Path

import pytest

from support import Facts
from support.facts import parse_mountinfo
from support.settings import UNDER_GVISOR

ENGINE_FILES = ["/etc/hosts", "/etc/hostname", "/etc/resolv.conf"]
USER = {"uid": 1000, "gid": 1000}


def test_only_the_scratch_directories_are_writable(hardened, bundle, workspace, every_way):
    for path in ENGINE_FILES:
        bundle.bind(workspace.directory(file="") / "file", path)
    readonly = ["/new", "/etc/passwd", "/var/new", *ENGINE_FILES]
    writable = ["/tmp/new", "/var/tmp/new", "/root/new", "/dev/shm/new", "/dev/null"]
    outcomes = every_way(hardened, bundle, "probe", "open", "c", *readonly, *writable).ok().split()
    assert outcomes == ["EROFS"] * len(readonly) + ["OK"] * len(writable)
    assert not list(bundle.rootfs.rglob("new"))


@pytest.mark.root
def test_mounts_that_came_with_the_root_are_read_only_too(hardened, bundle, workspace):
    workspace.mount(bundle.rootfs / "home", "-t", "tmpfs", "tmpfs")
    assert hardened.run(bundle.command("probe", "open", "c", "/home/new")).ok() == "EROFS\n"


def test_rootfs_engine_leaves_the_root_writable(hardened, bundle):
    hardened.with_settings({"rootfs": "engine"}).run(bundle.command("touch", "/new")).ok()
    assert (bundle.rootfs / "new").exists()


def test_an_image_without_tmp_gets_one(hardened, bundle):
    for name in ("tmp", "var/tmp", "var"):
        (bundle.rootfs / name).rmdir()
    assert hardened.run(bundle.command("stat", "-c", "%a", "/tmp", "/var/tmp")).ok() == "1777\n1777\n"


def test_the_scratch_directories_are_separate_and_share_one_cap(hardened, bundle):
    container = hardened.start(bundle.annotate({"agentbox.scratch": "1MiB"}))
    assert container.shell("head -c 400k /dev/zero >/tmp/a; cp /tmp/a /var/tmp/b; ls /tmp") == "a\n"
    assert "No space left" in container.exec("cp", "/tmp/a", "/root/c").err
    container.shell("rm /var/tmp/b; cp /tmp/a /root/c")


@pytest.mark.parametrize("allowed", [True, False])
def test_scratch_exec(hardened, bundle, allowed):
    bundle.annotate({"agentbox.scratch-exec": str(allowed).lower()})
    bundle.shell("for d in /tmp /var/tmp /root; do cp /bin/probe $d; $d/probe syscalls getpid; done")
    result = hardened.run(bundle)
    assert (result.out.count("OK"), result.err.count("Permission denied")) == ((3, 0) if allowed else (0, 3))


@pytest.mark.parametrize("path", ["/tmp", "/var/tmp", "/var", "/root"])
def test_a_volume_takes_the_place_of_scratch(hardened, bundle, workspace, path):
    volume = workspace.directory(mine="")
    assert hardened.run(bundle.bind(volume, path).shell(f"ls {path}/mine; touch {path}/new")).ok()
    assert (volume / "new").exists()


def test_home_shows_the_image_and_keeps_changes_to_itself(hardened, bundle, workspace, inside):
    file = bundle.write("/root/.config/file", "image\n", 0o640)
    bundle.write("/root/old", "")
    bundle.bind(workspace.directory(mounted=""), "/root/volume")
    script = "cd; echo more >>.config/file; cat .config/file; stat -c %a . .config/file; rm old; ls; ls v*"
    assert inside.shell(hardened, bundle, script).split() == "image more 700 640 volume mounted".split()
    assert file.read_text() == "image\n" and (bundle.rootfs / "root/old").exists()


def test_home_in_a_user_namespace(hardened, bundle):
    bundle.write("/root/directory/file", "")
    bundle.user_namespace().shell("cd; rm -r directory; mkdir directory; touch new; find . | sort")
    assert hardened.run(bundle).ok().split() == [".", "./directory", "./new"]


def test_home_is_not_copied(hardened, bundle):
    os.truncate(bundle.write("/root/large", ""), 1 << 30)
    bundle.annotate({"agentbox.scratch": "1MiB"}).command("stat", "-c", "%s", "/root/large")
    assert int(hardened.run(bundle).ok()) == 1 << 30


@pytest.mark.root
def test_a_users_home_keeps_its_owner(hardened, bundle, inside):
    home = bundle.write("/home/user/file", "").parent
    home.chmod(0o750)
    os.chown(home, 1000, 1234)
    bundle.process["user"] = USER
    output = inside.shell(hardened, bundle, "cd; pwd; stat -c '%u %g %a' .; touch new; ls")
    assert output.splitlines() == ["/home/user", "1000 1234 750", "file", "new"]


@pytest.mark.parametrize("home, user", [("/", None), ("/missing", None), ("/etc/passwd", None),
                                        pytest.param("/root", USER, marks=pytest.mark.many_ids)])
def test_a_home_that_cannot_be_written_becomes_tmp(hardened, bundle, inside, home, user):
    bundle.process["env"].append(f"HOME={home}")
    bundle.process["user"] = user or bundle.process["user"]
    assert inside.shell(hardened, bundle, "touch ~/new; echo $HOME") == "/tmp\n"


def mounts_after(runtime, bundle, script):
    """A microVM lists a mount only once it has been entered."""
    if not UNDER_GVISOR:
        return Facts(runtime.run(bundle.shell(f"{script}; probe facts")).ok()).mounts
    # Its mountinfo shows neither nosuid nor nodev. The host's mounts lie beneath its own.
    container = runtime.start(bundle)
    container.shell(script)
    table = Path(f"/proc/{container.pid}/mountinfo").read_text()
    return {mount.point: mount for mount in parse_mountinfo(table)}


def test_volumes_keep_their_mode_and_lose_suid_and_dev(hardened, bundle, workspace):
    volume = workspace.directory()
    bundle.bind(volume, "/rw", "suid", "dev").bind(volume, "/ro", "ro").mount("/memory", "tmpfs")
    mounts = mounts_after(hardened, bundle, "touch /rw/new; cd /ro; cd /memory; cd /tmp; cd /root")
    for point, mode in (("/rw", "rw"), ("/ro", "ro"), ("/memory", "rw"), ("/tmp", "rw"), ("/root", "rw")):
        assert {mode, "nosuid", "nodev"} <= mounts[point].flags, point
    assert (volume / "new").exists()


@pytest.mark.root
def test_a_volumes_submounts_lose_suid_and_dev(hardened, bundle, workspace):
    volume = workspace.directory()
    workspace.mount(volume / "sub", "-t", "tmpfs", "tmpfs")
    mounts = mounts_after(hardened, bundle.bind(volume, "/data"), "cd /data/sub")
    assert {"nosuid", "nodev"} <= mounts["/data/sub"].flags


@pytest.mark.not_under("isolation=gvisor", reason="its /proc and /sys are its own")
def test_proc_and_sys_are_covered_even_if_the_config_forgot(hardened, bundle):
    del bundle.linux["maskedPaths"], bundle.linux["readonlyPaths"]
    mounts = hardened.facts(bundle).mounts
    for path in filter(os.path.exists, ["/proc/kcore", "/proc/keys", "/proc/timer_list", "/proc/acpi",
                                        "/sys/firmware"]):
        assert mounts[path].type not in ("proc", "sysfs"), path
    for path in filter(os.path.exists, ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus"]):
        assert "ro" in mounts[path].flags, path


def test_an_ephemeral_root_is_writable_whatever_its_mode(hardened, bundle):
    bundle.write("etc/hosts", "")
    bundle.rootfs.chmod(0o555)
    try:
        hardened.with_settings({"rootfs": "ephemeral"}).run(bundle.command("touch", "/new")).ok()
    finally:
        bundle.rootfs.chmod(0o755)
    assert not (bundle.rootfs / "new").exists()
