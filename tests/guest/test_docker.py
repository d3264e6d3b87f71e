"""Docker, with the systemd driver and AppArmor, set up by `agentbox install docker`."""
import json
from pathlib import Path

import pytest

from guest import HOST_ADDRESS, GuestEngine, assert_hardened, call, create_profile, output, checks
from support import cgroups, flows, host, wait_for
from support.cgroups import MIB, systemctl, unit_properties
from support.sandbox import events

RUN = ("run", "--runtime=agentbox")


class Docker(GuestEngine):
    outside, client = HOST_ADDRESS, ["docker"]

    def add_profile(self, name, settings):
        assert "systemctl reload docker" in output(call(*create_profile(name, settings)))
        systemctl("reload", "docker")
        wait_for(lambda: f"agentbox-{name}" in self.output("info", "--format={{.Runtimes}}"), "the reload")
        return f"agentbox-{name}"


docker = Docker()


def inspect(container):
    return json.loads(output(docker("inspect", container)))[0]


@pytest.fixture(scope="module", autouse=True)
def dockerd(layer):
    systemctl("start", "docker.service")
    output(docker("import", "--change", "ENV PATH=/bin", layer, "busybox"))
    yield
    if left := output(docker("ps", "--all", "--quiet")).split():
        output(docker("rm", "--force", *left))
    units = systemctl("list-units", "--all", "--plain", "--no-legend", "docker-*.scope")
    systemctl("stop", "docker.socket", "docker.service")
    assert units == "", "a unit was left behind"


@pytest.fixture(scope="module")
def container():
    return inspect(output(docker(*RUN, "--detach", "--memory=128m", "--cpus=0.9", "busybox", "probe",
                                 "pause")).strip())


def test_install_registered_each_hardened_profile():
    info = json.loads(output(docker("info", "--format={{json .}}")))
    assert {"agentbox", "agentbox-strict", "agentbox-dev", "agentbox-service"} <= set(info["Runtimes"])
    assert "runc" in info["Runtimes"]
    assert (info["CgroupDriver"], info["CgroupVersion"]) == ("systemd", "2")


def test_a_running_daemon_takes_a_new_profile_on_the_reload_that_install_prints():
    Path("/etc/agentbox/profiles/late.json").write_text('{"pids": 99}')
    assert "systemctl reload docker" in output(call("agentbox", "install", "docker"))
    systemctl("reload", "docker")
    wait_for(lambda: "agentbox-late" in output(docker("info")), "the reload")
    assert docker("run", "--rm", "--runtime=agentbox-late", "busybox", "cat",
                  "/sys/fs/cgroup/pids.max").ok() == "99\n"


def test_hardened_with_no_flags(port):
    assert docker("run", "--rm", "busybox", "probe", "connect", HOST_ADDRESS, port).ok() == "OK\n"
    assert_hardened(docker(*RUN, "--rm", "busybox", "sh", "-c", checks(HOST_ADDRESS, port)).ok())


def test_exec_is_hardened_too(container, port):
    assert_hardened(docker("exec", container["Id"], "sh", "-c", checks(HOST_ADDRESS, port)).ok())


def test_this_kernel_cannot_map_the_root_so_it_has_the_hosts_ids(container):
    assert Path(f"/proc/{container['State']['Pid']}/uid_map").read_text().split() == ["0", "0", "4294967295"]
    explained = " ".join(output(call("agentbox", "explain", container["Id"])).split())
    assert "the kernel cannot id-map the root" in explained
    refused = docker("run", "--rm", f"--runtime={docker.add_profile('private', {'userns': 'private'})}",
                     "busybox", "true")
    assert refused.code == 125 and 'set "userns" to "auto"' in refused.err


def test_apparmor_confines_init_and_exec(container):
    labels = docker("exec", container["Id"], "cat", "/proc/1/attr/current", "/proc/self/attr/current").ok()
    assert labels == 2 * "docker-default (enforce)\n"


def test_explain_finds_a_container_by_its_short_id(container):
    explanation = json.loads(call("agentbox", "explain", "--json", container["Id"][:12]).ok())
    assert explanation["profile"]["name"] == "agent"
    assert "rootfs" in [change["setting"] for change in explanation["changes"]]


def test_limits_survive_a_reload_after_an_update(container):
    pid, unit = container["State"]["Pid"], f"docker-{container['Id']}.scope"
    expected = {"pids": 1024, "memory": 128 * MIB, "swap": 256 * MIB, "quota": 90000, "period": 100000}
    assert cgroups.limits(pid) == expected
    output(docker("update", "--pids-limit=77", "--memory=96m", "--memory-swap=96m", container["Id"]))
    cgroups.reload_and_reapply(unit)
    assert cgroups.limits(pid) == {**expected, "pids": 77, "memory": 96 * MIB, "swap": 96 * MIB}
    assert unit_properties(unit, "Delegate", "DevicePolicy", "TasksMax") == {
        "Delegate": "yes", "DevicePolicy": "strict", "TasksMax": "77"}
    output(docker("update", "--pids-limit=1024", container["Id"]))


def test_pause_top_and_stop(container):
    name, pid = container["Id"], container["State"]["Pid"]
    output(docker("pause", name))
    assert "frozen 1" in cgroups.read(pid, "cgroup.events")
    output(docker("unpause", name))
    assert str(pid) in output(docker("top", name)).split()
    output(docker("stop", "--time=120", name))
    assert inspect(name)["State"]["ExitCode"] == 0
    wait_for(lambda: unit_properties(f"docker-{name}.scope", "LoadState") == {"LoadState": "not-found"})


def test_the_strict_profile():
    script = "id -u; cd /sys/fs/cgroup; cat pids.max memory.max cpu.max"
    assert docker("run", "--rm", "--runtime=agentbox-strict", "busybox", "sh", "-c", script).ok().split() == [
        "65534", "128", str(512 * MIB), "100000", "100000"]


def test_an_annotation_tightens_a_setting():
    assert docker(*RUN, "--rm", "--annotation", "agentbox.pids=64", "busybox", "cat",
                  "/sys/fs/cgroup/pids.max").ok() == "64\n"


def test_privileged_is_refused():
    refused = docker(*RUN, "--rm", "--privileged", "busybox", "true")
    assert refused.code == 125 and 'profile "agent" refuses' in refused.err


def test_a_time_limit_holds_where_apparmor_denies_our_signals(session_directory):
    """docker-default takes signals only from unconfined processes and from the runtimes that it knows."""
    directory, log = session_directory / "confined", session_directory / "confined.log"
    directory.mkdir()
    binary = host.copy_runtime(directory)
    rules = directory / "apparmor"
    rules.write_text(f"profile agentbox-test {binary} flags=(unconfined) {{\n}}\n")
    profile = directory / "profile.json"
    profile.write_text(json.dumps({"timeout": "3s", "audit": str(log)}))
    daemon = Path("/etc/docker/daemon.json")
    settings = json.loads(daemon.read_text())
    settings["runtimes"]["confined"] = {"path": str(binary), "runtimeArgs": [f"--profile={profile}"]}
    daemon.write_text(json.dumps(settings))
    output(call("apparmor_parser", "--replace", rules))
    try:
        systemctl("reload", "docker")
        wait_for(lambda: "confined" in output(docker("info")), "the reload")
        assert docker("run", "--rm", "--runtime=confined", "busybox", "sleep", "1000").code == 137
    finally:
        output(call("apparmor_parser", "--remove", rules))
    [end] = events(log, "exit")
    assert (end["report"]["error_type"], end["report"]["warnings"]) == ("TIMEOUT", [])
    assert any('operation="signal"' in line and 'peer="agentbox-test"' in line
               for line in output(call("journalctl", "--quiet", "--output=cat")).splitlines())


def test_a_coding_benchmark_sees_what_it_does_under_runc(directory, greeter):
    flows.benchmark(docker, directory, greeter)


def test_init_stops_a_service_that_dropped_to_its_user():
    flows.init_stops_a_service(docker)


def test_nginx_redis_and_postgres(greeter):
    flows.services(docker, greeter, "postgres-initialized")


def test_an_application_reaches_its_database(greeter):
    flows.application_and_database(docker, greeter, "postgres-initialized")


def test_apt_pip_and_npm_install_from_one_mirror(directory, greeter):
    flows.install_packages(docker, directory, greeter, "installer")


@pytest.mark.parametrize("rootfs, place", flows.COPY_SAMPLE.items(), ids=flows.COPY_SAMPLE)
def test_cp_works_both_ways(directory, rootfs, place):
    flows.copy_both_ways(docker, directory, rootfs, {"rootfs": rootfs}, place)


@pytest.mark.parametrize("user", ["0:0", "1000:1000"])
def test_a_sandbox_says_what_the_outer_container_needs(directory, user):
    flows.sandbox_in_a_container(docker, directory, "runc", user)
