"""What tests/gvisor/install-engine makes, where tests/isolated shows it."""
from pathlib import Path

ENGINE = Path("/run/gvisor/runsc")
RUNTIME = "agentbox-gvisor"
PROFILE = {"extends": "builtin:gvisor", "isolation-engine": str(ENGINE)}
# What `uname -r` says under gVisor, whatever the host's kernel is.
RELEASE = "4.4.0"
# Its /proc/PID/status lacks these, as it has no ambient set and ignores setuid bits.
IMPLIED_STATUS = {"CapAmb": "0", "NoNewPrivs": "1"}


def host_tasks(pids: int) -> int:
    """The cgroup's limit, which holds gVisor itself."""
    return 4 * pids + 256
