"""What tests/microvm/install-kernels makes, where tests/isolated shows it."""
from pathlib import Path

KERNELS = Path("/run/kernels")
CLOUD, ORDINARY = KERNELS / "boot/cloud", KERNELS / "boot/ordinary"
HOST_TASKS = 256
RUNTIME = "agentbox-microvm"
SETTINGS = {"isolation": "microvm", "vm-kernel": str(CLOUD), "vm-accel": "emulated"}


def release(kernel: Path = CLOUD) -> str:
    """What `uname -r` says under it."""
    return kernel.resolve().name.removeprefix("vmlinuz-")
