"""The output of `probe facts`."""
import json
from dataclasses import dataclass
from typing import Any

from .gvisor import IMPLIED_STATUS
from .settings import UNDER_GVISOR

CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")


@dataclass
class Mount:
    point: str
    root: str
    flags: set[str]
    propagation: set[str]  # "shared", "master", "unbindable"
    type: str
    source: str
    options: set[str]


def parse_mountinfo(text: str) -> list[Mount]:
    mounts = []
    for line in text.splitlines():
        left, right = (side.split(" ") for side in line.split(" - ", 1))
        point = left[4]
        for character in " \t\n\\":
            point = point.replace(f"\\{ord(character):03o}", character)
        mounts.append(Mount(point, left[3], set(left[5].split(",")), {tag.split(":")[0] for tag in left[6:]},
                            right[0], right[1], set(right[2].split(","))))
    return mounts


def parse_status(text: str) -> dict[str, str]:
    rows = (line.split(":", 1) for line in text.splitlines())
    implied = IMPLIED_STATUS if UNDER_GVISOR else {}
    return implied | {key: " ".join(value.split()) for key, value in rows}


class Facts:
    """Each key that tests/probe/facts.c prints is an attribute. The files are parsed."""

    def __init__(self, output: str) -> None:
        self.raw = json.loads(output)
        self.status = parse_status(self.raw["status"])
        self.env = dict(entry.split("=", 1) for entry in self.raw["environ"])
        self.all_mounts = parse_mountinfo(self.raw["mountinfo"])
        self.mounts = {mount.point: mount for mount in self.all_mounts}  # the topmost at each point

    def __getattr__(self, name: str) -> Any:
        return self.raw[name]

    @property
    def capabilities(self) -> dict[str, int]:
        return {name: int(self.status[name], 16) for name in CAPABILITY_SETS}

    @property
    def groups(self) -> list[int]:
        return [int(group) for group in self.status["Groups"].split()]
