"""Containers that an earlier release has started, handled by this one."""
import dataclasses
import json
import os
import signal
from pathlib import Path

import pytest

from support import Facts, cgroups, wait_for
from support.network import PORT, SERVER, Network
from support.sandbox import PROBE, Sandbox, denials, events, limit, syscall
from support.system import children, is_alive

RELEASES = [Path(line) for line in os.environ["AGENTBOX_TEST_RELEASES"].splitlines()]


@pytest.fixture(params=RELEASES, ids=lambda binary: binary.parent.name)
def old(hardened, request):
    return hardened.using(binary=request.param)


def upgraded(container, runtime):
    return dataclasses.replace(container, runtime=runtime)


def check_exec_update_and_pause(container):
    runtime = container.runtime
    facts = container.facts()
    assert (set(facts.capabilities.values()), facts.status["Seccomp"]) == ({0}, "2")
    assert facts.raw["interfaces"] == ["lo"]
    assert container.shell("probe syscalls bpf; probe open c /new") == "EPERM\nEROFS\n"
    runtime("update", "--pids-limit", "55", container.id).ok()
    assert cgroups.limits(container.pid)["pids"] == 55
    config = json.loads(runtime("explain", "--config", container.id).ok())
    assert config["linux"]["resources"]["pids"] == {"limit": 55}
    for command, status in (("pause", "paused"), ("resume", "running")):
        runtime(command, container.id).ok()
        assert container.status == status


def test_one_that_was_created_but_not_started(old, hardened, bundle, workspace):
    marker = workspace.new_path("poststop")
    bundle.command("probe", "facts", "pause").hook("poststop", f"touch {marker}")
    container = upgraded(old.create(bundle), hardened)
    assert container.status == "created"
    container.start().expect("ready\n")
    assert Facts(container.out.splitlines()[0]).status["Seccomp"] == "2"
    check_exec_update_and_pause(container)
    hardened.force_delete(container.id).ok()
    assert not is_alive(container.pid) and marker.exists()


@pytest.mark.parametrize("started_by", ["old", "new"])
def test_one_with_a_monitor_and_a_gateway(old, hardened, bundle, workspace, started_by):
    network, log, before = Network(workspace), workspace.new_path("audit"), children()
    settings = {"allow-hosts": [f"{SERVER}:{PORT}"], "audit": str(log), "timeout": "1h"}
    created = old.with_settings(settings).create(bundle.shell("probe syscalls setns; exec probe pause"))
    container, beside = upgraded(created, hardened), children() - before - {created.pid}
    assert len(beside) == 2
    network.wire(container.pid)
    (created if started_by == "old" else container).start().expect("ready\n")
    assert container.exec("probe", "connect", SERVER, PORT).ok() == "OK\n"
    check_exec_update_and_pause(container)
    hardened.force_delete(container.id).ok()
    wait_for(lambda: not any(map(is_alive, beside)), "its helpers to end")
    [end] = events(log, "exit")
    # The first is init's. `probe facts` makes the second, and the last exec the third.
    assert denials(end["report"]) == {syscall("setns"): 1, syscall("keyctl"): 1, syscall("bpf"): 1}
    assert [each["name"] for each in end["report"]["connections"]] == [f"{SERVER}:{PORT}"]
    changes = ["update", "pause", "resume"]
    assert [entry["event"] for entry in events(log, *changes)] == changes


def test_the_new_start_sets_the_old_clock_going(old, hardened, bundle, workspace):
    log = workspace.new_path("audit")
    container = upgraded(old.with_settings({"timeout": "0.1s", "audit": str(log)}).create(bundle), hardened)
    assert container.start().wait() == -signal.SIGKILL
    [end] = wait_for(lambda: events(log, "exit"), "the exit event")
    assert denials(end["report"]) == {limit("timeout"): 1}


def test_a_new_container_shares_the_network_of_an_old_one(old, hardened, bundle, new_bundle):
    first = old.start(bundle.command("probe", "listen", "8080"))
    second = new_bundle("probe", "connect", "127.0.0.1", "8080").join(first.pid, "network")
    assert hardened.run(second).ok() == "OK\n"


def test_a_new_container_joins_the_processes_of_an_old_one(old, hardened, bundle, new_bundle):
    first = old.start(bundle)
    assert json.loads(hardened("explain", "--json", first.id).ok())["profile"]["settings"]["userns"] == "host"
    second = new_bundle("kill", "-0", "1").join(first.pid, "network", "ipc", "pid")
    hardened.run(second).ok()
    assert '"userns"' in hardened.with_settings({"userns": "private"}).refusal(second)


def test_a_sandbox_that_is_running(old, hardened):
    sandbox = Sandbox(old)
    call, name = sandbox.start("--json", "cat /tmp/note")
    assert Sandbox(hardened).spawn("echo", "beside it").wait().ok() == "beside it\n"
    hardened("exec", name, "sh", "-c", f"{PROBE} syscalls bpf >/tmp/note").ok()
    call.process.stdin.close()
    report = sandbox.report_of(call)
    assert (report["stdout"], denials(report)) == ("EPERM\n", {syscall("bpf"): 1})
