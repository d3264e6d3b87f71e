"""A box's limits, jobs and pauses, and what becomes of it when its processes die."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from support import host, wait_for
from support.box import Boxes, git
from support.sandbox import PROBE, SANITIZED, SPIN, denials, kill_monitor, limit, monitors, status
from support.system import is_alive

# Its processes leave their session, and one its parent too.
ESCAPES = "(setsid sleep 1001 &); setsid sleep 1002 & sleep 1003"


@pytest.fixture
def box(boxes):
    return boxes.new()


def sleepers(box):
    return sorted(line.split()[-1] for line in box.shell("pgrep -af '^sleep 100'; true").ok().splitlines())


def warnings(report):
    return [warning["kind"] for warning in report["warnings"]]


def jobs(box):
    return {job["id"]: job for job in json.loads(box("jobs", "--json").ok())["jobs"]}


def begin(box, script, *flags):
    """A command that has got as far as printing."""
    call = box.spawn("exec", *flags, "sh", "-c", f": >/tmp/begun; {script}")
    box.shell("while [ ! -e /tmp/begun ]; do sleep .01; done; rm /tmp/begun").ok()
    return call


def init_pid(box):
    return json.loads(box.boxes.runtime("state", box.boxes.listed()[box.name]["container"]).ok())["pid"]


def test_a_time_limit_kills_all_that_the_command_started_and_nothing_else(box):
    box.shell("sleep 1000 &").ok()
    report = box.report(ESCAPES, "--timeout", "300ms")
    assert (report["exit_code"], report["error_type"]) == (124, "TIMEOUT")
    assert denials(report) == {limit("timeout"): 1}
    assert (warnings(report), sleepers(box)) == ([], ["1000"])


def test_the_profiles_time_limit_is_each_commands_default(boxes):
    box = boxes.new("--timeout", "200ms")
    assert box.shell("sleep 1000").code == 124
    assert box.shell("sleep .4; echo done", "--timeout", "none").ok() == "done\n"


def test_processes_that_cannot_be_found_restart_the_box(boxes):
    """The mark is above the limit that this caller has."""
    box = Boxes(boxes.runtime.under("prlimit", "--locks=10"), boxes.data).new()
    box.shell("echo kept >/tmp/file; sleep 1000 &").ok()
    report = box.report("sleep 1002", "--timeout", "100ms")
    assert (report["error_type"], warnings(report)) == ("TIMEOUT", ["box-restarted"])
    assert (sleepers(box), box.shell("cat /tmp/file").ok()) == ([], "kept\n")


@pytest.mark.cgroups
def test_cpu_time_is_the_commands_own(box):
    box("exec", "-d", "sh", "-c", SPIN).ok()
    assert box.report("sleep .6", "--cpu-time", "300ms")["success"]
    report = box.report(f"sh -c '{SPIN}' & wait", "--cpu-time", "300ms")
    assert report["error_type"] == "CPU_TIME" and report["usage"]["cpu_seconds"] >= 0.3
    assert jobs(box)[1]["status"] == "running"


@pytest.mark.skipif(host.CGROUPS, reason="needs a user without cgroups")
@pytest.mark.parametrize("flag", ["--memory=1g", "--cpu-time=1s"])
def test_without_cgroups_a_limit_that_needs_them_is_refused(boxes, hardened, flag):
    assert boxes("new", flag).error() == hardened("sandbox", flag, "true").error()


@pytest.mark.cgroups
def test_runaway_memory_spares_the_box(boxes):
    box = boxes.new("--memory", "64m")
    box.shell("sleep 1000 &").ok()
    assert box.report(f"exec {PROBE} eat 256")["error_type"] == "OUT_OF_MEMORY"
    assert (denials(box.report("true")), sleepers(box)) == ({}, ["1000"])


@pytest.mark.parametrize("script", [
    "kill -9 -1; kill -STOP -1; for signal in KILL STOP TERM INT HUP; do kill -$signal 1; done",
    "prlimit --pid 1 --nofile=0; prlimit --pid 1 --as=0; prlimit --pid 1 --nproc=0",
    "/bin/kill --queue 1 -TERM 1",
    "rm -rf /tmp/* /run/* /dev/shm/*",
])
def test_nothing_that_a_command_does_ends_the_box(box, script):
    before = init_pid(box)
    box.shell(script)
    assert (box.shell("echo alive").ok(), init_pid(box)) == ("alive\n", before)


def test_a_command_cannot_change_its_mark_and_can_change_other_limits(box):
    result = box.shell("prlimit --locks=5 true; ulimit -n 100; prlimit -o HARD --nofile")
    assert result.out.split() == ["HARD", "100"] and "not permitted" in result.err


def test_a_box_starts_whatever_became_of_its_directory(boxes, workspace):
    box = boxes.new("-w", f"{workspace.directory()}:/work")
    box.shell("chmod 0 /work").ok()
    box("stop").ok()
    assert "cannot enter the working directory /work" in box.shell("true").error()
    box.shell("chmod 755 /work", "--cwd", "/").ok()
    box.shell("true").ok()


@pytest.mark.parametrize("how", ["SIGTERM", "lost state"])
def test_a_box_stops_with_its_session(box, how):
    box.shell("echo kept >/tmp/file").ok()
    [monitor] = monitors(box.name)
    if how == "SIGTERM":
        os.kill(monitor, signal.SIGTERM)
    else:
        shutil.rmtree(box.boxes.runtime.root)
    wait_for(lambda: not is_alive(monitor), "the monitor to end")
    box.boxes.workspace.wait_until_gone(box.name)
    assert box.shell("cat /tmp/file").ok() == "kept\n"


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_stop_does_not_wait_for_an_apply_that_the_box_holds_up(boxes, workspace):
    checkout = workspace.directory()
    git(checkout, "init")
    box = boxes.new("-w", checkout)
    box.shell("rm .git/HEAD; mkfifo .git/HEAD").ok()
    call = box.spawn("apply")
    wait_for(lambda: box("exec", "pgrep", "git").out, "git to hang")
    box("stop").ok()
    assert call.wait().code == 125


def test_a_box_that_is_full_of_processes_says_so_and_can_be_emptied(boxes):
    box = boxes.new("--pids", "20")
    bomb = "import os, time\nwhile 1:\n try: os.fork() or time.sleep(999)\n except OSError: time.sleep(.01)"
    box("exec", "-d", "python3", "-c", bomb).ok()
    wait_for(lambda: '"pids"' in box("exec", "true").err, "the box to fill")
    box("kill", 1).ok()
    box.shell("true").ok()


def test_a_command_dies_with_its_client(box):
    call = begin(box, ESCAPES)
    wait_for(lambda: len(sleepers(box)) == 3, "the command's processes")
    call.process.kill()
    call.wait()
    wait_for(lambda: sleepers(box) == [], "the command to be killed")


def test_signals_reach_the_command(box):
    call = box.spawn("exec", PROBE, "pause")
    call.expect("ready\n")
    call.process.send_signal(signal.SIGTERM)
    assert len(call.wait().out.splitlines()) == 2


def test_a_job_from_start_to_end(box):
    assert box.shell("echo out; echo err >&2; while [ ! -e /tmp/go ]; do sleep .01; done; echo last; exit 3",
                     "-d").ok() == "1\n"
    follower = box.spawn("logs", 1, "--follow")
    follower.expect("out\nerr\n")
    assert jobs(box)[1]["status"] == "running"
    box.shell(": >/tmp/go").ok()
    assert follower.wait().ok() == "out\nerr\nlast\n"
    box("stop").ok()
    assert (jobs(box)[1]["report"]["exit_code"], box("logs", 1).ok()) == (3, "out\nerr\nlast\n")
    assert "the box has no job 2" in box("logs", 2).error()


@pytest.mark.parametrize("script", [ESCAPES, f"({ESCAPES}) &"])
def test_kill_ends_all_of_a_job(box, script):
    box.shell(script, "-d").ok()
    box("exec", "-d", "sleep", "1000").ok()
    wait_for(lambda: len(sleepers(box)) == 4, "the job's processes")
    box("kill", 1).ok()
    assert (sleepers(box), jobs(box)[1]["status"]) == (["1000"], "ended")


def test_a_job_keeps_only_the_end_of_its_output(box):
    box.shell("head -c 8000000 /dev/zero; seq 1000", "-d", "--max-output", "64k").ok()
    wait_for(lambda: jobs(box)[1]["status"] == "ended", "the job to end")
    result = box("logs", 1)
    assert len(result.out) == 65536 and result.out.endswith("999\n1000\n") and "left out" in result.err
    assert (box.boxes.data / "boxes" / box.name / "jobs/1/output").stat().st_blocks * 512 < 256 << 10


@pytest.mark.skipif(SANITIZED or host.GUEST, reason="needs a plain build on a quick machine")
def test_the_monitor_and_the_list_of_jobs_do_not_grow(box):
    def work():
        for _ in range(40):
            box("exec", "-d", PROBE, "syscalls", "keyctl,9999").ok()
            box("exec", PROBE, "syscalls", "bpf").ok()
        wait_for(lambda: all(job["status"] == "ended" for job in jobs(box).values()), "the jobs to end")
        [pid] = monitors(box.name)
        return status(pid)["VmData"], len(jobs(box))

    assert work() == work()


def test_pause_stops_processes_and_kill_still_works(box):
    box.shell("while :; do echo tick; sleep .01; done", "-d").ok()
    box("exec", "-d", "sleep", "1000").ok()
    wait_for(lambda: box("logs", 1).out, "the first tick")
    box("pause").ok()
    assert box.status == "paused" and f"agentbox box resume {box.name}" in box.shell("true").error()
    box("kill", 2).ok()
    box("pause").ok()
    before = box("logs", 1).ok()
    subprocess.run(["sleep", ".2"])
    assert (box("logs", 1).ok(), jobs(box)[2]["status"], box.status) == (before, "ended", "paused")
    box("resume").ok()
    wait_for(lambda: box("logs", 1).out != before, "the next tick")


@pytest.mark.parametrize("command", ["stop", "rm"])
def test_a_paused_box_can_be_ended(box, command):
    call = begin(box, "sleep 1000", "--json")
    box("pause").ok()
    box(command).ok()
    report = json.loads(call.wait().out)
    assert (report["exit_code"], warnings(report), monitors(box.name)) == (137, ["box-stopped"], [])


@pytest.mark.parametrize("victim, paused", [("init", False), ("monitor", False), ("monitor", True)])
def test_after_a_crash_the_files_are_whole_and_the_next_command_works(box, victim, paused):
    box.shell("echo kept >/tmp/file; sleep 1000", "-d").ok()
    call = begin(box, "until [ -s /tmp/file ]; do sleep .01; done; echo ready; sleep 1001")
    call.expect("ready")
    if paused:
        box("pause").ok()
    if victim == "init":
        os.kill(init_pid(box), signal.SIGKILL)
    else:
        kill_monitor(box.name)
    assert call.wait().code == (137 if victim == "init" else 125)
    assert (box.shell("cat /tmp/file").ok(), sleepers(box), jobs(box)[1]["status"]) == ("kept\n", [], "ended")


def test_a_box_past_its_disk_limit_is_stopped_if_its_init_does_not_answer(boxes):
    box = boxes.new("--disk", "2m")
    box.shell(": >/tmp/big").ok()
    container = boxes.listed()[box.name]["container"]
    init = json.loads(boxes.runtime("state", container).ok())["pid"]
    [big] = boxes.data.rglob("big")
    os.kill(init, signal.SIGSTOP)

    def grows_no_more():
        with big.open("ab") as file:
            file.write(bytes(200000))
        return not is_alive(init)
    wait_for(grows_no_more, "the box to be stopped")


def test_the_writer_is_killed_past_the_disk_limit_and_deleting_works(boxes):
    box = boxes.new("--disk", "2m")
    box.shell("sleep 1000 &").ok()
    report = box.report("while head -c 100000 /dev/zero >>/tmp/big; do sleep .01; done")
    assert (report["exit_code"], denials(report), warnings(report)) == (137, {limit("disk"): 1}, ["disk"])
    assert '"disk" limit' in box("snapshot").error()
    assert box.report("rm /tmp/big")["success"]
    wait_for(lambda: not warnings(box.report("true")), "the box to be measured again")
    assert sleepers(box) == ["1000"]
