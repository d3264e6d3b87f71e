"""One test's directory, and the check that the test left nothing behind."""
import contextlib
import itertools
import os
import re
import secrets
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Any

from . import host
from .system import DEADLINE, children, mounts_below, unmount, wait_for

SANITIZER_REPORT = re.compile(r"^.*(==\d+==ERROR|Sanitizer:|\.[ch]:\d+:\d+: runtime error:)[\s\S]*", re.M)


def find_cgroups(word: str, directory: str = str(host.CGROUP_ROOT)) -> list[str]:
    found = []
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            # Other tests' cgroups come and go meanwhile.
            with contextlib.suppress(OSError):
                if not entry.is_dir(follow_symlinks=False):
                    continue
                if word in entry.name:
                    found.append(entry.path)
                elif entry.stat().st_nlink > 2:  # it has subdirectories
                    found += find_cgroups(word, entry.path)
    return found


def find_units(word: str) -> list[Path]:
    if not host.SYSTEMD:
        return []
    run = Path("/run" if host.ROOT else os.environ["XDG_RUNTIME_DIR"])
    return list(run.glob(f"systemd/transient/*{word}*"))


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # it holds files that only a user namespace's root can remove
        subordinate = ["--map-auto"] if host.SUBUIDS else []
        subprocess.run(["unshare", "--map-root-user", *subordinate, "rm", "-rf", path], check=True)


class Workspace:
    def __init__(self, parent: Path) -> None:
        # Part of every container id, so that cgroups and units can be traced to their test.
        self.token = "t" + secrets.token_hex(4)
        self.path = parent / self.token
        self.path.mkdir()
        self.probe = parent / "probe"
        self.runtimes: list[Any] = []
        self.cleanup = contextlib.ExitStack()  # runs once the containers are deleted
        self._outputs: list[Path] = []
        self._counter = itertools.count()
        self._earlier_children = children()

    def new_path(self, stem: str) -> Path:
        return self.path / f"{stem}{next(self._counter)}"

    def new_id(self) -> str:
        return f"{self.token}n{next(self._counter)}x"

    def new_output(self) -> Path:
        self._outputs.append(self.new_path("output"))
        return self._outputs[-1]

    def directory(self, **files: str) -> Path:
        """A new directory on the host, with these files."""
        path = self.new_path("directory")
        path.mkdir()
        for name, text in files.items():
            (path / name).write_text(text)
        return path

    def mount(self, target: Path, *arguments: Any) -> Path:
        """Runs mount(8) on the host, until the test ends."""
        if not target.exists():
            target.mkdir(parents=True)
        subprocess.run(["mount", *arguments, target], check=True)
        self.cleanup.callback(unmount, target)
        return target

    def background(self, *command: Any, **options: Any) -> subprocess.Popen:
        """A process on the host, until the test ends."""
        process = self.cleanup.enter_context(subprocess.Popen([str(word) for word in command], **options))
        self.cleanup.callback(process.kill)
        return process

    def holder(self, *prefix: Any, args: tuple[Any, ...] = ("pause",)) -> int:
        """The pid of a probe that a command such as `unshare --net` runs, once it is ready."""
        process = self.background(*prefix, self.probe, *args, stdout=subprocess.PIPE)
        assert process.stdout.readline() == b"ready\n"
        return process.pid

    def reap(self, pids: set[int]) -> set[int]:
        """Reaps those of these children that have ended, and returns the rest."""
        return {pid for pid in pids - self._earlier_children if not os.waitpid(pid, os.WNOHANG)[0]}

    def reap_all(self) -> None:
        """Waits for every new child. One that ends may leave us its own children, so it looks again."""
        wait_for(lambda: not self.reap(children()) and not self.reap(children()), "every process to end")

    def wait_until_gone(self, word: str) -> None:
        # systemd collects a unit, and its cgroup, a moment after it stops.
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not host.SYSTEMD or not find_units(word) and not find_cgroups(word))
        assert not find_units(word), "a unit was left behind"
        assert not find_cgroups(word), "a cgroup was left behind"

    def _check_processes(self) -> None:
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.reap(children()), deadline=DEADLINE / 4)
        left = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in self.reap(children())}
        for pid in left:
            os.kill(pid, signal.SIGKILL)
        assert not left, "a process was left behind"

    def _check_mounts(self) -> None:
        left = mounts_below(self.path)
        for point in reversed(left):
            unmount(point)
        assert not left, "a mount was left behind"

    def _check_state(self) -> None:
        roots = {runtime.root for runtime in self.runtimes if runtime.root and runtime.root.is_dir()}
        left = [entry for root in roots for entry in root.glob(f"*{self.token}*")]
        assert not left, "state was left behind"

    def _check_sanitizers(self) -> None:
        for output in self._outputs:
            report = SANITIZER_REPORT.search(output.read_text(errors="replace"))
            assert not report, report.group()

    def finish(self) -> None:
        """Deletes the test's containers, and fails if anything outlives them."""
        with contextlib.ExitStack() as steps:  # in reverse, and each even if an earlier one failed
            steps.callback(remove_tree, self.path)
            steps.callback(self._check_sanitizers)
            steps.callback(self._check_mounts)
            steps.callback(self.wait_until_gone, self.token)
            steps.callback(self._check_state)
            steps.callback(self._check_processes)
            steps.callback(self.cleanup.close)
            for runtime in {runtime.root: runtime for runtime in reversed(self.runtimes)}.values():
                steps.callback(runtime.delete_all)
