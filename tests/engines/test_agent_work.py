"""Real work, the scripts in work/, runs unchanged under the default profile."""
import re

import pytest

from support import host

EXPECTED = {
    "python": r"\.+ +\[100%\]\n6 passed .*\n",
    "node": "installed\nlo child\nserved\nworker\n",
    "c": "42\n42\nheap-buffer-overflow\n\\$1 = 21\n",
    "git": "Add a file\n",
}


@pytest.mark.parametrize("work", EXPECTED)
def test_work(docker, debian, volume, work):
    script = (host.TESTS / f"engines/work/{work}.sh").read_text()
    output = docker.run("--volume", f"{volume}:/work", debian, "sh", "-c", script).ok()
    assert re.fullmatch(EXPECTED[work], output), output
