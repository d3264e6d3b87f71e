"""Engines' daemons and clients."""
import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support import DEADLINE, Result, host, wait_for
from support.runtime import SANITIZER_OPTIONS

# The distribution's engines, and no address or configuration of the caller's.
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **SANITIZER_OPTIONS}
BRIDGE = "198.51.100.1"


def pack(directory: Path) -> Path:
    tarball = directory.with_suffix(".tar")
    subprocess.run(["tar", "-C", directory, "-cf", tarball, "."], check=True)
    return tarball


def call(*command: Any, input: str = "", **variables: Any) -> Result:
    done = subprocess.run([str(word) for word in command], input=input, capture_output=True, text=True,
                          env={**ENVIRONMENT, **variables}, timeout=5 * DEADLINE)
    return Result(done.returncode, done.stdout, done.stderr)


class Docker:
    def __init__(self, directory: Path) -> None:
        self.directory, self.socket = directory, directory / "docker.sock"
        self.client = ["docker", "--config", str(directory / "client"), "--host", f"unix://{self.socket}"]

    @classmethod
    @contextlib.contextmanager
    def serve(cls, directory: Path, runtimes: dict[str, Path]) -> Iterator["Docker"]:
        """Containers that name no runtime, as those of `docker build`, get agentbox-oci."""
        docker = cls(directory)
        directory.mkdir()
        (directory / "daemon.json").write_text(json.dumps({
            "hosts": [f"unix://{docker.socket}"], "pidfile": f"{directory}/pid",
            "data-root": f"{directory}/data", "exec-root": f"{directory}/exec",
            "bip": f"{BRIDGE}/24", "dns": [BRIDGE], "iptables": False, "ip6tables": False,
            "exec-opts": ["native.cgroupdriver=cgroupfs"], "default-runtime": "agentbox-oci",
            "runtimes": {name: {"path": str(path)} for name, path in runtimes.items()}}))
        with open(directory / "log", "w") as log:
            daemon = subprocess.Popen(["dockerd", "--config-file", directory / "daemon.json"],
                                      env=ENVIRONMENT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            wait_for(lambda: daemon.poll() is not None or docker("version").code == 0, "dockerd")
            assert daemon.poll() is None, (directory / "log").read_text()
            yield docker
        finally:
            daemon.terminate()
            daemon.wait(DEADLINE)

    def __call__(self, *args: Any, **options: Any) -> Result:
        return call(*self.client, *args, **options)

    def run(self, *args: Any, runtime: str = "agentbox", **options: Any) -> Result:
        return self("run", "--rm", "--pull=never", f"--runtime={runtime}", *args, **options)

    def start(self, *args: Any, runtime: str = "agentbox") -> str:
        """The id of a detached container. If it runs `probe pause` or `probe listen`, that is ready."""
        container = self("run", "--detach", "--pull=never", f"--runtime={runtime}", *args).ok().strip()
        if "pause" in args or "listen" in args:
            self.expect(container, "ready")
        return container

    def expect(self, container: str, text: str, times: int = 1) -> None:
        wait_for(lambda: self("logs", container).out.count(text) >= times, f"the output {text!r}")

    def traces(self) -> list[Path]:
        """The state directories and cgroups that runtimes have made."""
        cgroups = host.CGROUP_ROOT.glob("docker/*" if host.CGROUP_V2 else "*/docker/*")
        return [*self.directory.glob("exec/runtime-*/moby/*"),
                *(path for path in cgroups if path.is_dir() and path.name != "buildkit")]

    def state(self, container: str) -> dict[str, Any]:
        return json.loads(self("inspect", "--format={{json .State}}", container).ok())


def podman(directory: Path, runtime: Path, *args: Any) -> Result:
    return call("podman", "--root", directory / "podman", "--runroot", directory / "podman-run",
                "--tmpdir", directory / "podman-tmp", "--cgroup-manager=cgroupfs", "--events-backend=none",
                "--runtime", runtime, *args, HOME=os.fspath(directory))
