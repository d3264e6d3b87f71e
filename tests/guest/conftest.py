"""Real engines on systemd and cgroup v2. They change the machine, so they run only in `make check-guest`."""
import os
import socket
import socketserver
import subprocess
import threading

import pytest

from support.bundle import make_rootfs

pytest.register_assert_rewrite("guest")


@pytest.fixture(scope="session", autouse=True)
def in_the_guest():
    if "AGENTBOX_TEST_GUEST" not in os.environ:
        pytest.skip("needs the guest: make check-guest")


@pytest.fixture(scope="session")
def layer(session_directory):
    """A tar of a busybox root that has the probe."""
    root, tarball = session_directory / "image", session_directory / "layer.tar"
    make_rootfs(root, session_directory)
    subprocess.run(["tar", "-C", root, "-cf", tarball, "."], check=True)
    return tarball


@pytest.fixture(scope="session")
def port():
    """Of a server on every address of the guest's. The kernel completes its connections."""
    with socket.create_server(("", 0), backlog=100) as server:
        yield server.getsockname()[1]


@pytest.fixture(scope="session")
def greeter():
    """The port of a server on every address of the guest's, which says hello."""
    with socketserver.TCPServer(("", 0), lambda connection, *_: connection.sendall(b"hello\n")) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()
