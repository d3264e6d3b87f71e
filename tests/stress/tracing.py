"""Runs the runtime under inject.c, to list its system calls or to make one of them go wrong."""
import collections
import ctypes
import functools
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from support import Runtime, host


class Point(NamedTuple):
    """The nth time that one of a command's processes makes a call."""

    process: int
    number: int
    nth: int

    @property
    def name(self) -> str:
        return call_name(self.number)

    def __str__(self) -> str:
        return f"{self.name} no. {self.nth} of process {self.process}"


@functools.cache
def call_name(number: int) -> str:
    resolve = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_num_arch
    resolve.restype = ctypes.c_char_p
    return (resolve(0, number) or b"call %d" % number).decode()


@functools.cache
def injector(directory: Path) -> Path:
    path, built = directory / "inject", host.BINARY.parent / "tests/stress/inject"
    if built.is_file():
        shutil.copy(built, path)
    elif shutil.which("cc"):
        subprocess.run(["cc", "-D_GNU_SOURCE", "-o", path, Path(__file__).with_name("inject.c")], check=True)
    else:
        pytest.skip("needs tests/stress/inject, or a compiler")
    return path


class Trace:
    """`runtime` is good for one command. `kind` is fail, kill or starve."""

    def __init__(self, runtime: Runtime, kind: str | None = None, point: Point | None = None) -> None:
        workspace = runtime.workspace
        self.log = workspace.new_path("calls")
        fault = (kind, *point) if point else ()
        self.runtime = runtime.under(injector(workspace.path.parent), self.log, *fault, "--")

    def points(self) -> list[Point]:
        """Every call so far, or the one that the fault struck."""
        seen: collections.Counter[tuple[int, ...]] = collections.Counter()
        found = []
        for line in self.log.read_text().splitlines():
            call = tuple(map(int, line.split()))
            seen[call] += 1
            found.append(Point(*call, seen[call]))
        return found
