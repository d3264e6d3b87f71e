#!/usr/bin/python3
"""Compares the gateway with direct loopback. As root: tests/isolated tests/bench/relay.py AGENTBOX"""
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

ADDRESS, NAME, PORT = "203.0.113.1", "bench.test", 7000
SIZE, CHUNK, CONNECTIONS, ROUNDS = 1 << 30, 1 << 20, 1000, 3


def pour(connection: socket.socket) -> None:
    chunk = bytes(CHUNK)
    for _ in range(SIZE // CHUNK):
        connection.sendall(chunk)
    connection.shutdown(socket.SHUT_WR)


def drain(connection: socket.socket) -> None:
    buffer, total = bytearray(CHUNK), 0
    while count := connection.recv_into(buffer):
        total += count
    assert total == SIZE


def ping(connection: socket.socket) -> None:
    assert connection.recv(1) == b"!"


def serve(listener: socket.socket) -> None:
    while True:
        with listener.accept()[0] as connection:
            order = connection.recv(1)
            if order == b"d":
                pour(connection)
            elif order == b"u":
                drain(connection)
                connection.sendall(b"!")
            else:
                connection.sendall(b"!")


def timed(address: str, order: bytes, *steps: Callable[[socket.socket], None]) -> float:
    start = time.perf_counter()
    with socket.socket() as connection:
        connection.connect((address, PORT))
        connection.sendall(order)
        for step in steps:
            step(connection)
        return time.perf_counter() - start


def measure(name: str) -> dict[str, float]:
    address = socket.gethostbyname(name)
    return {
        "download, GB/s": SIZE / timed(address, b"d", drain) / 1e9,
        "upload, GB/s": SIZE / timed(address, b"u", pour, ping) / 1e9,
        "connect and first reply, ms":
            statistics.median(timed(address, b"p", ping) for _ in range(CONNECTIONS)) * 1e3,
    }


def compare(agentbox: str) -> None:
    script = str(Path(__file__).resolve())
    sandbox = [agentbox, "sandbox", "--ro", script, "--allow-hosts", f"{NAME}:{PORT}", "--"]
    prefixes = {"direct": [], "gateway": sandbox}
    rounds = [{way: json.loads(subprocess.check_output([*prefix, "/usr/bin/python3", script, "--client"]))
               for way, prefix in prefixes.items()} for _ in range(ROUNDS)]
    for figure in rounds[0]["direct"]:
        print(f"{figure:30}", *(f"{way} {statistics.median(each[way][figure] for each in rounds):.3f}"
                                for way in prefixes))


def main(argument: str) -> None:
    if argument == "--client":
        print(json.dumps(measure(NAME)))
        return
    if "AGENTBOX_TEST_ISOLATED" not in os.environ:
        sys.exit(__doc__)
    subprocess.run(["ip", "address", "add", ADDRESS, "dev", "lo"], check=True)
    with open("/etc/hosts", "a") as hosts:
        hosts.write(f"\n{ADDRESS} {NAME}\n")
    listener = socket.create_server((ADDRESS, PORT))
    if os.fork() == 0:
        serve(listener)  # until tests/isolated ends it
    compare(argument)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
