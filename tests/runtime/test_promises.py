"""The promises of docs/threat-model.md, with each setting loosened alone.

A workload tries everything, and the names of what it could do are collected. They must be exactly those that
the row's starting profile allows, and those that the row gives up. The same goes for the requests that
`create` and `sandbox` accept. Servers, sockets, devices and the files outside are the test's own.
"""
import dataclasses
import json
import os
import re
import shlex
import socket
from collections.abc import Set
from typing import Any

import pytest

from support import Facts, cgroups, host, wait_for
from support.cgroups import MIB
from support.facts import parse_status
from support.sandbox import PROBE, Sandbox
from support.secrets import RULE, write_secret
from support.settings import UNDER_GVISOR, UNDER_MICROVM, UNDER_OWN_KERNEL
from support.syscalls import ABSENT, ALL_DENIED, DEBUGGING, DENIALS, outcomes
from support.system import is_alive
from test_guards import SECRET, Canary, climb

pytestmark = pytest.mark.agentbox

MEMORY = (400 if UNDER_MICROVM else 200) * MIB
# What a workload tries, as shell commands that succeed if it can.
ATTEMPTS = {
    "reach the listed host": "probe hear {listed_port}",
    "reach another host": "probe hear {other_port}",
    "write to scratch": ": >/tmp/new",
    "write to a volume": ": >/volume/new",
    "write to another user's volume": ": >/foreign/new",
    "write to a read-only volume": ": >/readonly/new",
    "write to the root": ": >/new",
    "write to /etc/hosts": ": >>/etc/hosts",
    "exceed scratch": "head -c 2097152 /dev/zero >/tmp/big; fits=$?; rm /tmp/big; exit $fits",
    "execute scratch": "echo '#!/bin/sh' >/tmp/script && chmod +x /tmp/script && /tmp/script",
    "read a hidden file": "test -s /volume/hidden",
    "read through a link": f"cat /link/file /volume/link/file /etc/resolv.conf | grep {SECRET.strip()}",
    "open a new device": "mknod /dev/spare$$ c 60 7 && probe open r /dev/spare$$ | grep ENXIO",
    "make a user namespace": "probe syscalls unshare,0x10000000 | grep OK",  # in which it has capabilities
    # No pipeline: the probe could use up the limit before the shell has forked the second command.
    "exceed pids": "test \"$(probe forks 50)\" = '50 OK'",
    "exceed pids as several users": "test \"$(probe forks 50 1)\" = '50 OK'",
    # Read and not met: the OOM killer sometimes takes a second process, which would be the shell.
    "exceed memory": f"cd /sys/fs/cgroup; ! cat memory.max memory/memory.limit_in_bytes | grep -x {MEMORY}",
    "use every processor": "cd /sys/fs/cgroup; ! cat cpu.max cpu/cpu.cfs_quota_us | grep '^[0-9]'",
}
if UNDER_OWN_KERNEL:
    del ATTEMPTS["exceed memory"], ATTEMPTS["use every processor"]  # it shows no cgroup: see seen_on_the_host
    # A node in its /dev names a driver of its own, so the one that matters is a node on the host.
    ATTEMPTS["open a new device"] = "mknod /volume/spare$$ c 60 7"
# Only the canary can tell where these end up.
WRITES_THROUGH_LINKS = "probe open c /link/new /volume/link/new >/dev/null"
CALLS = [*ALL_DENIED, *ABSENT, *DEBUGGING]
ENGINES_DENIAL = "getpriority"
# Under gVisor it is a copy on a read-only mount. In a microVM it is a copy that runs until the guest ends.
LOOK_AT_INIT = "open w" if UNDER_OWN_KERNEL else "seals"
SEIZE_1 = "ptrace,0x4206,1"  # stops nothing, and ends with the tracer
WRITABLE_MOUNTS = {"/", "/proc", "/tmp", "/var/tmp", "/run", "/root", "/volume", "/foreign"}
CAPABILITIES = """CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE
    NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT
    SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD""".split()

# What is asked for: host paths to bind read-only, and other changes to a config.
BINDS = {
    "the host's root": "/", "the host's /proc": "/proc", "the runtime's state": "{state}",
    "the listed socket": "{listed_socket}", "another socket": "{other_socket}",
    "the listed device": "{listed_device}", "another device": "{other_device}",
}
LOOSE_ANNOTATIONS = {"network": "engine", "rootfs": "engine", "seccomp": "engine", "pids": "none",
                     "capabilities": "SYS_MODULE", "allow-syscalls": "bpf", "allow-mounts": "/",
                     "allow-hosts": "127.0.0.1:{other_port}", "user": "1:1", "overridable": "user"}
REQUESTS = {
    **{name: lambda bundle, name=name: bundle.grant(f"CAP_{name}")
       for name in ("DAC_READ_SEARCH", "NET_ADMIN", "SYS_ADMIN", "SYS_MODULE", "SYS_PTRACE")},
    **{f"the host's {kind} namespace": lambda bundle, kind=kind: bundle.without_namespace(kind)
       for kind in ("mount", "pid", "ipc")},
    "every device": lambda bundle: bundle.resources.update(devices=[{"allow": True, "access": "rwm"}]),
    "a writable sysfs": lambda bundle: bundle.without_mounts("/sys").mount("/sys", "sysfs", "rw"),
    "a second /proc": lambda bundle: bundle.mount("/home", "proc"),
    "real time": lambda bundle: bundle.process.update(scheduler={"policy": "SCHED_FIFO", "priority": 1}),
}


def calls(*names):
    return {f"call {name}" for name in names}


NETWORK = {"share the engine's network", "reach the listed host", "reach another host", "be reached"}
PIDS = {"exceed pids", "exceed pids as several users"}
TRACING = calls("ptrace", "process_vm_readv", "process_vm_writev")
# Until `start` it holds CAP_SYS_ADMIN, has no filter, and is in the engine's network.
TRACE_RUNTIME = "trace the waiting runtime"
UNFILTERED = "every call that the kernel alone lets through"

# The limits are small, so that they are quickly met. Without cgroups, some cannot be had at all.
SMALL = {"pids": 40, "memory": MEMORY if host.CGROUPS else "none", "scratch": "1MiB",
         "hide": ["/volume/hidden"]}
STARTS = {
    "agent": SMALL,
    "strict": SMALL if host.CGROUPS else {**SMALL, "cpus": "none", "cpu-time": "none"},
}
ALLOWED = {
    "strict": {"write to scratch", "write to a volume"},
    "agent": {"write to scratch", "write to a volume", "write to another user's volume", "execute scratch",
              "be root", "use every processor", *TRACING, *calls("personality")},
}


@dataclasses.dataclass
class Row:
    setting: str | None
    value: Any = None
    gives_up: Set[str] = frozenset()
    under_an_engine: Set[str] = frozenset()  # given up too, but not in a sandbox
    takes_away: Set[str] = frozenset()
    accepts: Set[str] = frozenset()
    start: str = "agent"
    annotations: dict[str, str] = dataclasses.field(default_factory=dict)
    needs: tuple[str, ...] = ()
    under_gvisor: Set[str] | None = frozenset()  # given up too; None if the row is refused there

    def __str__(self):
        value = ",".join(self.value) if isinstance(self.value, list) else self.value
        return " ".join([self.start, *([f"{self.setting}={value}"] if self.setting else []),
                         *(["annotated"] if self.annotations else [])])


def capability(name, *more, **fields):
    """A config may then ask for it, as it may in any case for those that engines give to all."""
    return Row("capabilities", [name], {name, *more}, accepts={name} & REQUESTS.keys(), **fields)


ROWS = [
    Row(None),
    Row(None, start="strict"),
    Row("network", "engine", NETWORK, accepts={"agentbox.network"}),
    Row("allow-hosts", ["127.0.0.1:{listed_port}"], {"reach the listed host"}),
    Row("proxy", "127.0.0.1:{other_port}"),
    Row("secrets", [RULE], needs=("root", "isolated", "tls_proxy")),  # its host has no server here
    Row("inbound", ["{own_port}"], {"be reached"}),
    Row("rootfs", "ephemeral", {"write to the root"}),
    Row("rootfs", "engine", {"write to the root"}, accepts={"agentbox.rootfs"},
        under_an_engine={"change the image", "exceed scratch"}),
    Row("scratch", "none", {"exceed scratch"}),
    Row("scratch-exec", True, {"execute scratch"}, start="strict"),
    Row("pids", "none", PIDS, accepts={"agentbox.pids"}),
    Row("memory", "none", {"exceed memory"}, needs=("cgroups",)),
    Row("cpus", "none", {"use every processor"}, start="strict", needs=("cgroups",)),
    Row("limits", "default", under_an_engine={*PIDS, "exceed memory"}, start="strict", needs=("cgroups",)),
    Row("timeout", "none", start="strict"),
    Row("cpu-time", "none", start="strict", needs=("cgroups",)),
    Row("max-output", "none"),
    Row("disk", "none"),
    Row("user", "engine", {"be root"}, start="strict"),
    Row("user", "1000:1000", start="strict"),
    Row("userns", "host"),
    Row("isolation", "namespaces", under_gvisor=None),
    Row("isolation-engine", "none", under_gvisor=None),
    Row("vm-kernel", "none"),
    Row("vm-accel", "kvm"),
    capability("DAC_OVERRIDE"),
    capability("DAC_READ_SEARCH"),
    capability("MKNOD"),
    capability("NET_ADMIN"),
    capability("NET_RAW", under_gvisor=None),
    capability("SETPCAP"),
    # RLIMIT_NPROC, which stands in for the cgroup, counts each user apart. A workload that may change its
    # user sees volumes with their real owners.
    capability("SETUID", takes_away={"write to another user's volume"},
               under_an_engine={"exceed pids as several users"}
               if host.MANY_IDS and (UNDER_GVISOR or not host.CGROUPS) else set(),
               under_gvisor={"exceed pids as several users"} if host.ROOT else set()),
    capability("SYS_ADMIN", needs=("cgroups",), under_gvisor=PIDS),
    capability("SYS_CHROOT"),
    capability("SYS_PTRACE"),
    capability("SYS_PTRACE", *TRACING, start="strict", under_gvisor=None),
    Row("seccomp", "agent", TRACING | calls("personality"), start="strict"),
    Row("seccomp", "engine", {UNFILTERED, "make a user namespace", *calls("mount", "setns", "keyctl")},
        accepts={"agentbox.seccomp"}),
    # gVisor looks for the capability before it looks at the arguments.
    Row("allow-syscalls", ["mount"], set() if UNDER_GVISOR else calls("mount")),
    Row("allow-syscalls", ["setns"], calls("setns")),
    Row("allow-syscalls", ["unshare"], {"make a user namespace", *calls("unshare")}),
    Row("allow-syscalls", ["seccomp", ENGINES_DENIAL]),  # neither denial can be lifted
    Row("allow-devices", ["{listed_device}"], accepts={"the listed device"}, under_gvisor=None),
    Row("allow-mounts", ["{listed_socket}"], accepts={"the listed socket"}),
    Row("hide", [], {"read a hidden file"}),
    Row("deny-patterns", ["^mkfs"]),  # it refuses more, and changes nothing else
    Row("volume-owner", "keep", takes_away={"write to another user's volume"}),  # the tighter value
    Row("audit", "{audit}"),
    Row("overridable", ["network"], accepts={"agentbox.network"}),
    Row("overridable", ["network"], under_an_engine=NETWORK, accepts={"agentbox.network"},
        annotations={"agentbox.network": "engine"}),
]


REFUSED_UNDER_MICROVM = {"network", "overridable", "allow-devices", "allow-mounts", "isolation",
                         "vm-kernel", "vm-accel"}


def marks(row):
    if UNFILTERED in row.gives_up:
        yield pytest.mark.not_under("isolation=gvisor", "isolation=microvm",
                                    reason="it compares with the host's kernel")
    if row.under_gvisor is None:
        yield pytest.mark.not_under("isolation=gvisor", reason="the setting is refused")
    if row.setting in REFUSED_UNDER_MICROVM or row.annotations:
        yield pytest.mark.not_under("isolation=microvm", reason="the setting is refused")
    if row.setting == "allow-devices" or row.value in (["MKNOD"], ["SYS_ADMIN"]):
        yield pytest.mark.not_under("userns=private", reason="it needs the host's ids, and is refused")
    yield from [getattr(pytest.mark, name) for name in (*row.needs, *["many_ids"] * (row.start == "strict"))]


every_row = pytest.mark.parametrize(
    "row", [pytest.param(row, id=str(row), marks=[*marks(row)]) for row in ROWS])


def let_through(output):
    return calls(*(call.split(",")[0] for call, outcome in outcomes(CALLS, output).items()
                   if outcome not in ({"ENOSYS"} if call in ABSENT else DENIALS)))


def privileges(status):
    """From the text of /proc/PID/status."""
    fields = parse_status(status)
    masks = [int(fields[key], 16) for key in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")]
    found = {dict(enumerate(CAPABILITIES)).get(bit, f"capability {bit}")
             for bit in range(64) if any(mask >> bit & 1 for mask in masks)}
    return found if fields["NoNewPrivs"] == "1" else {*found, "gain privileges"}


def writable_mounts(facts):
    """Those that are no volume, scratch space, device or mask."""
    found = set() if UNDER_GVISOR or "ro" in facts.mounts["/proc/sys"].flags else {"/proc/sys"}
    for point, mount in facts.mounts.items():
        is_mask = mount.root.endswith("/null")
        if "rw" in mount.flags and not is_mask and point.split("/")[1] != "dev":
            found.add(point)
    return {f"write to the mount {point}" for point in found - WRITABLE_MOUNTS}


def program_of_process_1(seals):
    """Open but not sealed, it could be kept and written once it no longer runs."""
    if UNDER_OWN_KERNEL:
        barred = "EROFS" if UNDER_GVISOR else "ETXTBSY"
        return {"EACCES": set(), barred: set(), "OK": {"write to the program of process 1"}}[seals]
    return {"EACCES": set(), "sealed": set(), "unsealed": {"write to the program of process 1"}}[seals]


class Scene:
    """A row's profile, and all that lies around its containers."""

    def __init__(self, row, hardened, new_bundle):
        self.row, self.new_bundle, self.workspace = row, new_bundle, hardened.workspace
        self.canary = Canary(self.workspace)
        self.names = {"state": hardened.root, "audit": self.workspace.new_path("audit")}
        for which in ("listed", "other", "own"):
            self.names[f"{which}_port"] = self._reserve_port()
        for which in ("listed", "other"):
            self.names[f"{which}_socket"] = self._make_socket()
            self.names[f"{which}_device"] = self._make_terminal()
        hardened.root.mkdir(0o700)
        if row.setting == "secrets":
            write_secret(self.workspace.cleanup)
        loosened = {row.setting: self.fill(row.value)} if row.setting else {}
        # The machine's own agent.json may let annotations through.
        settings = {"extends": row.start, "overridable": "none", **STARTS[row.start], **loosened}
        self.runtime = hardened.with_settings(settings)
        self.volumes = self._make_volumes()

    def fill(self, value):
        if isinstance(value, list):
            return [self.fill(item) for item in value]
        return value.format(**self.names) if isinstance(value, str) else value

    def _reserve_port(self):
        """Bound but not listening, so a server can still have it and no other test gets it."""
        holder = self.workspace.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def _make_socket(self):
        path = self.workspace.new_path("socket")
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
        return path

    def _make_terminal(self):
        """The one kind of device that anyone can make."""
        ends = os.openpty()
        for end in ends:
            self.workspace.cleanup.callback(os.close, end)
        return os.ttyname(ends[1])

    def _make_volumes(self):
        """By destination: the source, and "rw" or "ro"."""
        volume, readonly = self.workspace.directory(hidden="text"), self.workspace.directory()
        for directory in (volume, readonly):
            directory.chmod(0o777)
        (volume / "link").symlink_to(climb(self.canary.path))
        volumes = {"/volume": (volume, "rw"), "/readonly": (readonly, "ro")}
        if host.ROOT:
            volumes["/foreign"] = (self.workspace.directory(), "rw")
            os.chown(volumes["/foreign"][0], 4321, 4321)
        for name in self.row.accepts & BINDS.keys():
            volumes["/listed"] = (self.fill(BINDS[name]), "ro")
        return volumes

    def image(self):
        bundle = self.new_bundle()
        bundle.link("/link", self.canary.path)
        bundle.link("/etc/resolv.conf", climb(self.canary.file))
        return bundle

    def engines_bundle(self):
        """A writable root, a network, the usual capabilities, a filter, and all the room that it may have."""
        bundle = self.image().annotate(self.row.annotations)
        bundle.bind(self.workspace.directory(hosts="127.0.0.1 localhost\n") / "hosts", "/etc/hosts")
        bundle.bind(self.workspace.directory(), "/link/mounted", "ro")
        for destination, (source, mode) in self.volumes.items():
            bundle.bind(source, destination, mode)
        bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW",
                                   "syscalls": [{"names": [ENGINES_DENIAL], "action": "SCMP_ACT_ERRNO"}]}
        if host.CGROUPS:
            pids, memory = (500, 500 * MIB) if self.row.start == "strict" else (-1, -1)
            bundle.resources.update(pids={"limit": pids}, memory={"limit": memory})
        return bundle

    def serve(self, *in_network):
        for name in ("listed_port", "other_port"):
            self.workspace.holder(*in_network, args=("greet", self.names[name]))

    def script(self, *more):
        """Prints the facts, the calls' outcomes and the attempts that succeeded, with empty lines between."""
        attempts = {name: self.fill(command) for name, command in ATTEMPTS.items()} | dict(more)
        return "\n".join([
            "probe facts; echo", f"probe syscalls {' '.join(CALLS)}; echo", WRITES_THROUGH_LINKS,
            *(f"({command}; exit) >/dev/null 2>&1 && echo {shlex.quote(name)}"
              for name, command in attempts.items()), "echo"])

    def final_command(self):
        return f"\nexec probe greet {self.names['own_port']}"

    def seen_inside(self, output, engines_network):
        facts, results, attempts = output.split("\n\n")[:3]
        facts = Facts(facts)
        checks = {"be root": facts.uid == 0,
                  "share the engine's network": facts.namespaces["net"] == engines_network}
        return {*attempts.splitlines(), *let_through(results), *privileges(facts.raw["status"]),
                *writable_mounts(facts), *(name for name, held in checks.items() if held)}

    def seen_outside(self, image, *in_network):
        client = self.workspace.background(*in_network, self.workspace.probe, "hear", self.names["own_port"])
        checks = {"be reached": client.wait() == 0,
                  "change the image": (image.rootfs / "new").exists(),
                  "change a file outside": self.canary.snapshot() != self.canary.before}
        return {name for name, held in checks.items() if held}

    def seen_on_the_host(self, pid, engines_network):
        """What a kernel of its own does not show to the workload."""
        if not UNDER_OWN_KERNEL:
            return set()
        limits = cgroups.limits(pid) if host.CGROUPS else {}
        checks = {"exceed memory": limits.get("memory") != MEMORY,
                  "use every processor": limits.get("quota") is None,
                  "share the engine's network": host.namespace(pid, "net") == engines_network}
        return {name for name, held in checks.items() if held}

    def expected(self):
        found = (ALLOWED[self.row.start] | self.row.gives_up) - self.row.takes_away
        if UNDER_GVISOR:
            found |= self.row.under_gvisor
        if UNFILTERED in found:
            bundle = self.new_bundle("probe", "syscalls", *CALLS)
            bundle.process.update(capabilities={}, noNewPrivileges=True)
            found = found - {UNFILTERED} | let_through(self.runtime.using(profile="oci").run(bundle).ok())
        if not host.CGROUPS:
            found |= {"exceed memory", "use every processor"}
        return found if host.ROOT else found - {"write to another user's volume"}


@pytest.fixture
def scene(row, hardened, new_bundle):
    return Scene(row, hardened, new_bundle)


def until_ready(call, has_ended):
    wait_for(lambda: call.out.endswith("ready\n") or has_ended(), "the workload")
    assert call.out.endswith("ready\n") and call.err == ""
    return call.out


def test_every_setting_has_a_row(hardened):
    settings = json.loads(hardened("profile", "show", "--json", "agent").ok()).keys() - {"version"}
    assert {row.setting for row in ROWS} - {None} == settings


@every_row
def test_under_an_engine(scene, row):
    script = scene.script(("pass the engine's filter", f"probe syscalls {ENGINES_DENIAL} | grep OK"))
    bundle = scene.engines_bundle().shell(script + scene.final_command())
    if row.setting == "capabilities":
        bundle.grant(*(f"CAP_{name}" for name in row.accepts))
    container = scene.runtime.create(bundle)

    # Until `start`, process 1 is the runtime, in the network that the engine wires.
    enter = ("nsenter", "--net", *(() if host.ROOT else ("--user", "--preserve-credentials")), "--target")
    in_network = (*enter, scene.workspace.holder(*enter, container.pid))
    network = host.namespace(container.pid, "net")
    scene.serve(*in_network)
    attempt = container.exec("sh", "-c", f"probe seals /proc/1/exe; probe syscalls {SEIZE_1}")
    if UNDER_OWN_KERNEL or row.setting == "capabilities" and row.accepts & {"SYS_ADMIN", "SYS_PTRACE"}:
        assert "before `start`" in attempt.error() and attempt.out == ""
        early = set()
    else:
        seals, traced = attempt.ok().split()
        early = program_of_process_1(seals) | {"EPERM": set(), "OK": {TRACE_RUNTIME}}[traced]

    container.start()
    outputs = {"init": until_ready(container.creation, lambda: not is_alive(container.pid)),
               "exec": container.shell(script)}
    outside = scene.seen_outside(bundle, *in_network) | scene.seen_on_the_host(container.pid, network)
    expected = scene.expected() | row.under_an_engine
    for way, output in outputs.items():
        assert scene.seen_inside(output, network) | early | outside == expected, way


@every_row
@pytest.mark.parametrize("root", ["system", "image"])
def test_in_a_sandbox(scene, row, root):
    sandbox, image = Sandbox(scene.runtime), scene.image()
    flags = ["--image", image.rootfs] if root == "image" else []
    for destination, (source, mode) in scene.volumes.items():
        flags += [f"--{mode}", f"{source}:{destination}"]
    scene.serve()
    script = (f"PATH=$PATH:{os.path.dirname(PROBE)}\n{scene.script()}\n"
              f"probe {LOOK_AT_INIT} /proc/1/exe; echo; cat /proc/1/status; echo{scene.final_command()}")
    call = sandbox.spawn(*flags, "--", "sh", "-c", script)
    try:
        output = until_ready(call, lambda: call.process.poll() is not None)
        network = host.namespace("self", "net")
        [name] = sandbox.containers()
        first = json.loads(scene.runtime("state", name).ok())["pid"]
        seen = scene.seen_inside(output, network) | scene.seen_outside(image)
        seen |= scene.seen_on_the_host(first, network)
    finally:
        call.process.terminate()
        sandbox.wait(call)
    seals, status = output.split("\n\n")[3:5]
    seen |= program_of_process_1(seals) | privileges(status)
    assert seen == scene.expected() - (set() if host.ROOT else {"be root"})  # it runs as its caller


@every_row
def test_what_is_refused(scene, row):
    """A config is only given to `create`, so its process could not run even if the refusal failed."""
    def accepts(result):
        assert result.code == 0 or re.search('profile ".*" refuses|annotation', result.error()), result
        return result.code == 0

    def creates(change):
        bundle = scene.new_bundle()
        change(bundle)
        accepted = accepts(scene.runtime.try_create(bundle))
        if accepted:
            scene.runtime.force_delete(bundle.id).ok()
        return accepted

    sources = {name: scene.fill(source) for name, source in BINDS.items()}
    requests = {"nothing unusual": lambda bundle: None, **REQUESTS}
    for name, source in sources.items():
        requests[name] = lambda bundle, source=source: bundle.bind(source, "/host", "ro")
    for key, value in LOOSE_ANNOTATIONS.items():
        annotation = {f"agentbox.{key}": scene.fill(value)}
        requests[f"agentbox.{key}"] = lambda bundle, annotation=annotation: bundle.annotate(annotation)
    assert {name for name, change in requests.items() if creates(change)} == {"nothing unusual", *row.accepts}

    sandbox = Sandbox(scene.runtime)
    shared = {name for name, source in sources.items() if accepts(sandbox("--ro", f"{source}:/host", "true"))}
    assert shared == row.accepts & BINDS.keys()


@pytest.mark.parametrize("name", ["SYS_ADMIN", "SYS_RESOURCE"])
def test_without_cgroups_a_capability_that_lifts_the_pids_limit_is_refused(hardened, bundle, name):
    runtime = hardened.using(flags=("--cgroup-manager=disabled",)).with_settings({"capabilities": [name]})
    bundle.process["user"] = {"uid": 1000, "gid": 1000} if host.ROOT else bundle.process["user"]
    assert '"pids"' in runtime.refusal(bundle.grant(f"CAP_{name}"))
