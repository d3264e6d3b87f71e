"""The guards of test_guards.py, for the settings that mount or write more in an image."""
import os

import pytest

from test_guards import HOSTS, OUTWARD_LINKS, Canary


@pytest.fixture
def canary(workspace):
    canary = Canary(workspace)
    yield canary
    assert canary.snapshot() == canary.before


@OUTWARD_LINKS
@pytest.mark.parametrize("path", ["/tmp", "/root", "/etc/hosts", "/etc/resolv.conf", "/etc/passwd", "/etc"])
@pytest.mark.parametrize("settings", [{"rootfs": "ephemeral"}, {"allow-hosts": ["example.com"]}], ids=min)
def test_what_a_setting_adds_stays_inside_the_root(hardened, bundle, canary, settings, path, outward):
    bundle.link(path, outward(canary.file if path.startswith("/etc/") else canary.path))
    bundle.shell(f"for f in {path} {path}/file; do cat $f; echo >$f; done; echo ran")
    result = hardened.with_settings(settings).run(bundle)
    provided = {"/etc/hosts": HOSTS}
    if "allow-hosts" in settings:
        provided["/etc/resolv.conf"] = "nameserver 198.19.0.1\n"
    assert (result.code, result.out) == (0, provided.get(path, "") + "ran\n")


@OUTWARD_LINKS
def test_a_hidden_path_resolves_inside_the_root(hardened, bundle, workspace, canary, outward):
    volume = workspace.directory()
    (volume / ".env").symlink_to(outward(canary.file))
    bundle.write(str(canary.file), "the image's\n")
    bundle.bind(volume, "/work").command("cat", "/work/.env")
    settings = {"hide": ["/work/.env"], "rootfs": "engine"}  # no scratch space, which would cover the file
    assert hardened.with_settings(settings).run(bundle).ok() == ""


@pytest.mark.agentbox
def test_a_passwd_that_leads_to_a_fifo_outside(either, bundle, workspace, canary):
    fifo = workspace.new_path("fifo")
    os.mkfifo(fifo)
    bundle.link("/etc/passwd", fifo)
    assert either.run(bundle.command("echo", "ran")).ok() == "ran\n"


@pytest.mark.agentbox
def test_a_read_only_path_that_changes_during_set_up(runtime, bundle, workspace, canary):
    """GHSA-3q8j-pf29-vwv8"""
    volume = workspace.directory()
    (volume / "real").mkdir()
    (volume / "link").symlink_to(canary.path)
    swapper = workspace.background(workspace.probe, "swap", volume / "real", volume / "link")
    bundle.linux.update(readonlyPaths=["/volume/real", "/volume/link"], maskedPaths=["/volume/real/null"])
    bundle.bind(volume, "/volume").shell(f"cat /volume/*/file {canary.file}; echo ran")
    for _ in range(15):
        result = runtime.run(bundle)
        assert (result.code, result.out) == (0, "ran\n"), result
    assert swapper.poll() is None
