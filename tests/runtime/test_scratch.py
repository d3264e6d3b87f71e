"""The scratch space shows the image's files, and on a root that Docker made, the engine sees it too."""
import os
import shutil
import subprocess

import pytest

from support import Facts, host
from support.settings import UNDER_MICROVM
from support.system import mounts_below

pytestmark = pytest.mark.agentbox

PLACES = ["/tmp", "/var/tmp", "/run", "/root"]


def furnish(bundle):
    for place in PLACES:
        bundle.write(f"{place}/app/file", "image\n")
    return bundle


def in_each(script):
    return f"for place in {' '.join(PLACES)}; do cd $place; {script}; done"


def assert_image_is_unchanged(bundle):
    for place in PLACES:
        found = {path.name: path.read_text() for path in (bundle.rootfs / place[1:] / "app").iterdir()}
        assert found == {"file": "image\n"}, place


@pytest.mark.parametrize("rootfs", ["readonly", "ephemeral"])
@pytest.mark.parametrize("user_namespace", [False, True])
def test_each_place_shows_the_image_and_keeps_its_changes(hardened, bundle, rootfs, user_namespace):
    furnish(bundle).shell(in_each("echo more >>app/file; touch app/pid; cat app/file; stat -c %a ."))
    if user_namespace:
        bundle.user_namespace()
        for place in PLACES * host.ROOT:
            os.chown(bundle.rootfs / place[1:] / "app/file", 100000, 100000)
    output = hardened.with_settings({"rootfs": rootfs}).run(bundle).ok().split()
    assert output == [word for mode in ("1777", "1777", "755", "700") for word in ("image", "more", mode)]
    assert_image_is_unchanged(bundle)


def test_run_is_made_and_shares_the_cap(hardened, bundle):
    bundle.annotate({"agentbox.scratch": "1MiB"})
    result = hardened.run(bundle.shell("mkdir /run/x; head -c 600k /dev/zero >/run/x/a; cp /run/x/a /tmp"))
    assert "No space left" in result.error() and "cp:" in result.err


@pytest.mark.root
def test_a_root_that_cannot_get_a_run_does_without(hardened, bundle):
    bundle.user_namespace()
    os.chown(bundle.rootfs, 0, 0)
    assert hardened.run(bundle.shell("ls -d /tmp /run 2>/dev/null; true")).ok() == "/tmp\n"


def test_a_sandbox_shows_its_images_files(hardened, bundle):
    script = in_each("touch app/pid; cat app/file")
    assert hardened("sandbox", "--image", furnish(bundle).rootfs, "-e", "HOME=/root", "sh", "-c",
                    script).ok() == "image\n" * 4
    assert_image_is_unchanged(bundle)


def stack_overlays(workspace, bundle, depth):
    for _ in range(depth):
        layers = workspace.mount(workspace.new_path("layers"), "-t", "tmpfs", "tmpfs")
        (layers / "upper").mkdir()
        (layers / "work").mkdir()
        options = f"lowerdir={bundle.rootfs},upperdir={layers}/upper,workdir={layers}/work"
        bundle.rootfs = workspace.mount(layers / "merged", "-t", "overlay", "overlay", "-o", options)
    bundle.config["root"]["path"] = str(bundle.rootfs)


@pytest.mark.root
@pytest.mark.parametrize("rootfs", ["readonly", "ephemeral"])
def test_a_root_that_is_two_overlays_deep_gets_copies(hardened, bundle, workspace, rootfs):
    os.utime(furnish(bundle).rootfs / "root/app/file", (1000, 1000))
    stack_overlays(workspace, bundle, 2)
    bundle.shell("stat -c %Y /root/app/file; " + in_each("echo more >>app/file; cat app/file"))
    runtime = hardened.with_settings({"rootfs": rootfs, "scratch-exec": False})
    assert runtime.run(bundle).ok().split() == ["1000", *["image", "more"] * 4]
    assert_image_is_unchanged(bundle)

    bundle.write("root/large", "x" * (2 << 20))
    assert 'raise "scratch"' in hardened.with_settings({"rootfs": rootfs, "scratch": "1m"}).refusal(bundle)


@pytest.mark.root
@pytest.mark.parametrize("mounted", [False, True], ids=["directory", "mount"])
def test_containers_on_one_root_do_not_share_their_scratch(hardened, new_bundle, workspace, mounted):
    first, second = furnish(new_bundle()), new_bundle("ls", "/tmp")
    stack_overlays(workspace, first, mounted)
    second.config["root"]["path"] = str(first.rootfs)
    hardened.start(first).shell("touch /tmp/private")
    assert hardened.run(second).ok() == "app\n" and mounts_below(first.rootfs) == []


@pytest.fixture
def dockers(bundle):
    return furnish(bundle.as_docker())


@pytest.mark.root
@pytest.mark.parametrize("case", ["readonly", "ephemeral", "user namespace"])
def test_the_engine_and_the_workload_see_the_same_files(hardened, dockers, case):
    if case == "user namespace":
        dockers.user_namespace()
    runtime = hardened.with_settings({"rootfs": "ephemeral" if case == "ephemeral" else "readonly",
                                      "scratch": "1m"})
    container = runtime.start(dockers)
    places = [*PLACES, *(["/etc"] if case == "ephemeral" else [])]
    for place in places:
        (dockers.rootfs / place[1:] / "in").write_text(f"{place}\n")
        assert container.shell(f"cd {place}; cat in; echo new >out") == f"{place}\n"
        assert (dockers.rootfs / place[1:] / "out").read_text() == "new\n"
    assert container.exec("probe", "open", "c", "/new").ok() == ("OK\n" if case == "ephemeral" else "EROFS\n")
    with pytest.raises(OSError, match="No space left"):
        (dockers.rootfs / "tmp/large").write_bytes(bytes(2 << 20))
    assert "`docker cp` sees" in runtime("explain", dockers.id).ok()

    container.stop().delete()
    assert mounts_below(dockers.rootfs.parent) == []
    assert not [path for path in dockers.rootfs.rglob("*") if path.name in ("in", "out", "large")]


@pytest.mark.root
@pytest.mark.parametrize("layout", ["vfs/dir/layer", "btrfs/subvolumes/layer", "rootfs/overlayfs/{id}",
                                    "srv/root"])
def test_only_dockers_own_roots_are_mounted_on(hardened, bundle, layout):
    hardened.start(bundle.as_docker(layout.format(id=bundle.id)))
    assert len(mounts_below(bundle.rootfs)) == (0 if layout == "srv/root" else len(PLACES))


@pytest.mark.root
@pytest.mark.parametrize("propagation", ["", "rslave"])
def test_what_the_engine_mounts_on_its_copy_stays_there(hardened, dockers, workspace, propagation):
    """Docker 20.10 mounts the volumes there for the length of a `docker cp`."""
    dockers.linux["rootfsPropagation"] = propagation
    container = hardened.start(dockers)
    volume = workspace.directory(secret="")
    subprocess.run(["mount", "--bind", volume, dockers.rootfs / "tmp/app"], check=True)
    assert container.shell("ls /tmp/app") == "file\n"
    container.delete()
    assert mounts_below(dockers.rootfs) == []


@pytest.mark.root
@pytest.mark.isolated
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("way", ["absolute", "climbing", "to the root", "to another place"])
def test_a_link_leads_no_mount_out_of_the_root(hardened, dockers, workspace, place, way):
    outside = workspace.new_path(f"/opt/{workspace.token}-")  # not below any of the places
    outside.mkdir()
    workspace.cleanup.callback(shutil.rmtree, outside)
    (outside / "canary").touch()
    inside = dockers.write(f"{outside}/own", "").parent
    other = "/run" if place == "/tmp" else "/tmp"
    dockers.link(place, {"absolute": outside, "climbing": f"{'../' * 30}{outside}", "to the root": "/",
                         "to another place": other}[way])
    container = hardened.start(dockers)
    assert os.listdir(outside) == ["canary"] and not os.path.ismount(outside)
    assert container.exec("probe", "open", "c", "/new", f"{place}/new").ok().split() == [
        "EROFS", "EROFS" if way == "to the root" else "OK"]
    assert (inside / "new").exists() == (way in ("absolute", "climbing"))
    container.delete()
    assert mounts_below(workspace.path) == []


@pytest.mark.root
@pytest.mark.parametrize("rootfs", ["readonly", "ephemeral"])
def test_the_workload_cannot_move_a_mount_of_the_engines(hardened, dockers, rootfs):
    """It could otherwise make a line of the host's mount table as long as it likes."""
    dockers.link("var/tmp", "/tmp/a/b")
    container = hardened.with_settings({"rootfs": rootfs}).start(dockers)
    before = mounts_below(dockers.rootfs.parent)
    assert container.shell("stat -Lc %a /var/tmp; touch /var/tmp/file; mv /tmp/a /tmp/moved") == "1777\n"
    assert (dockers.rootfs / "tmp/moved/b/file").exists() and mounts_below(dockers.rootfs.parent) == before


@pytest.mark.root
@pytest.mark.parametrize("depth", [6, 16])
def test_a_place_that_lies_too_deep_is_refused(hardened, dockers, depth):
    deep = "/".join(["d" * 253] * depth)
    subprocess.run(["mkdir", "-p", deep], cwd=dockers.rootfs, check=True)
    dockers.link("tmp", deep)
    assert "over the limit of 1024 bytes" in hardened.refusal(dockers)
    assert mounts_below(dockers.rootfs) == []


@pytest.mark.root
@pytest.mark.parametrize("executable", [False, True])
def test_scratch_exec_holds_in_dockers_ephemeral_root(hardened, dockers, executable):
    runtime = hardened.with_settings({"rootfs": "ephemeral", "scratch-exec": executable})
    dockers.shell("for d in /tmp /var/tmp /etc; do cp /bin/probe $d; $d/probe syscalls getpid; done")
    assert runtime.run(dockers).out.split() == ["OK"] * (3 if executable else 1)


@pytest.mark.root
@pytest.mark.parametrize("depth", [0, 2])
def test_a_mount_in_a_sandboxs_image_stays_out_of_sight(hardened, bundle, workspace, depth):
    stack_overlays(workspace, furnish(bundle), depth)
    for place in ("run", "tmp/app"):
        workspace.mount(bundle.rootfs / place, "--bind", workspace.directory(secret=""))
    assert hardened("sandbox", "--image", bundle.rootfs, "find", "/run", "/tmp", "-name", "secret").ok() == ""


@pytest.mark.root
def test_delete_follows_no_link_that_the_workload_has_left(hardened, dockers, workspace):
    shutil.rmtree(dockers.rootfs / "var")  # an overlay does not let the image's directories be renamed
    container = hardened.with_settings({"rootfs": "ephemeral"}).start(dockers)
    bystander = workspace.mount(workspace.new_path("bystander") / "tmp", "-t", "tmpfs", "tmpfs")
    container.shell(f"mv /var /moved; ln -s {bystander.parent} /var")
    container.delete()
    assert mounts_below(workspace.path) == [str(bystander)]


@pytest.mark.root
def test_delete_unmounts_nothing_of_anothers(hardened, dockers):
    container = hardened.start(dockers)
    subprocess.run(["mount", "-t", "tmpfs", "theirs", dockers.rootfs / "var"], check=True)
    assert "another mount covers" in hardened("delete", "--force", container.id).error()
    subprocess.run(["umount", dockers.rootfs / "var"], check=True)
    container.delete()
    assert mounts_below(dockers.rootfs) == []


@pytest.mark.root
def test_a_failed_create_leaves_no_mount(hardened, dockers):
    assert "missing" in hardened.refusal(dockers.command("missing"))
    assert mounts_below(dockers.rootfs) == []


@pytest.mark.root
def test_a_start_after_lost_state_gets_a_new_scratch_space(hardened, dockers):
    first = hardened.start(dockers)
    first.shell("touch /tmp/old")
    first.stop()
    shutil.rmtree(hardened.root / dockers.id)
    mounts = Facts(hardened.run(dockers.shell("test ! -e /tmp/old && probe facts")).ok()).all_mounts
    # A microVM binds each of its mounts once more, to give it flags.
    assert [mount.point for mount in mounts].count("/tmp") == (2 if UNDER_MICROVM else 1)
    assert mounts_below(dockers.rootfs) == []
