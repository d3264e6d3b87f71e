"""An image that holds nothing but a WebAssembly module, under Docker."""
import shutil

import pytest

from engines import pack
from support.engine import PROFILES, write_profile
from support.wasm import ENGINE, MODULE, words

pytestmark = [pytest.mark.agentbox, pytest.mark.wasm]
RUNTIME = "agentbox-wasm"


@pytest.fixture(scope="module")
def image(dockerd, engine_directory):
    root = engine_directory / "wasm-root"
    root.mkdir()
    shutil.copyfile(MODULE, root / "app.wasm")
    dockerd("import", "--change", 'ENTRYPOINT ["/app.wasm"]', pack(root), "module").ok()
    return "module"


def test_a_module_runs(docker, image, volume, request):
    write_profile("wasm", {"extends": "builtin:wasm", "isolation-engine": str(ENGINE)})
    request.addfinalizer((PROFILES / "wasm.json").unlink)
    container = docker.start("--env=NAME=value", f"--volume={volume}:/data", image, "wait", runtime=RUNTIME)
    docker.expect(container, "waiting")
    assert "NAME=value" in words(docker.output("exec", "--tty", container, "/app.wasm", "env"))
    docker("exec", "--interactive", container, "/app.wasm", "write", "/data/new", input="made").ok()
    docker("cp", volume / "new", f"{container}:/tmp/copy").ok()
    assert docker.output("exec", container, "/app.wasm", "cat", "/tmp/copy") == "made"
    assert docker.run(image, "exit", "3", runtime=RUNTIME).code == 3
    assert docker.run("busybox", "true", runtime=RUNTIME).code == 126
    assert docker.run("--entrypoint=/missing", image, runtime=RUNTIME).code == 127
