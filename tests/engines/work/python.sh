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
    assert shared_memory.SharedMemory(block.name).buf[0] == 7
    block.unlink()


@pytest.mark.parametrize("host", ["localhost", socket.gethostname()])
def test_asyncio(host):
    async def main():
        await asyncio.start_server(lambda reader, writer: writer.write(b"hello\n"), host, 8000, reuse_port=True)
        reader, _ = await asyncio.open_connection(host, 8000)
        child = await asyncio.create_subprocess_exec("echo", "child", stdout=subprocess.PIPE)
        return await reader.readline(), (await child.communicate())[0]

    assert asyncio.run(main()) == (b"hello\n", b"child\n")
END
python3 -m venv --system-site-packages venv
venv/bin/pip --version >/dev/null
venv/bin/python -m pytest -q test_work.py | tail -n 20
