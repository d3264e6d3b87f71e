"""What is measured. A case gives, for each contender, a function that takes one sample."""
import contextlib
import copy
import ctypes
import functools
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from contenders import Config, Contender, floor_command, spawn, timed

Samplers = dict[str, Callable[[], float]]
MS_BIND = 4096


@dataclass
class Stage:
    contenders: list[Contender]
    config: Config
    directory: Path
    docker: Any  # None where there is no daemon

    def running(self, *args: str) -> Config:
        config = copy.deepcopy(self.config)
        config["process"]["args"] = list(args)
        return config

    def runs(self, label: str, config: Config, *options: Any) -> Samplers:
        return {each.name: functools.partial(
            timed, each.command(*options, "run", "-b", each.bundle(label, config), label))
            for each in self.contenders}

    def runs_with_floor(self, label: str) -> Samplers:
        return self.runs(label, self.config) | self.floor(label, f"floor-{label}")

    def floor(self, label: str, cgroup: str | None) -> Samplers:
        """Once crun has its bundle of that label."""
        bundle = self.directory / "bundles" / f"crun-{label}"
        return {"floor": functools.partial(timed, floor_command(self.directory / "floor", bundle, cgroup))}


@dataclass
class Case:
    title: str
    target: float | None  # the most that agentbox may take, as a share of its first peer's
    prepare: Callable[[Stage], contextlib.AbstractContextManager[Samplers]]
    unit: str = "ms"
    rounds: int | None = None


CASES: dict[str, Case] = {}


def case(title: str, target: float | None, **details: Any) -> Callable[[Any], None]:
    def register(function: Any) -> None:
        CASES[function.__name__] = Case(title, target, contextlib.contextmanager(function), **details)
    return register


@case("`run` of /bin/true", 0.33)
def run(stage: Stage) -> Iterator[Samplers]:
    yield stage.runs_with_floor("run")


@case("`run`, with `userns: host`", 0.28)
def host_users(stage: Stage) -> Iterator[Samplers]:
    config, profile = stage.config, stage.directory / "host-users.json"
    profile.write_text(json.dumps({"userns": "host"}))
    ours = stage.contenders[0]
    yield stage.runs("ids", config) | {ours.name: functools.partial(
        timed, ours.command("--profile", profile, "run", "-b", ours.bundle("host-ids", config), "ids"))}


@case("`create`, `start`, `delete`", 0.38)
def lifecycle(stage: Stage) -> Iterator[Samplers]:
    yield {each.name: functools.partial(
        timed, each.command("create", "-b", each.bundle("life", stage.config), "life"),
        each.command("start", "life"), each.command("delete", "--force", "life"))
        for each in stage.contenders}


@case("`run`, cgroups disabled", 0.50)
def no_cgroups(stage: Stage) -> Iterator[Samplers]:
    """runc cannot do without them."""
    profile = stage.directory / "unlimited.json"
    profile.write_text(json.dumps({"pids": "none", "memory": "none"}))
    config = copy.deepcopy(stage.config)
    del config["linux"]["resources"]
    options = ["--cgroup-manager=disabled", "--profile", profile]
    samplers: Samplers = {each.name: functools.partial(timed, each.command(
        *(options if each.name == "agentbox" else options[:1]), "run", "-b",
        each.bundle("bare", config, *options), "bare")) for each in stage.contenders if each.name != "runc"}
    yield samplers | stage.floor("bare", None)


@case("`exec`", 0.30)
def exec(stage: Stage) -> Iterator[Samplers]:
    with contextlib.ExitStack() as cleanup:
        for each in stage.contenders:
            bundle = each.bundle("exec", stage.running("/bin/sleep", "999"))
            spawn(*each.command("run", "--detach", "-b", bundle, "exec"))
            cleanup.callback(spawn, *each.command("delete", "--force", "exec"))
        yield {each.name: functools.partial(timed, each.command("exec", "exec", "/bin/true"))
               for each in stage.contenders}


@case("`run`, cold caches", 0.50)
def cold(stage: Stage) -> Iterator[Samplers]:
    samplers = stage.runs("cold", stage.config)

    def sample(contender: Contender) -> float:
        contender.forget_caches()
        return samplers[contender.name]()
    yield {each.name: functools.partial(sample, each) for each in stage.contenders}


@case("`run`, 2,000 more mounts on the host", 0.35)
def many_mounts(stage: Stage) -> Iterator[Samplers]:
    libc, top = ctypes.CDLL(None, use_errno=True), stage.directory / "mounts"
    top.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", top], check=True)
    for number in range(1999):
        place = top / str(number)
        place.mkdir()
        if libc.mount(bytes(place), bytes(place), None, MS_BIND, None) != 0:
            raise OSError(ctypes.get_errno(), "mount")
    yield stage.runs_with_floor("mounts")
    subprocess.run(["umount", "--lazy", top], check=True)


@case("500 containers, 16 in parallel", 0.50, rounds=3)
def parallel(stage: Stage) -> Iterator[Samplers]:
    lanes = [stage.runs_with_floor(f"lane{lane}") for lane in range(16)]

    def sample(name: str) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(len(lanes)) as pool:
            list(pool.map(lambda lane: [lanes[lane][name]() for _ in range(lane, 500, len(lanes))],
                          range(len(lanes))))
        return (time.perf_counter() - began) * 1000
    yield {name: functools.partial(sample, name) for name in lanes[0]}


@case("peak resident memory of `run`", 0.65, unit="KiB")
def memory(stage: Stage) -> Iterator[Samplers]:
    def sample(command: list[Any]) -> float:
        spawn("/usr/bin/time", "-f", "%M", "-o", stage.directory / "peak", *command)
        return float((stage.directory / "peak").read_text())
    yield {each.name: functools.partial(
        sample, each.command("run", "-b", each.bundle("peak", stage.config), "peak"))
        for each in stage.contenders}


@case("`sandbox -- /bin/true`, against bubblewrap", 1.0)
def sandbox(stage: Stage) -> Iterator[Samplers]:
    """bubblewrap gets the same namespaces and binds, but masks only what it does by itself."""
    ours = stage.contenders[0].command("sandbox", "--")
    table = subprocess.check_output([*ours, "cat", "/proc/mounts"], text=True)
    mounts = [line.split()[1] for line in table.splitlines()]
    theirs = ["/usr/bin/bwrap", *(f"--unshare-{kind}" for kind in ("pid", "net", "ipc", "uts", "cgroup")),
              "--proc", "/proc", "--dev", "/dev", "--mqueue", "/dev/mqueue", "--ro-bind", "/sys", "/sys"]
    for place in ("/tmp", "/var/tmp", "/dev/shm"):
        theirs += ["--tmpfs", place]
    for place in mounts:
        if place.startswith(("/usr", "/etc/", "/bin", "/sbin", "/lib", "/var/lib/", "/var/cache/")):
            theirs += ["--ro-bind", place, place]
    for link in Path("/").iterdir():
        if link.is_symlink() and os.readlink(link).startswith("usr/"):
            theirs += ["--symlink", os.readlink(link), link]
    yield {"agentbox": functools.partial(timed, [*ours, "/bin/true"]),
           "bubblewrap": functools.partial(timed, [*theirs, "--remount-ro", "/", "/bin/true"])}


@case("4 million `read` and `write` calls", 1.02, rounds=15)
def syscalls(stage: Stage) -> Iterator[Samplers]:
    script = "dd if=/dev/zero of=/dev/null bs=1 count=2000000 2>&1"
    yield stage.runs("calls", stage.running("/bin/sh", "-c", script))


@case("compiling agentbox's `src/policy/config`", 1.02, rounds=7)
def compile(stage: Stage) -> Iterator[Samplers]:
    config = stage.running("/bin/sh", "-c", "cd /tmp && PATH=/usr/bin gcc -O2 -D_GNU_SOURCE -iquote /src "
                           "-iquote /src/src -c /src/src/policy/config/*.c")
    for source, place in (("/usr", "/usr"), (Path(__file__).parents[2], "/src")):
        config["mounts"].append(
            {"destination": place, "type": "bind", "source": str(source), "options": ["bind", "ro"]})
    yield stage.runs("compile", config)


@case("the whole of `docker run --rm`", None, rounds=15)
def docker(stage: Stage) -> Iterator[Samplers]:
    hardening = ["--network=none", "--read-only", "--cap-drop=all", "--security-opt=no-new-privileges",
                 "--pids-limit=1024", "--memory=4g", "--tmpfs=/tmp"]
    yield {each.name: functools.partial(timed, [
        "/usr/bin/docker", *stage.docker.client[1:], "run", "--rm", f"--runtime=bench-{each.name}",
        *(hardening[:1] if each.name == "agentbox" else hardening), "bench", "/bin/true"])
        for each in stage.contenders}


@case("`run` under the systemd manager", 0.90)
def systemd(stage: Stage) -> Iterator[Samplers]:
    config = copy.deepcopy(stage.config)
    config["linux"]["cgroupsPath"] = "system.slice:bench:"
    yield stage.runs("scope", config, "--systemd-cgroup")
