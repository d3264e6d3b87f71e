"""One regression test for each mistake behind other runtimes' advisories.

The images are the tests' own, and what they point at is the canary: a directory beside the bundle, which
must stay as it was. Only where a test races with the runtime can there be more than one outcome.
"""
import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from support import Facts, host
from support.sandbox import SANITIZED
from support.syscalls import X86_64

SECRET = "canary\n"
maps_itself_again = pytest.mark.skipif(SANITIZED or not X86_64, reason="there the runtime runs from a copy")
HOSTS = "127.0.0.1\tlocalhost\n::1\tlocalhost\n127.0.0.1\tbox\n"  # for an image that has none
# Also what the kernel says of a magic link that it was told not to follow.
LINK_LOOP = "too many levels of symbolic links"


class Canary:
    def __init__(self, workspace):
        self.path = workspace.directory(file=SECRET, null=SECRET, ptmx=SECRET, console=SECRET,
                                        passwd="root:x:0:0::/home:/bin/sh\n")
        self.file = self.path / "file"
        self.before = self.snapshot()

    def snapshot(self):
        def describe(path):
            status = path.lstat()
            return status.st_ino, status.st_mode, status.st_uid, status.st_size, status.st_ctime_ns

        return {path: describe(path) for path in (self.path, *self.path.rglob("*"))}


@pytest.fixture
def canary(workspace):
    canary = Canary(workspace)
    yield canary
    assert canary.snapshot() == canary.before


def climb(path):
    return "../" * 12 + str(path).lstrip("/")


OUTWARD_LINKS = pytest.mark.parametrize("outward", [str, climb], ids=["absolute", "relative"])


@pytest.mark.root
@pytest.mark.agentbox
def test_the_runtimes_binary_cannot_be_written_through_a_container(either, bundle, workspace):
    """CVE-2019-5736"""
    binary = workspace.path / host.BINARY.name
    shutil.copy(host.BINARY, binary)
    container = either.using(binary=binary).create(bundle)
    image = os.open(f"/proc/{container.pid}/exe", os.O_PATH)
    workspace.cleanup.callback(os.close, image)
    container.stop()
    with pytest.raises(PermissionError), open(f"/proc/self/fd/{image}", "ab", buffering=0) as file:
        file.write(b"more")
    assert binary.read_bytes() == host.BINARY.read_bytes()


@pytest.mark.root
@pytest.mark.agentbox
@maps_itself_again
def test_the_runtimes_binary_cannot_be_written_through_its_mappings(either, bundle, workspace):
    binary = workspace.path / host.BINARY.name
    shutil.copy(host.BINARY, binary)
    container = either.using(binary=binary).create(bundle)
    areas = [area for area in Path(f"/proc/{container.pid}/map_files").iterdir() if area.samefile(binary)]
    assert areas
    for area in areas:
        with pytest.raises(OSError, match="Read-only file system"):
            os.open(area, os.O_WRONLY)


@pytest.mark.root
@pytest.mark.agentbox
@maps_itself_again
def test_a_script_cannot_have_the_runtime_for_its_interpreter(either, bundle, inside):
    """CVE-2019-5736"""
    bundle.write("/bin/script", "#!/proc/self/exe\n", 0o755)
    assert "exec format error" in inside(either, bundle, "/bin/script").error()


@pytest.mark.root
@pytest.mark.agentbox
@maps_itself_again
def test_the_runtimes_relocated_data_stays_read_only(either, bundle):
    maps = Path(f"/proc/{either.create(bundle).pid}/maps")
    areas = [line.split() for line in maps.read_text().splitlines()]
    of_file = [area for area in areas if int(area[4]) == host.BINARY.stat().st_ino]
    relocated, data, *_ = areas[areas.index(of_file[-1]) + 1:]
    assert ({area[1] for area in of_file}, relocated[1], data[1]) == ({"r--p", "r-xp"}, "r--p", "rw-p")


@pytest.mark.agentbox
def test_the_runtimes_process_is_closed_to_the_container(either, bundle):
    """CVE-2019-5736"""
    result = either.create(bundle).exec("probe", "open", "r", "/proc/1/exe", "/proc/1/mem", "/proc/1/fd/1")
    assert result.ok().split() == ["EACCES"] * 3


def test_no_library_is_loaded_from_the_image(either, bundle, inside):
    """CVE-2019-5736: a runtime that opened one of these would hang."""
    libraries = bundle.rootfs / f"lib/{os.uname().machine}-linux-gnu"
    libraries.mkdir(parents=True)
    for path in (bundle.rootfs / "etc/ld.so.cache", bundle.rootfs / "etc/nsswitch.conf",
                 *(libraries / name for name in ("libnss_files.so.2", "libgcc_s.so.1", "libsystemd.so.0"))):
        os.mkfifo(path)
    assert inside.facts(either, bundle).env["HOME"] == "/root"


def test_a_volume_cannot_stand_in_for_proc(either, bundle, canary):
    """CVE-2019-16884"""
    bundle.process["oomScoreAdj"] = 500
    bundle.bind(canary.path, "/proc").command("true")
    assert "/proc" in either.refusal(bundle)


@OUTWARD_LINKS
def test_a_destination_stays_inside_the_root(either, bundle, workspace, canary, outward):
    """CVE-2019-18837, CVE-2024-45310"""
    bundle.link("/link", outward(canary.path))
    bundle.mount("/link/new/directory", "tmpfs").mount(f"/{climb(canary.path)}/dots", "tmpfs")
    bundle.bind(workspace.directory(file="") / "file", "/link/new/file")
    expected = {f"{canary.path}/{name}" for name in ("new/directory", "new/file", "dots")}
    assert expected <= either.facts(bundle).mounts.keys()


@pytest.mark.agentbox
def test_a_destination_cannot_follow_a_magic_link(either, bundle, canary):
    """CVE-2019-18837"""
    bundle.link("/link", f"/proc/self/root{canary.path}")
    message = either.refusal(bundle.mount("/link/new", "tmpfs"))
    assert "/link/new" in message and LINK_LOOP in message


def test_a_volume_cannot_move_proc(either, bundle, workspace, canary):
    """CVE-2019-19921"""
    volume = workspace.directory()
    (volume / "proc").symlink_to(canary.path)
    bundle.link("/proc", "/volume/proc")
    bundle.without_mounts("/proc").bind(volume, "/volume").mount("/proc", "proc")
    assert "/proc" in either.refusal(bundle)


@pytest.mark.parametrize("name", ["proc", "sys"])
@pytest.mark.parametrize("target", ["inside", "outside"])
def test_proc_and_sys_are_not_mounted_through_links(either, bundle, canary, name, target):
    """CVE-2023-27561, CVE-2023-28642, CVE-2025-54867"""
    bundle.link(f"/{name}", "/home" if target == "inside" else canary.path)
    assert f"/{name}" in either.refusal(bundle)


@pytest.mark.agentbox
def test_a_destination_that_changes_during_set_up(either, bundle, workspace, canary):
    """CVE-2021-30465, CVE-2024-45310"""
    volume = workspace.directory()
    (volume / "real").mkdir()
    (volume / "link").symlink_to(canary.path)
    swapper = workspace.background(workspace.probe, "swap", volume / "real", volume / "link")
    bundle.bind(volume, "/volume").command("cat", canary.file)
    for attempt in range(10):
        del bundle.config["mounts"][8:]
        for index in range(10):
            bundle.mount(f"/volume/real/{attempt}/{index}", "tmpfs")
        result = either.run(bundle)
        assert (result.code, result.out) == (1, "")
        assert re.match("cat: .*No such file|agentbox: error mounting .*/volume/real/", result.error())
    assert swapper.poll() is None


@pytest.mark.agentbox
def test_long_values_stay_data(runtime, bundle, workspace, canary):
    """CVE-2021-43784: more than fits in a 16-bit length."""
    bundle.process["env"].append("LONG=" + "x" * 70000)
    source = workspace.directory()
    for index in range(40):
        bundle.bind(f"{source}{'/.' * 1000}", f"/tmp/{index}")
    facts = runtime.facts(bundle.user_namespace())
    assert len(facts.env["LONG"]) == 70000 and "/tmp/39" in facts.mounts
    assert facts.namespaces["pid"] != host.namespace("self", "pid")
    assert "contains NUL" in runtime.refusal(bundle.bind(f"{source}\0{canary.path}", "/nul"))


def test_exec_leaves_the_inheritable_set_empty(runtime, bundle):
    """CVE-2022-29162, CVE-2022-27650"""
    container = runtime.start(bundle)
    assert [container.facts(*flags).capabilities["CapInh"] for flags in ((), ("--cap", "CAP_KILL"))] == [0, 0]


@pytest.mark.agentbox
def test_cgroups_stay_read_only_in_a_user_namespace(runtime, bundle):
    """CVE-2023-25809"""
    mounts = runtime.facts(bundle.user_namespace().without_namespace("cgroup")).all_mounts
    cgroups = [mount for mount in mounts if mount.type.startswith("cgroup")]
    assert {"ro" in mount.flags for mount in cgroups} == {True}


@pytest.mark.parametrize("way", ["run", "exec"])
@pytest.mark.agentbox
def test_no_descriptor_serves_as_the_working_directory(either, bundle, canary, way):
    """CVE-2024-21626"""
    leaky = either.in_shell(f'exec "$@" 7<{canary.path}')
    container = leaky.start(bundle) if way == "exec" else None
    for fd in range(3, 16):
        args = ("cat", "file", climb(canary.file))
        if container:
            result = container.exec(*args, flags=("--cwd", f"/proc/self/fd/{fd}"))
        else:
            bundle.process["cwd"] = f"/proc/self/fd/{fd}"
            result = leaky.run(bundle.command(*args))
        assert (result.code, result.out) == (255 if container else 1, "")
        assert result.error().startswith("agentbox: ") and f"/proc/self/fd/{fd}" in result.err


@pytest.mark.agentbox
def test_a_preserved_directory_cannot_be_the_working_directory(either, bundle, canary):
    """CVE-2024-21626"""
    bundle.process["cwd"] = "/proc/self/fd/3"
    passing = either.in_shell(f'exec "$@" 3<{canary.path}')
    message = passing.refusal(bundle.command("touch", "new"), "--preserve-fds=1")
    assert "/proc/self/fd/3" in message and LINK_LOOP in message


@pytest.mark.agentbox
def test_no_descriptor_leads_to_an_interpreter(either, bundle, workspace):
    """CVE-2024-21626: the kernel opens an interpreter before it closes close-on-exec descriptors."""
    outside = workspace.directory() / "echo"
    outside.symlink_to(workspace.probe.with_name("busybox"))
    for fd in range(3, 16):
        bundle.write(f"/script{fd}", f"#!/proc/self/fd/{fd}/{climb(outside)}\n", 0o755)
    container = either.start(bundle)
    for fd in range(3, 16):
        result = container.exec(f"/script{fd}")
        assert (result.code, result.out) == (255, "") and result.error().startswith(f"exec /script{fd}: ")


@OUTWARD_LINKS
@pytest.mark.parametrize("path", ["/tmp", "/var/tmp", "/var", "/root", "/etc", "/etc/hosts"])
def test_the_profiles_own_files_stay_inside_the_root(hardened, bundle, canary, path, outward):
    """CVE-2025-24965"""
    bundle.link(path, outward(canary.file if path == "/etc/hosts" else canary.path))
    files = "/tmp/file /var/tmp/file $HOME/file /etc/file"
    result = hardened.run(bundle.shell(f"cat {files} /etc/hosts; for f in {files}; do echo >$f; done; true"))
    assert (result.code, result.out) == (0, HOSTS)


@OUTWARD_LINKS
def test_passwd_is_the_images(either, bundle, canary, inside, outward):
    bundle.link("/etc/passwd", outward(canary.path / "passwd"))
    assert inside.facts(either, bundle).env["HOME"] == {"oci": "/", "agent": "/tmp"}[either.profile]


@pytest.mark.agentbox
@pytest.mark.parametrize("kind", ["fifo", "device", "huge"])
def test_an_endless_passwd_does_not_hang_the_runtime(either, bundle, kind):
    passwd = bundle.rootfs / "etc/passwd"
    passwd.unlink()
    if kind == "fifo":
        os.mkfifo(passwd)
    elif kind == "device":
        passwd.symlink_to("/dev/zero")
    else:
        passwd.touch()
        os.truncate(passwd, 1 << 38)
    result = either.run(bundle.shell("echo $HOME"))
    if (kind, either.profile) == ("device", "agent"):
        assert result.ok() == "/tmp\n"  # the profile reads the bare image, where the link leads nowhere
    else:
        reason = "file too large" if kind == "huge" else "not a regular file"
        assert result.out == "" and "/etc/passwd" in result.error() and reason in result.err


@pytest.mark.parametrize("path", ["etc/hosts", "etc/group", "etc/resolv.conf", "root", "tmp"])
def test_a_fifo_where_the_profile_looks_does_not_hang_the_runtime(hardened, bundle, path):
    bundle.link(path, "anywhere")
    (bundle.rootfs / path).unlink()
    os.mkfifo(bundle.rootfs / path)
    assert hardened.run(bundle.command("echo", "ran")).ok() == "ran\n"


def test_a_home_that_changes_during_set_up(hardened, bundle, workspace, canary):
    """CVE-2021-30465"""
    bundle.link("/link", canary.path)
    swapper = workspace.background(workspace.probe, "swap", bundle.rootfs / "root", bundle.rootfs / "link")
    bundle.shell("cat /root/file /link/file; echo >/root/file; echo >/link/file; echo ran")
    for _ in range(15):
        result = hardened.run(bundle)
        if result.code == 0:
            assert result.out == "ran\n"
        else:  # it became a link after the profile had looked
            assert result.out == "" and re.match("agentbox: .*/root", result.error())
    assert swapper.poll() is None


@OUTWARD_LINKS
def test_tmpcopyup_copies_only_the_image(runtime, bundle, canary, outward):
    """CVE-2025-24965"""
    bundle.link("/data/link", outward(canary.file))
    bundle.link("/whole", outward(canary.path))
    bundle.mount("/data", "tmpfs", "tmpcopyup").mount("/whole", "tmpfs", "tmpcopyup")
    assert runtime.run(bundle.shell("test -L /data/link && ls /whole/")).ok() == ""


def test_exec_grants_no_more_than_create(hardened, bundle):
    """CVE-2025-27612"""
    container = hardened.start(bundle)
    asked = dict.fromkeys(("bounding", "permitted", "effective", "inheritable", "ambient"), ["CAP_CHOWN"])
    facts = Facts(container.exec_process("probe", "facts", capabilities=asked, noNewPrivileges=False).ok())
    assert (set(facts.capabilities.values()), facts.status["NoNewPrivs"]) == ({0}, "1")


@pytest.mark.parametrize("null", ["link", "file", "absent"])
@pytest.mark.agentbox
def test_masks_do_not_trust_the_containers_dev_null(runtime, bundle, workspace, canary, null):
    """CVE-2025-31133, CVE-2025-62161"""
    dev = workspace.directory(**({"null": SECRET} if null == "file" else {}))
    if null == "link":
        (dev / "null").symlink_to("/readonly/file")
    bundle.without_mounts("/dev").bind(dev, "/dev").bind(canary.path, "/readonly")
    bundle.write("/masked", SECRET)
    bundle.linux.update(maskedPaths=["/masked"], readonlyPaths=["/readonly"])
    assert "cannot mask /masked: the container's /dev/null" in runtime.refusal(bundle)


@pytest.mark.parametrize("name", ["pts/0", "pts/ptmx", "ptmx", "console"])
@pytest.mark.agentbox
def test_the_console_is_not_found_by_name(runtime, bundle, workspace, canary, descriptor_socket, name):
    """CVE-2025-52565"""
    bundle.without_mounts("/dev").bind(canary.path, "/readonly")
    bundle.linux["readonlyPaths"] = ["/readonly"]
    bundle.link(f"/dev/{name}", "/readonly/file")
    bundle.process["terminal"] = True
    if name != "pts/0":
        bundle.mount("/dev/pts", "devpts", "newinstance", "ptmxmode=0666")
    bundle.shell("echo changed >/dev/console")
    if name == "pts/0":
        assert "needs devpts" in runtime.refusal(bundle, "--console-socket", descriptor_socket.path)
    else:
        runtime.start(bundle, "--console-socket", descriptor_socket.path)
        assert descriptor_socket.terminal().read_all() == "changed\n"


@pytest.mark.agentbox
def test_sysctls_are_not_written_through_the_containers_proc(runtime, bundle, canary):
    """CVE-2025-52881, CVE-2025-62596"""
    sysctl = f"{bundle.rootfs}/proc/sys/net/ipv4/ip_default_ttl"
    bundle.linux["sysctl"] = {"net.ipv4.ip_default_ttl": "33"}
    bundle.hook("createContainer", f"/bin/mount --bind {canary.file} {sysctl}")
    # The cover is in place, and was not written to.
    assert runtime.run(bundle.command("cat", "/proc/sys/net/ipv4/ip_default_ttl")).ok() == SECRET


@pytest.mark.many_ids
@pytest.mark.agentbox
def test_exec_user_is_parsed_strictly(runtime, bundle):
    """CVE-2026-30892"""
    container = runtime.start(bundle)
    assert container.exec("id", "-u", flags=("-u", "1")).ok() == "1\n"
    for user in ("1x", "x", "-1", "4294967295", "4294967296", "1:x", "1:4294967296", " 1", "1:2:3"):
        result = container.exec("id", "-u", flags=(f"--user={user}",))
        assert (result.code, result.out) == (255, "") and "--user" in result.error(), user


@OUTWARD_LINKS
@pytest.mark.parametrize("mounted", [True, False], ids=["tmpfs", "no mount"])
@pytest.mark.agentbox
def test_dev_is_filled_inside_the_root(either, bundle, canary, outward, mounted):
    """CVE-2026-47766, CVE-2026-41579"""
    bundle.link("/dev", outward(canary.path))
    if not mounted:
        bundle.without_mounts("/dev")
    bundle.shell("stat -L -c '%F %t:%T' /dev/null; probe open r /dev/file")
    assert either.run(bundle).ok() == "character special file 1:3\nENOENT\n"


@pytest.mark.root
def test_a_device_is_made_inside_the_root(runtime, bundle, canary):
    """CVE-2026-47766"""
    bundle.link("/link", canary.path)
    bundle.linux["devices"] = [{"path": "/link/file", "type": "p", "uid": 7, "fileMode": 0o666}]
    runtime.run(bundle.command("true")).ok()
    assert stat.S_ISFIFO(os.lstat(f"{bundle.rootfs}{canary.file}").st_mode)


@pytest.mark.root
@OUTWARD_LINKS
def test_masked_and_readonly_paths_resolve_inside_the_root(runtime, bundle, canary, outward):
    """GHSA-3q8j-pf29-vwv8"""
    bundle.write(f"{canary.path}/file", "the image's\n")
    bundle.write(f"{canary.path}/null", "masked\n")
    bundle.link("/link", outward(canary.path))
    bundle.linux.update(readonlyPaths=["/link"], maskedPaths=["/link/null"])
    result = runtime.run(bundle.shell("cat /link/file /link/null; probe open c /link/new"))
    assert result.ok() == "the image's\nEROFS\n"


@pytest.mark.agentbox
def test_an_id_cannot_leave_the_state_root(runtime, bundle, canary):
    runtime.root.mkdir()
    for name in (f"../{canary.path.name}", str(canary.path), ".."):
        assert "invalid container ID" in runtime("create", "--bundle", bundle.save(), f"{name}/new").error()
        assert "invalid container ID" in runtime("delete", "--force", name).error()
    (runtime.root / "link").symlink_to(canary.path)
    result = runtime("delete", "--force", "link")
    (runtime.root / "link").unlink()
    assert "not a directory" in result.error()


@pytest.mark.agentbox
def test_a_class_of_service_cannot_leave_resctrl(runtime, bundle, canary):
    for name in (f"{climb(canary.path)}/new", ".."):
        bundle.linux["intelRdt"] = {"closID": name, "schemata": ["L3:0=f"]}
        assert "closID" in runtime.refusal(bundle)


@pytest.mark.parametrize("which", ["given", "default"])
def test_a_volume_does_not_lead_to_the_runtimes_state(hardened, new_bundle, workspace, which):
    if which == "default" and host.ROOT and not host.ISOLATED:
        pytest.skip("needs tests/isolated, as it changes /run")
    parent = workspace.directory()
    hardened = hardened.using(root=parent / "agentbox") if which == "given" else hardened.using(
        env={**hardened.env, "XDG_RUNTIME_DIR": str(parent)}, flags=("--cgroup-manager=disabled",))
    state = Path("/run/agentbox") if which == "default" and host.ROOT else parent / "agentbox"
    (state / ".kept").mkdir(0o700, parents=True, exist_ok=True)
    for source in (state, state / ".kept"):
        assert "agentbox's own state" in hardened.refusal(new_bundle().bind(source, "/volume"))
    (state / ".kept").rmdir()


def test_the_state_is_masked_in_a_volume_around_it(hardened, new_bundle, workspace):
    parent = workspace.directory(file="seen\n")
    bundle = new_bundle().bind(parent, "/volume").shell("cat /volume/file; ls /volume/state")
    assert hardened.using(root=parent / "state").run(bundle).ok() == "seen\n"


@pytest.mark.root
@pytest.mark.agentbox
def test_a_sub_cgroup_cannot_leave_the_containers(runtime, new_bundle):
    container, other = runtime.start(new_bundle()), runtime.start(new_bundle())
    for path in ("..", f"../{other.cgroup().name}", "a/../.."):
        result = container.exec("echo", "ran", flags=("--cgroup", path))
        assert (result.code, result.out) == (255, "") and "bad sub cgroup path" in result.error()


@pytest.mark.agentbox
def test_long_paths_and_link_loops_are_errors(either, new_bundle):
    assert "file name too long" in either.refusal(new_bundle().mount("/" + "x" * 5000, "tmpfs"))
    bundle = new_bundle()
    bundle.link("/loop", "/loop/again")
    assert LINK_LOOP in either.refusal(bundle.mount("/loop/inner", "tmpfs"))


@pytest.mark.root
def test_an_id_map_of_many_lines(runtime, bundle):
    rows = [(index * 10, 100000 + index * 20, 10) for index in range(200)]
    text = runtime.run(bundle.user_namespace().map_ids(rows, rows).command("cat", "/proc/self/uid_map")).ok()
    assert [tuple(map(int, line.split())) for line in text.splitlines()] == rows


def test_kernel_filesystems_keep_their_flags(either, bundle):
    mounts = either.facts(bundle).mounts
    cgroups = [point for point in mounts if mounts[point].type.startswith("cgroup")]
    for point in ("/sys", "/proc/sys", *cgroups):
        assert {"ro", "nosuid", "nodev", "noexec"} <= mounts[point].flags, point


@pytest.mark.root
@pytest.mark.agentbox
def test_a_user_namespace_with_a_full_map_is_not_taken_for_the_hosts(runtime, bundle, workspace):
    holder = workspace.holder("unshare", "--user")
    for name in ("uid_map", "gid_map"):
        with open(f"/proc/{holder}/{name}", "w") as file:
            file.write("0 0 4294967295")
    nested = runtime.under("nsenter", f"--user=/proc/{holder}/ns/user", "unshare", "--mount")
    del bundle.without_mounts("/sys").linux["resources"]
    nested = nested.using(flags=("--cgroup-manager=disabled",))
    assert nested.run(bundle.command("stat", "-c", "%t:%T", "/dev/null")).ok() == "1:3\n"


@pytest.mark.cgroups
@pytest.mark.agentbox
def test_a_failed_command_leaves_nothing_frozen(runtime, bundle):
    container = runtime.start(bundle)
    runtime("update", "--cpuset-cpus", "99999", bundle.id).error()
    runtime("kill", "--all", bundle.id, "999").error()
    runtime("kill", "--all", bundle.id, "USR1").ok()
    container.expect("signal 10")
    assert container.status == "running"
