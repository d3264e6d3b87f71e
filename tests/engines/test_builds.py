"""Images can be built with agentbox-oci."""
import pytest

from engines import podman

DOCKERFILE = """\
FROM {base}
RUN echo built >/file && mkdir /work && busybox chown 1000 /work
USER user
WORKDIR /work
RUN id -u >uid
"""


@pytest.fixture
def context(volume):
    def write(base, *more):
        (volume / "Dockerfile").write_text(DOCKERFILE.format(base=base) + "\n".join(more))
        return volume

    return write


@pytest.mark.parametrize("buildkit", ["0", "1"], ids=["classic", "buildkit"])
def test_docker_build(docker, context, buildkit):
    def build(*more):
        directory = context("busybox", *more)
        return docker("build", "--no-cache", "--tag=built", directory, DOCKER_BUILDKIT=buildkit)

    result = build()
    assert result.code == 0, result
    assert docker.run("built", "cat", "/file", "uid").ok() == "built\n1000\n"
    failure = build("RUN exit 3")
    assert failure.code != 0 and "code: 3" in failure.err


def test_podman_build_and_run(engine_directory, runtimes, busybox_tar, context):
    def succeed(name, *args):
        result = podman(engine_directory, runtimes[name], *args)
        assert result.code == 0, result
        return result.out

    # Podman's default rlimits are above what a root without CAP_SYS_RESOURCE may set.
    flags = ("--network=none", "--pull=never", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
    succeed("agentbox-oci", "import", "--change=ENV PATH=/bin", busybox_tar, "localhost/busybox")
    succeed("agentbox-oci", "build", *flags, "--tag=localhost/built", context("localhost/busybox"))
    for name in runtimes:
        output = succeed(name, "run", "--rm", *flags, "localhost/built", "cat", "/file", "uid")
        assert output == "built\n1000\n"
