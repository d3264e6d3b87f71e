"""`isolation: wasm`. The module is tests/wasm/module.c."""
import json
import os
import shutil
import subprocess

import pytest

from support import host
from support.sandbox import Sandbox
from support.wasm import ENGINE, MODULE, words

pytestmark = [pytest.mark.agentbox, pytest.mark.wasm]


@pytest.fixture
def walled(hardened):
    """walled(**settings) is the runtime under `wasm` with those."""
    base = {"extends": "builtin:wasm", "isolation-engine": str(ENGINE)}
    return lambda **settings: hardened.with_settings(
        {**base, **{key.replace("_", "-"): value for key, value in settings.items()}})


@pytest.fixture
def image(bundle):
    """With the module at /app, which has no execute bit."""
    shutil.copyfile(MODULE, bundle.rootfs / "app")
    return bundle


@pytest.fixture
def sandbox(walled):
    sandbox = Sandbox(walled())
    sandbox.words = ("sandbox", "--ro", f"{MODULE}:/opt/app")
    return sandbox


def test_arguments_are_never_the_engines_options(walled, image):
    args = ["--help", "--", "--dir=/:/", "", "--env", "a b", "-v"]
    assert words(walled().run(image.command("/app", *args)).ok())[1:] == args


def test_streams_and_the_exit_code(sandbox):
    assert sandbox("--", "/opt/app", "cat", input="one\ntwo").ok() == "one\ntwo"
    result = sandbox("--", "/opt/app", "cat", "/tmp/missing")
    assert (result.code, result.out, result.err) == (1, "", "/tmp/missing: No such file or directory\n")
    assert sandbox("--", "/opt/app", "exit", "200").code == 200


def test_the_environment_and_the_images_files_do_not_steer_the_engine(walled, image):
    variables = ["PATH=/", "EMPTY=", "-a=b=c,d", "LD_PRELOAD=/bin/probe", "LD_TRACE_LOADED_OBJECTS=1",
                 "BLANK=a ", "WASMEDGE_PLUGIN_PATH=/bin", "HOME=/root"]
    image.process["env"] = variables
    image.write("/etc/ld.so.preload", "/bin/probe\n")
    result = walled().run(image.command("app", "env"))
    assert ({*words(result.ok())}, result.err) == ({*variables, "PWD=/"}, "")


def test_a_directory_that_the_engine_would_misread_is_refused(walled, image):
    (image.rootfs / "a:").mkdir()
    assert "has a colon" in walled().refusal(image.command("/app"))


def test_volumes_and_hide(walled, image, workspace):
    writable, readonly = workspace.directory(secret="hidden"), workspace.directory(file="given")
    image.bind(writable, "/data").bind(readonly, "/data/ro", "ro").process["cwd"] = "/data/ro"
    container = walled(hide=["/data/secret"]).start(image.command("/app", "wait"))
    container.exec("/app", "write", "/data/new", input="made").ok()
    assert container.exec("/app", "cat", "file").ok() == "given"
    assert container.exec("/app", "cat", "/data/secret").out == ""
    for path in ("/data/ro/file", "/data/ro/new", "/etc/passwd"):
        assert container.exec("/app", "write", path, input="changed").code == 1
    assert ((writable / "new").read_text(), os.listdir(readonly)) == ("made", ["file"])


def test_the_engines_memory_and_the_module_are_out_of_reach(walled, image):
    image.link("/etc/memory", "/proc/self/mem")
    image.link("/etc/module", "../../module/app")
    container = walled(rootfs="engine").start(image.command("/app", "wait"))
    for path in ("/proc/self/mem", "/etc/../proc/self/mem", "/etc/memory", "/etc/module"):
        assert container.exec("/app", "write", path, input="changed").code == 1, path
    container.expect("waiting")
    mounts = {row[4]: (row[5].split(","), row[-3]) for row in
              map(str.split, open(f"/proc/{container.pid}/mountinfo"))}
    assert not os.path.exists(f"/proc/{container.pid}/root/container/proc/self")
    assert all("ro" in options for path, (options, _) in mounts.items() if not path.startswith("/container"))
    assert all("noexec" in options for path, (options, _) in mounts.items() if not path.startswith("/engine"))


def test_a_relative_path_is_written_in_the_workspace(sandbox, workspace):
    directory = workspace.directory()
    sandbox("-w", directory, "--", "/opt/app", "write", "new", input="made").ok()
    assert (directory / "new").read_text() == "made"


def test_native_code_inside_a_module_is_not_run(walled, image):
    """The section that `wasmedge compile` adds comes from another program than the module's own code."""
    other, compiled = image.path / "other.wasm", image.path / "compiled.wasm"
    start = (b"\0asm\1\0\0\0\1\x08\2\x60\1\x7f\0\x60\0\0\2\x24\1\x16wasi_snapshot_preview1\x09proc_exit\0\0"
             b"\3\2\1\1\5\3\1\0\1\7\x13\2\6memory\2\0\6_start\0\1\x0a\x08\1\6\0\x41")
    other.write_bytes(start + b"\7\x10\0\x0b")
    subprocess.run([ENGINE, "compile", other, compiled], check=True, capture_output=True)
    (image.rootfs / "app").write_bytes(compiled.read_bytes().replace(start + b"\7", start + b"\5"))
    assert subprocess.run([ENGINE, image.rootfs / "app"]).returncode == 7
    assert walled().run(image.command("/app")).code == 5


def test_nothing_but_a_module_runs(walled, sandbox, image):
    image.write("/bin/script", "#!/bin/sh\necho ran\n", 0o755)
    for program in ("/bin/probe", "script"):
        assert "runs only WebAssembly modules" in walled().refusal(image.command(program))
    assert [sandbox("--", program).code for program in ("true", "/tmp", "missing", "/missing")] == [
        126, 126, 127, 127]
    container = walled().start(image.command("/app", "wait"))
    result = container.exec("echo", "ran")
    assert "runs only WebAssembly modules" in result.error() and result.out == ""


def test_a_module_that_changes_after_create_is_not_read_again(walled, image):
    container = walled().create(image.command("/app", "exit", "3"))
    (image.rootfs / "app").write_text("something else")
    assert container.start().wait() == 3


def test_what_would_run_a_native_program_is_refused(walled, image, workspace):
    assert "startContainer" in walled().refusal(image.command("/app").hook("startContainer", "true"))
    data = workspace.directory()
    assert "refuses a box" in walled()("box", "new", env={"AGENTBOX_DATA": str(data)}).error()
    assert walled()("box", "ls", "--json", env={"AGENTBOX_DATA": str(data)}).ok().count('"name"') == 0


def test_scratch_exec(walled, image):
    container = walled(scratch_exec=False).start(image.command("/app", "wait"))
    with open(MODULE) as module:
        container.exec("/app", "write", "/tmp/app", stdin=module).ok()
    assert "permission denied" in container.exec("/tmp/app").error()


def test_limits(sandbox):
    def error_of(job, *flags):
        return sandbox.report_of(sandbox.spawn("--json", *flags, "--", "/opt/app", job))["error_type"]

    assert error_of("spin", "--timeout", "300ms") == "TIMEOUT"
    if host.CGROUPS:
        assert error_of("grow", "--memory", "64MiB") == "OUT_OF_MEMORY"


def test_a_pods_pause_container_sleeps(walled, bundle):
    bundle.annotate({"io.kubernetes.cri.container-type": "sandbox",
                     "io.kubernetes.cri.sandbox-id": bundle.id})
    runtime = walled()
    container = runtime.start(bundle.command("echo", "ran"))
    shutil.copyfile(MODULE, bundle.rootfs / "app")
    container.exec("/app").ok()  # which takes as long as the first engine needs to load its module
    assert (container.status, container.out, container.creation.err) == ("running", "", "")


def test_an_older_release_cannot_read_its_policy(walled, hardened, image, new_bundle):
    def format_of(container):
        return json.loads((hardened.root / container.id / "policy.json").read_text())["format"]

    assert format_of(walled().create(image.command("/app"))) == 2
    assert format_of(hardened.with_settings({"userns": "host"}).create(new_bundle())) == 1


def test_doctor_runs_a_module(walled):
    result = walled()("doctor", "--json")
    [check] = [each for each in json.loads(result.ok())["checks"] if each["name"] == "wasm"]
    assert f"a sandbox ran behind {ENGINE}" in check["text"]


@pytest.mark.root
@pytest.mark.parametrize("userns", ["private", "host"])
def test_each_userns_with_a_persons_volume(walled, image, workspace, userns):
    """A user namespace's root cannot reach this engine by its path."""
    closed, volume = workspace.directory(), workspace.directory()
    closed.chmod(0o700)
    os.chown(volume, 1000, 1000)
    runtime = walled(userns=userns, isolation_engine=shutil.copy(ENGINE, closed))
    container = runtime.start(image.bind(volume, "/data").command("/app", "wait"))
    assert (os.stat(f"/proc/{container.pid}").st_uid == 0) == (userns == "host")
    for user in ("0", "1000:1000"):
        container.exec("/app", "write", f"/data/{user}", input="made", flags=("--user", user)).ok()
        assert (volume / user).stat().st_uid == 1000
