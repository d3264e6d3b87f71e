"""A microVM's start, against a bare QEMU boot of the same kernel. Both processors are emulated."""
import functools
import json
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from cases import Samplers, Stage, case
from contenders import timed
from support.microvm import CLOUD, SETTINGS

MACHINE = ("-nodefaults -display none -no-reboot -machine microvm,pcie=on,rtc=on -accel tcg -cpu max "
           "-serial null")
OPTIONS = ("console=ttyS0 quiet edd=off panic=-1 reboot=t cryptomgr.notests tsc=reliable no_timer_check "
           "mitigations=off clearcpuid=cx16 rdinit=/bin/true")


def bare_qemu(stage: Stage, mebibytes: int) -> list[str]:
    """Its initramfs holds only /bin/true, whose exit ends the machine."""
    initramfs = stage.directory / "initramfs"
    initramfs.write_bytes(subprocess.check_output(
        ["busybox", "cpio", "-o", "-H", "newc"], input=b"bin\nbin/busybox\nbin/true\n",
        stderr=subprocess.DEVNULL, cwd=stage.config["root"]["path"]))
    megahertz = re.search(r"MHz\s*: (\S+)", Path("/proc/cpuinfo").read_text())
    assert megahertz
    return [shutil.which("qemu-system-x86_64") or "", *MACHINE.split(), "-m", str(mebibytes),
            "-kernel", str(CLOUD), "-initrd", str(initramfs),
            "-append", f"{OPTIONS} tsc_early_khz={float(megahertz[1]) * 1000:.0f}"]


@case("`run` in a microVM, against bare QEMU", 1.3, rounds=9)
def microvm(stage: Stage) -> Iterator[Samplers]:
    ours, profile = stage.contenders[0], stage.directory / "microvm.json"
    profile.write_text(json.dumps(SETTINGS))
    bundle = ours.bundle("microvm", stage.config)
    explain = ours.command("--profile", profile, "explain", "--bundle", bundle)
    memory = re.search(r"gave the guest (\d+)MiB", subprocess.check_output(explain, text=True))
    assert memory
    run = ours.command("--profile", profile, "run", "--bundle", bundle, "microvm")
    yield {"agentbox": functools.partial(timed, run),
           "qemu": functools.partial(timed, bare_qemu(stage, int(memory[1])))}
