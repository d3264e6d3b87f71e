#!/bin/sh
set -eu
cd /tmp
cat >test_work.py <<'END'
import asyncio, multiprocessing, socket, subprocess
from multiprocessing import shared_memory

import pytest


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(abs, [-1, -2, -3]) == [1, 2, 3]


def test_shared_memory():
    block = shared_memory.SharedMemory(create=True, size=1 << 20)
    block.buf[0] = 7
    other = shared_memory.SharedMemory(block.name)
    assert other.buf[0] == 7
    block.unlink()


@pytest.mark.parametrize("host, port", [("localhost", 8000), (socket.gethostname(), 8001)])
def test_asyncio(host, port):
    async def main():
        await asyncio.start_server(lambda _, writer: writer.write(b"hello\n"), host, port, family=socket.AF_INET)
        reader, _ = await asyncio.open_connection(host, port)
        child = await asyncio.create_subprocess_exec("echo", "child", stdout=subprocess.PIPE)
        return await reader.readline(), (await child.communicate())[0]

    assert asyncio.run(main()) == (b"hello\n", b"child\n")
END
python3 -m venv --system-site-packages venv
venv/bin/pip --version >/dev/null
venv/bin/python -m pytest -q test_work.py | tail -n 20
