"""Descriptors that a runtime sends, and terminals."""
import contextlib
import fcntl
import os
import select
import socket
import termios
from pathlib import Path
from typing import Any

from .system import DEADLINE


class Terminal:
    """The master side of a pseudo-terminal."""

    def __init__(self, fd: int) -> None:
        self.fd, self.text = fd, ""

    @classmethod
    def open(cls, cleanup: contextlib.ExitStack) -> tuple["Terminal", dict[str, Any]]:
        """A new terminal, and the options of subprocess.Popen that put a command in its foreground."""
        master, peer = os.openpty()
        for fd in (master, peer):
            cleanup.callback(os.close, fd)
        return cls(master), {"stdin": peer, "stdout": peer, "stderr": peer, "start_new_session": True,
                             "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}

    def _read(self) -> bool:
        assert select.select([self.fd], [], [], DEADLINE)[0], f"the terminal fell silent after {self.text!r}"
        try:
            data = os.read(self.fd, 65536)
        except OSError:
            return False
        self.text += data.decode(errors="replace").replace("\r", "")
        return bool(data)

    def expect(self, text: str) -> str:
        while text not in self.text:
            assert self._read(), f"the terminal closed without {text!r}, after {self.text!r}"
        return self.text

    def read_all(self) -> str:
        while self._read():
            pass
        return self.text

    def type(self, text: str) -> None:
        os.write(self.fd, text.encode())

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self.fd, (rows, columns))


class DescriptorSocket:
    """Listens at `path`, for --console-socket, --pidfd-socket or a seccomp listenerPath."""

    def __init__(self, path: Path) -> None:
        self.path, self.received = path, []
        self.server = socket.socket(socket.AF_UNIX)
        self.server.settimeout(DEADLINE)
        self.server.bind(str(path))
        self.server.listen()

    def receive(self) -> tuple[bytes, int]:
        """The next message, and its one descriptor."""
        with self.server.accept()[0] as connection:
            connection.settimeout(DEADLINE)
            message, fds, _, _ = socket.recv_fds(connection, 1 << 16, 8)
        self.received += fds
        assert len(fds) == 1
        return message, fds[0]

    def terminal(self) -> Terminal:
        return Terminal(self.receive()[1])

    def close(self) -> None:
        self.server.close()
        while self.received:
            os.close(self.received.pop())
