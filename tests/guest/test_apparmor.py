"""An ordinary user's sandbox where AppArmor restricts user namespaces.

Only Ubuntu's kernels have that restriction, so two things stand in for it. The user's programs run under a
profile that allows everything but user namespaces, and that gives way to a program's own profile, as being
unconfined does. And their /proc/sys/kernel has Ubuntu's setting.
"""
import fcntl
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from guest import call, fetches, output
from support import host
from support.system import wait_for

HELPERS = host.helper_directory()
SETUP = HELPERS / "apparmor-setup"
INSTALLED = Path("/etc/apparmor.d/agentbox-builder")
WORKLOAD = "agentbox-builder//&agentbox-workload (enforce)"
HELPER = "agentbox-builder//&agentbox-helper (enforce)"

STAND_IN = """
abi <abi/4.0>,
profile restricted-user flags=(attach_disconnected, mediate_deleted) {
  /{,**} rwlkm, /** pix, capability, network, unix, dbus, signal, ptrace, mqueue, io_uring,
  mount, umount, pivot_root,
}
"""
# The kernel lets a user namespace mount proc only while some mount of it is wholly visible.
ENTER = """
mount -t proc proc /mnt
mount -t tmpfs tmpfs /proc/sys/kernel
cp /mnt/sys/kernel/{cap_last_cap,overflowuid,overflowgid} /proc/sys/kernel/
echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
exec aa-exec -p "$0" setpriv --reuid dev --regid dev --init-groups \\
    env -C /tmp HOME=/home/dev XDG_RUNTIME_DIR=/run/user/1000 "$@"
"""
AS_USER = ("unshare", "--mount", "bash", "-ec", ENTER, "restricted-user")
SANDBOX = (*AS_USER, host.BINARY, "sandbox")


@pytest.fixture(scope="module", autouse=True)
def restriction():
    output(call("systemctl", "start", "user@1000.service"))
    output(call("apparmor_parser", "--replace", input=STAND_IN))
    assert "Permission denied" in call(*AS_USER, "unshare", "--user", "true").err
    yield
    output(call(SETUP, "--remove"))
    output(call("apparmor_parser", "--remove", input=STAND_IN))


@pytest.fixture
def loaded():
    if not INSTALLED.exists():
        output(call(SETUP))


def doctor():
    result = call(*AS_USER, host.BINARY, "doctor", "--json")
    return result.code, {check["name"]: check for check in json.loads(result.out)["checks"]}


def label(pid):
    return Path(f"/proc/{pid}/attr/apparmor/current").read_text().strip()


def test_the_advice_works_when_followed():
    output(call(SETUP, "--remove"))
    refused = call(*SANDBOX, "--", "true")
    code, checks = doctor()
    remedy = checks["user-namespaces"]["remedy"]
    assert (refused.code, code) == (125, 1) and "AppArmor" in refused.err and remedy in refused.err

    output(call(*shlex.split(remedy.removeprefix("as root, run: "))))
    code, checks = doctor()
    assert (code, checks["user-namespaces"]["status"], checks["sandbox"]["status"]) == (0, "ok", "ok")


def test_the_builder_has_the_profile(loaded):
    """Started by hand, it only complains. A full pipe holds it there."""
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with subprocess.Popen([HELPERS / "builder"], stderr=writer, user="dev") as builder:
        try:
            wait_for(lambda: label(builder.pid) == "agentbox-builder (enforce)", "the builder's label")
        finally:
            os.close(reader)
            os.close(writer)


def test_each_process_has_its_label(loaded):
    command = [*SANDBOX, "--allow-hosts", "example.com", "--", "sh", "-c", "echo ready; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sandbox:
        assert sandbox.stdout.readline() == "ready\n"
        # `sandbox` is a subreaper, and so the parent of them all.
        children = output(call("ps", "-o", "pid=,comm=", "--ppid", sandbox.pid)).splitlines()
        pids = {name: pid for pid, name in map(str.split, children)}
        [shell] = output(call("pgrep", "-P", pids["agentbox-init"])).split()
        labels = {**{name: label(pid) for name, pid in pids.items()}, "sh": label(shell)}
        sandbox.communicate("\n")
    assert labels == {"agentbox-init": WORKLOAD, "sh": WORKLOAD, "agentbox-monito": HELPER,
                      "agentbox-relay": HELPER}
    assert sandbox.returncode == 0


def test_the_workload_cannot_make_a_user_namespace(loaded):
    unfiltered = ("--seccomp", "engine", "--", "unshare", "--user", "true")
    output(call("setpriv", "--reuid", "dev", "--regid", "dev", "--init-groups", host.BINARY, "sandbox",
                *unfiltered))
    assert "Permission denied" in call(*SANDBOX, *unfiltered).err


def test_the_workload_gains_nothing_from_our_programs(loaded):
    """Each helper's path has a rule of its own. Here a shell is mounted at each."""
    paths = [HELPERS / name for name in ("builder", "monitor", "gateway")]
    script = "cat /proc/self/attr/apparmor/current; unshare --user true 2>&1 || true"
    lines = output(call(*SANDBOX, "--seccomp", "engine", *(f"--ro=/bin/dash:{path}" for path in paths), "--",
                        "sh", "-ec", "; ".join(f"{path} -c '{script}'" for path in paths))).splitlines()
    assert [("agentbox-workload" in line) for line in lines[::2]] == [True] * 3
    assert lines[1::2] == ["unshare: unshare failed: Permission denied"] * 3


def test_no_program_that_the_builder_runs_has_its_right(loaded):
    """A shell under the builder's profile stands for a builder that was led to run newuidmap or a hook."""
    as_builder = ("aa-exec", "-p", "agentbox-builder", "--", "sh", "-c")
    assert output(call(*as_builder, "cat /proc/self/attr/apparmor/current")).strip() == WORKLOAD
    assert "Permission denied" in call(*as_builder, "unshare --user true").err


def test_ordinary_work_runs(loaded, greeter):
    script = (f"{fetches(greeter, '192.0.2.2')}; cp /bin/true /tmp/own; /tmp/own; mknod /tmp/fifo p; "
              "python3 -c 'import multiprocessing; multiprocessing.Pool(1).map(abs, [1])'; "
              "sleep 99 & kill $!")
    # With no_new_privs, as in a hardened service. Only a caller that is really unconfined can gain a profile.
    unconfined = (*AS_USER[:-1], "unconfined")
    report = json.loads(call(*unconfined, "setpriv", "--no-new-privs", host.BINARY, "sandbox", "--json",
                             "--profile", "dev", "--rootfs", "ephemeral", "--allow-hosts",
                             f"192.0.2.2:{greeter}", "--", "sh", "-ec", script).out)
    assert (report["exit_code"], report["stdout"], report["stderr"]) == (0, "hello\n", ""), report


def test_a_box_works(loaded):
    script = """
        top=$(mktemp -d); trap 'rm -rf $top' EXIT; export AGENTBOX_DATA=$top/data
        mkdir $top/work; cd $top/work
        "$0" box new one -w . && "$0" box exec one -- sh -c 'cat /proc/self/attr/apparmor/current >label'
        "$0" box port one 80 >/dev/null && "$0" box fork one two && "$0" box apply two
        "$0" box rm one two && cat label"""
    result = call(*AS_USER, "sh", "-ec", script, host.BINARY)
    assert (result.code, result.out.splitlines()) == (0, ["one", "two", WORKLOAD]), result


def test_a_time_limit_holds(loaded):
    assert call(*SANDBOX, "--timeout", "1s", "--", "sleep", "999").code == 124


def test_a_capability_that_the_profile_denies_is_refused(loaded):
    [denied] = re.findall(r"deny capability (.*),", INSTALLED.read_text())
    for name in denied.split():
        result = call(*SANDBOX, "--capabilities", name, "--", "true")
        assert result.code == 125 and f"AppArmor keeps CAP_{name.upper()}" in result.err


def test_gvisor_is_refused(loaded):
    result = call(*SANDBOX, "--isolation", "gvisor", "--", "true")
    assert result.code == 125 and "run the sandbox as root" in result.err


def test_roots_sandbox_has_no_profile(loaded):
    assert output(call(host.BINARY, "sandbox", "--", "cat", "/proc/self/attr/apparmor/current")) == (
        "unconfined\n")


def test_docker_stops_a_container_by_its_signal(loaded, layer):
    output(call("docker", "import", layer, "apparmor-test"))
    script = "trap 'exit 7' TERM; cat /proc/self/attr/apparmor/current; sleep 999 & wait"
    name = output(call("docker", "run", "-d", "--runtime=agentbox", "--network=none", "apparmor-test", "sh",
                       "-c", script)).strip()
    try:
        wait_for(lambda: "docker-default (enforce)" in output(call("docker", "logs", name)), "the trap")
        assert 'Profile "agent"' in output(call(host.BINARY, "explain", name[:12]))
        output(call("docker", "stop", "-t", "120", name))
        assert output(call("docker", "wait", name)) == "7\n"
    finally:
        call("docker", "rm", "-f", name)
