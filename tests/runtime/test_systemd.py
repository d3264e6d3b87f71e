"""The systemd manager: the system's for root, and the user's for anyone else."""
import json

import pytest

from support import cgroups, host, wait_for
from support.cgroups import MIB, systemctl, unit_properties

pytestmark = [pytest.mark.systemd, pytest.mark.agentbox]
PROPERTY = "org.systemd.property."


def unit_of(bundle):
    return f"test-{bundle.id}.scope"


def loaded(word):
    return systemctl("list-units", "--all", "--plain", "--no-legend", f"*{word}*")


def test_a_delegated_scope_that_delete_removes(runtime, bundle):
    container = runtime.start(bundle)
    assert container.cgroup().name == unit_of(bundle)
    assert unit_properties(unit_of(bundle), "ActiveState", "Delegate", "Slice") == {
        "ActiveState": "active", "Delegate": "yes", "Slice": container.cgroup().parent.name}
    runtime.using(flags=())("delete", "--force", container.id).ok()  # engines leave the flag out
    assert loaded(bundle.id) == ""


@pytest.mark.parametrize("named", [True, False])
def test_it_is_chosen_without_the_flag(runtime, bundle, named):
    if not named:
        del bundle.linux["cgroupsPath"]
    unit = runtime.using(flags=()).create(bundle).cgroup().name
    assert unit.endswith(".scope") and unit in loaded(bundle.id)


def test_nested_slices_and_names_that_need_escaping(runtime, bundle):
    bundle.linux["cgroupsPath"] = f"outer-inner.slice:cpu.x:{bundle.id}+/ y"
    container = runtime.start(bundle)
    assert container.cgroup().parts[-3:] == (
        "outer.slice", "outer-inner.slice", rf"_cpu.x-{bundle.id}\x2b\x2f\x20y.scope")
    assert json.loads(runtime("ps", "--format", "json", container.id).ok()) == [container.pid]


def test_limits_and_updates_survive_a_reload(runtime, bundle):
    bundle.resources.update(
        pids={"limit": 20}, memory={"limit": 64 * MIB, "swap": 64 * MIB, "reservation": 8 * MIB},
        cpu={"quota": 20000, "period": 50000, "shares": 512}, unified={"memory.oom.group": "1"})
    files = ["cpu.weight", "memory.oom.group", "memory.high", "memory.low"]
    if host.ROOT:
        bundle.resources["cpu"]["cpus"] = "0"
        bundle.resources["blockIO"] = {
            "weight": 500, "throttleReadBpsDevice": [{**cgroups.whole_disk(), "rate": 90 * MIB}]}
        files += ["cpuset.cpus", "io.max"]
    container = runtime.start(bundle)
    changes = {"pids": {"limit": 31}, "cpu": {"quota": 30000}, "unified": {"memory.high": str(48 * MIB)}}
    runtime.using(flags=())("update", "--resources", "-", container.id, input=json.dumps(changes)).ok()
    weights = [path.name for path in container.cgroup().glob("io*.weight")]
    files += ["io.bfq.weight"] if "io.bfq.weight" in weights else weights
    before = {file: cgroups.read(container.pid, file) for file in files}
    assert [*before.values()][:4] == ["59", "1", str(48 * MIB), str(8 * MIB)]

    cgroups.reload_and_reapply(unit_of(bundle))
    assert {file: cgroups.read(container.pid, file) for file in files} == before
    assert cgroups.limits(container.pid) == {"pids": 31, "memory": 64 * MIB, "swap": 64 * MIB,
                                             "quota": 30000, "period": 50000}
    if host.ROOT:
        assert unit_properties(unit_of(bundle), "DevicePolicy") == {"DevicePolicy": "strict"}
        script = "mknod /dev/spare c 60 1; probe open w /dev/spare /dev/null /dev/ptmx"
        assert container.shell(script).split() == ["EPERM", "OK", "OK"]


def test_annotations_set_properties(runtime, bundle):
    runtime.create(bundle.annotate({
        PROPERTY + "TimeoutStopSec": "42", PROPERTY + "DefaultDependencies": "true",
        PROPERTY + "After": "['other.service']", PROPERTY + "MemoryHigh": "uint64 1073741824"}))
    found = unit_properties(unit_of(bundle), "TimeoutStopUSec", "DefaultDependencies", "After", "MemoryHigh")
    assert "other.service" in found.pop("After").split()
    assert found == {"TimeoutStopUSec": "42s", "DefaultDependencies": "yes", "MemoryHigh": "1073741824"}


@pytest.mark.parametrize("name, value, words", [
    ("TimeoutStopUSec", "soon", "GVariant"), ("NoSuchThing", "true", "NoSuchThing"),
    ("Requires", "['absent.service']", "absent.service")])
def test_a_bad_property_leaves_no_unit(runtime, bundle, name, value, words):
    assert words in runtime.refusal(bundle.annotate({PROPERTY + name: value}))
    assert loaded(bundle.id) == ""


@pytest.mark.parametrize("path, words", [("/plain", "slice:prefix:name"), ("system:a:b", "invalid slice")])
def test_a_malformed_path(runtime, bundle, path, words):
    bundle.linux["cgroupsPath"] = path
    assert words in runtime.refusal(bundle)


@pytest.mark.parametrize("reused", [True, False])
def test_a_failed_unit_is_cleared(runtime, bundle, new_bundle, reused):
    bundle.resources.update(memory={"limit": 32 * MIB, "swap": 32 * MIB}, unified={"memory.oom.group": "1"})
    first = runtime.start(bundle)
    # The scope fails only if systemd sees the kill before it sees the scope empty.
    (first.cgroup() / "memory.oom.group").write_text("0")
    first.exec("probe", "eat", 64)
    wait_for(lambda: "failed" in loaded(bundle.id), "the unit to fail")
    if reused:
        successor = new_bundle()
        successor.linux["cgroupsPath"] = bundle.linux["cgroupsPath"]
        second = runtime.start(successor)
        first.delete()
        assert second.status == "running"
    else:
        first.delete()
        assert loaded(bundle.id) == ""


def test_someone_elses_unit_is_left_running(runtime, bundle, workspace):
    manager = [] if host.ROOT else ["--user"]
    pid = workspace.holder("systemd-run", *manager, "--quiet", "--scope", "--slice=other", "--unit",
                           unit_of(bundle), "--property=Delegate=yes")
    assert "exists already" in runtime.try_create(bundle).error()
    assert host.cgroup_directory(pid, "pids").name == unit_of(bundle)
    assert unit_properties(unit_of(bundle), "ActiveState") == {"ActiveState": "active"}


@pytest.mark.root
def test_a_writable_cgroup_belongs_to_the_containers_user(runtime, bundle):
    bundle.user_namespace().config["mounts"][-1]["options"].remove("ro")
    directory = runtime.create(bundle).cgroup()
    owners = [(directory / file).stat().st_uid for file in (".", "cgroup.procs", "pids.max")]
    assert owners == [100000, 100000, 0]


@pytest.mark.root
def test_the_bus_daemon_serves_when_the_private_socket_does_not(runtime, bundle):
    hidden = runtime.under("unshare", "--mount").in_shell(
        'mount --bind /dev/null /run/systemd/private && exec "$@"')
    assert unit_of(bundle) in hidden.run(
        bundle.without_namespace("cgroup").command("cat", "/proc/self/cgroup")).ok()


@pytest.mark.rootless
def test_a_missing_manager(runtime, bundle, workspace):
    assert "enable-linger" in runtime.refusal(bundle, env={"XDG_RUNTIME_DIR": str(workspace.directory())})


@pytest.mark.rootless
def test_a_controller_that_is_not_delegated(runtime, bundle):
    manager = systemctl("show", "--value", "--property=ControlGroup").strip()
    if "cpuset" in (host.CGROUP_ROOT / manager[1:] / "cgroup.controllers").read_text():
        pytest.skip("needs a user without the cpuset controller")
    bundle.resources["cpu"] = {"cpus": "0"}
    message = runtime.refusal(bundle)
    assert "cpuset controller is not delegated" in message and "Delegate=" in message


@pytest.mark.root
@pytest.mark.parametrize("resources, expected", [
    ({"hugepageLimits": [{"pageSize": "2MB", "limit": 4 * MIB}]}, 4 * MIB),
    ({"unified": {"hugetlb.2MB.max": str(4 * MIB)}}, 4 * MIB), ({}, None)], ids=["field", "unified", "none"])
def test_controllers_that_systemd_does_not_know_are_enabled(runtime, bundle, resources, expected):
    systemctl("stop", "fresh.slice")  # so that it has nothing from an earlier container
    bundle.linux["cgroupsPath"] = f"fresh.slice:test:{bundle.id}"
    bundle.resources.update(resources)
    cgroup = runtime.start(bundle).cgroup()
    own, hosts = ((each / "cgroup.controllers").read_text() for each in (cgroup, cgroup.parents[1]))
    assert own == hosts
    assert expected is None or (cgroup / "hugetlb.2MB.max").read_text() == f"{expected}\n"
