"""Terminals, through a console socket and in the foreground."""
import termios

import pytest

from support import Facts, Terminal
from support.runtime import reap


@pytest.fixture
def bundle(bundle):
    bundle.process["terminal"] = True
    return bundle


@pytest.fixture
def plain(runtime, new_bundle):
    """A running container without a terminal."""
    return runtime.start(new_bundle())


def test_init_gets_a_controlling_terminal_of_the_given_size(runtime, bundle, descriptor_socket):
    bundle.process["consoleSize"] = {"height": 31, "width": 97}
    container = runtime.create(bundle.command("probe", "facts"), "--console-socket", descriptor_socket.path)
    name, master = descriptor_socket.receive()
    container.start()
    facts = Facts(Terminal(master).read_all())
    assert 0 < len(name) < 4096 and container.out == ""
    assert (facts.ttys, facts.window, facts.fds) == ([1, 1, 1], [31, 97], [0, 1, 2])
    assert (facts.session, facts.foreground_group) == (1, 1)
    assert (facts.mounts["/dev/console"].type, facts.mounts["/dev/console"].root) == ("devpts", "/0")


def test_typing_and_interrupting(runtime, bundle, descriptor_socket):
    bundle.shell("read line; echo got $line >/dev/tty; exec probe pause")
    runtime.start(bundle, "--console-socket", descriptor_socket.path)
    terminal = descriptor_socket.terminal()
    terminal.type("words\n")
    terminal.expect("got words\nready")
    terminal.type("\x03")
    terminal.expect("signal 2")


@pytest.mark.many_ids
def test_the_terminal_belongs_to_the_user(runtime, bundle, descriptor_socket):
    bundle.process["user"] = {"uid": 1000, "gid": 1000}
    runtime.start(bundle.shell("stat -c %u $(tty) >/dev/stderr"), "--console-socket", descriptor_socket.path)
    assert descriptor_socket.terminal().read_all() == "1000\n"


def test_a_detached_terminal_and_a_console_socket_need_each_other(runtime, bundle, descriptor_socket):
    assert "console" in runtime.refusal(bundle)
    runtime.refusal(bundle, "--console-socket", bundle.path / "missing")
    bundle.process["terminal"] = False
    assert "console" in runtime.refusal(bundle, "--console-socket", descriptor_socket.path)


def test_exec_gets_a_terminal_of_its_own(runtime, bundle, descriptor_socket):
    container = runtime.start(bundle, "--console-socket", descriptor_socket.path)
    descriptor_socket.terminal().expect("ready")
    pid, _ = container.exec_detached("sh", "-c", "tty; stat -c %T /dev/console; exit 4",
                                     flags=("--tty", "--console-socket", descriptor_socket.path))
    assert descriptor_socket.terminal().read_all() == "/dev/pts/1\n0\n"
    assert reap(pid) == 4
    assert container.facts().ttys == [0, 0, 0]


def test_exec_takes_the_terminal_from_a_process_file(plain, descriptor_socket):
    plain.exec_process("stty", "size", terminal=True, consoleSize={"height": 11, "width": 22},
                       flags=("--detach", "--console-socket", descriptor_socket.path)).ok()
    assert descriptor_socket.terminal().read_all() == "11 22\n"


@pytest.mark.parametrize("command", ["run", "exec"])
def test_the_foreground_relays_the_callers_terminal(runtime, bundle, workspace, request, command):
    terminal, streams = Terminal.open(workspace.cleanup)
    terminal.resize(30, 90)
    modes = termios.tcgetattr(terminal.fd)
    script = ("echo ready; read line; stty size; echo got $line; "
              "until stty size | grep '40 100'; do sleep 0.05; done; exit 5")
    if command == "run":
        call = runtime.spawn_run(bundle.shell(script), **streams)
    else:
        call = runtime.spawn("exec", "-t", request.getfixturevalue("plain").id, "sh", "-c", script, **streams)
    terminal.expect("ready")
    terminal.type("words\r")
    terminal.expect("30 90\ngot words")
    assert not termios.tcgetattr(terminal.fd)[3] & termios.ICANON
    terminal.resize(40, 100)
    terminal.expect("40 100")
    assert call.wait().code == 5
    assert termios.tcgetattr(terminal.fd) == modes


def test_the_foreground_loses_no_output_at_the_end(runtime, bundle, workspace):
    _, streams = Terminal.open(workspace.cleanup)
    del streams["stdout"]
    result = runtime.run(bundle.shell("head -c 300000 /dev/zero; echo -n end"), **streams)
    assert result.ok() == "\0" * 300000 + "end"
