"""`docker run --runtime=agentbox-gvisor`."""
import pytest

from support.engine import PROFILES, write_profile
from support.gvisor import PROFILE, RELEASE, RUNTIME

pytestmark = [pytest.mark.agentbox, pytest.mark.gvisor]


@pytest.fixture(scope="module", autouse=True)
def profile(dockerd):
    write_profile("gvisor", PROFILE)
    yield
    (PROFILES / "gvisor.json").unlink()


def test_exec_a_terminal_cp_and_stop(docker, volume):
    container = docker.start("--env=NAME=value", f"--volume={volume}:/data", "busybox", "probe", "pause",
                             runtime=RUNTIME)
    script = "test -t 0 && uname -r && echo $NAME"
    assert docker.output("exec", "--tty", container, "sh", "-c", script).split() == [RELEASE, "value"]
    docker("exec", "--interactive", container, "sh", "-c", "cat >/data/new; ls /tmp", input="made").ok()
    docker("cp", volume / "new", f"{container}:/tmp/copy").ok()
    docker.shell(container, "cat /tmp/copy /tmp/copy >/tmp/twice")
    docker("cp", f"{container}:/tmp/twice", volume).ok()
    assert (volume / "twice").read_text() == "mademade"
    docker("stop", "--time=120", container).ok()
    assert docker.state(container)["ExitCode"] == 0


def test_exit_codes(docker):
    result = docker.run("--tty", "--init", "busybox", "sh", "-c", "test -t 0 && uname -r; exit 3",
                        runtime=RUNTIME)
    assert (result.code, result.out.split()) == (3, [RELEASE])
    assert docker.run("busybox", "/etc/passwd", runtime=RUNTIME).code == 126
    assert docker.run("busybox", "missing", runtime=RUNTIME).code == 127
