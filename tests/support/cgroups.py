"""A container's limits, read from the kernel and named alike on both cgroup versions."""
import errno
import os
import subprocess
from pathlib import Path

from . import host
from .system import wait_for

MIB = 1 << 20
V1_NO_LIMIT = 1 << 62


def read(pid: int, file: str) -> str:
    return (host.cgroup_directory(pid, file.split(".")[0]) / file).read_text().strip()


def members(directory: Path) -> list[int]:
    """Empty once systemd has removed the scope, which it can do in the middle of the read."""
    try:
        return [int(pid) for pid in (directory / "cgroup.procs").read_text().split()]
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENODEV):
            raise
        return []


def _amount(pid: int, file: str) -> int | None:
    text = read(pid, file).split()[0]
    return None if text in ("max", "-1") or int(text) > V1_NO_LIMIT else int(text)


def limits(pid: int) -> dict[str, int | None]:
    """None is no limit, and "swap" counts memory too."""
    if not host.CGROUP_V2:
        files = {"pids": "pids.max", "memory": "memory.limit_in_bytes", "swap": "memory.memsw.limit_in_bytes",
                 "quota": "cpu.cfs_quota_us", "period": "cpu.cfs_period_us"}
        return {name: _amount(pid, file) for name, file in files.items()}
    memory, swap = _amount(pid, "memory.max"), _amount(pid, "memory.swap.max")
    return {"pids": _amount(pid, "pids.max"), "memory": memory,
            "swap": None if memory is None or swap is None else memory + swap,
            "quota": _amount(pid, "cpu.max"),
            "period": int(read(pid, "cpu.max").split()[1])}


def weight(pid: int) -> int:
    return int(read(pid, "cpu.weight" if host.CGROUP_V2 else "cpu.shares"))


def whole_disk() -> dict[str, int] | None:
    for disk in sorted(Path("/sys/block").iterdir()):
        if (disk / "device").exists():
            return dict(zip(("major", "minor"), map(int, (disk / "dev").read_text().split(":"))))
    return None


def systemctl(*args: str) -> str:
    """The caller's own manager."""
    user = ["--user"] if os.geteuid() else []
    return subprocess.run(["systemctl", *user, *args], check=True, stdout=subprocess.PIPE, text=True).stdout


def unit_properties(unit: str, *names: str) -> dict[str, str]:
    lines = systemctl("show", f"--property={','.join(names)}", unit).splitlines()
    return dict(line.split("=", 1) for line in lines)


def reload_and_reapply(unit: str) -> None:
    """Any change to a unit makes systemd write all the files that it knows."""
    systemctl("daemon-reload")
    systemctl("set-property", "--runtime", unit, "MemoryMin=4096")
    file = host.CGROUP_ROOT / unit_properties(unit, "ControlGroup")["ControlGroup"][1:] / "memory.min"
    wait_for(lambda: file.read_text() == "4096\n", "systemd to write the cgroup")
