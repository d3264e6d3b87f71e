"""`box cp`: files into a box and out of it."""
import os
import signal
import stat
import subprocess

import pytest

from support.system import wait_for

pytestmark = pytest.mark.agentbox


@pytest.fixture
def here(boxes):
    directory = boxes.workspace.new_path("host")
    directory.mkdir()
    return directory


@pytest.fixture
def box(boxes):
    return boxes.new()


def cp(box, source, destination, *flags, **options):
    """A path that starts with a colon is in the box."""
    paths = [f"{box.name}{path}" if str(path).startswith(":") else path for path in (source, destination)]
    return box.boxes("cp", *flags, *paths, **options)


def contents(top):
    def describe(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
    return {str(path.relative_to(top)): (path.lstat().st_mode, describe(path)) for path in top.rglob("*")}


def test_a_tree_comes_back_as_it_went(box, here):
    tree = here / "tree"
    (tree / "a/empty").mkdir(parents=True)
    (tree / "a/large").write_bytes(os.urandom(300_000) + bytes(300_000))
    (tree / os.fsdecode(b"-odd \n\xff:name")).touch(0o700)
    (tree / ("n" * 255)).write_text("long")
    (tree / "link").symlink_to("/nowhere")
    (tree / "a").chmod(0o555)
    cp(box, tree, ":/tmp").ok()
    assert box.shell("wc -c </tmp/tree/a/large; touch /tmp/tree/n*").ok() == "600000\n"
    box("stop").ok()
    cp(box, ":/tmp/tree", here / "back").ok()
    assert contents(here / "back") == contents(tree)
    for top in tree, here / "back":
        (top / "a").chmod(0o755)


def test_destinations_are_those_of_cp(box, here):
    make = "mkdir -p src/sub dest/src; echo 1 >src/f; echo 2 >src/sub/g; echo 3 >dest/f; chmod 600 dest/f"
    box.shell(f"cd /tmp; {make}").ok()
    cases = [("src", "dest"), ("src/", "new"), ("src/.", "dest"), ("src/f", "dest/f"), ("src/f", "dest/"),
             ("src/f", "other"), ("src/sub", "fresh/"), ("src/sub/..", "dest/src")]
    for name in "plain", "out":
        (here / name).mkdir()
        subprocess.run(["sh", "-ec", make], cwd=here / name, check=True)
    for source, destination in cases:
        subprocess.run(["cp", "-r", source, destination], cwd=here / "plain", check=True)
        cp(box, f":/tmp/{source}", destination, cwd=here / "out").ok()
        cp(box, source, f":/tmp/{destination}", cwd=here / "plain").ok()
    cp(box, ":/tmp", here / "in").ok()
    assert contents(here / "out") == contents(here / "plain") == contents(here / "in")


def test_paths_start_at_the_working_directory_and_need_no_tools(boxes, here):
    (here / "checkout").mkdir()
    (here / "a:b").write_text("text")
    box = boxes.new("-w", here / "checkout", "-e", "PATH=/nowhere")
    cp(box, "./a:b", ":", cwd=here).ok()
    cp(box, ":a:b", here / "back").ok()
    assert ((here / "back").read_text(), contents(here / "checkout")) == ("text", {})


def test_errors_name_the_path_and_the_cause(box, here):
    (here / "file").write_bytes(bytes(1_000_000))
    box.shell("cd /tmp; mkdir dir; touch file dir/closed; chmod 0 dir/closed; mkfifo fifo").ok()
    for source, destination, message in [
        ("absent", ":/tmp", "cannot read absent: no such file"),
        (":/absent", ".", f"cannot read {box.name}:/absent: no such file"),
        ("file", ":/usr", f"cannot write {box.name}:/usr/file: read-only file system"),
        ("file", ":/tmp/no/such", ":/tmp/no/such: no such file"),
        (":/tmp/dir", ".", ":/tmp/dir/closed: permission denied"),
        (":/tmp/dir", "file", "cannot write file: not a directory"),
        (":/tmp/file", "absent/", "cannot write absent/: not a directory"),
        (":/tmp/fifo", ".", "/tmp/fifo: it is a device, socket or FIFO"),
        ("file", "other", "NAME:PATH"),
        (":/tmp/file", ":/tmp/other", "NAME:PATH"),
        (":/tmp/file", box.boxes.data / "boxes", "keeps its boxes there"),
        (box.boxes.data, ":/tmp", "keeps its boxes there"),
    ]:
        result = cp(box, source, destination, cwd=here)
        assert result.code == 125 and message in result.error()
    assert sorted(contents(here)) == ["dir", "file"]


def test_no_link_on_the_host_is_followed(box, here):
    (here / "outside").mkdir()
    (here / "outside/file").write_text("kept")
    box.shell(f"cd /tmp; mkdir -p one two three/d; ln -s {here}/outside one/d; ln -s d/file one/f;"
              "echo new | tee two/f >three/d/file").ok()
    cp(box, ":/tmp/one", here / "dest").ok()
    assert "dest/d: not a directory" in cp(box, ":/tmp/three/.", here / "dest").error()
    for end in "", "/", "/./":
        assert "symbolic link" in cp(box, ":/tmp/three/d/file", f"{here}/dest/d{end}").error()
    cp(box, ":/tmp/two/.", here / "dest").ok()
    assert (here / "dest/f").read_text() == "new\n"
    assert [path.read_text() for path in (here / "outside").iterdir()] == ["kept"]


def test_no_git_directory_fifo_or_setuid_bit_reaches_the_host(box, here):
    box.shell("cd /tmp; mkdir -p t/.git t/sub; touch t/.git/config t/sub/.GIT t/program; mkfifo t/fifo").ok()
    (here / "t").mkdir()
    (here / "t/program").touch()
    (here / "t/program").chmod(0o4755)
    result = cp(box, ":/tmp/t", here)
    assert result.code == 0 and sorted(contents(here / "t")) == ["program", "sub"]
    assert stat.S_IMODE((here / "t/program").stat().st_mode) == 0o755
    for name in "t/.git: a box's .git", "t/sub/.GIT: a box's .git", "t/fifo: devices":
        assert name in result.err
    assert "into a .git" in cp(box, ":/tmp/t/.git", here).error()
    (here / ".git").mkdir()
    assert "into a .git" in cp(box, ":/tmp/t/.git/.", ".", cwd=here / ".git").error()
    assert contents(here / ".git") == {}


def test_a_directory_is_not_copied_into_itself_through_the_workspace(boxes, here):
    (here / "dist").mkdir()
    box = boxes.new("-w", here)
    box.shell("echo built >dist/file").ok()
    for source, destination in (":dist", "dist"), (":.", "out"), (":dist/", "dist/new"):
        assert "into itself" in cp(box, source, here / destination).error()
    assert list(contents(here)) == ["dist"]
    cp(box, ":dist/.", here / "dist").ok()
    cp(box, ":dist", here / "other").ok()
    assert sorted(contents(here)) == ["dist", "dist/file", "other", "other/file"]


def test_the_disk_limit_bounds_a_copy_and_spares_the_old_file(boxes, here):
    box = boxes.new("--disk", "1MiB")
    box.shell("cd /tmp; mkdir many; truncate -s 1T huge; truncate -s 600K many/a many/b").ok()
    (here / "huge").write_text("whole")
    assert '"disk" limit' in cp(box, ":/tmp/huge", here).error()
    assert [path.read_text() for path in here.iterdir()] == ["whole"]
    assert '"disk" limit' in cp(box, ":/tmp/many", here).error()
    assert len(contents(here / "many")) == 1


@pytest.mark.parametrize("way", ["signal", "stop", "timeout"])
def test_a_copy_that_is_cut_short_leaves_the_old_file(boxes, here, way):
    box = boxes.new("--disk", "2048GiB")
    box.shell("truncate -s 1T /tmp/file").ok()
    (here / "file").write_text("whole")
    limit = "200ms" if way == "timeout" else "1h"
    call = boxes.spawn("cp", "--timeout", limit, f"{box.name}:/tmp/file", here)
    if way != "timeout":
        wait_for(lambda: len(os.listdir(here)) == 2, "the copy to begin")
    if way == "signal":
        call.process.send_signal(signal.SIGINT)
        assert call.wait().code == -signal.SIGINT
    elif way == "stop":
        box("stop").ok()
        assert "the box stopped" in call.wait().error()
    else:
        assert "--timeout" in call.wait().error()
    assert [path.read_text() for path in here.iterdir()] == ["whole"]


def test_a_copy_ends_though_another_process_keeps_the_stream_open(boxes, here):
    box = boxes.new("--disk", "2048GiB")
    box.shell("truncate -s 1T /tmp/file").ok()
    box("exec", "-d", "--", "sh", "-c", """while :; do for p in /proc/[0-9]*; do
        [ $p/fd/3 -ef /tmp/file ] && exec 5>$p/fd/1 &&
        kill -9 ${p#/proc/} && exec sleep 1000; done; done""").ok()
    assert "was cut short" in cp(box, ":/tmp/file", here).error()
