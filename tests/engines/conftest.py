"""Real engines, which the tests start. They run as root inside tests/isolated: `make check-engines`."""
import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from engines import Docker, pack
from support import host, servers
from support.bundle import collect_programs, make_rootfs
from support.system import mounts_below, unmount, wait_for


@pytest.fixture(scope="session")
def engine_directory():
    if not host.ISOLATED:
        pytest.skip("needs root and tests/isolated")
    path = Path(tempfile.mkdtemp(prefix="engines-"))
    path.chmod(0o755)
    # Image stores cannot lie on an overlay, which TMPDIR may be.
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4g,mode=755", "tmpfs", path], check=True)
    yield path
    for point in (*reversed(mounts_below(path)), path):
        unmount(point)
    path.rmdir()


@pytest.fixture(scope="session")
def busybox_tar(engine_directory):
    collect_programs(engine_directory)
    make_rootfs(engine_directory / "busybox-root", engine_directory)
    return pack(engine_directory / "busybox-root")


@pytest.fixture(scope="session")
def runtimes(engine_directory):
    """By the names that engines know them under."""
    names = ("agentbox", "agentbox-oci", "agentbox-strict", "agentbox-dev", "agentbox-service",
             "agentbox-gvisor", "agentbox-microvm", "agentbox-wasm")
    paths = {name: engine_directory / name for name in names}
    for path in paths.values():
        if host.IS_AGENTBOX:
            path.symlink_to(host.BINARY)
        else:
            shutil.copy(host.BINARY, path)
    return paths


@pytest.fixture(scope="session")
def dockerd(engine_directory, runtimes, busybox_tar):
    with Docker.serve(engine_directory / "docker", runtimes) as docker:
        docker("import", "--change", "ENV PATH=/bin", busybox_tar, "busybox").ok()
        yield docker


@pytest.fixture
def docker(dockerd):
    mounts = dockerd.lasting_mounts()
    yield dockerd
    if left := dockerd("ps", "--all", "--quiet").ok().split():
        dockerd("rm", "--force", *left).ok()
    # BuildKit answers first, and releases a step's network namespace afterwards.
    with contextlib.suppress(AssertionError):
        wait_for(lambda: (dockerd.traces(), dockerd.lasting_mounts()) == ([], mounts))
    assert (dockerd.traces(), dockerd.lasting_mounts()) == ([], mounts)


@pytest.fixture(scope="session")
def debian(dockerd):
    """The name of an image with an agent's tools."""
    tarball = os.environ.get("AGENTBOX_TEST_DEBIAN")
    if not tarball:
        pytest.skip("needs $AGENTBOX_TEST_DEBIAN, from tests/engines/debian-root")
    dockerd("import", "--change", "ENV PATH=/usr/bin:/usr/sbin", tarball, "debian").ok()
    return "debian"


@pytest.fixture(scope="session")
def images(dockerd):
    """Loads those of images/build.py, and gives their folder."""
    directory = os.environ.get("AGENTBOX_TEST_IMAGES")
    if not directory:
        pytest.skip("needs $AGENTBOX_TEST_IMAGES, from tests/engines/small-images")
    dockerd("load", "--input", f"{directory}/images.tar").ok()
    return Path(directory)


@pytest.fixture(scope="session")
def greeter(dockerd):
    """The port of a server on every bridge, which says hello."""
    with servers.greeting() as port:
        yield port


@pytest.fixture
def volume(engine_directory):
    path = Path(tempfile.mkdtemp(prefix="volume-", dir=engine_directory))
    path.chmod(0o755)
    return path
