"""The machine that the tests run on, and the runtime that they test.

AGENTBOX               the binary; runc can stand in, to check the tests themselves
AGENTBOX_PROBE         tests/probe, built; by default the one in the binary's build tree, or a fresh one
AGENTBOX_TEST_MANAGER  cgroupfs (the default) or systemd
"""
import contextlib
import ctypes
import os
import pwd
import re
import shutil
import struct
import subprocess
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
BINARY = Path(os.path.abspath(shutil.which(os.environ.get("AGENTBOX", "agentbox"))
                              or os.environ.get("AGENTBOX", TESTS.parent / "agentbox")))
IS_AGENTBOX = BINARY.name.startswith("agentbox")
MANAGER = os.environ.get("AGENTBOX_TEST_MANAGER", "cgroupfs")
SYSTEMD = MANAGER == "systemd"
ROOT = os.geteuid() == 0
ISOLATED = "AGENTBOX_TEST_ISOLATED" in os.environ
GUEST = "AGENTBOX_TEST_GUEST" in os.environ

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_V2 = (CGROUP_ROOT / "cgroup.controllers").exists()
# An ordinary user has cgroups only through their own systemd.
CGROUPS = ROOT or SYSTEMD


def _has_capability(bit: int) -> bool:
    status = Path("/proc/self/status").read_text()
    return bool(int(status.split("CapEff:")[1].split()[0], 16) >> bit & 1)


def _subordinate_range(path: str) -> tuple[int, int] | None:
    if ROOT or not shutil.which("newuidmap") or not os.path.exists(path):
        return None
    names = {str(os.geteuid())} | {user.pw_name for user in pwd.getpwall() if user.pw_uid == os.geteuid()}
    rows = (line.split(":") for line in Path(path).read_text().splitlines())
    return next(((int(row[1]), int(row[2])) for row in rows if row[0] in names), None)


SYS_RESOURCE = _has_capability(24)
SUBUIDS = _subordinate_range("/etc/subuid")
SUBGIDS = _subordinate_range("/etc/subgid")
# Whether a container can have users other than its root.
MANY_IDS = ROOT or bool(SUBUIDS and SUBGIDS)


def helper_directory(binary: Path = BINARY) -> Path:
    """Beside the binary in a build tree, and above it once installed."""
    beside = binary.resolve().parent / "libexec/agentbox"
    return beside if beside.is_dir() else binary.resolve().parent.parent / "libexec/agentbox"


def copy_runtime(directory: Path) -> Path:
    """The binary, copied with its helpers, for a user who may not be able to reach the original."""
    if IS_AGENTBOX:
        shutil.copytree(helper_directory(), directory / "libexec/agentbox")
    return Path(shutil.copy(BINARY, directory))


def cgroup_directory(pid: int | str, controller: str) -> Path:
    """Where a process's files for one controller are, on either cgroup version."""
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if CGROUP_V2 and not controllers or controller in controllers.split(","):
            return CGROUP_ROOT / controllers / path.lstrip("/")
    raise LookupError(f"this host has no {controller} controller")


def namespace(pid: int | str, name: str) -> int:
    return os.stat(f"/proc/{pid}/ns/{name}").st_ino


def _maps_etc() -> bool:
    """Tries open_tree and mount_setattr with MOUNT_ATTR_IDMAP."""
    syscall = ctypes.CDLL(None).syscall
    with subprocess.Popen(["unshare", "--map-root-user", "sh", "-c", "echo; read line"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with open(f"/proc/{holder.pid}/ns/user") as users, contextlib.ExitStack() as stack:
            tree = syscall(428, -100, b"/etc", 1)
            stack.callback(os.close, tree)
            return syscall(442, tree, b"", 0x1000, struct.pack("4Q", 0x100000, 0, 0, users.fileno()), 32) == 0


# Inside tests/isolated it is an overlay, as an engine's root is.
MAPS_ETC = ROOT and _maps_etc()
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
# Since Linux 6.15 a pidfd tells how a process ended, to others than its parent.
PIDFD_TELLS_STATUS = KERNEL >= (6, 15)
