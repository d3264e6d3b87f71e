"""Each system call of a command goes wrong in turn: it fails, memory runs out there, or its process dies.

The workload then runs within the same bounds as without the fault, or not at all; nothing hangs; and one
`delete --force` leaves nothing. The quick form takes a seeded sample of the calls.
"""
import itertools
import os
import random
import stat

import pytest

from stress import INSTRUMENTED, LONG
from stress.lifecycle import Life, SandboxLife
from stress.tracing import Trace

pytestmark = [pytest.mark.root, pytest.mark.agentbox]

SAMPLE = 4
SEED = os.environ.get("AGENTBOX_TEST_SEED", "1")
MEMORY_CALLS = {"brk", "mmap", "munmap", "mprotect", "madvise"}
# The kernel never fails these, and close releases the descriptor whatever it returns.
INFALLIBLE = set("""close exit_group getegid geteuid getgid getpid getppid gettid getuid getresgid getresuid
    umask rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack""".split())
# A process that dies before one of these leaves what it would leave if it died before its next call.
WITHOUT_EFFECT = INFALLIBLE - {"close", "exit_group"} | MEMORY_CALLS | set(
    "access faccessat2 fgetxattr fstat fstatfs getcwd getdents64 getrandom newfstatat pread64 read readlink "
    "readlinkat statfs statx uname".split())
STRIKES = {
    "fail": lambda name: name not in INFALLIBLE,
    "kill": lambda name: name not in WITHOUT_EFFECT,
    "starve": lambda name: name in ("brk", "mmap"),
}
KINDS = ["fail", "kill"] if INSTRUMENTED else list(STRIKES)


def plain(runtime, bundle):
    return runtime


def elaborate(runtime, bundle):
    """A user namespace, a volume, hooks and the engine's own filter."""
    bundle.user_namespace().bind(runtime.workspace.directory(), "/volume", "ro")
    bundle.hook("createRuntime", "true").hook("poststop", "true")
    bundle.process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 512, "hard": 512}]
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                               "syscalls": [{"names": ["sync"], "action": "SCMP_ACT_ERRNO"}]}
    return runtime.with_settings({"user": "1000:1000", "cpus": 1})


def monitored(runtime, bundle):
    return runtime.with_settings({"timeout": "1h", "audit": str(runtime.workspace.path / "audit")})


def with_gateway(runtime, bundle):
    """The workload connects to nothing."""
    return runtime.with_settings({"allow-hosts": ["example.com"]})


def hiding(runtime, bundle):
    """Only a sandbox takes patterns."""
    return runtime.with_settings({"hide": ["/usr/lib/os-rel*"]})


def on_dockers_root(runtime, bundle):
    """The scratch space is mounted in the caller's namespace."""
    bundle.as_docker().write("tmp/file", "")
    return runtime


def without_loader(points):
    """The dynamic loader does not survive every fault. Its last act is to unmap its cache."""
    loading = True
    for point in points:
        if not loading or point.process != 0:
            yield point
        if point.process == 0:
            loading = point.name in ("execve", "execveat") or loading and point.name != "munmap"


def chosen(points, kind, sample):
    points = list(without_loader(points))
    if INSTRUMENTED:  # its own start-up and memory are not what is being tested
        first = next(index for index, point in enumerate(points) if point.name in ("flock", "clone3"))
        points = [point for point in points[first:] if point.name not in MEMORY_CALLS]
    points = sorted(point for point in points if STRIKES[kind](point.name))
    return points if LONG else random.Random(SEED).sample(points, min(sample, len(points)))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("setting, command", [
    *itertools.product([plain, elaborate, monitored, with_gateway],
                       ["create", "start", "exec", "delete", "run"]),
    (on_dockers_root, "create"), (on_dockers_root, "delete")])
def test_a_fault_at_each_call(hardened, bundle, setting, command, kind):
    runtime = setting(hardened, bundle)
    if "seccomp" in bundle.linux:
        Life(runtime, bundle, command).live()  # fills the cache of filters, as it is for all that follow
    sound = Life(runtime, bundle, command).live()
    sound.result.ok()
    init = sound.seen["run" if command == "run" else "create"]
    assert (init["CapBnd"], init["Seccomp"], init["interfaces"]) == ("0" * 16, "2", ["lo"])
    assert "ro" in init["mount /"][1] and sound.seen["limits"]["pids"] == 1024
    assert sound.monitored or setting is not monitored

    strike_each(sound, kind, lambda point: Life(runtime, bundle, command, kind, point))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("setting", [plain, monitored, with_gateway, hiding])
def test_a_fault_at_each_call_of_a_sandbox(hardened, bundle, setting, kind):
    runtime = setting(hardened, bundle)
    sound = SandboxLife(runtime).live()
    sound.result.ok()
    assert (sound.seen["CapBnd"], sound.seen["Seccomp"], sound.seen["interfaces"]) == ("0" * 16, "2", ["lo"])
    assert ("mount /usr/lib/os-release" in sound.seen) == (setting is hiding)
    # The client, the runtime, init, the monitor and the command; the makers of the user namespace and of its
    # network, if it has one; then the relay and the dialer.
    processes = 5 + 2 * ("user" in sound.seen["own namespaces"]) + 2 * (setting is with_gateway)
    assert len({point.process for point in sound.trace.points()}) == processes
    strike_each(sound, kind, lambda point: SandboxLife(runtime, kind, point), 4 * SAMPLE)


@pytest.mark.isolated
@pytest.mark.parametrize("source", ["/dev", "/run", "a socket's directory", "a mount of /run"])
def test_a_failed_lookup_lets_no_refused_volume_in(hardened, bundle, workspace, source):
    volume = workspace.directory()
    if source == "a socket's directory":
        os.mknod(volume / "docker.sock", stat.S_IFSOCK)
    elif source == "a mount of /run":
        workspace.mount(volume / "inner", "--bind", "/run")
    bundle.bind(source if source.startswith("/") else volume, "/data", "ro")
    sound = Trace(hardened)
    assert '"allow-mounts"' in sound.runtime.refusal(bundle)
    lookups = [point for point in without_loader(sound.points()) if point.name in ("newfstatat", "statx")]
    assert len(lookups) > 10
    for point in lookups:
        assert Trace(hardened, "fail", point).runtime.try_create(bundle).code != 0, point


def strike_each(sound, kind, new_life, sample=SAMPLE):
    points, failures, struck = chosen(sound.trace.points(), kind, sample), [], 0
    for point in points:
        life = new_life(point)
        try:
            life.live().check_against(sound)
        except AssertionError as error:
            failures.append(f"{point}: {str(error).splitlines()[0]}; the command gave {life.result}")
        struck += len(life.trace.points())
    print(f"{struck} of {len(points)} faults struck")
    assert not failures, "\n".join(failures)
    assert struck >= len(points) / 2, "the calls differ too much from one run to the next"
