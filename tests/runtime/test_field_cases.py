"""Ordinary inputs that have broken runtimes. Those about limits are with the tests of cgroups too."""
import errno
import json
import os
import resource
import signal
import subprocess

import pytest

from support import host
from support.network import PORT, Network, ip


@pytest.mark.parametrize("target", ["/usr/share/zoneinfo/UTC", "../usr/share/zoneinfo/UTC"])
def test_a_file_bound_onto_a_dangling_link(either, bundle, workspace, target):
    bundle.link("/etc/localtime", target)
    bundle.bind(workspace.directory(zone="zone\n") / "zone", "/etc/localtime")
    assert either.run(bundle.command("cat", "/usr/share/zoneinfo/UTC")).ok() == "zone\n"


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_in_the_middle_of_a_destination(either, bundle, workspace, exists):
    if exists:
        bundle.write("/real/conf/file", "")
    bundle.link("/conf", "/real/conf")
    bundle.mount("/conf/stack", "tmpfs").bind(workspace.directory(), "/conf/bound")
    bundle.mount("/conf/mq", "mqueue")
    assert {"/real/conf/stack", "/real/conf/bound", "/real/conf/mq"} <= either.facts(bundle).mounts.keys()


def test_a_socket_or_fifo_bound_read_only(runtime, bundle, workspace, descriptor_socket):
    os.mkfifo(workspace.path / "fifo")
    bundle.bind(descriptor_socket.path, "/socket", "ro").bind(workspace.path / "fifo", "/fifo", "ro")
    assert runtime.run(bundle.command("stat", "-c", "%F", "/socket", "/fifo")).ok() == "socket\nfifo\n"


@pytest.mark.root
def test_a_read_only_root_keeps_its_locked_flags(either, bundle, workspace):
    locked = workspace.mount(workspace.directory(), "-t", "tmpfs", "-o", "nosuid,nodev,noatime", "tmpfs")
    subprocess.run(["cp", "-a", bundle.user_namespace().rootfs, locked], check=True)
    bundle.config["root"] = {"path": str(locked / "rootfs"), "readonly": True}
    assert either.facts(bundle).mounts["/"].flags == {"ro", "nosuid", "nodev", "noatime"}


@pytest.mark.root
def test_a_terminal_in_a_read_only_root_without_a_dev_mount(runtime, bundle, descriptor_socket):
    console = bundle.write("/dev/console", "")
    inode = console.stat().st_ino
    del bundle.config["mounts"][1]
    bundle.config["root"]["readonly"] = bundle.process["terminal"] = True
    runtime.start(bundle.shell("echo hello >/dev/console"), "--console-socket", descriptor_socket.path)
    assert descriptor_socket.terminal().read_all() == "hello\n"
    assert console.stat().st_ino == inode


@pytest.mark.agentbox
def test_sysfs_in_a_user_namespace_with_the_hosts_network(runtime, bundle):
    mounts = runtime.facts(bundle.user_namespace().without_namespace("network")).mounts
    assert mounts["/sys"].type == "sysfs"
    assert [point for point in mounts if point.startswith("/sys") and "ro" not in mounts[point].flags] == []


@pytest.mark.parametrize("uid, env, home", [
    (0, [], "/root"), pytest.param(0, ["HOME="], "/root", marks=pytest.mark.agentbox),
    pytest.param(1000, [], "/home/user", marks=pytest.mark.many_ids),
    pytest.param(4321, [], "/", marks=pytest.mark.many_ids)])
def test_home_comes_from_the_image(runtime, bundle, inside, uid, env, home):
    bundle.process["env"] += env
    bundle.process["user"]["uid"] = uid
    environ = inside.facts(runtime, bundle).environ
    assert [entry for entry in environ if entry.startswith("HOME=")] == [f"HOME={home}"]


def test_an_image_without_passwd(runtime, bundle):
    (bundle.rootfs / "etc/passwd").unlink()
    assert runtime.facts(bundle).env["HOME"] == "/"


@pytest.mark.many_ids
@pytest.mark.parametrize("command", ["create", "exec"])
def test_a_user_can_reopen_its_pipes(either, bundle, command):
    script = "echo reopened >/dev/stderr"
    bundle.process["user"] = {"uid": 1000, "gid": 1000}
    reader, writer = os.pipe()
    if command == "create":
        assert either.start(bundle.shell(script), stderr=writer).wait() == 0
    else:
        either.start(bundle).exec("sh", "-c", script, stderr=writer).ok()
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == "reopened\n"


@pytest.mark.agentbox
def test_ignored_and_blocked_signals_are_reset(either, bundle, every_way):
    careless = either.under("env", "--ignore-signal=PIPE,HUP,INT,CHLD,RTMIN+3", "--block-signal=TERM,USR1")
    status = every_way.facts(careless, bundle).status
    assert (int(status["SigIgn"], 16), int(status["SigBlk"], 16)) == (0, 0)


@pytest.mark.agentbox
@pytest.mark.parametrize("command, phrase", [
    ("foo", "executable file not found in $PATH"), ("/foo", "no such file or directory"),
    ("/etc/passwd", "permission denied"), ("/etc", "is a directory: permission denied")])
def test_a_command_that_cannot_run_fails_create_and_exec(either, new_bundle, command, phrase):
    expected = f'exec: "{command}": {phrase}'
    assert expected in either.refusal(new_bundle(command))
    assert expected in either.start(new_bundle()).exec(command, flags=("--detach",)).error()


@pytest.mark.root
def test_the_callers_cpu_affinity_is_not_inherited(runtime, bundle, inside):
    usual = runtime.facts(bundle).status["Cpus_allowed"]
    pinned = runtime.under("taskset", "-c", min(os.sched_getaffinity(0)))
    assert inside.facts(pinned, bundle.command("probe", "pause")).status["Cpus_allowed"] == usual


def test_an_unlimited_rlimit_is_exact(either, bundle, inside):
    unlimited = (1 << 64) - 1
    bundle.process["rlimits"] = [{"type": "RLIMIT_RSS", "soft": unlimited - 1, "hard": unlimited}]
    assert inside.facts(either, bundle).rlimits[resource.RLIMIT_RSS] == [unlimited - 1, unlimited]


def test_a_time_namespace_without_offsets(either, bundle, every_way):
    facts = every_way.facts(either, bundle.namespace("time"))
    assert facts.namespaces["time"] != host.namespace("self", "time")


@pytest.mark.root
def test_a_new_user_namespace_in_a_network_that_the_host_owns(either, bundle, workspace, inside):
    holder = workspace.holder("unshare", "--net")
    bundle.user_namespace().without_mounts("/sys").namespace("network", f"/proc/{holder}/ns/net")
    joined = inside.facts(either, bundle).namespaces["net"] == host.namespace(holder, "net")
    assert joined == (either.profile == "oci")


def test_user_and_network_namespaces_both_by_path(either, new_bundle, inside):
    first = either.start(new_bundle().user_namespace())
    facts = inside.facts(either, new_bundle().user_namespace().join(first.pid, "user", "network"))
    assert facts.mounts["/dev/mqueue"].type == "mqueue"
    assert [facts.namespaces[name] for name in ("user", "net")] == [
        host.namespace(first.pid, name) for name in ("user", "net")]


def test_calls_newer_than_an_allow_list_look_absent(runtime, bundle):
    allowed = ("arch_prctl brk clone close close_range epoll_ctl epoll_pwait execve exit_group fcntl fstat "
               "fstatfs futex getdents64 getpid getrandom mmap mprotect munmap newfstatat open openat "
               "openat2 prlimit64 read readlink readlinkat rt_sigaction rt_sigprocmask rt_sigreturn "
               "set_robust_list set_tid_address setrlimit statx wait4 write no_such_call").split()
    bundle.process["noNewPrivileges"] = True
    bundle.linux["seccomp"] = {
        "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.EXDEV,
        "syscalls": [{"names": allowed, "action": "SCMP_ACT_ALLOW"},
                     {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS}]}
    bundle.command("probe", "syscalls", "getpid", "getppid", "clone3", "mount_setattr")
    assert runtime.run(bundle).ok().split() == ["OK", "EXDEV", "ENOSYS", "ENOSYS"]


def test_unknown_calls_are_skipped_and_conditions_on_one_argument_are_alternatives(either, bundle):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{
        "names": ["no_such_call", "getppid"], "action": "SCMP_ACT_ERRNO",
        "args": [{"index": 0, "op": "SCMP_CMP_EQ", "value": value} for value in (101, 102)]}]}
    bundle.command("probe", "syscalls", "getppid,101", "getppid,102", "getppid,103")
    assert either.run(bundle).ok().split() == ["EPERM", "EPERM", "OK"]


@pytest.mark.systemd
def test_limits_survive_a_reload_of_systemd(either, bundle):
    bundle.resources.update(cpu={"quota": 50000, "period": 100000},
                            memory={"limit": 1 << 28, "swap": 1 << 28})
    container = either.start(bundle)
    either("update", "--pids-limit", "55", bundle.id).ok()
    subprocess.run(["systemctl", "--system" if host.ROOT else "--user", "daemon-reload"], check=True)
    expected = {"cpu.max": "50000 100000\n", "memory.swap.max": "0\n", "pids.max": "55\n"}
    assert {name: (container.cgroup() / name).read_text() for name in expected} == expected


@pytest.mark.systemd
@pytest.mark.rootless
def test_an_ordinary_user_gets_a_scope_of_their_own_systemd(either, bundle):
    assert f"/user@{os.geteuid()}.service/" in str(either.start(bundle).cgroup())


@pytest.mark.cgroups
def test_pids_limits_of_zero_and_minus_one(runtime, new_bundle):
    def started(limit):
        bundle = new_bundle()
        bundle.resources["pids"] = {"limit": limit}
        return runtime.start(bundle)

    assert (started(-1).cgroup() / "pids.max").read_text() == "max\n"
    container = started(50)
    for flags, expected in [(("--cpu-share", "512"), "50"), (("--pids-limit", "0"), "1"),
                            (("--pids-limit", "-1"), "max")]:
        runtime("update", *flags, container.id).ok()
        assert (container.cgroup() / "pids.max").read_text().strip() == expected


@pytest.mark.root
@pytest.mark.cgroup_v2
def test_exec_follows_an_init_that_moved_to_a_child_cgroup(runtime, bundle):
    container = runtime.start(bundle)
    parent = container.cgroup()
    (parent / "init").mkdir()
    (parent / "init/cgroup.procs").write_text(str(container.pid))
    (parent / "cgroup.subtree_control").write_text("+memory")
    assert container.facts().cgroup == "0::/init\n"


@pytest.mark.cgroupfs
def test_limits_work_without_a_cgroups_path(either, bundle):
    del bundle.linux["cgroupsPath"]
    bundle.resources.update(pids={"limit": 33}, memory={"limit": 1 << 28})
    assert (either.start(bundle).cgroup() / "pids.max").read_text() == "33\n"


def test_kill_after_the_exit(runtime, new_bundle):
    container = runtime.start(new_bundle("true"))
    container.wait()
    assert "container not running" in runtime("kill", container.id, signal.SIGKILL.value).error()


def test_run_keep_leaves_the_state_until_delete(runtime, bundle):
    assert runtime.run(bundle.shell("exit 3"), "--keep").code == 3
    assert json.loads(runtime("state", bundle.id).ok())["status"] == "stopped"
    runtime("delete", bundle.id).ok()


@pytest.mark.parametrize("spoil", [
    pytest.param(lambda bundle: bundle.process.update(args=7), id="config"),
    pytest.param(lambda bundle: bundle.mount("/x", "tmpfs", "size=many"), id="mount"),
    pytest.param(lambda bundle: bundle.hook("createContainer", "false"), id="hook")])
def test_every_failure_of_create_is_on_stderr_and_in_the_log(either, bundle, workspace, spoil):
    spoil(bundle)
    message = either.with_flags("--log", workspace.path / "log", "--log-format", "json").refusal(bundle)
    entry = json.loads((workspace.path / "log").read_text())
    assert entry["level"] == "error" and entry["msg"] in message


@pytest.mark.root
def test_where_network_is_allowed_the_engines_loopback_stays(hardened, bundle, workspace, inside):
    # Docker's DNS server listens there.
    network = Network(workspace)
    ip(network.pid, "link set lo up")
    bundle.namespace("network", f"/proc/{network.pid}/ns/net")
    allowed = hardened.with_settings({"network": "engine"})
    assert inside(allowed, bundle, "probe", "connect", "127.0.0.11", PORT).ok() == "OK\n"
