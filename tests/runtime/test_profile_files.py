"""Profile files: their format, their places and their owners, through `profile show` and `profile list`."""
import json
import os
import shutil
from pathlib import Path

import pytest
from support import host

pytestmark = pytest.mark.agentbox

SYSTEM = Path("/etc/agentbox/profiles")
AGENT = {
    "version": 1, "network": "none", "rootfs": "readonly", "scratch": "1GiB", "scratch-exec": True,
    "pids": "1024", "memory": "4GiB", "cpus": "none", "limits": "default", "user": "engine",
    "capabilities": [], "seccomp": "agent", "allow-syscalls": [], "allow-devices": [], "allow-mounts": [],
    "deny-patterns": [], "overridable": [],
}
STRICT = {**AGENT, "scratch": "64MiB", "scratch-exec": False, "pids": "128", "memory": "512MiB", "cpus": "1",
          "limits": "ceiling", "user": "65534:65534", "seccomp": "strict"}
DEV = {**AGENT, "rootfs": "engine",
       "capabilities": [f"CAP_{name}" for name in "CHOWN DAC_OVERRIDE FOWNER SETUID SETGID KILL".split()]}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def show(runtime, choice):
    return json.loads(runtime("profile", "show", "--json", choice).ok())


def problem(runtime, choice):
    return runtime("profile", "show", choice).error()


@pytest.fixture
def file(workspace):
    return workspace.directory() / "team.json"


@pytest.fixture
def system(workspace):
    SYSTEM.mkdir(parents=True)
    workspace.cleanup.callback(shutil.rmtree, SYSTEM.parent)
    return SYSTEM


@pytest.fixture
def user(hardened, workspace):
    """The runtime as an ordinary user calls it, and that user's profile directory."""
    prefix, binary = (), host.BINARY
    if host.ROOT:
        prefix = ("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups")
        binary = host.copy_runtime(workspace.directory())
    home = workspace.directory()
    runtime = hardened.using(prefix=prefix, binary=binary, root=workspace.new_path("state"),
                             env={**hardened.env, "XDG_CONFIG_HOME": str(home)})
    return runtime, home / "agentbox/profiles"


def test_the_built_in_profiles(hardened):
    assert show(hardened, "agent").items() >= AGENT.items()
    assert show(hardened, "strict").items() >= STRICT.items()
    assert show(hardened, "dev") == {**show(hardened, "agent"), **DEV}
    assert show(hardened, "service") == {**show(hardened, "dev"), "inbound": ["any"]}
    assert show(hardened, "oci") == {"version": 1, "extends": "oci"}
    assert ["memory", "512MiB"] in [line.split()[:2] for line in
                                    hardened("profile", "show", "strict").ok().splitlines()]


@pytest.mark.parametrize("name", ["agent", "dev", "service", "strict", "oci"])
def test_what_is_shown_is_a_profile_file(hardened, file, name):
    assert show(hardened, write(file, show(hardened, name))) == show(hardened, name)


def test_a_file_as_people_type_it(hardened, file):
    write(file, b'\xef\xbb\xbf// for builds\r\n{ "version": 1, /* big */ "memory": "8 GiB", "pids": 4096,\r\n'
                b'  "cpus": 1.5, "capabilities": "chown, kill", "allow-mounts": ["/a,b/"] }\r\n// the end')
    assert show(hardened, file) == {**show(hardened, "agent"), "memory": "8GiB", "pids": "4096",
                                    "cpus": "1.5", "capabilities": ["CAP_CHOWN", "CAP_KILL"],
                                    "allow-mounts": ["/a,b"]}


@pytest.mark.parametrize("content, words", [
    ({"memroy": "1G"}, 'unknown key "memroy"; the nearest is "memory"'),
    ({"extend": "strict"}, 'the nearest is "extends"'),
    ({"allow_mounts": []}, 'the nearest is "allow-mounts"'),
    ({"memory": 512}, '"memory": expected at least 1MiB'),
    ({"memory": None}, '"memory": expected one value'),
    ({"pids": [1]}, '"pids": expected one value'),
    ({"capabilities": [1]}, "expected a string as item 1"),
    ({"allow-mounts": [f"/{n}" for n in range(1025)]}, "limit of 1024"),
    ({"version": 2, "unheard-of": 1}, "needs a newer agentbox"),
    ({"version": None}, '"version": expected 1'),
    ({"extends": ["agent"]}, '"extends": expected'),
    ({"extends": "absent"}, 'no profile named "absent"'),
    ({"extends": "builtin:absent"}, 'no built-in profile "absent"; there are agent, dev'),
    ({"extends": "oci", "pids": 5}, "no effect"),
    ([], "expected an object"),
    (b'{"pids": 1, "pids": 2}', "duplicate"),
    (b'{\n"pids": 1\n"memory": "1G"}', "line 3"),
    ("{}".encode("utf-16"), "UTF-8"),
    (b" " * (2 << 20), "limit of 1 MiB"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_file_is_named_with_its_fault(hardened, file, content, words):
    message = problem(hardened, write(file, content))
    assert str(file) in message and words in message


def test_a_chain_inherits_values_and_replaces_lists(hardened, file):
    write(file.with_name("base.json"), {"extends": "strict", "pids": 7, "capabilities": ["KILL", "CHOWN"]})
    write(file, {"extends": "./base.json", "capabilities": ["SETUID"]})
    assert show(hardened, file) == {**show(hardened, "strict"), "pids": "7", "capabilities": ["CAP_SETUID"]}


def test_a_cycle_is_named(hardened, file):
    write(file.with_name("base.json"), {"extends": "./team.json"})
    assert "team extends base extends team" in problem(hardened, write(file, {"extends": "./base.json"}))


def test_only_a_regular_file_is_read(hardened, file):
    assert "there is no profile at" in problem(hardened, file)
    os.mkfifo(file)
    assert "regular file" in problem(hardened, file)
    assert "regular file" in problem(hardened, file.parent)
    assert "needs a slash" in problem(hardened, "team.json")
    assert "cannot name a profile" in problem(hardened, "..")


@pytest.mark.parametrize("mode", [0o775, 0o757])
@pytest.mark.parametrize("linked", [False, True])
def test_what_others_can_write_is_refused(hardened, workspace, file, mode, linked):
    choice = write(file, {"pids": 3})
    if linked:
        choice = workspace.directory() / "link.json"
        choice.symlink_to(file)
    for path in (file, file.parent):
        path.chmod(mode)
        assert f"chmod go-w {path}\n" in problem(hardened, choice)
        path.chmod(0o755)
    file.parent.chmod(0o1777)
    assert show(hardened, choice)["pids"] == "3"


@pytest.mark.root
def test_what_another_user_owns_is_refused(hardened, file):
    for path in (write(file, {}), file.parent):
        os.chown(path, 1234, 0)
        assert f"{path} belongs to uid 1234" in problem(hardened, file)
        os.chown(path, 0, 0)


def test_a_user_has_profiles_of_their_own(user):
    runtime, own = user
    write(own / "agent.json", {"pids": 5})
    write(own / "strict.json", {"cpus": 2})
    write(own / "team.json", {"memory": "1G"})
    write(own / "broken.json", {"pid": 1})
    write(own / "notes.txt", {})
    assert show(runtime, "team").items() >= {**AGENT, "pids": "5", "memory": "1GiB"}.items()
    assert show(runtime, "strict").items() >= {**STRICT, "cpus": "2"}.items()
    rows = json.loads(runtime("profile", "list", "--json").ok())["profiles"]
    assert [(row["name"], row["hardened"], row["file"]) for row in rows] == [
        ("agent", True, f"{own}/agent.json"), ("dev", True, None), ("service", True, None),
        ("strict", True, f"{own}/strict.json"), ("gvisor", True, None), ("microvm", True, None),
        ("wasm", True, None), ("oci", False, None), ("broken", None, None),
        ("team", True, f"{own}/team.json")]
    assert 'the nearest is "pids"' in runtime("profile", "list").ok()


@pytest.mark.parametrize("name", ["dev", "service"])
def test_a_file_that_had_a_built_in_name_first_keeps_its_meaning(user, workspace, name):
    runtime, own = user
    builtin = show(runtime, name)
    write(own / "agent.json", {"pids": 5})
    write(own / f"{name}.json", {"memory": "1G"})
    meaning = {**show(runtime, "agent"), "memory": "1GiB"}
    assert meaning.items() >= {**AGENT, "pids": "5", "memory": "1GiB", "inbound": []}.items()
    assert show(runtime, name) == show(runtime, own / f"{name}.json") == meaning
    assert show(runtime, write(own / "team.json", {"extends": name})) == meaning
    assert show(runtime, write(workspace.directory() / f"{name}.json", {"extends": name})) == meaning

    write(own / f"{name}.json", {"extends": name})
    assert f'write "builtin:{name}"' in problem(runtime, name)
    write(own / f"{name}.json", {"extends": f"builtin:{name}", "memory": "1G"})
    assert show(runtime, name) == {**builtin, "memory": "1GiB"}
    assert show(runtime, f"builtin:{name}") == builtin


def test_the_default_can_extend_a_profile_that_extends_the_default(user):
    runtime, own = user
    write(own / "agent.json", {"extends": "team", "pids": 5})
    write(own / "team.json", {"memory": "1G"})
    assert show(runtime, "agent").items() >= {**AGENT, "pids": "5", "memory": "1GiB"}.items()


@pytest.mark.root
@pytest.mark.isolated
def test_a_users_file_comes_first_but_never_for_root(hardened, user, system):
    runtime, own = user
    write(system / "team.json", {"pids": 1})
    assert show(runtime, "team")["pids"] == "1"
    write(own / "team.json", {"pids": 2})
    assert show(runtime, "team")["pids"] == "2"
    assert show(hardened.using(env=runtime.env), "team")["pids"] == "1"


@pytest.mark.root
@pytest.mark.isolated
def test_inside_an_engines_user_namespace(user, system, workspace, file):
    runtime, _ = user
    home, passwd = workspace.directory(), Path("/etc/passwd")
    workspace.cleanup.callback(passwd.write_text, passwd.read_text())
    passwd.write_text(f"root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::{home}:/bin/sh\n")
    write(system / "team.json", {"pids": 1})
    write(home / ".config/agentbox/profiles/mine.json", {"extends": "team", "cpus": 2})
    for path in home.rglob("*"):
        os.chown(path, 1000, 1000)
    inside = runtime.using(prefix=(*runtime.prefix, "unshare", "--map-root-user"),
                           env={"PATH": os.environ["PATH"], "HOME": "/root"})
    assert show(inside, "mine").items() >= {"pids": "1", "cpus": "2"}.items()
    assert "belongs to uid 65534" in problem(inside, write(file, {}))


@pytest.mark.root
@pytest.mark.isolated
def test_the_binarys_name_selects_a_file(hardened, workspace, system, bundle):
    write(system / "team.json", {"pids": 9})
    link = workspace.directory() / "agentbox-team"
    link.symlink_to(host.BINARY)
    report = hardened.using(binary=link)("explain", "--json", "-b", bundle.save()).ok()
    profile = json.loads(report)["profile"]
    assert (profile["name"], profile["settings"]["pids"]) == ("team", "9")
