"""`agentbox install`, in a private /etc, judged by the engines' own parsers where they are installed."""
import json
import os
import shutil
import signal
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest

from support import DEADLINE, Result, host
from support.system import unmount, wait_for

pytestmark = [pytest.mark.agentbox, pytest.mark.root, pytest.mark.isolated]

DIRECTORIES = [Path("/etc", name) for name in ("agentbox", "docker", "containers", "containerd", "crio")]
FILES = {"docker": Path("/etc/docker/daemon.json"),
         "podman": Path("/etc/containers/containers.conf"),
         "containerd": Path("/etc/containerd/config.toml"),
         "crio": Path("/etc/crio/crio.conf")}
DAEMON, CONTAINERS, CONTAINERD, CRIO = FILES.values()
PODMAN_DROP_IN = "containers/containers.conf.d/zz-agentbox.conf"
CRI = {2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime"}
THEIRS = {"docker": '{ "mtu":1400,\r\n\t"labels": ["caf\\u00e9=1"], "runtimes": {} }',
          "podman": "# mine\n[engine]\nruntime_supports_nocgroup = ['mine']\n",
          "containerd": "version = 2 # mine\r\n[debug]\r\n  level = 'warn'",
          "crio": "[crio.runtime.runtimes.crun]\nmonitor_path = '/usr/libexec/crio/conmon'\n"}
NAMES = ["agentbox", "agentbox-dev", "agentbox-service", "agentbox-strict"]
every_engine = pytest.mark.parametrize("engine", FILES)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def install(*args, **options):
    return call(host.BINARY, "install", *args, **options)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text.encode())


def snapshot(backups=True):
    return {path: os.readlink(path) if path.is_symlink() else path.read_bytes()
            for directory in DIRECTORIES for path in directory.rglob("*")
            if not path.is_dir() and (backups or path.suffix != ".before-agentbox")}


def toml(path):
    return tomllib.loads(Path(path).read_text())


def cri_runtimes(config, version=2):
    return config["plugins"][CRI[version]]["containerd"]["runtimes"]


def registered(engine):
    """Each runtime's name and binary."""
    if engine == "docker":
        return {name: entry["path"] for name, entry in json.loads(DAEMON.read_text())["runtimes"].items()}
    if engine == "podman":
        return {name: path for name, [path] in toml(f"/etc/{PODMAN_DROP_IN}")["engine"]["runtimes"].items()}
    if engine == "crio":
        runtimes = toml("/etc/crio/crio.conf.d/99-agentbox.conf")["crio"]["runtime"]["runtimes"]
        return {name: entry["runtime_path"] for name, entry in runtimes.items()}
    return {name: entry["options"]["BinaryName"]
            for name, entry in cri_runtimes(toml(CONTAINERD)).items() if name != "runc"}


@pytest.fixture(autouse=True)
def empty_configuration():
    for directory in DIRECTORIES:
        call("mount", "--mkdir", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory).ok()
    yield
    for directory in DIRECTORIES:
        unmount(directory)


@every_engine
@pytest.mark.parametrize("start", ["no file", "empty file", "settings"])
def test_it_is_idempotent_and_remove_undoes_it(engine, start):
    if start != "no file":
        write(FILES[engine], THEIRS[engine] if start == "settings" else "")
    write("/etc/agentbox/profiles/big.json", "{}")
    before = snapshot()
    assert "Nothing to change" in install(engine, "--remove").ok()
    assert "agentbox-big" in install(engine, "--dry-run").ok()
    assert snapshot() == before

    assert ("systemctl" in install(engine).ok()) == (engine != "podman")
    installed = snapshot()
    assert "Nothing to change" in install(engine).ok()
    assert "Would" in install(engine, "--remove", "--dry-run").ok()
    assert snapshot() == installed

    install(engine, "--remove").ok()
    assert snapshot(backups=False) == before


@every_engine
def test_each_hardened_profile_gets_a_name_that_selects_it(engine):
    write("/etc/agentbox/profiles/v1.big.json", '{"pids": 4321}')
    write("/etc/agentbox/profiles/plain.json", '{"extends": "oci"}')
    install(engine).ok()
    runtimes = registered(engine)
    assert sorted(runtimes) == [*NAMES, "agentbox-v1.big"]
    pids = [json.loads(call(runtimes[name], "profile", "show", "--json").ok())["pids"]
            for name in sorted(runtimes)]
    assert [*map(int, pids)] == [1024, 1024, 1024, 128, 4321]

    os.remove("/etc/agentbox/profiles/v1.big.json")
    install(engine).ok()
    assert sorted(registered(engine)) == NAMES
    assert not os.path.lexists(runtimes["agentbox-v1.big"])


@pytest.mark.parametrize("engine", ["docker", "containerd"])
def test_a_file_keeps_its_mode_owner_and_link_and_gets_a_backup(engine):
    real = FILES[engine].with_name("managed")
    write(real, THEIRS[engine])
    real.chmod(0o640)
    os.chown(real, 12, 34)
    FILES[engine].symlink_to(real.name)
    install(engine).ok()
    write("/etc/agentbox/profiles/big.json", "{}")
    install(engine).ok()
    backup = Path(f"{FILES[engine]}.before-agentbox")
    assert FILES[engine].is_symlink() and backup.read_bytes().decode() == THEIRS[engine]
    for status in real.stat(), backup.stat():
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, 12, 34)


def test_a_full_disk_loses_nothing():
    write(DAEMON, THEIRS["docker"])
    call("mount", "-o", "remount,size=8k", DAEMON.parent).ok()
    assert "no space left" in install("docker").error()
    assert DAEMON.read_bytes().decode() == THEIRS["docker"] and not [*DAEMON.parent.glob(".*")]


@pytest.mark.parametrize("engine, text, cause", [
    ("docker", '{\n"mtu": 1,\n}', "line 3"),
    ("docker", '{"runtimes": []}', "runtimes"),
    ("docker", "[]", "object"),
    ("docker", "{\0}\0", "UTF-8"),
    ("podman", "[engine]\nruntime = crun\n", "line 2"),
    ("crio", "[crio\n", "line 1"),
    ("containerd", 'disabled_plugins = ["cri"]\n', "version 1"),
    ("containerd", "version = 99\n", "99"),
    ("containerd", "version = 2\nplugins = { a = 1 }\n", "inline"),
    ("containerd", "version = 2\n# BEGIN agentbox\n", "END agentbox"),
    ("containerd", "version = 2\n# BEGIN agentbox\n[a]\n# END agentbox\nb = 1\n", "a key follows"),
])
def test_a_config_it_cannot_use_stays_untouched(engine, text, cause):
    write(FILES[engine], text)
    write("/etc/agentbox/profiles/big.json", "{}")
    before = snapshot()
    message = install(engine).error()
    assert str(FILES[engine]) in message and cause in message
    assert snapshot() == before


@pytest.mark.parametrize("text", [
    "a = 1\na = 2", "a = 1 b = 2", "a =", "= 1", "a = 01", "a = 1__0", "a = tru", "a = truer", "a = 'b",
    'a = "\\q"', 'a = "\\ud800"', 'a = """b', "a = [1 2]", "a = [,]", "a = {b = 1, b = 2}", "[a]\n[a]",
    "[[a]]\n[a]", "[a]\n[[a]]", "a = []\n[[a]]", "a = {}\n[a.b]", "a.b = 1\n[a]", "[a.b]\n[a]\nb.c = 1",
    "a = 1\na.b = 2", '"a" = 1\n"\\u0061" = 2', "[]", "[[a]", "[a] b", "a = " + "[" * 100,
    "a = [1, [2.5e-3, 'x'], {b.c = true}, # ]\n]", "a = 1979-05-27 07:32:00Z # b", "a = -inf\nb = 0xf_f",
    'a = """\n[b]\\\n  ""c"""""\n[b]', "a = '''it's \\'''", "[a.b]\n[a]\nc = 1", "a.b.c = 1\n[a.b.d]",
    "[[a]]\n[a.b]\n[[a]]\n[a.b]", '[ "a.b" . \'c\' ]\n"" = "\\U0001F600"', "1.2 = 07:32:00",
])
def test_it_reads_toml_as_python_does(text):
    write(CONTAINERD, f"version = 2\n{text}")
    try:
        theirs = toml(CONTAINERD)
    except tomllib.TOMLDecodeError:
        assert "invalid TOML" in install("containerd").error()
    else:
        install("containerd").ok()
        assert {key: value for key, value in toml(CONTAINERD).items() if key != "plugins"} == theirs


@pytest.mark.parametrize("engine, text", [
    ("docker", '{"default-runtime": "agentbox"}'),
    ("podman", "engine.runtime = 'agentbox'"),
    ("containerd", f"version = 2\n[plugins.'{CRI[2]}'.containerd]\ndefault_runtime_name = 'agentbox'"),
    ("crio", "crio.runtime.default_runtime = 'agentbox'"),
])
def test_the_default_runtime_is_not_removed(engine, text):
    write(FILES[engine], text)
    install(engine).ok()
    before = snapshot()
    assert "another default" in install(engine, "--remove").error()
    assert snapshot() == before


def test_bad_requests():
    assert "docker, podman, containerd or crio" in install("lxc").error()
    write("/etc/agentbox/profiles/broken.json", "{")
    assert "broken.json" in install("docker").error()
    assert not DAEMON.exists()


def test_docker_keeps_the_users_runtimes_and_later_changes():
    theirs = {"agentbox-oci": {"path": "/usr/bin/agentbox-oci"}, "other": {"path": "/bin/other"},
              "agentbox-strict": {"path": "/usr/bin/agentbox", "runtimeArgs": ["--profile", "strict"]}}
    write(DAEMON, json.dumps({"runtimes": theirs, "big": 2 ** 64 + 1}))
    assert 'its own "agentbox-strict"' in install("docker").ok()
    write(DAEMON, json.dumps({**json.loads(DAEMON.read_text()), "debug": True}))
    install("docker", "--remove").ok()
    assert json.loads(DAEMON.read_text()) == {"runtimes": theirs, "big": 2 ** 64 + 1, "debug": True}


@needs("dockerd")
def test_dockerd_learns_of_it_by_a_reload(tmp_path):
    socket = "unix:///run/install-test.sock"
    write(DAEMON, json.dumps({"bridge": "none", "iptables": False, "storage-driver": "vfs", "hosts": [socket],
                              "data-root": str(tmp_path / "data"), "exec-root": "/run/install-test",
                              "pidfile": "/run/install-test.pid"}))

    def runtimes():
        return call("docker", "-H", socket, "info", "-f", "{{range $k, $v := .Runtimes}}{{$k}} {{end}}").out

    with subprocess.Popen(["dockerd"]) as daemon:
        try:
            assert "agentbox" not in wait_for(lambda: "runc" in runtimes() and runtimes(), "dockerd")
            install("docker").ok()
            daemon.send_signal(signal.SIGHUP)
            wait_for(lambda: {*NAMES} <= {*runtimes().split()}, "dockerd to list the runtimes")
        finally:
            daemon.terminate()


def test_podman_lists_keep_the_users_names():
    write(CONTAINERS, THEIRS["podman"])
    write(f"{CONTAINERS}.d/site.conf", "[engine]\nruntime_supports_json = ['site', {append = true}]\n")
    install("podman").ok()
    lists = toml(f"/etc/{PODMAN_DROP_IN}")["engine"]
    assert lists["runtime_supports_nocgroup"] == ["mine", *NAMES]
    assert {"runc", "crun", "site", *NAMES} <= {*lists["runtime_supports_json"]}


@needs("podman")
def test_podman_finds_it_by_name(tmp_path):
    info = ["podman", "--root", tmp_path, "--runroot", "/run/install-podman", "--storage-driver", "vfs",
            "--cgroup-manager", "cgroupfs", "--events-backend", "none", "--runtime", "agentbox-big",
            "info", "-f", "{{.Host.OCIRuntime.Path}}"]
    write("/etc/agentbox/profiles/big.json", "{}")
    assert call(*info).code != 0
    install("podman").ok()
    assert call(*info).out.strip() == registered("podman")["agentbox-big"]


@needs("podman")
@pytest.mark.parametrize("name", ["agentbox", "agentbox-dev"])
def test_podman_lets_it_run_without_cgroups(tmp_path, bundle, name):
    install("podman").ok()
    result = call("podman", "--root", tmp_path / "root", "--runroot", "/run/install-podman", "--tmpdir",
                  tmp_path / "tmp", "--storage-driver", "vfs", "--cgroup-manager", "cgroupfs",
                  "--events-backend", "none", "--runtime", name, "run", "--rm", "--cgroups=disabled",
                  "--network=none", "--ulimit=host", "--user=1000", "--rootfs", bundle.save() / "rootfs",
                  "sh", "-c", "grep NoNewPrivs /proc/self/status")
    assert (result.code, result.out) == (0, "NoNewPrivs:\t1\n"), result


def test_an_ordinary_user_installs_for_podman_only(workspace):
    home = workspace.new_path("home")
    write(home / ".config/agentbox/profiles/own.json", "{}")
    call("chown", "-R", "1234", home).ok()
    binary = host.copy_runtime(home)
    user = {"user": 1234, "group": 1234, "extra_groups": [], "env": {"HOME": str(home)}}
    call(binary, "install", "podman", **user).ok()
    runtimes = toml(home / ".config" / PODMAN_DROP_IN)["engine"]["runtimes"]
    assert sorted(runtimes) == sorted([*NAMES, "agentbox-own"])
    assert all(os.path.samefile(path, binary) for [path] in runtimes.values())
    assert "as root" in call(binary, "install", "docker", **user).error()
    assert snapshot() == {}
    # What the drop-ins say goes into ours, so a folder that cannot be read must not pass for an empty one.
    drop_ins = (home / ".config" / PODMAN_DROP_IN).parent
    drop_ins.chmod(0o300)
    assert f"cannot list {drop_ins}" in call(binary, "install", "podman", **user).error()


@needs("containerd")
@pytest.mark.parametrize("start", ["no file", "few settings", "all settings", "an import"])
def test_containerd_gains_the_runtimes_and_loses_nothing(start):
    settings = call("containerd", "config", "default").out.replace("Cgroup = false", "Cgroup = true")
    if start == "few settings":
        write(CONTAINERD, THEIRS["containerd"])
    elif start == "all settings":
        write(CONTAINERD, settings)
    elif start == "an import":
        version = tomllib.loads(settings)["version"]
        write(CONTAINERD, f"version = {version}\nimports = ['/etc/containerd/more/*.toml']\n")
        write("/etc/containerd/more/cri.toml", settings)

    def effective():
        config = tomllib.loads(call("containerd", "config", "dump" if CONTAINERD.exists() else "default").out)
        return config["plugins"], cri_runtimes(config, min(config["version"], 3))

    before, old = effective()
    install("containerd").ok()
    after, new = effective()
    for name in NAMES:
        runtime = new.pop(name)
        assert runtime["pod_annotations"] == ["agentbox.*"]
        assert Path(runtime["options"]["BinaryName"]).name == name
        assert runtime["options"]["SystemdCgroup"] == (start in ("all settings", "an import"))
    for runc in old["runc"], new["runc"]:
        runc["options"] = {key: value for key, value in runc.get("options", {}).items() if value}
    assert after == before


@pytest.mark.parametrize("imports, path", [("[]", CONTAINERD),
                                           ("['/etc/containerd/conf.d/*.toml']",
                                            "/etc/containerd/conf.d/agentbox.toml")])
def test_containerd_version_3(imports, path):
    write(CONTAINERD, f"version = 3\nimports = {imports}\n"
                      f"[plugins.'{CRI[3]}'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n")
    before = snapshot()
    install("containerd").ok()
    assert toml(path)["version"] == 3
    assert cri_runtimes(toml(path), 3)["agentbox"]["options"]["SystemdCgroup"] is True
    assert (CONTAINERD.read_bytes() == before[CONTAINERD]) == (path != CONTAINERD)
    assert "Nothing to change" in install("containerd").ok()
    install("containerd", "--remove").ok()
    assert snapshot(backups=False) == before


def test_containerd_gives_way_to_tables_that_the_user_adds_later():
    write(CONTAINERD, "version = 2\n")
    install("containerd").ok()
    later = "".join(f"[plugins.'{CRI[2]}'.containerd.runtimes.{name}]\nruntime_type = 'mine'\n"
                    for name in ("runc", "agentbox"))
    write(CONTAINERD, CONTAINERD.read_text() + later)
    assert 'its own "agentbox"' in install("containerd").ok()
    assert cri_runtimes(toml(CONTAINERD))["agentbox"] == {"runtime_type": "mine"}
    install("containerd", "--remove").ok()
    assert CONTAINERD.read_text() == "version = 2\n" + later


def test_crio_uses_the_same_monitor_and_gets_no_stray_file():
    write(CRIO, THEIRS["crio"])
    install("crio").ok()
    write("/etc/agentbox/profiles/big.json", "{}")
    install("crio").ok()
    [drop_in] = Path(f"{CRIO}.d").iterdir()
    assert toml(drop_in)["crio"]["runtime"]["runtimes"]["agentbox"]["monitor_path"].endswith("crio/conmon")


RANCHER = "/var/lib/rancher/{}/agent/etc/containerd/config{}".format
MICROK8S = "/var/snap/microk8s/current/args/containerd{}.toml".format
BASE_TEMPLATE = '{{ template "base" . }}'


@pytest.fixture
def products(workspace):
    for directory in "/var/lib/rancher", "/var/snap", "/etc/k0s":
        workspace.mount(Path(directory), "-t", "tmpfs", "tmpfs")


def generated(version):
    return (f"version = {version}\n"
            f"[plugins.'{CRI[version]}'.containerd.runtimes.runc.options]\nSystemdCgroup = true\n")


@pytest.mark.parametrize("product, version, config, comment, edited, first_line", [
    ("k3s", 2, RANCHER("k3s", ".toml"), "", RANCHER("k3s", ".toml.tmpl"), BASE_TEMPLATE),
    ("k3s", 3, RANCHER("k3s", ".toml"), "", RANCHER("k3s", "-v3.toml.tmpl"), BASE_TEMPLATE),
    ("RKE2", 3, RANCHER("rke2", ".toml"), "", RANCHER("rke2", "-v3.toml.tmpl"), BASE_TEMPLATE),
    ("k0s", 2, "/etc/k0s/containerd.toml", "# k0s_managed=true\n", "/etc/k0s/containerd.d/agentbox.toml",
     "version = 2"),
    ("k0s", 3, "/etc/k0s/containerd.toml", "", "/etc/k0s/containerd.toml", None),
    ("MicroK8s", 2, MICROK8S(""), "", MICROK8S("-template"), None),
])
def test_a_product_with_its_own_containerd(products, product, version, config, comment, edited, first_line):
    write(config, comment + generated(version))
    if not first_line:
        write(edited, generated(version))
    write("/etc/agentbox/profiles/big.json", '{"pids": 4321}')
    before = snapshot()
    result = install("containerd")
    assert product in result.error() and snapshot() == before

    _, commands, place, lines, _ = result.out.split("\n\n")
    assert place.rstrip(":").split()[-1] == edited
    if first_line:
        assert lines.startswith(f"{first_line}\n")
    call("sh", "-ec", commands).ok()
    write(config, comment + generated(version) + lines.removeprefix(first_line or ""))
    runtimes = cri_runtimes(toml(config), version)
    assert sorted(runtimes) == sorted([*NAMES, "agentbox-big", "runc"])
    options = runtimes["agentbox-big"]["options"]
    assert options["SystemdCgroup"] is True and "4321" in call(options["BinaryName"], "profile", "show").ok()
    assert "Nothing to change" in install("containerd").ok()
    assert f"Not registered with {product}" in call(host.BINARY, "profile", "create", "next").ok()


@pytest.mark.parametrize("engine, sign, words", [("docker", "/var/snap/docker/current", "snap is confined"),
                                                 ("containerd", "/var/lib/rancher/k3s", "k3s has its own")])
def test_an_engine_that_runs_by_itself_beside_a_product(products, engine, sign, words):
    os.makedirs(sign)
    message = install(engine).error()
    assert words in message and "--standalone" in message and snapshot() == {}
    checks = json.loads(call(host.BINARY, "--profile", "missing", "doctor", "--json").out)["checks"]
    assert [check["status"] for check in checks if check["name"] == engine] == ["warning"]
    install(engine, "--standalone").ok()
    assert sorted(registered(engine)) == NAMES
    install(engine, "--remove").ok()
    assert snapshot() == {}


def test_a_wall_is_registered_only_if_this_host_can_run_it():
    write("/etc/agentbox/profiles/gvisor.json", "{}")
    write("/etc/agentbox/profiles/wasm.json",
          '{"extends": "builtin:wasm", "isolation-engine": "/etc/agentbox/wasmedge"}')
    output = install("docker").ok()
    assert "Left out agentbox-wasm: there is no program at" in output and "the package wasmedge" in output
    assert '"extends": "builtin:gvisor"' in output
    assert sorted(registered("docker")) == sorted([*NAMES, "agentbox-gvisor"])
    shutil.copy(shutil.which("busybox"), "/etc/agentbox/wasmedge")
    assert "Left out agentbox-wasm" not in install("docker").ok()
    assert "agentbox-wasm" in registered("docker")
