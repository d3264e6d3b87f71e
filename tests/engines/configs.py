"""The configs of the differential test. Each function changes the default bundle."""
import errno
import os
from collections.abc import Callable

from support import ENGINE_CAPABILITIES, Bundle, host
from support.bundle import id_map
from support.workspace import Workspace

Config = Callable[[Bundle, Workspace], None]
CONFIGS: dict[str, Config] = {}
MIB = 1 << 20


def config(function: Config) -> Config:
    CONFIGS[function.__name__] = function
    return function


def engine_files(bundle: Bundle, workspace: Workspace, *options: str) -> None:
    files = workspace.directory(**dict.fromkeys(("hosts", "hostname", "resolv.conf"), ""))
    for file in sorted(files.iterdir()):
        bundle.bind(file, f"/etc/{file.name}", *options)
    bundle.config["mounts"][2]["options"].append("gid=5")


def deny_list(bundle: Bundle) -> None:
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["keyctl", "bpf"], "action": "SCMP_ACT_ERRNO"},
        {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS}]}


@config
def default(bundle: Bundle, workspace: Workspace) -> None:
    pass


@config
def minimal(bundle: Bundle, workspace: Workspace) -> None:
    del bundle.config["hostname"], bundle.config["mounts"][1:], bundle.process["capabilities"]
    bundle.config["linux"] = {"namespaces": [{"type": "mount"}], "cgroupsPath": bundle.linux["cgroupsPath"]}


@config
def docker(bundle: Bundle, workspace: Workspace) -> None:
    engine_files(bundle, workspace, "rprivate")
    deny_list(bundle)
    bundle.namespace("time").process.update(oomScoreAdj=0, env=["PATH=/bin", "HOSTNAME=box"])
    bundle.process["user"]["additionalGids"] = [0, 10]
    bundle.linux["sysctl"] = {"net.ipv4.ip_unprivileged_port_start": "0",
                              "net.ipv4.ping_group_range": "0 1000"}
    bundle.resources["blockIO"] = {}
    bundle.resources["devices"] += [
        *({"allow": True, "type": "c", "major": 1, "minor": each, "access": "rwm"} for each in (3, 5, 8, 9)),
        {"allow": False, "type": "c", "major": 10, "minor": 229, "access": "rwm"}]


@config
def docker_terminal_and_user(bundle: Bundle, workspace: Workspace) -> None:
    docker(bundle, workspace)
    bundle.process.update(terminal=True, consoleSize={"height": 40, "width": 120}, cwd="/work",
                          user={"uid": 1000, "gid": 1000, "additionalGids": [1000]})


@config
def docker_host_namespaces(bundle: Bundle, workspace: Workspace) -> None:
    docker(bundle, workspace)
    del bundle.linux["sysctl"], bundle.config["hostname"]
    for kind in ("network", "pid", "ipc", "uts", "cgroup"):
        bundle.without_namespace(kind)


@config
def docker_privileged(bundle: Bundle, workspace: Workspace) -> None:
    engine_files(bundle, workspace, "rprivate")
    bundle.grant("CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_SYS_PTRACE", "CAP_BPF")
    for mount in bundle.config["mounts"]:
        mount["options"] = [option for option in mount["options"] if option != "ro"]
    bundle.linux.update(maskedPaths=None, readonlyPaths=None, devices=[
        {"path": "/dev/spare/char", "type": "c", "major": 60, "minor": 1, "fileMode": 0o20660, "gid": 6},
        {"path": "/dev/null", "type": "c", "major": 1, "minor": 3, "fileMode": 0o20666},
        {"path": "/dev/block", "type": "b", "major": 60, "minor": 2, "fileMode": 0o60600}])
    bundle.resources["devices"] = [{"allow": True, "access": "rwm"}]


@config
def podman(bundle: Bundle, workspace: Workspace) -> None:
    engine_files(bundle, workspace, "bind", "rprivate")
    deny_list(bundle)
    bundle.namespace("network", f"/proc/{workspace.holder('unshare', '--net')}/ns/net")
    bundle.without_mounts("/dev/shm")
    bundle.bind(workspace.directory(), "/dev/shm", "bind", "nosuid", "noexec", "nodev")
    for path in ("/run", "/tmp", "/var/tmp"):
        bundle.mount(path, "tmpfs", "rw", "rprivate", "nosuid", "nodev", "tmpcopyup")
    bundle.bind(workspace.directory(marker="") / "marker", "/run/.containerenv", "bind", "rprivate")
    bundle.config["root"]["readonly"] = True
    bundle.process["user"]["umask"] = 0o22
    bundle.process["rlimits"] = [{"type": "RLIMIT_NOFILE", "soft": 1024, "hard": 1024},
                                 {"type": "RLIMIT_NPROC", "soft": 4096, "hard": 4096}]
    bundle.resources["pids"] = {"limit": 2048}


@config
def kubernetes_pause(bundle: Bundle, workspace: Workspace) -> None:
    bundle.without_mounts("/sys/fs/cgroup").without_namespace("cgroup").config["root"]["readonly"] = True
    bundle.namespace("network", f"/proc/{workspace.holder('unshare', '--net')}/ns/net")
    bundle.process.update(noNewPrivileges=True, user={"uid": 65535, "gid": 65535, "additionalGids": [65535]})
    bundle.annotate({"io.kubernetes.cri.container-type": "sandbox"}).resources["cpu"] = {"shares": 2}
    deny_list(bundle)


@config
def kubernetes_container(bundle: Bundle, workspace: Workspace) -> None:
    engine_files(bundle, workspace, "rprivate", "rw")
    del bundle.config["hostname"]
    bundle.join(workspace.holder("unshare", "--net", "--ipc", "--uts"), "network", "ipc", "uts")
    bundle.bind(workspace.directory(log="") / "log", "/dev/termination-log", "rprivate", "rw")
    bundle.bind(workspace.directory(token=""), "/var/run/secrets/account", "rprivate", "ro")
    bundle.process["oomScoreAdj"] = 999
    bundle.resources.update(memory={"limit": 128 * MIB, "swap": 128 * MIB},
                            cpu={"shares": 102, "quota": 20000, "period": 100000})


@config
def user_namespace(bundle: Bundle, workspace: Workspace) -> None:
    engine_files(bundle, workspace, "rprivate")
    bundle.user_namespace().config["root"]["readonly"] = True
    bundle.bind(workspace.directory(), "/mapped", "idmap")
    bundle.process.update(terminal=True, user={"uid": 1000, "gid": 1000, "additionalGids": [5]})


@config
def limits(bundle: Bundle, workspace: Workspace) -> None:
    bundle.resources.update(
        pids={"limit": 100}, memory={"limit": 256 * MIB, "reservation": 64 * MIB, "swap": 512 * MIB},
        cpu={"shares": 300, "quota": 150000, "period": 200000, "cpus": str(max(os.sched_getaffinity(0))),
             "mems": "0"})
    bundle.resources["devices"] += [{"allow": True, "type": "c", "major": 60, "access": "r"},
                                    {"allow": True, "type": "b", "major": 60, "minor": 1, "access": "rw"}]
    if host.CGROUP_V2:
        bundle.resources["unified"] = {"memory.high": str(200 * MIB)}
    else:
        bundle.resources["memory"]["swappiness"] = 10


@config
def unlimited(bundle: Bundle, workspace: Workspace) -> None:
    bundle.linux["resources"] = {"pids": {"limit": -1}, "memory": {"limit": -1, "swap": -1, "reservation": 0},
                                 "cpu": {"quota": -1, "shares": 0, "period": 0}}


@config
def process(bundle: Bundle, workspace: Workspace) -> None:
    bundle.config["domainname"] = "example.com"
    bundle.linux["personality"] = {"domain": "LINUX32"}
    bundle.process.update(
        env=["B=1", "PATH=/bin", "A=", "B=2"], cwd="/made/here", noNewPrivileges=True, oomScoreAdj=100,
        user={"uid": 4321, "gid": 4321, "umask": 0o77, "additionalGids": [9, 3, 9]},
        scheduler={"policy": "SCHED_BATCH", "nice": 19},
        ioPriority={"class": "IOPRIO_CLASS_IDLE", "priority": 0},
        execCPUAffinity={"final": str(min(os.sched_getaffinity(0)))},
        rlimits=[{"type": "RLIMIT_STACK", "soft": 4 * MIB, "hard": 8 * MIB}])
    bundle.process["capabilities"].update(inheritable=ENGINE_CAPABILITIES[:3],
                                          ambient=ENGINE_CAPABILITIES[:2])


@config
def mount_options(bundle: Bundle, workspace: Workspace) -> None:
    source = workspace.mount(workspace.directory(), "-t", "tmpfs", "-o", "nosuid,noatime", "tmpfs")
    workspace.mount(source / "sub", "-t", "tmpfs", "-o", "noexec", "tmpfs")
    shared = ["", "ro", "rw", "nodev noexec", "strictatime", "relatime", "nodiratime", "nosymfollow",
              "shared", "unbindable", "slave", "rro", "rnosuid rnodev", "rnoatime", "rstrictatime", "ro rrw"]
    for options in [*shared, "bind", "suid", "rsuid rexec", "rshared", "rslave"]:
        bundle.bind(source, f"/bind,{options}", *options.split())
    for options in [*shared, "size=1m mode=700 uid=5", "sync dirsync lazytime"]:
        bundle.mount(f"/tmpfs,{options}", "tmpfs", *options.split())
    bundle.bind(source, "/mapped", "ridmap", uidMappings=id_map((0, 7, 1)), gidMappings=id_map((0, 8, 1)))
    bundle.mount("/root", "tmpfs").mount("/ram", "ramfs")
    bundle.linux["readonlyPaths"] += ["/bind,rw", "/etc"]
    bundle.linux["maskedPaths"] += ["/etc/group", "/home"]


@config
def read_only_dev(bundle: Bundle, workspace: Workspace) -> None:
    bundle.config["mounts"][1]["options"].append("ro")
    bundle.config["root"]["readonly"] = bundle.process["terminal"] = True


def root_propagation(mode: str) -> Config:
    def change(bundle: Bundle, workspace: Workspace) -> None:
        bundle.linux["rootfsPropagation"] = mode
        if mode != "unbindable":  # runc then cannot bind anything
            bundle.bind(workspace.directory(), "/data")

    return change


CONFIGS.update({f"root_{mode}": root_propagation(mode)
                for mode in ("private", "rprivate", "slave", "rslave", "shared", "rshared", "unbindable")})
