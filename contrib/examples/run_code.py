#!/usr/bin/env python3
"""A code-execution tool for an agent framework. To try it: echo 'print(6 * 7)' | ./run_code.py"""
import json
import subprocess
import sys
from typing import Any

SANDBOX = ["agentbox", "sandbox"]
# What helps a model to correct its code. docs/reports.md describes these and the rest.
FIELDS = ("success", "exit_code", "error_type", "error", "stdout", "stderr", "truncated", "denials")


def run_code(code: str, *, workspace: str | None = None, timeout: float = 30) -> dict[str, Any]:
    """Runs Python code with no network, and returns its output and how it ended.

    Let the model choose only `code`. Files last beyond the call only in `workspace`, a directory of the
    host's. Raises RuntimeError if the sandbox cannot be made, which no change to the code would mend.
    """
    flags = ["--json", f"--timeout={timeout:f}", "--max-output=32KiB"]
    if workspace is not None:
        flags.append(f"--workspace={workspace}")
    # Unbuffered, so that what was printed before a kill is not lost.
    done = subprocess.run([*SANDBOX, *flags, "--", "python3", "-u", "-"],
                          input=code.encode(errors="backslashreplace"), capture_output=True)
    if not done.stdout:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    report = json.loads(done.stdout)
    if report["error_type"] in ("EXECUTION_ERROR", "SECURITY_VIOLATION"):
        raise RuntimeError(report["error"])
    return {field: report[field] for field in FIELDS}


if __name__ == "__main__":
    print(json.dumps(run_code(sys.stdin.read()), indent=2))
