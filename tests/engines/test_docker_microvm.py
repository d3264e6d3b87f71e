"""`docker run --runtime=agentbox-microvm`."""
import pytest

from support.engine import PROFILES, write_profile
from support.microvm import RUNTIME, SETTINGS, release

pytestmark = [pytest.mark.agentbox, pytest.mark.microvm]


@pytest.fixture(scope="module", autouse=True)
def profile(dockerd):
    write_profile("microvm", SETTINGS)
    yield
    (PROFILES / "microvm.json").unlink()


def test_a_terminal_exec_a_volume_cp_and_stop(docker, volume):
    script = "trap 'exit 3' TERM; test -t 0 && uname -r >/data/kernel; sleep 999 & wait"
    container = docker.start("--tty", "--init", "--env=NAME=value", f"--volume={volume}:/data", "busybox",
                             "sh", "-c", script, runtime=RUNTIME)
    said = docker.output("exec", "--tty", container, "sh", "-c", "test -t 0 && echo $NAME")
    assert said.split() == ["value"]
    docker("exec", "--interactive", container, "sh", "-c", "cat >/data/new", input="made").ok()
    docker("cp", volume / "new", f"{container}:/tmp/copy").ok()
    docker.shell(container, "cat /tmp/copy /data/kernel >/tmp/both")
    docker("cp", f"{container}:/tmp/both", volume).ok()
    assert (volume / "both").read_text() == f"made{release()}\n"
    docker("stop", "--time=120", container).ok()
    assert docker.state(container)["ExitCode"] == 3
    assert docker.run("busybox", "/etc/passwd", runtime=RUNTIME).code == 126
    assert docker.run("busybox", "missing", runtime=RUNTIME).code == 127
