"""A network of the tests' own, which they wire to containers as an engine does."""
import subprocess

from .workspace import Workspace

SERVER, CLIENT, PORT = "192.0.2.1", "192.0.2.2", 8000


def ip(pid: int, *commands: str) -> str:
    """Runs ip(8) in a process's network namespace."""
    return subprocess.run(["nsenter", f"--net=/proc/{pid}/ns/net", "ip", "-batch", "-"], check=True,
                          input="\n".join(commands), stdout=subprocess.PIPE, text=True).stdout


class Network:
    """A namespace with a TCP server at SERVER:PORT."""

    def __init__(self, workspace: Workspace) -> None:
        self.pid = workspace.holder("unshare", "--net", args=("listen", PORT))

    def wire(self, pid: int) -> None:
        """Gives one process's namespace an eth0 that leads to the server."""
        ip(self.pid, f"link add outer type veth peer name eth0 netns {pid}",
           f"address add {SERVER}/24 dev outer", "link set outer up")
        ip(pid, f"address add {CLIENT}/24 dev eth0", "link set eth0 up")
