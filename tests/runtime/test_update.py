"""`update`."""
import json

import pytest

from support import cgroups, host
from support.cgroups import MIB

pytestmark = pytest.mark.cgroups
START = {"pids": 20, "memory": 64 * MIB, "swap": 96 * MIB, "quota": 50000, "period": 100000}


@pytest.fixture
def container(runtime, bundle):
    bundle.resources.update(pids={"limit": 20}, cpu={"quota": 50000, "period": 100000},
                            memory={"limit": 64 * MIB, "swap": 96 * MIB})
    return runtime.start(bundle)


def update(container, *flags, **options):
    return container.runtime("update", *flags, container.id, **options)


def test_each_flag_changes_its_limit_and_no_other(container):
    expected = dict(START)
    for flags, change in [
        ("--pids-limit 33", {"pids": 33}),
        ("--pids-limit -1", {"pids": None}),
        ("--memory 80m", {"memory": 80 * MIB}),
        ("--memory-swap 128MiB", {"swap": 128 * MIB}),
        ("--memory 1g --memory-swap 2G", {"memory": 1024 * MIB, "swap": 2048 * MIB}),
        ("--memory 32m --memory-swap 32m", {"memory": 32 * MIB, "swap": 32 * MIB}),
        ("--memory -1", {"memory": None, "swap": None}),
        ("--cpu-quota 30000", {"quota": 30000}),
        ("--cpu-period 60000", {"period": 60000}),
        ("--cpu-quota -1", {"quota": None}),
    ]:
        update(container, *flags.split()).ok()
        expected.update(change)
        assert cgroups.limits(container.pid) == expected, flags


def test_reservation(runtime, bundle):
    bundle.resources["memory"] = {"reservation": 16 * MIB}
    container = runtime.create(bundle)
    file = container.cgroup("memory") / ("memory.low" if host.CGROUP_V2 else "memory.soft_limit_in_bytes")
    created = file.read_text()
    file.write_text(str(MIB))
    if int(file.read_text()) != MIB:
        pytest.skip("needs a kernel that still has soft limits on v1")
    update(container, "--memory-reservation", 8 * MIB).ok()
    assert (int(created), int(file.read_text())) == (16 * MIB, 8 * MIB)


def test_weight_burst_and_idle(container):
    update(container, "--cpu-share", 2048, "--cpu-burst", 2000).ok()
    assert cgroups.weight(container.pid) == (174 if host.CGROUP_V2 else 2048)
    assert cgroups.read(container.pid, "cpu.max.burst" if host.CGROUP_V2 else "cpu.cfs_burst_us") == "2000"
    for idle in "10":
        update(container, "--cpu-idle", idle).ok()
        assert cgroups.read(container.pid, "cpu.idle") == idle


@pytest.mark.root
def test_cpuset(container):
    update(container, "--cpuset-cpus", "0", "--cpuset-mems", "0").ok()
    assert container.facts().status["Cpus_allowed_list"] == "0"


@pytest.mark.agentbox
def test_resources_as_engines_send_them(container, workspace):
    devices = container.bundle.resources.get("devices", [])
    update(container, "--resources=-", input=json.dumps({
        "devices": devices, "pids": {"limit": 9}, "memory": {"limit": 0, "reservation": 0, "kernel": 0},
        "cpu": {"shares": 0, "quota": 0, "period": 0}, "blockIO": {"weight": 0}})).ok()
    assert cgroups.limits(container.pid) == {**START, "pids": 9}
    file = workspace.directory(json='{"cpu": {"quota": 20000}}') / "json"
    update(container, "-r", file).ok()
    assert cgroups.limits(container.pid) == {**START, "pids": 9, "quota": 20000}


@pytest.mark.agentbox
def test_a_refused_update_changes_nothing(container):
    for flags, words in [
        ("--memory lots", "invalid value for memory"),
        ("--pids-limit 1.5", "invalid value for pids-limit"),
        ("--cpu-period -1", "invalid value for cpu-period"),
        ("--memory 128m", "memory+swap limit"),
        ("--pids-limit 5 --cpu-burst 90000", "burst"),
        ("--resources missing.json", "missing.json"),
        ("--l3-cache-schema L3:0=f", "Intel RDT"),
    ]:
        assert words in update(container, *flags.split()).error()
        assert cgroups.limits(container.pid) == START, flags


@pytest.mark.agentbox
def test_check_before_update_refuses_a_limit_below_the_usage(container):
    container.shell("dd if=/dev/zero of=/dev/shm/ballast bs=1M count=16 2>/dev/null")
    wanted = {"memory": {"limit": 8 * MIB, "swap": 8 * MIB, "checkBeforeUpdate": True}}
    assert "usage" in update(container, "--resources", "-", input=json.dumps(wanted)).error()
    assert container.status == "running" and cgroups.limits(container.pid) == START


def test_a_paused_container_stays_paused_and_a_stopped_one_is_refused(runtime, container):
    runtime("pause", container.id).ok()
    update(container, "--pids-limit", 8).ok()
    assert (container.status, cgroups.limits(container.pid)["pids"]) == ("paused", 8)
    assert "container not running" in update(container.stop(), "--pids-limit", 9).error()


def test_the_profile_saved_at_create_holds(hardened, runtime, bundle):
    capped = hardened.with_settings({"limits": "ceiling", "pids": 30, "memory": "64MiB", "cpus": 0.5})
    container = capped.start(bundle)
    before = cgroups.limits(container.pid)
    assert (before["pids"], before["memory"], before["swap"]) == (30, 64 * MIB, 64 * MIB)
    for flags in ("--pids-limit -1 --memory 1g --memory-swap -1 --cpu-quota -1", "--cpu-period 50000"):
        runtime("update", *flags.split(), container.id).ok()
        after = cgroups.limits(container.pid)
        assert (after["pids"], after["memory"], after["swap"]) == (30, 64 * MIB, 64 * MIB)
        assert after["quota"] / after["period"] == 0.5
