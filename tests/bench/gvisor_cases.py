"""gVisor: its start against bare runsc, and work behind it against the same work on the host's kernel."""
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cases import Samplers, Stage, case
from contenders import Contender, timed
from support.gvisor import ENGINE, PROFILE

# As in src/linux/gvisor/runsc.c.
FLAGS = ["--overlay2=none", "--directfs=false", "--file-access=shared", "--network=none"]


def profile(stage: Stage) -> list[Any]:
    path = stage.directory / "gvisor.json"
    path.write_text(json.dumps(PROFILE))
    return ["--profile", path]


def sandboxes(stage: Stage, script: str, *flags: Any) -> Samplers:
    return {name: functools.partial(
        timed, stage.contenders[0].command(*options, "sandbox", *flags, "--", "/bin/sh", "-ec", script))
        for name, options in {"agentbox": profile(stage), "namespaces": []}.items()}


@case("`run` under gVisor, against bare runsc", 1.2)
def gvisor_run(stage: Stage) -> Iterator[Samplers]:
    ours = stage.contenders[0]
    bare = Contender("runsc", ENGINE, ours.agentbox, stage.directory)
    yield {each.name: functools.partial(
        timed, each.command(*options, "run", "--bundle", each.bundle("gvisor", stage.config), "gvisor"))
        for each, options in ((ours, profile(stage)), (bare, FLAGS))}


@case("`sandbox -- true` under gVisor, against `namespaces`", None)
def gvisor_sandbox(stage: Stage) -> Iterator[Samplers]:
    yield sandboxes(stage, "true")


@case("20 starts of Python under gVisor, against `namespaces`", None, rounds=5)
def gvisor_python(stage: Stage) -> Iterator[Samplers]:
    yield sandboxes(stage, "for i in $(seq 20); do /usr/bin/python3 -c 'import json'; done")


@case("compiling `src/policy/config` under gVisor, against `namespaces`", None, rounds=5)
def gvisor_compile(stage: Stage) -> Iterator[Samplers]:
    script = "cd /tmp; gcc -O2 -D_GNU_SOURCE -iquote /src -iquote /src/src -c /src/src/policy/config/*.c"
    yield sandboxes(stage, script, f"--ro={Path(__file__).parents[2]}:/src")


@case("256 MiB of output under gVisor, against `namespaces`", None, rounds=5)
def gvisor_stream(stage: Stage) -> Iterator[Samplers]:
    yield sandboxes(stage, "dd if=/dev/zero bs=64k count=4096 status=none", "--max-output=none")
