"""Many containers, many lifecycles, commands that race, and work that grows no faster than the input."""
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from stress import INSTRUMENTED, LONG
from stress.tracing import Trace
from support import host, wait_for
from support.runtime import reap
from support.sandbox import PROBE, Sandbox, events
from support.system import children, is_alive

pytestmark = [pytest.mark.agentbox]

ALIVE, LIFECYCLES, RACES = (1000, 10000, 200) if LONG else (20, 48, 5)
PARALLEL = 16
DECIDE = host.BINARY.parent / "tests/stress/decide"


def shared(bundle):
    """The path of a bundle that serves any number of containers, each in a cgroup named after its id."""
    bundle.linux.pop("cgroupsPath", None)
    return bundle.save()


def in_parallel(function, items):
    with ThreadPoolExecutor(PARALLEL) as pool:
        return list(pool.map(function, items))


def launch(runtime, path, name):
    """Init's pid, and the call that has its output."""
    pid_file = runtime.workspace.new_path("pid")
    creation = runtime.spawn("create", "--bundle", path, "--pid-file", pid_file, name)
    creation.wait().ok()
    runtime("start", name).ok()
    return int(pid_file.read_text()), creation


def statuses(runtime):
    return {state["id"]: state["status"] for state in json.loads(runtime("list", "--format", "json").ok())}


def test_many_containers_alive_at_once(hardened, bundle, workspace):
    path, names = shared(bundle), [workspace.new_id() for _ in range(ALIVE)]
    launched = in_parallel(lambda name: launch(hardened, path, name), names)
    for _, creation in launched:
        creation.expect("ready\n")
    assert statuses(hardened) == dict.fromkeys(names, "running")
    assert len({host.namespace(pid, "net") for pid, _ in launched}) == ALIVE
    assert in_parallel(lambda name: hardened("exec", name, "echo", name).ok().strip(), names) == names
    in_parallel(lambda name: hardened("delete", "--force", name).ok(), names)
    assert not any(is_alive(pid) for pid, _ in launched)
    assert statuses(hardened) == {}


def test_many_lifecycles_in_parallel(hardened, bundle, workspace):
    path = shared(bundle.shell("echo ran >/tmp/file; cat /tmp/file; exit 7"))

    def live(number):
        name = workspace.new_id()
        if number % 2:
            result = hardened("run", "--bundle", path, name)
            return result.code, result.out + result.err
        pid, creation = launch(hardened, path, name)
        code = reap(pid)
        hardened("delete", name).ok()
        return code, creation.out + creation.err

    assert set(in_parallel(live, range(LIFECYCLES))) == {(7, "ran\n")}
    assert list(hardened.root.iterdir()) == []


def test_many_sandboxes_alive_at_once(hardened, workspace):
    sandbox, count = Sandbox(hardened), ALIVE // 4
    calls = in_parallel(lambda _: sandbox.spawn("--timeout=1h", "--allow-hosts=example.com", PROBE, "pause"),
                        range(count))
    for call in calls:
        call.expect("ready\n")
    assert list(statuses(hardened).values()) == ["running"] * count
    for call in calls:
        call.process.terminate()
    assert {call.wait().ok() for call in calls} == {"ready\nsignal 15\n"}
    assert list(hardened.root.iterdir()) == []


def test_many_sandboxes_in_parallel(hardened):
    """Each also looks for abandoned sandboxes, and must not take one that is just being made for that."""
    def live(number):
        gateway = ["--allow-hosts=example.com"] * (number % 4 == 0)
        result = Sandbox(hardened).spawn("--json", *gateway, "sh", "-c", f"echo {number}; exit 7").wait()
        report = json.loads(result.out)
        return result.code, result.err, report["stdout"] == f"{number}\n", len(report["warnings"])

    assert set(in_parallel(live, range(LIFECYCLES))) == {(7, "", True, 0)}
    assert list(hardened.root.iterdir()) == []


def test_many_execs_at_once_are_all_logged(hardened, bundle, workspace):
    log = workspace.new_path("audit")
    container = hardened.with_settings({"audit": str(log), "timeout": "1h"}).start(bundle)
    codes = in_parallel(lambda number: container.exec("sh", "-c", f"exit {number % 100}").code, range(ALIVE))
    wait_for(lambda: len(events(log, "exec-exit")) == ALIVE, "every end")
    assert sorted(entry["exit_code"] for entry in events(log, "exec-exit")) == sorted(codes)


def race(runtime, *commands):
    """Each result. Reaps meanwhile, as a shim does."""
    calls = [runtime.spawn(*command) for command in commands]
    pids = {call.process.pid for call in calls}

    def all_ended():
        runtime.workspace.reap(children() - pids)
        return not any(map(is_alive, pids))

    wait_for(all_ended, f"the race of {commands}")
    return [call.wait() for call in calls]


def remove(runtime, bundle):
    runtime.force_delete(bundle.id).ok()
    assert not (runtime.root / bundle.id).exists()
    runtime.workspace.wait_until_gone(bundle.id)


def test_create_races_create(hardened, bundle):
    for _ in range(RACES):
        results = race(hardened, *[("create", "--bundle", bundle.save(), bundle.id)] * 4)
        errors = [result.error() for result in results if result.code]
        assert len(errors) == 3 and all("already exists" in error for error in errors), errors
        hardened("start", bundle.id).ok()
        assert hardened("exec", bundle.id, "hostname").ok() == "box\n"
        remove(hardened, bundle)


def test_create_races_delete(hardened, bundle):
    create, delete = ("create", "--bundle", bundle.save(), bundle.id), ("delete", "--force", bundle.id)
    for _ in range(RACES):
        results = race(hardened, create, delete, create, delete)
        assert [result.ok() for result in results[1::2]] == ["", ""]
        assert all(result.code == 0 or result.error() for result in results)
        if (hardened.root / bundle.id).exists():
            assert statuses(hardened)[bundle.id] in ("created", "stopped")
        remove(hardened, bundle)


def test_start_races_start(hardened, bundle):
    for _ in range(RACES):
        container = hardened.create(bundle)
        results = race(hardened, *[("start", bundle.id)] * 3)
        assert ["already running" in result.error() for result in results if result.code] == [True] * 2
        container.expect("ready\n")
        remove(hardened, bundle)


@pytest.mark.parametrize("flags", [(), ("--force",)], ids=["plain", "forced"])
def test_start_races_delete(hardened, bundle, flags):
    for turn in range(RACES):
        container, order = hardened.create(bundle), 1 if turn % 2 else -1
        commands = [("start", bundle.id), ("delete", *flags, bundle.id)]
        start, delete = race(hardened, *commands[::order])[::order]
        assert start.code == 0 or start.error()
        if flags or delete.code == 0:
            assert delete.ok() == "" and not is_alive(container.pid) and statuses(hardened) == {}
        if not flags:
            assert (start.code == 0) != (delete.code == 0)
            assert start.code == 0 or container.out == ""
        remove(hardened, bundle)


@pytest.mark.parametrize("rival", ["kill {} KILL", "delete --force {}"])
def test_exec_races_the_end_of_the_container(hardened, bundle, rival):
    execute = ("exec", bundle.id, "probe", "pause")  # ends only with the container
    for _ in range(RACES):
        container = hardened.start(bundle)
        *execs, ending = race(hardened, execute, execute, execute, rival.format(bundle.id).split())
        ending.ok()
        assert all(result.code == 137 or result.error() for result in execs)
        wait_for(lambda: not is_alive(container.pid), "init to end")
        remove(hardened, bundle)


def add_mounts(bundle, count):
    source = bundle.path / "volume"
    source.mkdir()
    for index in range(count // 2):
        bundle.mount(f"/mnt/memory{index}", "tmpfs").bind(source, f"/mnt/volume{index}")
        bundle.linux["maskedPaths"].append(f"/mnt/memory{index}")


def add_environment(bundle, count):
    bundle.process["env"] += [f"NAME{index}=value" for index in range(count)]


def add_annotations(bundle, count):
    bundle.annotate({f"com.example.key{index}": "value" for index in range(count)})


def add_rules(bundle, count):
    """Over many calls, as engines' rules are. For rules on one call, libseccomp's work grows faster."""
    names = """ioctl fcntl prctl socket setsockopt getsockopt madvise personality kill lseek flock listen
        shutdown fchmod fchown ftruncate fallocate mlock msync setpgid getpriority setpriority tkill tgkill
        syslog ptrace setns keyctl semget shmget""".split()
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": [names[index % len(names)]], "action": "SCMP_ACT_ERRNO",
         "args": [{"index": 1, "value": 900000 + index, "op": "SCMP_CMP_EQ"}]} for index in range(count)]}


# What to add, and how many of them a large config of an engine's has.
GROWTH = pytest.mark.parametrize("add, usual", [
    (add_mounts, 40), (add_environment, 200), (add_annotations, 200), (add_rules, 30)])


def assert_proportional(cost, usual):
    """Ten times the input may add ten times the cost, and half as much again for sorting and for rounding."""
    base, some, many = cost(0), cost(usual), cost(10 * usual)
    print(f"with 0, {usual} and {10 * usual}: {base}, {some} and {many}")
    assert many - base <= 15 * max(some - base, base / 50), (base, some, many)


@pytest.mark.root
@GROWTH
def test_system_calls_and_memory_grow_in_proportion(hardened, new_bundle, add, usual):
    def calls(count):
        bundle, trace = new_bundle("true"), Trace(hardened)
        add(bundle, count)
        trace.runtime.run(bundle).ok()
        return len(trace.points())  # brk and mmap among them

    if INSTRUMENTED:
        pytest.skip("the instrumentation makes calls of its own")
    assert_proportional(calls, usual)


@pytest.mark.skipif(INSTRUMENTED or not shutil.which("valgrind") or not DECIDE.is_file(),
                    reason="needs valgrind and tests/stress/decide, without sanitizers")
@pytest.mark.root  # once is enough
@GROWTH
def test_instructions_grow_in_proportion(new_bundle, add, usual):
    def instructions(count):
        bundle = new_bundle()
        add(bundle, count or 1)  # one rule is enough to load libseccomp
        report = subprocess.run(["valgrind", "--tool=cachegrind", "--cache-sim=no", DECIDE, "config.json"],
                                cwd=bundle.save(), check=True, capture_output=True, text=True).stderr
        return int(re.search(r"I +refs: +([\d,]+)", report).group(1).replace(",", ""))

    assert_proportional(instructions, usual)
    if add is add_environment:
        assert_proportional(instructions, 10000)


@pytest.mark.root
@pytest.mark.skipif(INSTRUMENTED, reason="the instrumentation makes calls of its own")
@pytest.mark.parametrize("userns", ["host", "auto"])
def test_other_containers_cost_a_run_nothing_and_a_list_its_share(hardened, new_bundle, workspace, userns):
    hardened = hardened.with_settings({"userns": userns})
    path, runs = shared(new_bundle()), []
    hardened.root.mkdir()

    def calls(count):
        while len(statuses(hardened)) < count:
            launch(hardened, path, workspace.new_id())
        listing, run = Trace(hardened), Trace(hardened)
        listing.runtime("list").ok()
        run.runtime.run(new_bundle("true")).ok()
        names = [point.name for point in run.points()]
        # A range of ids that is taken, by any test's container, costs an rmdir between two locks.
        taken = list(zip(names, names[1:], names[2:])).count(("fcntl", "rmdir", "fcntl"))
        runs.append(len(names) - 3 * taken * (userns == "auto"))
        return len(listing.points())

    assert_proportional(calls, 10 if LONG else 2)
    assert max(runs) <= runs[0] + 10, runs
