"""No setuid program can be made, though a profile for installing packages lets the chmod succeed."""
import json
import os

import pytest

from support import host
from support.settings import UNDER_GVISOR, UNDER_MICROVM
from support.syscalls import AT_FDCWD, X86_64

pytestmark = pytest.mark.agentbox

AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH, FCHMODAT2 = 0x100, 0x1000, 452


@pytest.fixture
def dev(hardened):
    return hardened.using(profile="dev")


@pytest.fixture
def volume(workspace, bundle):
    volume = workspace.directory(file="text")
    (volume / "link").symlink_to("file")
    bundle.bind(volume, "/work").process["cwd"] = "/work"
    return volume


def mode(path):
    return path.stat().st_mode & 0o7777


CALLS = ["fchmod,3,0{}", f"fchmodat,{AT_FDCWD},file,0{{}}", "fchmodat,4,link,0{}",
         "fchmodat,99,/work/file,0{}", f"fchmodat,{AT_FDCWD},/proc/self/fd/3,0{{}}",
         f"{FCHMODAT2},4,file,0{{}},{AT_SYMLINK_NOFOLLOW}", f"{FCHMODAT2},3,,0{{}},{AT_EMPTY_PATH}",
         *(["chmod,../../work/file,0{}"] if X86_64 else [])]
if UNDER_GVISOR:
    CALLS = [call for call in CALLS if not call.startswith(str(FCHMODAT2))]  # it lacks that


@pytest.mark.parametrize("user_namespace", [False, True])
def test_each_chmod_sets_the_mode_without_the_bit(dev, bundle, volume, inside, user_namespace):
    if user_namespace and host.ROOT:
        os.chown(volume / "file", 100000, 100000)
        bundle.user_namespace()
    script = "exec 3<file 4<.; " + "; ".join(
        f"probe syscalls {call.format(4700 + index)}; stat -c %a file" for index, call in enumerate(CALLS))
    assert inside.shell(dev, bundle, script).split() == [
        word for index in range(len(CALLS)) for word in ("OK", str(700 + index))]


@pytest.mark.not_under("isolation=gvisor", reason="gVisor judges the call itself")
def test_it_fails_as_the_call_itself_would(dev, bundle, volume):
    bundle.bind(volume, "/readonly", "ro")
    of_the_kernel = "OK" if UNDER_MICROVM else "EPERM"  # a guest shares none of those files with the host
    cases = {"fchmod,99": "EBADF", f"fchmod,{AT_FDCWD}": "EBADF", "fchmodat,99,file": "EBADF",
             **{f"fchmodat,{AT_FDCWD},{path}": outcome for path, outcome in {
                 "absent": "ENOENT", "": "ENOENT", "1": "EFAULT", "file/x": "ENOTDIR",
                 "x" * 5000: "ENAMETOOLONG", "/readonly/file": "EROFS",
                 "/proc/uptime": of_the_kernel, "/dev/null": of_the_kernel,
                 volume / "file": "ENOENT", f"{'../' * 20}{volume}/file": "ENOENT",
                 "/proc/1/cwd/file": "EACCES" if host.ROOT else "ELOOP"}.items()}}
    if UNDER_MICROVM:  # its kernel resolves the path, and so can follow that link
        del cases[f"fchmodat,{AT_FDCWD},/proc/1/cwd/file"]
    calls = [*(f"{call},04700" for call in cases), f"{FCHMODAT2},{AT_FDCWD},link,04700,{AT_SYMLINK_NOFOLLOW}",
             f"{FCHMODAT2},{AT_FDCWD},file,04700,1", f"openat,{AT_FDCWD},new,{os.O_CREAT},04755"]
    assert dev.run(bundle.command("probe", "syscalls", *calls)).ok().split() == [
        *cases.values(), "EOPNOTSUPP", "EINVAL", "EPERM"]
    assert mode(volume / "file") == 0o644 and not (volume / "new").exists()


@pytest.mark.many_ids
def test_it_has_the_callers_rights_and_no_more(dev, bundle):
    container = dev.start(bundle)
    container.shell("cd /tmp; mkdir -m 700 closed; mkdir -m 710 group; touch roots own closed/own group/own; "
                    "busybox chown 1000 own closed/own group/own; busybox chgrp 77 group")
    calls = [f"fchmodat,{AT_FDCWD},/tmp/{name},04711" for name in ("own", "roots", "closed/own", "group/own")]
    for flags, outcomes in [(("--user", "1000:1000"), "OK EPERM EACCES EACCES"),
                            (("--user", "1000:1000", "--additional-gids", "77"), "OK EPERM EACCES OK"),
                            ((), "OK OK OK OK")]:
        assert container.exec("probe", "syscalls", *calls, flags=flags).ok().split() == outcomes.split()


def test_many_at_once(dev, bundle, volume):
    bundle.shell("for n in $(busybox seq 40); do touch $n; chmod 4711 $n & done; wait")
    assert dev.run(bundle).ok() == "" and {mode(volume / str(n)) for n in range(1, 41)} == {0o711}


def test_a_denial_of_the_engines_holds(dev, bundle, volume):
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
        {"names": ["fchmodat"], "action": "SCMP_ACT_ERRNO", "errnoRet": 13}]}
    assert dev.run(bundle.command("probe", "syscalls", f"fchmodat,{AT_FDCWD},file,04700")).ok() == "EACCES\n"
    assert mode(volume / "file") == 0o644


def test_the_default_still_denies_it(hardened, bundle, volume):
    assert "Operation not permitted" in hardened.run(bundle.command("chmod", "4700", "file")).error()
    assert mode(volume / "file") == 0o644


def test_explain_and_the_report_tell_of_it(dev, bundle, volume):
    assert "setuid bit succeed without that bit" in dev("explain", "-b", bundle.save()).ok()
    report = json.loads(dev("sandbox", "--json", "-w", volume, "chmod", "4750", "file").out)
    assert (report["exit_code"], report["denials"], mode(volume / "file")) == (0, [], 0o750)
    assert [warning["kind"] for warning in report["warnings"]] == ["setuid-dropped"]


@pytest.mark.skipif(host.KERNEL < (6, 1), reason="needs Linux 6.1")
@pytest.mark.parametrize("profile", ["agent", "dev", pytest.param("strict", marks=pytest.mark.cgroups)])
@pytest.mark.parametrize("way", ["write", "truncate", "allocate"])
@pytest.mark.not_under("isolation=gvisor", reason="it lacks openat2")
def test_a_file_from_openat2_loses_the_bit_with_its_first_byte(hardened, bundle, volume, profile, way):
    volume.chmod(0o777)
    outcome = hardened.using(profile=profile).run(bundle.command("probe", "setuid", "new", way)).ok()
    if UNDER_MICROVM:  # virtiofsd makes the file with openat, whose mode the filter can see
        assert (outcome, (volume / "new").exists()) == ("EPERM\n", False)
    else:
        assert (outcome, mode(volume / "new"), (volume / "new").stat().st_size) == ("OK\n", 0o755, 1)


def test_openat2_is_absent_where_the_bit_would_stay(hardened, bundle, volume):
    runtime = hardened.with_settings({"capabilities": ["FSETID"]})
    assert runtime.run(bundle.command("probe", "setuid", "new", "write")).ok() == "ENOSYS\n"
    assert "openat2 gets ENOSYS" in runtime("explain", "-b", bundle.path).ok()
