"""Docker's commands behave as under runc, with and without the profile."""
import contextlib
import json
import subprocess

import pytest

from engines import ENVIRONMENT
from support import DEADLINE, Terminal, host

PAUSE = ("busybox", "probe", "pause")


@pytest.fixture(params=["agentbox", "agentbox-oci"])
def name(request):
    return request.param


@pytest.fixture
def container(docker, name):
    return docker.start(*PAUSE, runtime=name)


def test_stdin_output_and_exit_code(docker, name):
    result = docker.run("-i", "busybox", "sh", "-c", "cat; echo err >&2; exit 7", runtime=name, input="in\n")
    assert (result.code, result.out, result.err) == (7, "in\n", "err\n")


@pytest.mark.parametrize("command", ["run", "exec"])
def test_an_interactive_terminal(docker, name, command):
    target = ["--rm", "--pull=never", f"--runtime={name}", "busybox"]
    if command == "exec":
        target = [docker.start(*PAUSE, runtime=name)]
    script = ("tty; read line; echo got $line; until stty size | grep '33 99'; do sleep 0.1; done; "
              "trap 'exit 6' INT; echo waiting; while :; do sleep 0.1; done")
    with contextlib.ExitStack() as cleanup:
        terminal, streams = Terminal.open(cleanup)
        terminal.resize(33, 99)
        client = subprocess.Popen([*docker.client, command, "-it", *target, "sh", "-c", script],
                                  env=ENVIRONMENT, **streams)
        cleanup.callback(client.kill)
        terminal.expect("/dev/pts/0")
        terminal.type("words\r")
        assert "got words" in terminal.expect("33 99\nwaiting")
        terminal.type("\x03")
        assert client.wait(DEADLINE) == 6


def test_rm_removes_the_state_and_the_cgroups(docker, container):
    assert {path.parent.name for path in docker.traces() if path.name == container} == {"moby", "docker"}
    docker("rm", "--force", container).ok()
    assert docker.traces() == []


def test_exec(docker, container):
    result = docker("exec", "-i", "-e", "NAME=value", "-w", "/etc", "-u", "user", container, "sh", "-c",
                    "cat; echo $NAME $PWD $(id -u); exit 3", input="in\n")
    assert (result.code, result.out) == (3, "in\nvalue /etc 1000\n")


def test_kill_restart_stop_and_logs(docker, container):
    first = docker.state(container)["Pid"]
    docker("kill", "--signal=USR1", container).ok()
    docker.expect(container, "signal 10")
    docker("restart", container).ok()
    docker.expect(container, "ready", times=2)
    assert docker.state(container)["Pid"] not in (0, first)
    docker("stop", container).ok()
    assert docker.state(container)["ExitCode"] == 0
    assert docker("logs", container).ok() == "ready\nsignal 10\nsignal 15\nready\nsignal 15\n"
    docker("start", container).ok()
    docker("kill", container).ok()
    assert docker("wait", container).ok() == "137\n"


def test_pause(docker, container):
    docker("pause", container).ok()
    freezer = host.cgroup_directory(docker.state(container)["Pid"], "freezer")
    file, frozen = ("cgroup.freeze", "1\n") if host.CGROUP_V2 else ("freezer.state", "FROZEN\n")
    assert (freezer / file).read_text() == frozen
    docker("unpause", container).ok()
    assert docker("exec", container, "echo", "thawed").ok() == "thawed\n"


def test_update_top_and_stats(docker, container):
    docker("update", "--pids-limit=30", "--memory=64m", "--memory-swap=64m", "--cpus=0.5", container).ok()
    assert 25 <= int(docker("exec", container, "probe", "forks", "99").ok().split()[0]) < 30
    _, row = docker("top", container).ok().splitlines()
    assert row.endswith("probe pause")
    stats = json.loads(docker("stats", "--no-stream", "--format={{json .}}", container).ok())
    assert stats["PIDs"] == "1" and stats["MemUsage"].endswith("/ 64MiB")


def test_running_out_of_memory(docker, name):
    container = docker.start("--memory=16m", "--memory-swap=16m", "busybox", "probe", "eat", 64, runtime=name)
    assert docker("wait", container).ok() == "137\n"


def test_volumes(docker, name, volume):
    (volume / "file").write_text("from the host\n")
    script = "cat /ro/file; probe open c /rw/new /ro/other /named/kept /memory/new"
    result = docker.run("-v", f"{volume}:/rw", "-v", f"{volume}:/ro:ro", "-v", f"{name}:/named",
                        "--tmpfs=/memory", "busybox", "sh", "-c", script, runtime=name)
    assert result.ok().splitlines() == ["from the host", "OK", "EROFS", "OK", "OK"]
    assert (volume / "new").exists()
    assert docker.run("-v", f"{name}:/named", "busybox", "ls", "/named", runtime=name).ok() == "kept\n"


def test_init(docker, name):
    container = docker.start("--init", *PAUSE, runtime=name)
    assert "init" in docker("exec", container, "cat", "/proc/1/comm").ok()
    docker("stop", container).ok()
    assert docker("logs", container).ok() == "ready\nsignal 15\n"


def test_user(docker, name):
    result = docker.run("--user=1000:2000", "--group-add=3000", "busybox", "sh", "-c",
                        "id -u; id -G; echo reopened >/dev/stdout", runtime=name)
    assert result.ok().splitlines() == ["1000", "2000 3000", "reopened"]


@pytest.mark.parametrize("command, code", [("missing", 127), ("/missing", 127), ("/etc/passwd", 126),
                                           pytest.param("/etc", 126, marks=pytest.mark.agentbox)])
def test_a_command_that_cannot_run(docker, name, command, code):
    assert docker.run("busybox", command, runtime=name).code == code


def test_an_exec_that_cannot_run(docker, container):
    for command, phrase in (("missing", "executable file not found"), ("/etc", "is a directory")):
        result = docker("exec", container, command)
        assert result.code in (126, 127) and phrase in result.out + result.err
