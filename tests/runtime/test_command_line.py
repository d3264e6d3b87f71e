"""Global flags, logs, and the commands that only print."""
import json
import os
import re
from datetime import datetime

import pytest

from support import host

COMMANDS = "create delete events exec features kill list pause ps resume run spec start state update".split()


def log_entries(path):
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    assert all(datetime.fromisoformat(entry["time"]).tzinfo for entry in entries)
    return [(entry["level"], entry["msg"]) for entry in entries]


@pytest.mark.agentbox
@pytest.mark.parametrize("flag", ["--version", "-v"])
def test_version(runtime, flag):
    text = runtime(flag).ok()
    assert re.match(r"agentbox version \d\S+\ncommit: \S+\nspec: 1\.3\.\d+\n", text)
    assert text.count("version") == 1  # Docker takes the last line with the word


def test_help_lists_the_commands(runtime):
    assert set(COMMANDS) <= set(re.findall(r"\w+", runtime("--help").ok()))
    assert "--bundle" in runtime("create", "--help").ok()


@pytest.mark.agentbox
@pytest.mark.parametrize("args", [("checkpoint", "--help"), ("checkpoint", "id"), ("restore", "id"),
                                  ("restore", "--lsm-mount-context")], ids=" ".join)
def test_checkpoint_and_restore_do_not_look_supported(runtime, args):
    assert not re.search("flag needs an argument|requires an argument", runtime(*args).error())


@pytest.mark.agentbox
@pytest.mark.parametrize("args, cause", [
    (("frobnicate",), "frobnicate"),
    (("--frobnicate", "list"), "frobnicate"),
    (("list", "--frobnicate"), "frobnicate"),
    (("create", "--bundle"), "bundle"),
    (("create",), "create"),
    (("state", "one", "two"), "state"),
    (("create", "--preserve-fds", "many", "id"), "many"),
    (("--log-format", "xml", "list"), "xml"),
    (("--cgroup-manager", "other", "list"), "other"),
    (("list", "--format", "xml"), "format"),
], ids=lambda value: " ".join(value) if isinstance(value, tuple) else "")
def test_a_bad_command_line_is_one_line_with_its_cause(runtime, args, cause):
    result = runtime(*args)
    assert cause in result.error()
    assert result.out == ""


@pytest.mark.parametrize("spelling", [("--bundle={}",), ("-bundle", "{}"), ("-b", "{}"), ("-b={}",)], ids=str)
def test_flag_spellings(runtime, new_bundle, spelling):
    bundle = new_bundle("echo", "hello")
    assert runtime("run", *(word.format(bundle.save()) for word in spelling), bundle.id).ok() == "hello\n"


@pytest.mark.agentbox
@pytest.mark.parametrize("flags", [
    ("--rootless=true",), ("--rootless", "false"), ("--rootless", "auto"), ("--criu", "/usr/sbin/criu"),
    ("--log-level", "error"), ("--log-format=text",), ("--debug=false",)], ids=" ".join)
def test_global_flags_that_engines_may_send(runtime, flags):
    runtime.root.mkdir()
    assert runtime.with_flags(*flags)("list", "-q").ok() == ""


def test_an_error_goes_to_stderr_and_is_appended_to_the_json_log(runtime, new_bundle, workspace):
    log = workspace.path / "log"
    logging = runtime.with_flags("--log", log, "--log-format", "json")
    messages = [logging.refusal(new_bundle('/missing "é"')), logging("state", "unknown").error()]
    entries = log_entries(log)
    assert [level for level, _ in entries] == ["error", "error"]  # Podman cannot read past a warning
    assert all(logged in printed for (_, logged), printed in zip(entries, messages))


def test_the_text_log(runtime, workspace):
    runtime.with_flags("--log", workspace.path / "log")("state", "unknown").error()
    assert "container does not exist" in (workspace.path / "log").read_text()


def test_success_logs_nothing(runtime, new_bundle, workspace):
    runtime.with_flags("--log", workspace.path / "log").run(new_bundle("true")).ok()
    assert (workspace.path / "log").read_text() == ""


def test_debug_goes_to_the_log_and_not_to_the_container(hardened, new_bundle, workspace):
    log = workspace.path / "log"
    debugging = hardened.with_flags("--debug", "--log", log, "--log-format=json")
    assert debugging.run(new_bundle("true")).ok() == ""
    assert "debug" in dict(log_entries(log))


@pytest.mark.agentbox
@pytest.mark.parametrize("args", [("create", "--frobnicate", "id"), ("--frobnicate", "list")], ids=" ".join)
def test_a_bad_flag_reaches_the_log(runtime, workspace, args):
    runtime.with_flags("--log", workspace.path / "log", "--log-format", "json")(*args).error()
    assert "frobnicate" in dict(log_entries(workspace.path / "log"))["error"]


def test_list(runtime, new_bundle):
    runtime.root.mkdir()
    assert json.loads(runtime("list", "--format", "json").ok()) in (None, [])
    containers = [make(new_bundle()) for make in (runtime.create, runtime.start, runtime.start)]
    containers[2].stop()
    containers.sort(key=lambda container: container.id)
    states = [container.state() for container in containers]
    assert runtime("list", "-q").ok().split() == [container.id for container in containers]
    listed = json.loads(runtime("list", "--format=json").ok())
    assert [{**each, "owner": ""} for each in listed] == [{**each, "owner": ""} for each in states]
    header, *rows = (line.split() for line in runtime("list").ok().splitlines())
    assert header == ["ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"]
    assert [row[:4] for row in rows] == [[s["id"], str(s["pid"]), s["status"], s["bundle"]] for s in states]


def test_list_needs_a_state_directory_that_it_is_given(runtime):
    assert f"cannot list {runtime.root}: no such file or directory" in runtime("list").error()


def test_one_damaged_container_does_not_break_list(runtime, bundle):
    runtime.start(bundle)
    damaged = runtime.root / "damaged"
    damaged.mkdir()
    (damaged / "state.json").write_text('{"id": "dam')
    result = runtime("list", "-q")
    (damaged / "state.json").unlink()
    assert (result.code, result.out) == (0, bundle.id + "\n")


def test_state_roots_are_separate(runtime, bundle, workspace):
    runtime.start(bundle)
    other = runtime.using(root=workspace.path / "deep/er/root")
    assert "does not exist" in other("state", bundle.id).error()


@pytest.mark.cgroups
def test_ps(runtime, bundle):
    container = runtime.start(bundle)
    pids = sorted([container.pid, container.exec_detached("sleep", "1000")[0]])
    assert sorted(json.loads(runtime("ps", "--format", "json", bundle.id).ok())) == pids
    header, *rows = (line.split() for line in runtime("ps", bundle.id).ok().splitlines())
    assert sorted(int(row[header.index("PID")]) for row in rows) == pids
    table = runtime("ps", "-f", "table", bundle.id, "-e", "-o", "comm,pid").ok()
    assert sorted(line.split()[0] for line in table.splitlines()) == ["COMMAND", "probe", "sleep"]


@pytest.mark.parametrize("flags", [pytest.param((), marks=pytest.mark.root, id="root"),
                                   pytest.param(("--rootless",), id="rootless")])
def test_spec_writes_a_config_that_runs(runtime, bundle, flags):
    assert runtime("spec", "--bundle", bundle.path, *flags).ok() == ""
    cgroup = {key: value for key, value in bundle.linux.items() if key == "cgroupsPath"}
    bundle.config = json.loads((bundle.path / "config.json").read_text())
    assert bundle.process["args"] == ["sh"]
    if flags:
        assert bundle.linux["uidMappings"] == [{"containerID": 0, "hostID": os.geteuid(), "size": 1}]
    bundle.process["terminal"] = False
    bundle.linux.update(cgroup)
    assert runtime.run(bundle, input="id -u").ok() == "0\n"


def test_spec_does_not_overwrite(runtime, workspace):
    directory = workspace.directory(**{"config.json": "mine"})
    assert "exists" in runtime("spec", cwd=directory).error()
    assert (directory / "config.json").read_text() == "mine"


def test_features_has_what_engines_look_for(runtime):
    features = json.loads(runtime("features").ok())
    linux = features["linux"]
    assert features["ociVersionMin"] == "1.0.0" and features["ociVersionMax"].startswith("1.3")
    assert {"rro", "ro", "rbind", "tmpcopyup"} <= set(features["mountOptions"])
    assert set(features["hooks"]) == {"prestart", "createRuntime", "createContainer", "startContainer",
                                      "poststart", "poststop"}
    assert set(linux["namespaces"]) == {"cgroup", "ipc", "mount", "network", "pid", "time", "user", "uts"}
    assert linux["mountExtensions"]["idmap"]["enabled"] and linux["seccomp"]["enabled"]
    assert linux["cgroup"]["v2"] and linux["cgroup"]["systemd"]
    assert ("agentbox.network" in features["potentiallyUnsafeConfigAnnotations"]) == host.IS_AGENTBOX


def test_every_capability_and_seccomp_action_in_features_is_accepted(runtime, new_bundle):
    linux = json.loads(runtime("features").ok())["linux"]
    bundle = new_bundle("true")
    bundle.process["capabilities"] = {"bounding": linux["capabilities"]}
    actions = [action for action in linux["seccomp"]["actions"] if action != "SCMP_ACT_NOTIFY"]
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["acct"], "action": action, "args": [{"index": 0, "value": value, "op": "SCMP_CMP_EQ"}]}
        for value, action in enumerate(actions)]}
    assert len(actions) >= 7 and runtime.run(bundle).ok() == ""


@pytest.mark.agentbox
def test_the_binarys_name_selects_the_profile(runtime, new_bundle, workspace):
    def uid_and_root(name):
        (workspace.path / name).symlink_to(host.BINARY)
        facts = runtime.using(binary=workspace.path / name, profile=None).facts(new_bundle())
        return facts.uid, "ro" in facts.mounts["/"].flags

    assert uid_and_root("agentbox-oci") == (0, False)
    assert uid_and_root("agentbox") == (0, True)
    if host.CGROUPS and host.MANY_IDS:
        assert uid_and_root("agentbox-strict") == (65534, True)


@pytest.mark.agentbox
@pytest.mark.isolated
def test_the_default_state_root(runtime, bundle):
    default = runtime.using(root=None, env={"PATH": os.environ["PATH"]})
    container = default.start(bundle)
    assert os.path.isdir(f"/run/agentbox/{bundle.id}")
    container.delete()
    assert not os.path.exists(f"/run/agentbox/{bundle.id}")
