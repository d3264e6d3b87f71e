"""The check that follows every test can fail."""
import os
import subprocess

import pytest

from support import Runtime, host
from support import workspace as module


@pytest.fixture
def inner(workspace, monkeypatch):
    monkeypatch.setattr(module, "DEADLINE", 0)
    return module.Workspace(workspace.path)


def test_a_process(inner):
    os.posix_spawnp("sleep", ["sleep", "1000"], os.environ)
    with pytest.raises(AssertionError, match="a process was left"):
        inner.finish()


@pytest.mark.root
def test_a_mount(inner):
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", inner.directory()], check=True)
    with pytest.raises(AssertionError, match="a mount was left"):
        inner.finish()


@pytest.mark.cgroupfs
def test_a_cgroup(inner, workspace):
    cgroup = host.cgroup_directory("self", "pids") / inner.new_id()
    cgroup.mkdir()
    workspace.cleanup.callback(cgroup.rmdir)
    with pytest.raises(AssertionError, match="a cgroup was left"):
        inner.finish()


def test_state(inner):
    Runtime(inner, "oci", inner.directory(**{inner.new_id(): ""}))
    with pytest.raises(AssertionError, match="state was left"):
        inner.finish()


@pytest.mark.parametrize("report", ["==7==ERROR: AddressSanitizer: heap-use-after-free",
                                    "src/file.c:1:2: runtime error: signed integer overflow"])
def test_a_sanitizers_report(inner, report):
    inner.new_output().write_text(f"output\n{report}\n")
    with pytest.raises(AssertionError, match=report):
        inner.finish()
