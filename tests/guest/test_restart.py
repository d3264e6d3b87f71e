"""systemd restarts, as it does when it is upgraded. That disturbs other suites, so this one runs alone."""
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import cgroups, wait_for
from support.system import is_alive

pytestmark = [pytest.mark.systemd, pytest.mark.root]


def answers():
    return subprocess.run(["systemctl", "show", "--property=Version"], capture_output=True).returncode == 0


def restart():
    cgroups.systemctl("daemon-reexec")
    wait_for(answers, "systemd to come back")


def test_containers_outlive_a_restart_and_those_that_meet_it_fail_closed(hardened, new_bundle, workspace):
    running, created = hardened.start(new_bundle()), hardened.create(new_bundle())
    limits, met = cgroups.limits(running.pid), []
    with ThreadPoolExecutor(1) as pool:
        restarts = pool.submit(lambda: [restart() for _ in range(3)])
        while not restarts.done():
            bundle = new_bundle("cat", "/sys/fs/cgroup/pids.max")
            met.append((bundle, hardened("run", "--bundle", bundle.save(), bundle.id)))
        restarts.result()

    print(*(result for _, result in met), sep="\n")
    for bundle, result in met:
        assert result.out == "1024\n" or result.error() and result.out == ""
        hardened("delete", "--force", bundle.id).ok()
        workspace.wait_until_gone(bundle.id)
    created.start().expect("ready\n")
    for container in (running, created):
        assert cgroups.limits(container.pid) == limits
        assert container.exec("probe", "open", "c", "/new").ok() == "EROFS\n"
        container.delete()
        assert not is_alive(container.pid)
        workspace.wait_until_gone(container.id)
