"""What earlier releases stored still opens, and what a later one stores is refused and left alone."""
import json
import shutil

import pytest

from support import Facts, host
from support.system import is_alive, process_fields

pytestmark = [pytest.mark.agentbox]
FIXTURES = host.TESTS / "fixtures"


def edit(file, **changes):
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def contents(directory):
    return {file.name: file.read_bytes() for file in directory.glob("*.json")}


@pytest.fixture(params=["format-1", "format-2"])
def old(hardened, request):
    """The runtime, with the containers of one released format in its state root."""
    shutil.copytree(FIXTURES / request.param / "state", hardened.root, copy_function=shutil.copyfile)
    for directory in (hardened.root, *hardened.root.iterdir()):
        directory.chmod(0o700)
    return hardened


def test_a_profile_of_format_1(hardened, workspace):
    file = shutil.copyfile(FIXTURES / "format-1/profile.json", workspace.path / "profile.json")
    shown = json.loads(hardened("profile", "show", "--json", file).ok())
    expected = json.loads((FIXTURES / "format-1/profile-shown.json").read_text())
    del expected["version"]
    assert shown.items() >= expected.items()


def test_stored_containers_are_listed_explained_and_deleted(old):
    names = sorted(directory.name for directory in old.root.iterdir())
    assert len(names) == 3
    states = json.loads(old("list", "--format", "json").ok())
    assert [(state["id"], state["status"]) for state in states] == [(name, "stopped") for name in names]
    for name in names:
        state = json.loads(old("state", name).ok())
        assert (state["bundle"], state["annotations"]) == ("/var/lib/example", {"com.example.note": "café"})
    assert "limited processes and threads to 77" in old("explain", "hardened").ok()
    assert json.loads(old("explain", "--config", "hardened").ok())["process"]["user"]["uid"] == 1000
    for name in names:
        old("delete", name).ok()
    assert list(old.root.iterdir()) == []


@pytest.mark.root
def test_a_stored_container_that_runs_holds_exec_to_its_profile(old, bundle):
    """The stored container takes over the init of a new one."""
    init = old.start(bundle).pid
    edit(old.root / "hardened/state.json", pid=init, startTime=int(process_fields(init)[19]),
         privateNetwork=host.namespace(init, "net"), cgroup={"manager": "disabled"})
    assert json.loads(old("state", "hardened").ok())["status"] == "running"
    facts = Facts(old("exec", "--user", "0", "hardened", "/bin/probe", "facts").ok())
    assert (facts.uid, facts.status["CapBnd"], facts.status["Seccomp"]) == (1000, "0" * 16, "2")
    assert facts.namespaces["net"] == host.namespace(init, "net")
    assert old("exec", "hardened", "/bin/probe", "syscalls", "ptrace").ok().split()[-1] == "EPERM"
    old("delete", "--force", "hardened").ok()
    assert not is_alive(init)


def test_a_key_that_a_later_release_adds_is_passed_over(old):
    edit(old.root / "plain/state.json", later={"key": [1]})
    assert json.loads(old("state", "plain").ok())["id"] == "plain"


def test_a_newer_state_is_refused_and_kept(old):
    directory = old.root / "plain"
    edit(directory / "state.json", format=1000, pid="of another type")
    before = contents(directory)
    for command in ("state", "start", "kill", "pause", "explain", "delete", "delete --force"):
        assert "format 1000 is newer" in old(*command.split(), "plain").error(), command
    assert "format 1000 is newer" in old("exec", "plain", "true").error()
    listing = old("list", "-q")
    assert listing.out.split() == sorted({each.name for each in old.root.iterdir()} - {"plain"})
    assert "format 1000 is newer" in listing.err
    assert contents(directory) == before
    shutil.rmtree(directory)


def test_a_saved_setting_that_is_unknown_stops_exec(hardened, bundle):
    container = hardened.start(bundle)
    file = hardened.root / bundle.id / "policy.json"
    profile = json.loads(file.read_text())["profile"]
    profile["settings"]["later"] = "tight"
    edit(file, profile=profile)
    result = container.exec("echo", "ran")
    assert "needs a newer agentbox" in result.error() and result.out == ""


def test_a_newer_policy_starts_nothing(hardened, bundle):
    container = hardened.create(bundle.command("echo", "ran"))
    edit(hardened.root / bundle.id / "policy.json", format=1000)
    for words in (("start", bundle.id), ("exec", bundle.id, "echo", "ran"), ("explain", bundle.id)):
        result = hardened(*words)
        assert "format 1000 is newer" in result.error() and result.out == container.out == ""


def test_a_newer_monitor_is_not_spoken_to(hardened, bundle):
    container = hardened.with_settings({"timeout": "1h"}).create(bundle.command("echo", "ran"))
    edit(hardened.root / bundle.id / "state.json", monitorVersion=1000)
    assert "monitor is newer" in hardened("start", bundle.id).error() and container.out == ""


def test_a_newer_profile_starts_nothing(hardened, bundle):
    assert "needs a newer agentbox" in hardened.with_settings({"version": 1000, "later": 1}).refusal(bundle)
