"""`agentbox sandbox`, the supervisor, and what they report."""
import json
import os
import signal
from pathlib import Path
from typing import Any

from . import host
from .runtime import Call, Runtime
from .system import Result, is_alive, wait_for

PROBE = "/opt/probe"
SPIN = "while :; do :; done"
SANITIZED = host.BINARY.is_file() and b"__asan_init" in host.BINARY.read_bytes()


def denials(report: dict[str, Any]) -> dict[tuple[str, str, str], int]:
    return {(each["kind"], each["name"], each["setting"]): each["count"] for each in report["denials"]}


def limit(setting: str) -> tuple[str, str, str]:
    return "limit", setting, setting


def syscall(name: str) -> tuple[str, str, str]:
    return "syscall", name, "allow-syscalls"


def events(log: Path, *kinds: str) -> list[dict[str, Any]]:
    entries = map(json.loads, log.read_text().splitlines())
    return [entry for entry in entries if not kinds or entry["event"] in kinds]


def status(pid: int) -> dict[str, str]:
    rows = (line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {key: value.strip() for key, value in rows}


def supervisors(word: str) -> list[int]:
    """Those that were started by a command line with this word in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "comm").read_text() == "agentbox-watch\n" \
                    and word.encode() in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def kill_supervisor(word: str) -> None:
    [pid] = supervisors(word)
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_alive(pid), "the supervisor to die")


class Sandbox:
    """Has the probe inside at PROBE. Every run that it waits for must leave no container behind."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.workspace = runtime, runtime.workspace
        self.words = ("sandbox", "--ro", f"{self.workspace.probe}:{PROBE}")

    def spawn(self, *args: Any, **options: Any) -> Call:
        return self.runtime.spawn(*self.words, *args, **options)

    def containers(self) -> list[str]:
        return [path.name for path in self.runtime.root.glob("sandbox-*")]

    def wait(self, call: Call) -> Result:
        result = call.wait()
        assert (self.containers(), supervisors(self.workspace.token)) == ([], []), result
        return result

    def __call__(self, *args: Any, **options: Any) -> Result:
        return self.wait(self.spawn(*args, **options))

    def shell(self, script: str, *flags: Any, **options: Any) -> Result:
        return self(*flags, "--", "sh", "-c", script, **options)

    def report_of(self, call: Call) -> dict[str, Any]:
        result = self.wait(call)
        report = json.loads(call.stdout.read_bytes().decode())  # strictly UTF-8
        assert (result.code, result.err, result.out.count("\n")) == (report["exit_code"], "", 1)
        return report

    def report(self, script: str, *flags: Any, **options: Any) -> dict[str, Any]:
        """Also sees that no cgroup or unit is left, under the id that the audit log reveals."""
        log = self.workspace.new_path("audit")
        call = self.spawn("--json", "--audit", log, *flags, "--", "sh", "-c", script, **options)
        report = self.report_of(call)
        if log.exists():
            for entry in events(log, "create"):
                self.workspace.wait_until_gone(entry["id"])
        return report
