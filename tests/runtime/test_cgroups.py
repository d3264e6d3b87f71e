"""Limits, the device filter, and where cgroups are made, under either manager."""
import signal

import pytest

from support import cgroups, host, wait_for
from support.cgroups import MIB
from support.system import is_alive

pytestmark = pytest.mark.cgroups
SPARE = {"type": "c", "major": 60}  # has no driver, so ENXIO shows that the filter let an open through


def share_path(bundle, other):
    other.linux["cgroupsPath"] = bundle.linux["cgroupsPath"]
    return other


def test_limits_reach_the_kernel(runtime, bundle):
    bundle.resources.update(
        pids={"limit": 21}, memory={"limit": 64 * MIB, "swap": 96 * MIB},
        cpu={"shares": 512, "quota": 30000, "period": 50000, "burst": 1000})
    pid = runtime.create(bundle).pid
    assert cgroups.limits(pid) == {"pids": 21, "memory": 64 * MIB, "swap": 96 * MIB,
                                   "quota": 30000, "period": 50000}
    assert cgroups.weight(pid) == (59 if host.CGROUP_V2 else 512)
    assert cgroups.read(pid, "cpu.max.burst" if host.CGROUP_V2 else "cpu.cfs_burst_us") == "1000"


def test_zeros_set_nothing(runtime, bundle):
    bundle.resources.update(pids={"limit": -1}, memory={"limit": 0, "swap": 0, "reservation": 0},
                            cpu={"shares": 0, "quota": 0, "period": 0, "cpus": ""}, blockIO={"weight": 0})
    assert {name: value for name, value in cgroups.limits(runtime.create(bundle).pid).items() if value} == {
        "period": 100000}


def test_the_memory_limit_binds(runtime, bundle):
    bundle.resources["memory"] = {"limit": 32 * MIB, "swap": 32 * MIB}
    assert runtime.run(bundle.command("probe", "eat", 64)).code == 128 + signal.SIGKILL


@pytest.mark.root
def test_cpuset_and_idle(runtime, bundle):
    bundle.resources["cpu"] = {"cpus": "0", "mems": "0", "idle": 1}
    container = runtime.start(bundle)
    assert container.facts().status["Cpus_allowed_list"] == "0"
    assert cgroups.read(container.pid, "cpu.idle") == "1"


@pytest.mark.root
@pytest.mark.skipif(not cgroups.whole_disk(), reason="needs a disk")
def test_block_io_throttles(runtime, bundle):
    disk = cgroups.whole_disk()
    bundle.resources["blockIO"] = {"throttleReadBpsDevice": [{**disk, "rate": 90 * MIB}],
                                   "throttleWriteIOPSDevice": [{**disk, "rate": 9000}]}
    pid, device = runtime.create(bundle).pid, "{major}:{minor}".format(**disk)
    if host.CGROUP_V2:
        assert cgroups.read(pid, "io.max") == f"{device} rbps={90 * MIB} wbps=max riops=max wiops=9000"
    else:
        assert cgroups.read(pid, "blkio.throttle.read_bps_device") == f"{device} {90 * MIB}"
        assert cgroups.read(pid, "blkio.throttle.write_iops_device") == f"{device} 9000"


@pytest.mark.cgroup_v2
def test_unified_overrides_the_fields(runtime, bundle):
    bundle.resources.update(pids={"limit": 9}, unified={
        "pids.max": "42", "memory.high": "64M", "memory.oom.group": "1", "cgroup.max.depth": "3"})
    pid = runtime.create(bundle).pid
    found = [cgroups.read(pid, file) for file in bundle.resources["unified"]]
    assert found == ["42", str(64 * MIB), "1", "3"]


@pytest.mark.agentbox
@pytest.mark.parametrize("resources, words", [
    ({"memory": {"limit": 64 * MIB, "swap": 32 * MIB}}, "memory+swap limit"),
    ({"cpu": {"quota": 1000, "period": 5}}, "cpu"),
    ({"hugepageLimits": [{"pageSize": "3KB", "limit": 1}]}, "hugetlb.3KB"),
    ({"unified": {"memory.nonsense": "1"}}, "memory.nonsense" if host.CGROUP_V2 else "cgroup v2"),
    ({"unified": {"../pids.max": "1"}}, "no slashes" if host.CGROUP_V2 else "cgroup v2"),
])
def test_a_limit_that_cannot_be_set_stops_the_container(runtime, bundle, resources, words):
    bundle.resources.update(resources)
    assert words in runtime.refusal(bundle)


@pytest.mark.agentbox
def test_a_disabled_cgroup_takes_no_limit(runtime, bundle):
    bundle.resources["pids"] = {"limit": 9}
    assert "cannot set pids limit" in runtime.using(flags=("--cgroup-manager=disabled",)).refusal(bundle)


def rule(allow, access, **fields):
    return {"allow": allow, "access": access, **fields}


def device_outcomes(runtime, bundle, rules):
    """Of reading and of writing 60:1, 60:2 and block device 60:1."""
    bundle.resources["devices"] += rules
    bundle.linux["devices"] = [{"path": f"/dev/{kind}{minor}", **SPARE, "type": kind, "minor": minor}
                               for kind, minor in (("c", 1), ("c", 2), ("b", 1))]
    bundle.shell("cd /dev; for node in c1 c2 b1; do probe open r $node; probe open w $node; done")
    return "".join({"ENXIO": "y", "EPERM": "-"}[outcome] for outcome in runtime.run(bundle).ok().split())


@pytest.mark.root
@pytest.mark.parametrize("rules, expected", [
    ([], "------"),
    ([rule(True, "rwm")], "yyyyyy"),
    ([rule(True, "r", **SPARE), rule(True, "w", **SPARE, minor=2)], "y-yy--"),
    ([rule(True, "rw", **SPARE, minor=1), rule(False, "w", **SPARE, minor=1)], "y-----"),
    ([rule(True, "rwm"), rule(False, "w", **SPARE, minor=2)], "yyy-yy"),
    ([rule(True, "rw", **SPARE), rule(False, "rwm")], "------"),
])
def test_the_last_device_rule_decides(runtime, bundle, rules, expected):
    assert device_outcomes(runtime, bundle, rules) == expected


@pytest.mark.root
@pytest.mark.agentbox
def test_a_denial_inside_a_wider_rule_is_enforced_or_refused(runtime, bundle):
    rules = [rule(True, "rw", **SPARE), rule(False, "w", **SPARE, minor=1)]
    if host.CGROUP_V2:
        assert device_outcomes(runtime, bundle, rules) == "y-yy--"
    else:
        bundle.resources["devices"] += rules
        assert "inside a wider rule" in runtime.refusal(bundle)


@pytest.mark.root
@pytest.mark.agentbox
def test_the_most_device_rules(runtime, new_bundle):
    rules = [rule(True, "r", **SPARE, minor=minor) for minor in range(2, 1027)]
    assert device_outcomes(runtime, new_bundle(), rules[:-1]) == "--y---"
    bundle = new_bundle()
    bundle.resources["devices"] += rules
    assert "more than 1024 rules" in runtime.refusal(bundle)


def test_pausing_freezes_and_delete_ends_a_paused_container(runtime, bundle):
    container = runtime.start(bundle)
    runtime("pause", container.id).ok()
    if host.CGROUP_V2:
        assert "frozen 1" in cgroups.read(container.pid, "cgroup.events")
    else:
        assert cgroups.read(container.pid, "freezer.state") == "FROZEN"
    container.delete()
    assert container.wait() == -signal.SIGKILL


@pytest.mark.root
@pytest.mark.agentbox
def test_delete_kills_what_outlived_init_in_child_cgroups_too(runtime, bundle):
    container = runtime.start(bundle.without_namespace("pid"))
    pid, _ = container.exec_detached("probe", "pause")
    child = container.cgroup("freezer") / "child/grandchild"
    child.mkdir(parents=True)
    (child / "cgroup.procs").write_text(str(pid))
    (child / ("cgroup.freeze" if host.CGROUP_V2 else "freezer.state")).write_text(
        "1" if host.CGROUP_V2 else "FROZEN")
    try:
        container.stop().delete()
        wait_for(lambda: not is_alive(pid), "the process to end")
    finally:
        if (child / "freezer.state").exists():  # frozen, it would outlast the suite
            (child / "freezer.state").write_text("THAWED")
    assert not child.parent.parent.exists()


def test_a_cgroup_in_use_is_refused_and_left_alone(runtime, bundle, new_bundle):
    container = runtime.start(bundle)
    assert "cgroup is not empty" in runtime.refusal(share_path(bundle, new_bundle()))
    assert container.status == "running"


@pytest.mark.agentbox
def test_deleting_a_stopped_container_spares_the_next_user_of_its_path(runtime, bundle, new_bundle):
    bundle.resources["pids"] = {"limit": 7}
    first = runtime.start(bundle).stop()
    second = runtime.start(share_path(bundle, new_bundle()))
    runtime("kill", "--all", first.id, "KILL").ok()
    first.delete()
    assert second.status == "running" and cgroups.limits(second.pid)["pids"] != 7


@pytest.mark.agentbox
def test_of_racing_creates_with_one_path_one_wins_and_survives(runtime, bundle, new_bundle):
    rivals = [share_path(bundle, new_bundle()) for _ in range(6)]
    for rival in rivals:
        rival.save()
    calls = [runtime.spawn("create", "--bundle", rival.path, rival.id) for rival in rivals]
    winners = [rival.id for rival, call in zip(rivals, calls) if call.wait().code == 0]
    assert len(winners) == 1
    runtime("start", *winners).ok()
    runtime("exec", *winners, "true").ok()


def test_one_id_under_two_state_roots(hardened, bundle, workspace):
    del bundle.linux["cgroupsPath"]
    first = hardened.start(bundle)
    second = hardened.using(root=workspace.new_path("state")).start(bundle)
    assert first.cgroup() != second.cgroup()
    first.delete()
    assert second.status == "running"


@pytest.mark.cgroupfs
@pytest.mark.agentbox
def test_parallel_containers_share_parents_and_leave_none(runtime, new_bundle, workspace):
    bundles = [new_bundle("true") for _ in range(16)]
    for bundle in bundles:
        bundle.linux["cgroupsPath"] = f"/{workspace.token}/shared/{bundle.id}"
        bundle.resources["pids"] = {"limit": 9}
        bundle.save()
    thrice = runtime.in_shell('"$@" && "$@" && "$@"')
    for call in [thrice.spawn("run", "--bundle", bundle.path, bundle.id) for bundle in bundles]:
        call.wait().ok()
    workspace.wait_until_gone(workspace.token)


@pytest.mark.cgroupfs
@pytest.mark.agentbox
def test_a_parent_that_someone_else_made_stays(runtime, bundle, workspace):
    parent = host.CGROUP_ROOT / ("" if host.CGROUP_V2 else "pids") / workspace.token
    parent.mkdir()
    workspace.cleanup.callback(parent.rmdir)
    bundle.linux["cgroupsPath"] = f"/{workspace.token}/child"
    runtime.run(bundle.command("true")).ok()
    assert parent.is_dir() and not (parent / "child").exists()


@pytest.mark.cgroupfs
@pytest.mark.parametrize("start", ["/", ""])
def test_dots_do_not_climb(runtime, new_bundle, start):
    plain, climbing = new_bundle(), new_bundle()
    plain.linux["cgroupsPath"] = start + plain.id
    climbing.linux["cgroupsPath"] = f"{start}../../../x/../{climbing.id}"
    assert runtime.create(climbing).cgroup() == runtime.create(plain).cgroup().with_name(climbing.id)


@pytest.mark.cgroupfs
@pytest.mark.agentbox
@pytest.mark.parametrize("path", ["/", "..", "/a/.."])
def test_a_path_that_names_no_cgroup_of_its_own_is_refused(runtime, bundle, path):
    bundle.linux["cgroupsPath"] = path
    assert "names no cgroup" in runtime.refusal(bundle)


@pytest.mark.cgroupfs
@pytest.mark.cgroup_v1
@pytest.mark.isolated
@pytest.mark.agentbox
@pytest.mark.parametrize("layout", [
    "! mountpoint -q unified || umount unified",
    "mkdir /run/elsewhere$$ && mount --bind pids /run/elsewhere$$ && umount pids",
], ids=["no v2 tree", "an unusual place"])
def test_other_v1_layouts(runtime, bundle, layout):
    bundle.resources["pids"] = {"limit": 5}
    script = f'cd {host.CGROUP_ROOT} && {layout} && exec "$@"'
    bundle.without_mounts("/sys/fs/cgroup").command("probe", "forks", 9)
    assert runtime.under("unshare", "--mount").in_shell(script).run(bundle).ok() == "4 EAGAIN\n"


@pytest.mark.cgroup_v1
@pytest.mark.agentbox
def test_systemd_needs_v2(runtime, bundle):
    bundle.linux["cgroupsPath"] = f"system.slice:test:{bundle.id}"
    assert "needs cgroup v2" in runtime.with_flags("--systemd-cgroup").refusal(bundle)
