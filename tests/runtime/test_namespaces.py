"""Namespaces, new and joined, and what is set in them."""
import os
import time
from pathlib import Path

import pytest

from support import host
from support.network import ip

FILES = {"mount": "mnt", "pid": "pid", "network": "net", "ipc": "ipc", "uts": "uts", "cgroup": "cgroup",
         "time": "time", "user": "user"}


def test_every_namespace_can_be_new(runtime, bundle):
    facts = runtime.facts(bundle.user_namespace().namespace("time"))
    assert all(facts.namespaces[name] != host.namespace("self", name) for name in FILES.values())
    assert (facts.pid, facts.interfaces[0]) == (1, "lo")


@pytest.mark.root
def test_a_namespace_that_is_not_listed_is_the_callers(runtime, bundle, inside):
    bundle.linux["namespaces"] = [{"type": "mount"}]
    del bundle.config["hostname"]
    found = inside.facts(runtime, bundle).namespaces
    assert [name for name in found if found[name] != host.namespace("self", name)] == ["mnt"]


@pytest.mark.parametrize("kind", ["pid", "network", "ipc", "uts", "cgroup", "time", "user"])
def test_a_namespace_can_be_joined(runtime, new_bundle, kind):
    def prepared():
        bundle = new_bundle().namespace("time")
        return bundle.user_namespace() if kind == "user" else bundle

    first, bundle = runtime.start(prepared()), prepared()
    if kind == "user":
        del bundle.linux["uidMappings"], bundle.linux["gidMappings"]
    second = runtime.start(bundle.join(first.pid, kind))
    expected = {FILES[kind]} | (set() if host.ROOT else {"user"})
    theirs = {name: host.namespace(first.pid, name) for name in FILES.values()}
    for found in ({name: host.namespace(second.pid, name) for name in theirs}, second.facts().namespaces):
        shared = {name for name in theirs if found[name] == theirs[name] != host.namespace("self", name)}
        assert shared == expected


@pytest.mark.root
def test_a_mount_namespace_can_be_joined(runtime, bundle, workspace):
    holder = workspace.holder("unshare", "--mount")
    facts = runtime.facts(bundle.namespace("mount", f"/proc/{holder}/ns/mnt"))
    assert facts.namespaces["mnt"] == host.namespace(holder, "mnt")


@pytest.mark.root
def test_a_namespace_can_be_joined_through_a_bind_mount(runtime, bundle, workspace):
    holder, file = workspace.holder("unshare", "--net"), workspace.directory(net="") / "net"
    workspace.mount(file, "--bind", f"/proc/{holder}/ns/net")
    assert runtime.facts(bundle.namespace("network", file)).namespaces["net"] == host.namespace(holder, "net")


@pytest.mark.parametrize("path", ["/missing", "/proc/self/ns/ipc", "/dev/null"])
def test_a_path_that_is_no_such_namespace(runtime, bundle, path):
    assert "namespace" in runtime.refusal(bundle.namespace("network", path))


def test_loopback_is_up_in_a_new_network(runtime, bundle):
    container = runtime.start(bundle.command("probe", "listen", "8000"))
    assert container.exec("probe", "connect", "127.0.0.1", "8000").ok() == "OK\n"


def test_the_cgroup_namespace_starts_at_the_containers_cgroup(runtime, bundle, inside):
    assert {line.split(":")[2] for line in inside.facts(runtime, bundle).cgroup.splitlines()} == {"/"}


def test_host_and_domain_names(runtime, bundle):
    before = os.uname().nodename
    bundle.config.update(hostname="inner", domainname="example.com")
    facts = runtime.facts(bundle)
    assert (facts.hostname, facts.domainname, os.uname().nodename) == ("inner", "example.com", before)


@pytest.mark.root
def test_id_maps_of_several_lines(runtime, bundle, workspace):
    uids = [(0, 100000, 1), (1, 200000, 999), (1000, 5000, 1), (1001, 300000, 64535)]
    gids = [(0, 100000, 10), (10, 400000, 1000)]
    shared = workspace.directory()
    shared.chmod(0o777)
    bundle.user_namespace().map_ids(uids, gids).bind(shared, "/shared")
    bundle.process["user"] = {"uid": 1000, "gid": 11}
    lines = runtime.run(bundle.shell("touch /shared/file; cat /proc/self/uid_map /proc/self/gid_map")).ok()
    assert [tuple(map(int, line.split())) for line in lines.splitlines()] == uids + gids
    assert (shared / "file").stat()[4:6] == (5000, 400001)


def test_a_user_outside_the_map_is_refused(runtime, bundle):
    bundle.user_namespace().process["user"]["uid"] = 4000000
    runtime.refusal(bundle)


def test_time_offsets(runtime, bundle, inside):
    day = 86400
    bundle.namespace("time").linux["timeOffsets"] = {"monotonic": {"secs": 10 * day, "nanosecs": 5},
                                                     "boottime": {"secs": 20 * day}}
    facts = inside.facts(runtime, bundle)
    assert round((facts.monotonic - time.monotonic()) / day) == 10
    assert round((facts.boottime - time.clock_gettime(time.CLOCK_BOOTTIME)) / day) == 20


def test_sysctls_are_set_in_the_container_only(runtime, bundle):
    sysctls = {"net.ipv4.ip_default_ttl": "33", "net/ipv4/tcp_syn_retries": "3", "kernel.msgmax": "4096",
               "net.ipv4.ip_local_port_range": "2000\t3000", "fs.mqueue.msg_max": "7"}
    files = [Path("/proc/sys", key.replace(".", "/")) for key in sysctls]
    before = [file.read_text() for file in files]
    bundle.linux["sysctl"] = sysctls
    assert runtime.run(bundle.command("cat", *files)).ok().splitlines() == list(sysctls.values())
    assert [file.read_text() for file in files] == before


@pytest.mark.parametrize("key, shared", [("vm.swappiness", None), ("net.ipv4.ip_default_ttl", "network"),
                                         ("kernel.msgmax", "ipc")])
def test_a_sysctl_of_the_hosts_is_refused(runtime, bundle, key, shared):
    # With the present value, a runtime that got this wrong would still change nothing.
    bundle.linux["sysctl"] = {key: Path("/proc/sys", key.replace(".", "/")).read_text().strip()}
    assert key in runtime.refusal(bundle.without_namespace(shared))


def test_a_sysctl_that_the_kernel_lacks(runtime, bundle):
    bundle.linux["sysctl"] = {"net.ipv4.no_such_thing": "1"}
    assert "no_such_thing" in runtime.refusal(bundle)


@pytest.mark.root
def test_net_devices_move_in_with_their_addresses(runtime, bundle, workspace):
    outer = workspace.holder("unshare", "--net")
    ip(outer, "link add left type veth peer name right", "address add 192.0.2.7/24 dev left")
    bundle.linux["netDevices"] = {"left": {"name": "eth7"}, "right": {}}
    container = runtime.under("nsenter", f"--net=/proc/{outer}/ns/net").start(bundle)
    assert {"eth7", "right"} <= set(container.facts().interfaces)
    assert "192.0.2.7/24" in container.shell("ip -o -4 address show eth7")
    assert ",UP" in container.shell("ip link show eth7")
    assert "left" not in ip(outer, "link show")


@pytest.mark.root
def test_a_missing_net_device(runtime, bundle):
    bundle.linux["netDevices"] = {"nosuchlink": {}}
    assert "nosuchlink" in runtime.refusal(bundle)
