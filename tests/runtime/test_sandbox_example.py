"""contrib/examples/run_code.py."""
import runpy

import pytest

from support import host
from support.runtime import SANITIZER_OPTIONS
from support.sandbox import Sandbox


@pytest.fixture
def run_code(hardened, monkeypatch):
    example = runpy.run_path(host.TESTS.parent / "contrib/examples/run_code.py")
    example["SANDBOX"][:] = hardened.command("sandbox")
    for name, value in SANITIZER_OPTIONS.items():
        monkeypatch.setenv(name, value)
    yield example["run_code"]
    assert Sandbox(hardened).containers() == []


def test_code_of_any_size_runs(run_code):
    assert run_code(f"print(len('{'é' * 200000}'))") == {
        "success": True, "exit_code": 0, "error_type": None, "error": None, "stdout": "200000\n",
        "stderr": "", "truncated": False, "denials": []}


def test_a_failure_goes_back_to_the_model(run_code):
    result = run_code("import socket; print('x' * 99999); socket.socket(socket.AF_PACKET, socket.SOCK_RAW)")
    assert (result["success"], result["truncated"], len(result["stdout"])) == (False, True, 32768)
    assert "PermissionError" in result["stderr"]
    assert [each["name"] for each in result["denials"]] == ["socket", "max-output"]


def test_an_endless_loop(run_code):
    assert run_code("while True: pass", timeout=0.2)["error_type"] == "TIMEOUT"


def test_files_last_only_in_the_workspace(run_code, workspace):
    directory = str(workspace.directory())
    assert run_code("open('kept', 'w'); open('/tmp/lost', 'w')", workspace=directory)["success"]
    script = "import os; print(os.path.exists('kept'), os.path.exists('/tmp/lost'))"
    assert run_code(script, workspace=directory)["stdout"] == "True False\n"


def test_a_sandbox_that_cannot_be_made_raises(run_code):
    with pytest.raises(RuntimeError, match="/missing"):
        run_code("pass", workspace="/missing")
