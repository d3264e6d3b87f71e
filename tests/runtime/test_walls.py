"""What all walls share: their tables, finding an engine, and profiles that have a wall's name."""
import json
import shutil

import pytest

from support import host
from support.runtime import SYSTEM_PATH
from support.wasm import ENGINE, MODULE

pytestmark = pytest.mark.agentbox


def checks(runtime, name):
    return [each for each in json.loads(runtime("doctor", "--json").out)["checks"] if each["name"] == name]


@pytest.fixture
def no_engine():
    if shutil.which("wasmedge", path=SYSTEM_PATH):
        pytest.skip("needs a host without a WebAssembly engine in the system's directories")


def test_a_missing_engine_names_its_package_and_path_is_not_searched(hardened, bundle, workspace, no_engine):
    directory = workspace.directory()
    shutil.copy(workspace.probe, directory / "wasmedge")
    runtime = hardened.using(profile="builtin:wasm")
    assert "the package wasmedge" in runtime.refusal(bundle, env={"PATH": str(directory)})
    explained = runtime("explain", "--bundle", bundle.path)
    assert explained.code == 1 and "the package wasmedge" in explained.out
    assert [check["status"] for check in checks(hardened, "wasm")] == ["ok"]
    assert [check["status"] for check in checks(runtime, "wasm")] == ["failure"]


@pytest.mark.parametrize("loose", ["top", "top/bin", "top/bin/wasmedge", "links"])
def test_an_engine_that_others_can_change_is_refused(hardened, bundle, workspace, loose):
    base = workspace.directory()
    (base / "top/bin").mkdir(parents=True)
    (base / "links").mkdir()
    shutil.copy(workspace.probe, base / "top/bin/wasmedge")
    (base / "links/engine").symlink_to("../top/bin/wasmedge")
    runtime = hardened.with_settings({"isolation": "wasm", "isolation-engine": f"{base}/links/engine"})
    runtime("explain", "--bundle", bundle.save()).ok()
    (base / loose).chmod(0o777)
    assert f"{loose.split('/')[-1]} is writable by others" in runtime.refusal(bundle)


def test_what_a_wall_cannot_enforce_is_refused_and_explained(hardened, bundle, workspace):
    engine = shutil.copy(workspace.probe, workspace.directory() / "wasmedge")
    runtime = hardened.with_settings({"isolation": "wasm", "isolation-engine": str(engine), "inbound": [80]})
    assert 'refuses "inbound" under the isolation "wasm"' in runtime.refusal(bundle)
    assert "only none, as a WASI module has no sockets" in runtime("explain", "--bundle", bundle.path).out
    wall = json.loads(runtime("explain", "--json", "--bundle", bundle.path).out)["isolation"]
    assert (wall["name"], wall["engine"]) == ("wasm", str(engine))
    assert wall["settings"]["inbound"]["only"] == "none"
    assert "no engine to choose" in hardened.with_settings(
        {"isolation": "namespaces", "isolation-engine": str(engine)}).refusal(bundle)


@pytest.mark.parametrize("wall", ["namespaces", "gvisor", "microvm", "wasm"])
def test_every_setting_has_a_row(hardened, bundle, wall):
    runtime = hardened.with_settings({"isolation": wall})
    rows = json.loads(runtime("explain", "--json", "--bundle", bundle.save()).out)["isolation"]["settings"]
    assert rows and [key for key, row in rows.items() if row["how"] == "this wall does not enforce it"] == []


@pytest.mark.wasm
def test_the_flag_takes_a_relative_path(hardened):
    assert hardened("sandbox", "--isolation", "wasm", "--isolation-engine", ENGINE.name, "--ro", MODULE, "--",
                    MODULE, "exit", "3", cwd=ENGINE.parent).code == 3


@pytest.mark.parametrize("name", ["gvisor", "wasm"])
def test_a_file_with_a_walls_name_keeps_its_meaning_and_is_pointed_out(hardened, bundle, workspace, name):
    file = workspace.directory() / f"{name}.json"
    file.write_text('{"pids": 77}')
    runtime, log = hardened.using(profile=str(file)), workspace.new_path("log")
    remedy = f'"extends": "builtin:{name}"'
    assert runtime.with_flags("--log", log).run(bundle.command("echo", "ran")).ok() == "ran\n"
    assert remedy in log.read_text().replace("\\", "")
    result = runtime("sandbox", "--", "echo", "ran")
    assert (result.code, result.out, result.err.count(remedy)) == (0, "ran\n", 1)
    assert remedy in runtime("explain", "--bundle", bundle.path).ok()
    assert any(remedy in (check["remedy"] or "") for check in checks(runtime, name))


def test_a_stored_policy_of_format_2(hardened):
    shutil.copytree(host.TESTS / "fixtures/policy-2", hardened.root, copy_function=shutil.copyfile)
    wall = json.loads(hardened("explain", "--json", "walled").ok())["isolation"]
    assert (wall["name"], wall["engine"]) == ("wasm", str(ENGINE))
    hardened("delete", "walled").ok()
