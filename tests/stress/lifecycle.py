"""One container's life with a fault in one command, and what must hold all the same."""
import contextlib
import fcntl
import json
import re
import shutil
from typing import Any

from support import Bundle, Facts, Result, Runtime, cgroups, host, wait_for
from support.runtime import Call
from support.sandbox import PROBE, Sandbox
from support.system import is_alive, mounts_below

from .tracing import Point, Trace

WORKLOAD = ("probe", "facts", "pause")
STATUS_LINES = ("Uid Gid Groups CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Seccomp Seccomp_filters Umask "
                "SigBlk SigIgn").split()


def confinement(output: str) -> dict[str, Any]:
    """What a workload saw of its bounds, less the numbers that differ from one container to the next."""
    facts = Facts(output.splitlines()[0])
    return {
        **{name: facts.status[name] for name in STATUS_LINES},
        **{name: facts.raw[name] for name in ("fds", "interfaces", "rlimits", "hostname", "cwd", "environ")},
        # An empty HOME is served as well with an overlay as without.
        **{f"mount {point}": (mount.type.replace("overlay", "tmpfs"), mount.flags, mount.propagation)
           for point, mount in facts.mounts.items()},
        "mounts": len(facts.all_mounts),
        "cgroups": facts.cgroup,
        "own session": facts.session == facts.pid,
        "own namespaces": {name for name, inode in facts.namespaces.items()
                           if inode != host.namespace("self", name)},
    }


def limits(pid: int) -> dict[str, Any]:
    devices = "" if host.CGROUP_V2 else cgroups.read(pid, "devices.list")
    return {**cgroups.limits(pid), "devices": devices}


def check_same_bounds(seen: dict[str, Any], expected: dict[str, Any]) -> None:
    different = {key: (expected.get(key), seen.get(key)) for key in expected.keys() | seen.keys()
                 if expected.get(key) != seen.get(key)}
    assert not different, f"the workload ran with other bounds: {different}"


class Life:
    """`seen` is each process's confinement, if it ran. Each command is tried even if the last failed."""

    def __init__(self, runtime: Runtime, bundle: Bundle, command: str, kind: str | None = None,
                 point: Point | None = None) -> None:
        self.runtime, self.workspace, self.bundle = runtime, runtime.workspace, bundle
        self.command, self.kind, self.point, self.trace = command, kind, point, Trace(runtime, kind, point)
        self.seen: dict[str, dict[str, Any]] = {}
        self.calls: dict[str, Call] = {}
        self.result: Result | None = None  # of the command with the fault
        self.monitored = False  # whether a monitor stood by while init ran
        self.id = self.workspace.new_id()
        bundle.linux["cgroupsPath"] = bundle.linux["cgroupsPath"].replace(bundle.id, self.id)
        bundle.id = self.id
        bundle.command(*WORKLOAD).save()

    def call(self, command: str, *args: Any) -> Call:
        faulty = command == self.command
        call = (self.trace.runtime if faulty else self.runtime).spawn(command, *args)
        self.calls[command] = call
        result = call.wait()
        if faulty:
            self.result = result
        return call

    def state(self) -> dict[str, Any]:
        result = self.runtime("state", self.id)
        return json.loads(result.out) if result.code == 0 else {"status": "absent"}

    def see_seals(self) -> None:
        """Those of the file that init's /proc/self/exe leads to. The fault may have ended init."""
        state = self.state()
        if state["status"] != "created":
            return
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            with open(f"/proc/{state['pid']}/exe") as file:
                self.seen["binary"] = {"seals": fcntl.fcntl(file, fcntl.F_GET_SEALS)}

    def launch(self) -> int | None:
        """Init's pid, if it came to run."""
        if self.command == "run":
            init = self.call("run", "--detach", "--bundle", self.bundle.path, self.id)
        else:
            init = self.call("create", "--bundle", self.bundle.path, self.id)
            self.see_seals()
            self.call("start", self.id)
        wait_for(lambda: "ready\n" in init.out or self.state()["status"] != "running", "init to run or end")
        state = self.state()
        if "ready\n" not in init.out:
            return None
        if state["status"] != "running":
            assert self.result.code != 0 or self.kind, "init ran, and is gone"
            return None
        try:
            seen = limits(state["pid"])
            in_its_cgroup = self.id in str(host.cgroup_directory(state["pid"], "pids"))
        except (OSError, LookupError):
            in_its_cgroup = False
        if not in_its_cgroup:
            # A monitor that failed has just ended it, and a process leaves its cgroup before it is gone.
            assert self.kind and self.point.process > 0, "init is not in its cgroup"
            wait_for(lambda: not is_alive(state["pid"]), "init, which is not in its cgroup, to end")
            return None
        self.seen["limits"] = seen
        saved = json.loads((self.runtime.root / self.id / "state.json").read_text())
        self.monitored = is_alive(saved.get("monitorPid", 0))
        policy = json.loads((self.runtime.root / self.id / "policy.json").read_text())
        if not self.monitored and policy["monitor"]["timeoutMs"]:
            wait_for(lambda: not is_alive(state["pid"]), "a container that has lost its time limit to end")
        return state["pid"]

    def execute(self, init: int) -> None:
        directory = host.cgroup_directory(init, "pids")
        call = self.call("exec", "--detach", self.id, *WORKLOAD)
        wait_for(lambda: "ready\n" in call.out or cgroups.members(directory) == [init],
                 "the second process to run or to end")
        assert is_alive(init), "exec took init with it"

    def remove(self) -> None:
        if self.command == "delete":
            self.call("delete", "--force", self.id)
        if self.command != "delete" or self.result.code != 0:
            self.runtime.force_delete(self.id).ok()
        self.workspace.reap_all()
        assert not (self.runtime.root / self.id).exists(), "state was left behind"
        assert not mounts_below(self.workspace.path), "a mount was left behind"
        self.workspace.wait_until_gone(self.id)

    def live(self) -> "Life":
        try:
            init = self.launch()
            assert init or self.command in ("run", "create", "start"), "a sound container did not start"
            if self.command == "exec":
                self.execute(init)
        finally:
            self.remove()
        for command in {"run", "create", "exec"} & self.calls.keys():
            if self.calls[command].out.endswith("ready\n"):
                self.seen[command] = confinement(self.calls[command].out)
        # Half-made files of one life must not spare the next a step.
        shutil.rmtree(self.runtime.root, ignore_errors=True)
        return self

    def check_against(self, sound: "Life") -> None:
        for part, seen in self.seen.items():
            check_same_bounds(seen, sound.seen[part])
        if "limits" in self.seen and sound.monitored and not self.monitored:
            # Unless the fault struck the monitor itself. `launch` has then seen a time limit hold.
            assert self.point.process > 0, "the workload ran without its monitor"
        assert self.result.code >= 0 or self.kind == "kill", f"it crashed: {self.result}"
        assert self.result.code <= 0 or self.result.err, "it failed without a word"


class SandboxLife:
    """One `sandbox` with a fault in any of its processes, and then a sound one, which must leave nothing."""

    def __init__(self, runtime: Runtime, kind: str | None = None, point: Point | None = None) -> None:
        self.runtime, self.kind, self.trace = runtime, kind, Trace(runtime, kind, point)
        self.seen: dict[str, Any] | None = None
        self.result: Result | None = None

    def live(self) -> "SandboxLife":
        workspace, sandbox = self.runtime.workspace, Sandbox(self.runtime)
        # The id is random, but the debug log tells it.
        log = workspace.new_path("log")
        traced = Sandbox(self.trace.runtime.with_flags("--debug", "--log", log))
        self.result = traced.spawn("sh", "-c", f"{PROBE} facts; echo ready").wait()
        workspace.reap_all()
        sandbox("true").ok()
        for name in re.findall(r"creating (sandbox-\w+)", log.read_text()) if log.exists() else []:
            workspace.wait_until_gone(name)
        if self.result.out.endswith("ready\n"):
            self.seen = confinement(self.result.out)
        return self

    def check_against(self, sound: "SandboxLife") -> None:
        if self.seen:
            check_same_bounds(self.seen, sound.seen)
        assert self.seen or self.result.code != 0, "it claims success for a command that did not run"
        assert self.result.code >= 0 or self.kind == "kill", f"it crashed: {self.result}"
        # 137 is the status of a command, or an init, that was killed.
        assert self.result.code in (0, 137, -9) or self.result.err, "it failed without a word"
