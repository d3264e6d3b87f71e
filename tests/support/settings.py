"""Settings that every hardened profile gets for a whole run.

AGENTBOX_TEST_SETTINGS  words such as `userns=host isolation=gvisor`

They are written to the profile files of tests/isolated's own /etc, so engines and sandboxes get them too.
A test that does not apply under one is marked `not_under("userns=host", reason="...")`.
"""
import json
import os

from . import gvisor, host, microvm
from .engine import PROFILES

WORDS = os.environ.get("AGENTBOX_TEST_SETTINGS", "").split()
SETTINGS = dict(word.split("=", 1) for word in WORDS)
UNDER_GVISOR = SETTINGS.get("isolation") == "gvisor"
if UNDER_GVISOR:
    SETTINGS.setdefault("isolation-engine", str(gvisor.ENGINE))
UNDER_MICROVM = SETTINGS.get("isolation") == "microvm"
if UNDER_MICROVM:
    SETTINGS = {**microvm.SETTINGS, **SETTINGS}
UNDER_OWN_KERNEL = UNDER_GVISOR or UNDER_MICROVM


def install() -> None:
    """Needs root. tests/run calls it before it becomes an ordinary user."""
    if not SETTINGS:
        return
    assert host.ISOLATED, "AGENTBOX_TEST_SETTINGS needs tests/isolated, as it changes /etc"
    PROFILES.mkdir(parents=True, exist_ok=True)
    for name in ("agent", "strict", "dev", "service"):
        profile = {"extends": f"builtin:{name}", **SETTINGS}
        if name == "strict" and UNDER_OWN_KERNEL:  # on a busy machine, a slow wall would meet its 30 s
            profile |= {"timeout": "10m", "cpu-time": "10m"}
        (PROFILES / f"{name}.json").write_text(json.dumps(profile))


def are_installed() -> bool:
    path = PROFILES / "agent.json"
    return not SETTINGS or path.exists() and SETTINGS.items() <= json.loads(path.read_text()).items()
