"""`events`."""
import json

import pytest

from support import cgroups, host
from support.cgroups import MIB

pytestmark = pytest.mark.cgroups


@pytest.fixture
def container(runtime, bundle):
    bundle.resources.update(pids={"limit": 20}, memory={"limit": 32 * MIB, "swap": 32 * MIB})
    return runtime.start(bundle)


def test_stats(runtime, container):
    container.shell("dd if=/dev/zero of=/dev/shm/ballast bs=1M count=8 2>/dev/null")
    (line,) = runtime("events", "--stats", container.id).ok().splitlines()
    event = json.loads(line)
    data, memory = event["data"], event["data"]["memory"]
    assert (event["type"], event["id"]) == ("stats", container.id)
    assert set(data) == {"cpu", "cpuset", "memory", "pids", "blkio", "hugetlb", "intel_rdt",
                         "network_interfaces"}
    assert data["pids"] == {"current": 1, "limit": 20}
    assert memory["usage"]["limit"] == memory["swap"]["limit"] == 32 * MIB
    assert 8 * MIB <= memory["usage"]["usage"] <= memory["usage"]["max"] <= 32 * MIB
    assert "pgfault" in memory["raw"]
    if host.CGROUP_V2:
        most = 1000 * int(cgroups.read(container.pid, "cpu.stat").split()[1])
    else:
        most = int(cgroups.read(container.pid, "cpuacct.usage"))
    assert most / 2 < data["cpu"]["usage"]["total"] <= most


def test_it_reports_until_the_container_ends(runtime, container):
    events = runtime.spawn("events", "--interval", "50ms", container.id)
    events.expect('"stats"')
    assert '"oom"' not in events.out
    assert container.exec("probe", "eat", 64).code == 137
    events.expect('"oom"')
    container.stop().delete()
    lines = [json.loads(line) for line in events.wait().out.splitlines()]
    assert {"type": "oom", "id": container.id} in lines and events.wait().code == 0


@pytest.mark.agentbox
def test_an_ordinary_end_is_no_event(runtime, container):
    events = runtime.spawn("events", "--interval=20ms", container.id)
    events.expect('"stats"')
    container.delete()
    assert {json.loads(line)["type"] for line in events.wait().ok().splitlines()} == {"stats"}


def test_refusals(runtime, container):
    for interval in ("0", "-1s", "soon"):
        refused = runtime("events", "--interval", interval, container.id)
        assert refused.code > 0 and "interval" in refused.err
    assert "not running" in runtime("events", "--stats", container.stop().id).error()
