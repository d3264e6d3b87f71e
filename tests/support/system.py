"""Waiting, processes and mounts."""
import contextlib
import ctypes
import errno
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

# Generous, for emulated machines. Only a failing test waits this long.
DEADLINE = float(os.environ.get("AGENTBOX_TEST_DEADLINE", 60))

PR_SET_CHILD_SUBREAPER = 36
MNT_DETACH = 2
CLONE_NEWNS = 0x20000
libc = ctypes.CDLL(None, use_errno=True)
T = TypeVar("T")


@dataclass
class Result:
    code: int
    out: str
    err: str

    def ok(self) -> str:
        """The output of a command that succeeded and wrote nothing to stderr."""
        assert (self.code, self.err) == (0, ""), self
        return self.out

    def error(self) -> str:
        """The message of a command that failed with one line on stderr."""
        assert self.code > 0 and len(self.err.splitlines()) == 1, self
        return self.err


def wait_for(condition: Callable[[], T], what: str = "a condition", deadline: float = DEADLINE) -> T:
    """The condition's first true value."""
    end, pause = time.monotonic() + deadline, 0.001
    while not (value := condition()):
        assert time.monotonic() < end, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def become_subreaper() -> None:
    """As an engine's shim does, to learn how containers exit. It also makes every leaked process ours."""
    assert libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0


def separate_etc(name: str) -> None:
    """Gives this process, inside tests/isolated, an /etc that it shares with no other."""
    assert libc.unshare(CLONE_NEWNS) == 0
    subprocess.run(["sh", "-ec", """
        mount --make-rprivate /; umount -l /etc; cp -a /run/.overlay/etc "$0"
        mount -t overlay -o "lowerdir=/etc,upperdir=$0/upper,workdir=$0/work" overlay /etc
        mount --make-rshared /""", f"/run/.overlay/{name}"], check=True)


def process_fields(pid: int | str) -> list[str]:
    """/proc/PID/stat from the state on, or nothing for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def is_alive(pid: int) -> bool:
    return process_fields(pid)[:1] not in ([], ["Z"], ["X"])


@contextlib.contextmanager
def stopped(*pids: int) -> Iterator[None]:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: all(process_fields(pid)[0] == "T" for pid in pids), "the processes to stop")
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def children() -> set[int]:
    try:
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    except FileNotFoundError:
        pids = filter(str.isdigit, os.listdir("/proc"))
        return {int(pid) for pid in pids if process_fields(pid)[1:2] == [str(os.getpid())]}


def mounts_below(directory: Path) -> list[str]:
    points = (line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return [point.encode().decode("unicode_escape") for point in points if point.startswith(f"{directory}/")]


def unmount(path: str | Path) -> None:
    libc.umount2(os.fsencode(path), MNT_DETACH)


def deny_signals() -> None:
    """For preexec_fn, as root: no signal can be sent, as when a security module stands in the way."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    allow, eacces, no_new_privs = 0x7FFF0000, 0x00050000 | errno.EACCES, 3
    context = ctypes.c_void_p(seccomp.seccomp_init(allow))
    assert seccomp.seccomp_attr_set(context, no_new_privs, 0) == 0
    for name in (b"kill", b"pidfd_send_signal"):
        assert seccomp.seccomp_rule_add(context, eacces, seccomp.seccomp_syscall_resolve_name(name), 0) == 0
    assert seccomp.seccomp_load(context) == 0


def family(pid: int) -> list[int]:
    """A process and its descendants, on the host."""
    rows = [line.split() for line in subprocess.check_output(["ps", "-eo", "pid=,ppid="]).splitlines()]
    found = [pid]
    for parent in found:
        found += [int(child) for child, its_parent in rows if int(its_parent) == parent]
    return found
