"""The config's seccomp filter."""
import errno
import fcntl
import json
import os
import select
import struct

import pytest

from support import DEADLINE

NOTIFY_RECEIVE, NOTIFY_SEND = 0xc0502100, 0xc0182101
x86_64 = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")


def rule(name, action="ERRNO", *conditions, **fields):
    args = [dict(zip(("index", "op", "value", "valueTwo"), (index, f"SCMP_CMP_{op}", *values)))
            for index, op, *values in conditions]
    return {"names": [name], "action": f"SCMP_ACT_{action}", "args": args, **fields}


def filtered(bundle, *rules, **fields):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": list(rules), **fields}
    return bundle


def outcomes(runtime, bundle, *calls):
    return runtime.run(bundle.command("probe", "syscalls", *calls)).ok().split()


@pytest.mark.parametrize("no_new_privileges", [False, True])
def test_it_holds_for_init_and_exec(runtime, bundle, inside, no_new_privileges):
    filtered(bundle, rule("shmget"), rule("getpriority", errnoRet=errno.EXDEV))
    bundle.process["noNewPrivileges"] = no_new_privileges
    result = inside(runtime, bundle, "probe", "syscalls", "shmget", "getpriority", "getpid")
    assert result.ok().split() == ["EPERM", "EXDEV", "OK"]


def test_with_no_new_privileges_it_need_not_allow_the_set_up(runtime, bundle, inside):
    filtered(bundle, *map(rule, "capset setgroups setuid setresuid setgid setresgid mount chdir".split()))
    bundle.process["noNewPrivileges"] = True
    assert inside.facts(runtime, bundle).status["Seccomp"] == "2"


def test_actions(runtime, bundle):
    expected = {"ERRNO": "EPERM", "KILL": "SIGSYS", "KILL_THREAD": "SIGSYS", "KILL_PROCESS": "SIGSYS",
                "TRAP": "SIGSYS", "TRACE": "ENOSYS", "LOG": "OK", "ALLOW": "OK"}
    filtered(bundle, *(rule("getppid", action, (0, "EQ", 100 + n)) for n, action in enumerate(expected)))
    bundle.process["rlimits"] = [{"type": "RLIMIT_CORE", "soft": 0, "hard": 0}]
    calls = [f"getppid,{100 + index}" for index in range(len(expected))]
    assert dict(zip(expected, outcomes(runtime, bundle, *calls))) == expected


@pytest.mark.parametrize("op, denied", [("EQ", ".x."), ("NE", "x.x"), ("LT", "x.."), ("LE", "xx."),
                                        ("GT", "..x"), ("GE", ".xx")])
def test_comparisons_use_all_64_bits(runtime, bundle, op, denied):
    value = (1 << 63) + 5
    filtered(bundle, rule("getpriority", "ERRNO", (5, op, value)))
    calls = [f"getpriority,0,0,0,0,0,{each}" for each in (5, value, value + 1)]
    assert outcomes(runtime, bundle, *calls) == ["EPERM" if mark == "x" else "OK" for mark in denied]


def test_a_mask_and_conditions_on_two_arguments(runtime, bundle):
    filtered(bundle, rule("getppid", "ERRNO", (0, "MASKED_EQ", 0xf0, 0x30), (1, "EQ", 7)))
    assert outcomes(runtime, bundle, "getppid,0x135,7", "getppid,0x145,7", "getppid,0x135,8") == [
        "EPERM", "OK", "OK"]


@x86_64
@pytest.mark.parametrize("architectures, expected", [(["X86_64"], "SIGSYS"), (["X86_64", "X86"], "EXDEV")])
def test_architectures(runtime, bundle, architectures, expected):
    if outcomes(runtime, bundle, "i386_getpid") != ["OK"]:
        pytest.skip("needs a kernel that runs 32-bit programs")
    filtered(bundle, rule("getpid", errnoRet=errno.EXDEV),
             architectures=[f"SCMP_ARCH_{name}" for name in architectures])
    bundle.process["noNewPrivileges"] = True
    assert outcomes(runtime, bundle, "i386_getpid") == [expected]


def test_flags(runtime, bundle):
    flags = [f"SECCOMP_FILTER_FLAG_{name}" for name in ("TSYNC", "LOG", "SPEC_ALLOW")]
    assert outcomes(runtime, filtered(bundle, rule("getpriority"), flags=flags), "getpriority") == ["EPERM"]


@pytest.mark.parametrize("fields, cause", [
    ({"defaultAction": "SCMP_ACT_DANCE"}, "SCMP_ACT_DANCE"),
    ({"architectures": ["SCMP_ARCH_ABACUS"]}, "SCMP_ARCH_ABACUS"),
    ({"flags": ["SECCOMP_FILTER_FLAG_WHITE"]}, "SECCOMP_FILTER_FLAG_WHITE"),
    ({"syscalls": [rule("getppid", "ERRNO", (0, "ABOUT", 1))]}, "SCMP_CMP_ABOUT"),
    ({"syscalls": [rule("getppid", "ERRNO", (6, "EQ", 1))]}, "6"),
    ({"syscalls": [rule("getppid", "NOTIFY")]}, "listenerPath"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_filter(runtime, bundle, fields, cause):
    assert cause.lower() in runtime.refusal(filtered(bundle, **fields)).lower()


def answer(listener, error):
    assert select.select([listener], [], [], DEADLINE)[0]
    request = bytearray(80)
    fcntl.ioctl(listener, NOTIFY_RECEIVE, request)
    fcntl.ioctl(listener, NOTIFY_SEND, bytes(request[:8]) + struct.pack("qiI", 0, -error, 0))


@pytest.mark.parametrize("no_new_privileges", [False, True])
def test_a_listener_answers_for_init_and_exec(runtime, bundle, descriptor_socket, no_new_privileges):
    filtered(bundle, rule("getppid", "NOTIFY", (0, "EQ", 12345)), listenerPath=str(descriptor_socket.path),
             listenerMetadata="a note")
    bundle.process["noNewPrivileges"] = no_new_privileges
    container = runtime.create(bundle.shell("probe syscalls getppid,12345; exec probe pause")).start()
    message, listener = descriptor_socket.receive()
    sent = json.loads(message)
    assert (sent["fds"], sent["pid"], sent["metadata"]) == (["seccompFd"], container.pid, "a note")
    assert (sent["state"]["id"], sent["state"]["pid"]) == (bundle.id, container.pid)
    answer(listener, errno.EXDEV)
    container.expect("EXDEV\nready")

    call = runtime.spawn("exec", bundle.id, "probe", "syscalls", "getppid,12345")
    answer(descriptor_socket.receive()[1], errno.EDOM)
    assert call.wait().ok() == "EDOM\n"
    assert container.facts().fds == [0, 1, 2]


def test_without_its_listener_nothing_runs(runtime, bundle):
    filtered(bundle, rule("getppid", "NOTIFY"), listenerPath=str(bundle.path / "absent"))
    result = runtime.run(bundle.command("echo", "ran"))
    assert "absent" in result.error() and result.out == ""
