"""Runs the cases, interleaving the contenders, and prints their medians as a table."""
import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import box_cases  # noqa: F401 (it adds to CASES)
import gvisor_cases  # noqa: F401
import microvm_cases  # noqa: F401
from cases import CASES, Case, Stage
from chart import draw
from contenders import Contender, make_image, without_daemon
from engines import Docker, pack

PAUSE = 0.1  # so that each start meets an idle machine, as an agent's does
DIRECTORY = Path("/run/bench")
GROUPS = {"boxes": "box_", "gvisor": "gvisor_"}
CHARTED = ("run", "lifecycle", "exec", "cold", "many_mounts")


def measure(case: Case, stage: Stage, rounds: int) -> dict[str, float]:
    with case.prepare(stage) as samplers:
        samples: dict[str, list[float]] = {name: [] for name in samplers}
        for _ in range(1 + min(rounds, case.rounds or rounds)):
            for name in random.sample(list(samplers), len(samplers)):
                time.sleep(PAUSE)
                samples[name].append(samplers[name]())
    return {name: statistics.median(values[1:]) for name, values in samples.items()}


def row(case: Case, medians: dict[str, float]) -> str:
    ours, peer, *rest = (value for name, value in medians.items() if name != "floor")
    floor = f"{medians['floor'] / peer:.2f}" if "floor" in medians else ""
    cells = [f"{value:,.{1 if value < 100 else 0}f} {case.unit}" for value in (ours, peer, *rest)]
    target = "" if case.target is None else f"{case.target:.2f}"
    if case.target is not None and ours / peer > case.target:
        target += ", missed"
    return f"| {case.title} | {' | '.join((cells + [''])[:3])} | {ours / peer:.2f} | {target} | {floor} |"


@contextlib.contextmanager
def staged(contenders: list[Contender]) -> Iterator[Stage]:
    """Starts Docker, and has it run a container through a script that keeps the config."""
    image, recorder = DIRECTORY / "image", DIRECTORY / "recorder"
    make_image(image)
    if shutil.which("cc"):  # the guest has none, and its case needs no floor
        subprocess.run(["cc", "-O2", "-static", "-D_GNU_SOURCE", "-o", DIRECTORY / "floor",
                        Path(__file__).with_name("floor.c")], check=True)
    recorder.write_text(f'#!/bin/sh\ncase "$*" in *" create "*) cp config.json {DIRECTORY};; esac\n'
                        f'exec {contenders[0].binary} "$@"\n')
    recorder.chmod(0o755)
    runtimes = {f"bench-{each.name}": each.binary for each in contenders}
    with Docker.serve(DIRECTORY / "docker", {"agentbox-oci": recorder, **runtimes}) as docker:
        docker("import", pack(image), "bench").ok()
        docker.run("bench", "/bin/true", runtime="agentbox-oci").ok()
        config = without_daemon(json.loads((DIRECTORY / "config.json").read_text()), image, DIRECTORY)
        yield Stage(contenders, config, DIRECTORY, docker)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--chart", type=Path, help="also draw the main cases, as SVG")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; or boxes, or gvisor")
    options = parser.parse_args()
    names = options.cases or [name for name in CASES if name not in ("systemd", "microvm")]
    if prefix := GROUPS.get(" ".join(names)):
        names = [name for name in CASES if name.startswith(prefix)]

    agentbox, peers = Path(os.environ["AGENTBOX"]), Path(os.environ["PEERS"])
    binaries = {"agentbox": agentbox, "crun": peers / "crun", "runc": peers / "runc"}
    for binary in binaries.values():
        print(subprocess.check_output([binary, "--version"], text=True).splitlines()[0])
    print(f"Linux {os.uname().release}, {os.cpu_count()} processors\n")
    print("| | agentbox | crun | runc | Ratio | Target | Floor |\n|---|--:|--:|--:|--:|--:|--:|")

    DIRECTORY.mkdir(exist_ok=True)
    results = {}
    with staged([Contender(name, binary, agentbox, DIRECTORY) for name, binary in binaries.items()]) as stage:
        for name in names:
            results[name] = measure(CASES[name], stage, options.rounds)
            print(row(CASES[name], results[name]), flush=True)
    if options.chart:
        options.chart.write_text(draw({
            CASES[name].title.replace("`", ""): {runtime: results[name][runtime] for runtime in binaries}
            for name in CHARTED if name in results}))


if __name__ == "__main__":
    main()
