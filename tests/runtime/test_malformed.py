"""Configs that are wrong, odd or huge. A refusal is one line with its cause, and leaves nothing behind."""
import json
import os

import pytest

from support import host

pytestmark = pytest.mark.agentbox
ABSENT = object()
MAP = [{"containerID": 0, "hostID": 100000, "size": 10}]
NAMESPACES = [{"type": "mount"}] + ([] if host.ROOT else [{"type": "user"}])
NOFILE = {"type": "RLIMIT_NOFILE", "soft": 100, "hard": 100}


def put(config, path, value):
    *parents, last = path.split(".")
    for key in parents:
        config = config.setdefault(key, {})
    if value is ABSENT:
        del config[last]
    else:
        config[last] = value


WRONG_TYPES = [
    ("process", [], "process"),
    ("process.args", "true", "process.args"),
    ("process.args", ["true", 1], "process.args[1]"),
    ("process.args", ["tr\0ue"], "process.args[0]"),
    ("process.terminal", "yes", "process.terminal"),
    ("process.user.uid", -1, "process.user.uid"),
    ("process.user.uid", 1 << 32, "process.user.uid"),
    ("process.user.gid", 1.5, "process.user.gid"),
    ("process.rlimits", [NOFILE, {**NOFILE, "soft": "many"}], "process.rlimits[1].soft"),
    ("process.rlimits", [{**NOFILE, "hard": 1 << 64}], "process.rlimits[0].hard"),
    ("annotations", {"key": 1}, "annotations"),
    ("mounts", [{"type": "tmpfs"}], "mounts[0]"),
]
WRONG_VALUES = [
    ("ociVersion", "2.0.0", "2.0.0"),
    ("root", ABSENT, "root"),
    ("root.path", "absent", "absent"),
    ("root.path", "config.json", "not a directory"),
    ("process.args", [], "args"),
    ("process.cwd", "relative", "cwd"),
    ("process.cwd", "/etc/passwd", "not a directory"),
    ("process.env", ["NO_VALUE"], "env"),
    ("process.user.uid", (1 << 32) - 1, "process.user"),
    ("process.rlimits", [{**NOFILE, "type": "RLIMIT_JOY"}], "RLIMIT_JOY"),
    ("process.rlimits", [{**NOFILE, "soft": 101}], "RLIMIT_NOFILE"),
    ("process.oomScoreAdj", 1001, "oom"),
    ("process.scheduler", {"policy": "SCHED_WHIM"}, "SCHED_WHIM"),
    ("process.scheduler", {"policy": "SCHED_OTHER", "nice": 20}, "nice"),
    ("process.ioPriority", {"class": "IOPRIO_CLASS_BE", "priority": 8}, "priority"),
    ("hostname", "x" * 65, "host"),
    ("hooks", {"prestart": [{"path": "relative"}]}, "relative"),
    ("hooks", {"poststop": [{"path": "/bin/true", "timeout": 0}]}, "timeout"),
    ("linux.namespaces", [*NAMESPACES, {"type": "space"}], "space"),
    ("linux.namespaces", [*NAMESPACES, {"type": "uts"}, {"type": "uts"}], "uts"),
    ("linux.rootfsPropagation", "sideways", "sideways"),
    ("linux.personality", {"domain": "VMS"}, "VMS"),
    ("linux.memoryPolicy", {"mode": "MPOL_BIND", "nodes": "0-x"}, "nodes"),
    ("linux.timeOffsets", {"monotonic": {"secs": 1}}, "time"),
    ("linux.devices", [{"path": "/dev/odd", "type": "z"}], "type"),
    ("linux.sysctl", {"net.ipv4/../../vm/no_such_thing": "1"}, "no_such_thing"),
]


@pytest.mark.parametrize("path, value, cause", WRONG_TYPES, ids=[cause for *_, cause in WRONG_TYPES])
def test_a_wrong_type_names_the_file_and_the_path(runtime, bundle, path, value, cause):
    put(bundle.config, path, value)
    message = runtime.refusal(bundle)
    assert "config.json" in message and cause in message


@pytest.mark.parametrize("path, value, cause", WRONG_VALUES, ids=[path for path, *_ in WRONG_VALUES])
def test_a_wrong_value(runtime, bundle, path, value, cause):
    put(bundle.config, path, value)
    assert cause.lower() in runtime.refusal(bundle).lower()


def test_a_hostname_needs_a_uts_namespace(runtime, bundle):
    bundle.config["hostname"] = os.uname().nodename
    assert "uts" in runtime.refusal(bundle.without_namespace("uts")).lower()


def test_a_user_namespace_and_its_maps_need_each_other(runtime, bundle):
    bundle.linux.update(uidMappings=MAP, gidMappings=MAP)
    assert "user" in runtime.refusal(bundle.without_namespace("user"))
    bundle.linux.update(uidMappings=None, gidMappings=None)
    assert "map" in runtime.refusal(bundle.namespace("user")).lower()


@pytest.mark.parametrize("text, cause", [
    pytest.param(b"", "config.json", id="empty"),
    pytest.param(b"[]", "object", id="not an object"),
    pytest.param(b'{\n"ociVersion": "1.2.0",\n"root" {}\n}', "3", id="syntax"),
    pytest.param(b'{"ociVersion": "1.2.0", "root": {"pa', "config.json", id="truncated"),
    pytest.param(b'{"ociVersion": "1.2.0"} more', "config.json", id="trailing"),
    pytest.param(b'{"hostname": "a", "hostname": "b"}', "hostname", id="duplicate"),
    pytest.param(b'{"unknown": ' + b"[" * 100000, "64", id="deep"),
    pytest.param('{"ociVersion": "1.2.0"}'.encode("utf-16"), "config.json", id="utf-16"),
])
def test_text_that_is_not_a_config(runtime, bundle, text, cause):
    bundle.text = text
    message = runtime.refusal(bundle).replace(str(bundle.path), "")
    assert "config.json" in message and cause in message


def test_a_config_that_is_missing_huge_or_no_file(runtime, bundle):
    def message():
        return runtime("create", "--bundle", bundle.path, bundle.id).error()

    config = bundle.path / "config.json"
    assert "config.json" in message()
    with open(config, "w") as file:
        file.truncate(1 << 36)
    assert "16 MiB" in message()
    config.unlink()
    config.mkdir()
    assert "config.json" in message()


def test_a_config_as_people_save_it(runtime, bundle):
    bundle.command("echo", "héllo 😀")
    bundle.config.update(annotations=None, unknown={"nested": [1, {}]}, windows=None)
    text = json.dumps(dict(reversed(bundle.config.items())), indent="\t", ensure_ascii=False)
    bundle.text = b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()
    assert runtime.run(bundle).ok() == "héllo 😀\n"


def test_a_large_config(runtime, bundle):
    bundle.process["env"] += [f"NAME{index}=value" for index in range(20000)]
    bundle.annotate({f"key{index}": "value" for index in range(20000)})
    assert runtime.start(bundle).exec("env").ok().count("=value\n") == 20000


@pytest.mark.parametrize("name", ["", ".", "..", "a/b", "a b\n", "é", pytest.param("x" * 5000, id="long")])
def test_a_bad_id(runtime, bundle, name):
    assert "ID" in runtime("create", "--bundle", bundle.save(), name).error().upper()
    assert not list(runtime.root.glob("*"))


def test_a_bad_process_file(runtime, bundle):
    message = runtime.start(bundle).exec_process("true", user={"uid": "root"}).error()
    assert "process" in message and "user.uid" in message
