import pytest

from support import Facts, Result
from support.box import Boxes
from support.outside import move_outside
from support.python import using_package
from support.settings import UNDER_OWN_KERNEL


class Inside:
    """Runs a command in a bundle's container, by one of the ways that a process gets there."""

    def __init__(self, way):
        self.way = way

    def __call__(self, runtime, bundle, *args, after_create=None):
        if self.way == "run":
            return runtime.run(bundle.command(*args))
        container = runtime.create(bundle.command(*args) if self.way == "start" else bundle)
        if after_create:
            after_create(container.pid)
        if self.way == "start":
            return Result(container.start().wait(), container.out, container.creation.err)
        if self.way == "exec":
            container.start()
        return container.exec_process(*map(str, args))

    def facts(self, runtime, bundle, **options):
        return Facts(self(runtime, bundle, "probe", "facts", **options).ok())

    def shell(self, runtime, bundle, script, **options):
        return self(runtime, bundle, "sh", "-c", script, **options).ok()


@pytest.fixture(params=["start", "exec"])
def inside(request):
    """As init, and through exec."""
    return Inside(request.param)


@pytest.fixture(params=["run", "start", "exec", "exec before start"])
def every_way(request):
    if UNDER_OWN_KERNEL and request.param == "exec before start":
        pytest.skip("not under a kernel of its own: it is refused")
    return Inside(request.param)


@pytest.fixture(params=["oci", pytest.param("agent", marks=pytest.mark.agentbox)])
def either(runtime, request):
    """The runtime with no profile, and with the default one."""
    return runtime.using(profile=request.param)


@pytest.fixture
def outside(workspace):
    return move_outside(workspace)


@pytest.fixture
def boxes(hardened):
    return Boxes(hardened)


@pytest.fixture
def make_box(boxes, monkeypatch):
    """Box of the Python package, for the same boxes as the command line sees."""
    with using_package(boxes, monkeypatch) as make:
        yield make
