"""Details of runc's behaviour and wording that its callers can depend on."""
import os
import shlex
import shutil
from pathlib import Path

import pytest

from support import cgroups, host

# The source's options, the bind's, and the flags that result.
ATIME_CASES = [
    ("noatime", "atime", "noatime"),
    ("noatime", "norelatime", "noatime"),
    ("noatime", "strictatime nostrictatime", "noatime"),
    ("noatime", "relatime", "relatime"),
    ("noatime", "nodiratime", "nodiratime relatime"),
    ("noatime", "nodiratime strictatime", "nodiratime"),
    ("relatime", "noatime norelatime", "noatime"),
    ("nodiratime", "diratime", "nodiratime relatime"),
    ("nodiratime", "strictatime", ""),
]


def tmpfs(workspace, options):
    return workspace.mount(workspace.directory(), "-t", "tmpfs", "-o", options, "tmpfs")


@pytest.mark.root
def test_a_bind_keeps_its_sources_atime_flags_unless_it_sets_one(runtime, bundle, workspace):
    for index, (source, options, _) in enumerate(ATIME_CASES):
        bundle.bind(tmpfs(workspace, source), f"/m{index}", *options.split())
    mounts = runtime.facts(bundle).mounts
    assert [mounts[f"/m{index}"].flags - {"rw"} for index in range(len(ATIME_CASES))] == [
        set(flags.split()) for *_, flags in ATIME_CASES]


@pytest.mark.root
def test_a_user_namespace_keeps_only_the_flags_that_are_locked(runtime, bundle, workspace):
    bundle.user_namespace().bind(tmpfs(workspace, "nodev,noatime,nosymfollow"), "/data", "ro", "atime")
    assert runtime.facts(bundle).mounts["/data"].flags == {"ro", "nodev", "noatime"}


@pytest.mark.root
@pytest.mark.parametrize("option", ["dev", "strictatime", "nodiratime"])
def test_a_locked_flag_cannot_be_changed(runtime, bundle, workspace, option):
    bundle.user_namespace().bind(tmpfs(workspace, "nodev,noatime"), "/data", option)
    assert "operation not permitted" in runtime.refusal(bundle)


def test_each_ambient_capability_that_is_dropped_is_named(runtime, bundle):
    bundle.process["capabilities"].update(inheritable=["CAP_KILL"], ambient=["CAP_KILL", "CAP_CHOWN"])
    result = runtime.run(bundle.command("grep", "CapAmb", "/proc/self/status"))
    assert result.out.split() == ["CapAmb:", "0000000000000020"]
    assert "can't raise ambient capability CAP_CHOWN: " in result.err and "CAP_KILL" not in result.err


@pytest.mark.parametrize("policy, phrase", [
    ({}, "invalid memory policy mode"),
    ({"mode": "INTERLEAVE", "nodes": "0"}, "invalid memory policy mode"),
    ({"mode": "MPOL_BIND", "nodes": "0", "flags": ["odd"]}, "invalid memory policy flag"),
    ({"mode": "MPOL_BIND", "nodes": "0-9876543210"}, "invalid memory policy node"),
    ({"mode": "MPOL_DEFAULT", "nodes": "0-2,70"}, "mode requires 0 nodes but got 4"),
    ({"mode": "MPOL_BIND"}, "mode requires at least one node"),
])
def test_a_wrong_memory_policy(runtime, bundle, policy, phrase):
    bundle.linux["memoryPolicy"] = policy
    message = runtime.refusal(bundle)
    assert "linux.memoryPolicy" in message and phrase in message


@pytest.mark.root
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_deadline_scheduling_on_some_cpus_names_the_conflict(runtime, bundle):
    bundle.resources["cpu"] = {"cpus": str(min(os.sched_getaffinity(0)))}
    bundle.process["scheduler"] = {"policy": "SCHED_DEADLINE", "runtime": 50000, "deadline": 1000000}
    assert "linux.resources.cpu.cpus" in runtime.refusal(bundle)


@pytest.mark.parametrize("script, phrase", [
    ("kill -SYS $$", "signal: bad system call"),
    ("exit 159", "exit status 159"),
])
def test_a_hook_that_was_killed_differs_from_one_that_exited(runtime, bundle, script, phrase):
    assert phrase in runtime.refusal(bundle.hook("createRuntime", script))


@pytest.mark.parametrize("words", [("help", "odd"), ("odd", "-h"), ("odd", "--help")])
def test_help_for_an_unknown_command(runtime, words):
    assert "No help topic for 'odd'" in runtime(*words).error()


def test_the_case_of_a_key_does_not_matter(runtime, bundle):
    bundle.config["root"]["readOnly"] = True
    assert "ro" in runtime.facts(bundle).mounts["/"].flags


def test_keys_that_differ_in_case_are_merged_in_order(runtime, bundle):
    bundle.config["Process"] = {"cwd": "/tmp"}
    bundle.config["HOSTNAME"] = "later"
    assert runtime.run(bundle.shell("pwd; hostname")).ok() == "/tmp\nlater\n"


@pytest.mark.cgroups
def test_the_default_cgroup_is_named_after_the_id(runtime, bundle):
    del bundle.linux["cgroupsPath"]
    name = runtime.start(bundle).cgroup().name
    assert name.endswith(f"-{bundle.id}.scope") if host.SYSTEMD else name == bundle.id


@pytest.mark.cgroups
@pytest.mark.agentbox
def test_so_a_namesake_under_another_state_root_is_refused(runtime, bundle, workspace):
    del bundle.linux["cgroupsPath"]
    first = runtime.start(bundle)
    assert "not empty" in runtime.using(root=workspace.new_path("state")).try_create(bundle).error()
    assert first.status == "running"


@pytest.mark.cgroup_v1
@pytest.mark.agentbox
def test_a_container_without_a_cgroup_sees_the_callers(runtime, bundle):
    del bundle.linux["cgroupsPath"], bundle.linux["resources"]
    bundle.command("stat", "-c", "%i", "/sys/fs/cgroup/pids")
    result = runtime.with_flags("--cgroup-manager=disabled").run(bundle)
    assert int(result.ok()) == host.cgroup_directory(os.getpid(), "pids").stat().st_ino


def test_the_text_log_has_keys_and_quoted_values(runtime, bundle, workspace):
    log = workspace.new_path("log")
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_LOG"]}
    runtime.with_flags("--debug", "--log", log).run(bundle.command('no "such" thing'))
    entries = [dict(word.split("=", 1) for word in shlex.split(line))
               for line in log.read_text().splitlines()]
    assert all({"time", "level", "msg"} <= entry.keys() for entry in entries)
    assert entries[-1]["level"] == "error" and "such" in entries[-1]["msg"]
    assert "debug" in {entry["level"] for entry in entries}


def test_a_destination_may_start_with_the_roots_path(runtime, bundle):
    bundle.mount(f"{bundle.rootfs}/data", "tmpfs").mount(f"{bundle.rootfs}-data", "tmpfs")
    assert {"/data", f"{bundle.rootfs}-data"} <= runtime.facts(bundle).mounts.keys()


@pytest.mark.agentbox
def test_under_a_profile_a_destination_is_as_written(runtime, bundle):
    bundle.mount(f"{bundle.rootfs}/data", "tmpfs")
    assert f"{bundle.rootfs}/data" in runtime.using(profile="agent").facts(bundle).mounts


@pytest.mark.root
@pytest.mark.cgroupfs
def test_a_warning_when_nothing_holds_the_processes_together(runtime, bundle, workspace):
    user = 23456
    os.chown(workspace.path, user, user)
    runtime.binary = Path(shutil.copy(runtime.binary, workspace.directory()))
    runtime.prefix = ("setpriv", "--reuid", user, "--regid", user, "--clear-groups")
    del bundle.linux["cgroupsPath"], bundle.linux["resources"]
    bundle.user_namespace(user).map_ids([(0, user, 1)], [(0, user, 1)]).command("true")
    runtime.run(bundle).ok()
    result = runtime.run(bundle.without_namespace("pid").without_mounts("/proc"))
    assert result.code == 0 and "strongly discouraged" in result.err


@pytest.mark.root
@pytest.mark.cgroups
@pytest.mark.cgroupfs
def test_a_frozen_cgroup_is_refused_and_left_alone(runtime, bundle):
    top, file, value = (
        ("", "cgroup.freeze", "1") if host.CGROUP_V2 else ("/freezer", "freezer.state", "FROZEN"))
    control = Path(f"/sys/fs/cgroup{top}{bundle.linux['cgroupsPath']}/{file}")
    control.parent.mkdir()
    try:
        control.write_text(value)
        assert "frozen" in runtime.try_create(bundle).error()
        assert control.read_text().strip() == value
    finally:
        control.parent.rmdir()


@pytest.mark.root
@pytest.mark.cgroups
@pytest.mark.agentbox
def test_idle_wins_over_a_weight_with_a_warning(runtime, bundle):
    container = runtime.start(bundle)
    result = runtime("update", "--cpu-share", 200, "--cpu-idle", 1, bundle.id)
    assert result.code == 0 and "unable to apply both" in result.err
    assert cgroups.read(container.pid, "cpu.idle") == "1"
