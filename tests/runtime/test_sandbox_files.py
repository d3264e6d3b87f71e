"""What `agentbox sandbox` shows of the host, and what it keeps out of sight."""
import os
import subprocess
from pathlib import Path

import pytest

from support import Facts
from support.sandbox import PROBE, Sandbox
from support.syscalls import X86_64

SECRET = "not-for-the-sandbox"


@pytest.fixture
def sandbox(hardened):
    return Sandbox(hardened)


def contents(directory):
    return {str(path.relative_to(directory)): path.is_file() and path.read_text()
            for path in directory.rglob("*")}


def test_of_the_host_only_the_system_directories_are_there(sandbox, workspace):
    home = workspace.directory(token=SECRET)
    unseen = [home, "/home", "/root", "/srv", "/mnt", "/var/lib/dpkg", "/var/log", "/etc/shadow",
              "/etc/ssh", "/etc/ssl/private", "/etc/machine-id", "/etc/environment", "/etc/agentbox"]
    outcomes = sandbox(PROBE, "open", "r", *unseen, env={"HOME": str(home)}, cwd=home).ok().split()
    assert dict(zip(unseen, outcomes)) == dict.fromkeys(unseen, "ENOENT")
    assert sandbox("ls", "-A", "/run").ok() == ""
    accounts = sandbox("cut", "-d:", "-f1", "/etc/passwd").ok().split()
    assert set(accounts) <= {"root", "nobody", "sandbox"}


def test_every_mount_of_the_hosts_is_read_only(sandbox):
    mounts = Facts(sandbox(PROBE, "facts").ok()).mounts
    writable = {point for point, mount in mounts.items() if "rw" in mount.flags}
    assert "/usr" in mounts
    assert {point for point in writable if not point.startswith(("/dev", "/proc"))} == {
        "/tmp", "/var/tmp", "/run"}


def test_only_the_terminal_and_the_locale_are_inherited(sandbox):
    kept = {"TERM": "vt100", "LANG": "C.UTF-8", "LC_TIME": "C", "TZ": "UTC", "NO_COLOR": "1"}
    env = Facts(sandbox(PROBE, "facts", env={**kept, "TOKEN": SECRET, "PATH": "/secret:/usr/bin"}).ok()).env
    assert "/secret" not in env.pop("PATH")
    assert env == {**kept, "HOME": "/tmp"}


def test_env_sets_passes_and_overrides(sandbox):
    flags = ["-e", "A=x=y, z", "-e", "PASSED", "-e", "UNSET", "-e", "EMPTY=", "-e", "TERM=dumb",
             "--env", "PATH=/opt", "-e", "TWICE=1", "-e", "TWICE=2"]
    facts = Facts(sandbox(*flags, "probe", "facts", env={"PASSED": "on", "TERM": "vt100"}).ok())
    assert sorted(facts.environ) == ["A=x=y, z", "EMPTY=", "HOME=/tmp", "PASSED=on", "PATH=/opt", "TERM=dumb",
                                     "TWICE=2"]


@pytest.mark.parametrize("flags", [[], ["--user", "1234:1234"], ["--profile", "dev"]])
def test_a_home_that_is_asked_for_is_made(sandbox, flags):
    script = 'cd && touch file && test -O . && pwd && ls /home'
    assert sandbox(*flags, "-e", "HOME=/home/user", "sh", "-c", script).ok() == "/home/user\nuser\n"


def test_init_does_not_give_the_callers_environment_away(sandbox):
    """It is a copy of the runtime, and so has all of that in its memory."""
    script = f"cat /proc/*/environ /proc/1/cmdline; echo; {PROBE} open r /proc/1/environ /proc/1/mem " \
             f"/proc/1/exe /proc/1/fd/*; {PROBE} syscalls ptrace,0x4206,1"
    output = sandbox.shell(script, env={"TOKEN": SECRET}).out
    assert SECRET not in output
    assert output.split()[-5:] == ["EACCES"] * 4 + ["EPERM"]


def test_the_callers_descriptors_stay_outside(sandbox, workspace):
    with open(workspace.directory(token=SECRET) / "token") as file:
        assert Facts(sandbox(PROBE, "facts", pass_fds=[file.fileno()]).ok()).fds == [0, 1, 2]


@pytest.mark.parametrize("destination", ["", ":/work"])
def test_the_workspace_is_writable_and_the_working_directory(sandbox, workspace, destination):
    directory = workspace.directory(old="text\n")
    output = sandbox.shell("pwd; mv old new", "-w", f".{destination}", cwd=directory).ok()
    assert (output, contents(directory)) == (f"{destination[1:] or directory}\n", {"new": "text\n"})


def test_paths_stay_text(sandbox, workspace):
    directory = workspace.directory() / 'a b,c:d"\\\né'
    directory.mkdir()
    assert sandbox.shell("pwd; touch new", "-w", directory).ok() == f"{directory}\n"
    assert (directory / "new").stat().st_uid == os.geteuid()


def test_more_of_the_host_in_any_order(sandbox, workspace):
    outer, single = workspace.directory(file=""), workspace.directory(file="") / "file"
    (outer / "inner").mkdir()
    flags = ["--rw", outer / "inner", "--ro", outer, "--ro", f"{single}:/a/b", "--rw", f"{single}:/a/c"]
    outcomes = sandbox(*flags, PROBE, "open", "c", outer / "file", outer / "inner/new", "/a/b", "/a/c").ok()
    assert outcomes.split() == ["EROFS", "OK", "EROFS", "OK"]


def test_ro_protects_a_part_of_a_moved_workspace(sandbox, workspace):
    directory = workspace.directory(kept="", free="")
    outcomes = sandbox("-w", ".:/work", "--ro", "kept", PROBE, "open", "w", "kept", "free", cwd=directory)
    assert outcomes.ok().split() == ["EROFS", "OK"]


@pytest.mark.parametrize("flag, ending, place, outcome", [
    ("-w", ":/work:ro", "/work", "EROFS"), ("-w", ":/work:rw", "/work", "OK"), ("-w", ":ro", "", "EROFS"),
    ("-w", ":/work:cached,readonly", "/work", "EROFS"), ("--ro", ":/work:ro", "/work", "EROFS"),
    ("--rw", ":/work:rw", "/work", "OK"), ("--rw", ":/a:b/", "/a:b", "OK")])
def test_a_mode_as_docker_spells_it(sandbox, workspace, flag, ending, place, outcome):
    directory = workspace.directory(file="")
    result = sandbox(flag, f"{directory}{ending}", PROBE, "open", "w", f"{place or directory}/file")
    assert result.ok() == f"{outcome}\n"


@pytest.mark.parametrize("flag, ending, words", [
    ("-w", ":/work:r0", "ro or rw"), ("-w", ":/work:RO", "ro or rw"), ("-w", ":/work:ro,Z", "ro or rw"),
    ("--rw", ":/work:ro", "both"), ("--ro", ":/work:rw", "both"), ("-w", ":/work:ro,rw", "both")])
def test_a_mode_that_cannot_be_honoured_is_refused(sandbox, workspace, flag, ending, words):
    assert words in sandbox(flag, f"{workspace.directory()}{ending}", "true").error()


@pytest.mark.parametrize("typed", [".:/work", ".:ro", ".:/work:ro"])
def test_a_planted_name_does_not_change_what_a_flag_means(sandbox, workspace, typed):
    directory = workspace.directory(file="")
    (directory / typed).parent.mkdir(exist_ok=True)
    (directory / typed).symlink_to(workspace.directory(token=SECRET))
    assert sandbox("-w", typed, PROBE, "open", "r", "file", "token", cwd=directory).ok() == "OK\nENOENT\n"


def test_a_second_workspace_is_refused(sandbox, workspace):
    first, second = workspace.directory(), workspace.directory()
    assert f"give {second} with --rw" in sandbox("-w", first, "-w", second, "true").error()
    sandbox("-w", first, "-w", first, "--rw", second, "touch", "new", second / "new").ok()


@pytest.fixture
def checkout(workspace):
    directory = workspace.directory()
    (directory / ".git/hooks").mkdir(parents=True)
    (directory / ".git/config").write_text("[core]\n")
    return directory


RENAMEAT2 = 316 if X86_64 else 276
CHANGES = ["echo x >>.git/config", "touch .git/hooks/pre-commit", "echo x >.git/commondir", "mv .git old",
           "rm -rf .git", "mv .git/hooks .git/old", "ln .git/config link", "chmod 777 .git", "umount .git",
           "mkdir new; mv -T new .git",
           f"mkdir -p new; {PROBE} syscalls {RENAMEAT2},-100,new,-100,.git,2 | grep OK",
           'mv "$PWD" "$PWD.old"', "echo x >>/proc/self/cwd/.git/config"]


@pytest.mark.parametrize("flags", [("-w", "."), ("-w", ".:/work"), ("-w", ".", "--rw", "."),
                                   ("-w", ".", "--rw", ".."), ("-w", ".", "--rootfs", "ephemeral")],
                         ids=" ".join)
def test_git_cannot_be_changed_or_swapped(sandbox, checkout, workspace, flags):
    checkout = checkout.rename(workspace.directory() / "checkout")
    before = contents(checkout / ".git")
    script = "".join(f"if ({change}) 2>/dev/null; then echo did {number}; fi; "
                     for number, change in enumerate(CHANGES))
    assert sandbox.shell(f"{script} cat .git/config", *flags, cwd=checkout).ok() == "[core]\n"
    assert contents(checkout / ".git") == before


def test_a_git_file_cannot_be_pointed_elsewhere(sandbox, workspace):
    directory = workspace.directory(**{".git": "gitdir: /elsewhere\n"})
    sandbox.shell("echo x >.git; rm -f .git; echo x >new; mv new .git", "-w", directory)
    assert (directory / ".git").read_text() == "gitdir: /elsewhere\n"


def test_a_git_link_is_refused(sandbox, checkout):
    (checkout / ".git").rename(checkout / "real")
    (checkout / ".git").symlink_to("real")
    report = sandbox.report("true", "-w", checkout)
    assert report["error_type"] == "SECURITY_VIOLATION" and "--rw .git" in report["error"]
    sandbox.shell("touch .git/new", "-w", checkout, "--rw", ".git").ok()


@pytest.mark.parametrize("option", ["--rw", "--ro"])
@pytest.mark.parametrize("target", ["outside", ".git"])
def test_a_link_left_in_the_workspace_shares_nothing(sandbox, checkout, workspace, option, target):
    (checkout / "build").symlink_to(workspace.directory() if target == "outside" else target)
    report = sandbox.report("true", "-w", checkout, option, f"{checkout}/build:/build")
    assert report["error_type"] == "SECURITY_VIOLATION" and "left that link" in report["error"]


@pytest.mark.parametrize("destination", ["", ":/work"])
def test_rw_lifts_the_protection_of_git(sandbox, checkout, destination):
    sandbox.shell("touch .git/new", "-w", f"{checkout}{destination}", "--rw", ".git").ok()
    assert (checkout / ".git/new").exists()


def test_a_link_that_leads_on_through_the_workspace_shares_nothing(sandbox, checkout, workspace):
    (checkout / "build").symlink_to(workspace.directory())
    (own := workspace.new_path("link")).symlink_to(checkout / "build")
    assert "left that link" in sandbox("-w", checkout, "--ro", own, "true").error()


def test_a_workspace_without_git_gains_nothing(sandbox, workspace):
    directory = workspace.directory()
    sandbox("-w", directory, "true").ok()
    assert contents(directory) == {}


def test_hide(sandbox, workspace):
    directory = workspace.directory(**{".env": SECRET, "open": "open\n"})
    output = sandbox.shell("cat .env open", "-w", f"{directory}:/work", "--hide", "/work/.env").ok()
    assert output == "open\n"


@pytest.fixture
def with_secrets(workspace):
    directory = workspace.directory(**{".env": SECRET, "open": "open\n"})
    (directory / "[id]").mkdir()
    (directory / "[id]/.env").write_text(SECRET)
    return directory


@pytest.mark.parametrize("hidden", ["{}/.env,{}/[id]/.env", ".env,./[id]", "/work/.e*,/work/*/.env",
                                    "*env,*/*", "/*/.env,/w?rk/[id]/.env", "~/.env,~/*/.env"])
def test_hide_takes_the_hosts_paths_and_patterns(sandbox, with_secrets, hidden):
    result = sandbox.shell("grep -rh . /work /again", "-w", ".:/work", "--ro", ".:/again", "--hide",
                           hidden.replace("{}", str(with_secrets)), cwd=with_secrets,
                           env={"HOME": str(with_secrets)})
    assert result.ok() == "open\nopen\n"


def test_hide_covers_a_part_that_is_mounted_elsewhere(sandbox, with_secrets):
    flags = ("-w", ".", "--ro", "[id]/.env:/part", "--hide", "[id]")
    assert sandbox(*flags, "cat", "/part", cwd=with_secrets).ok() == ""


def test_hide_from_a_directory_whose_name_is_a_pattern(sandbox, with_secrets):
    assert sandbox("-w", ".:/work", "--hide", "*env", "cat", ".env", cwd=with_secrets / "[id]").ok() == ""


@pytest.mark.rootless
def test_hide_covers_a_directory_that_it_cannot_search(sandbox, with_secrets):
    (with_secrets / "[id]").chmod(0o311)
    result = sandbox("-w", ".", "--hide", "*/*env", "cat", "[id]/.env", cwd=with_secrets)
    (with_secrets / "[id]").chmod(0o755)
    assert (result.code, result.out) == (1, "") and "No such file" in result.err


def test_links_do_not_multiply_the_work_of_a_pattern(sandbox, with_secrets):
    for number in range(300):
        (with_secrets / str(number)).symlink_to(".")
    assert sandbox("-w", ".", "--hide", "*/*/*/*/.env", "cat", ".env", cwd=with_secrets).ok() == ""


def test_hide_covers_what_a_link_leads_to(sandbox, with_secrets):
    (with_secrets / "link").symlink_to(with_secrets / ".env")
    assert sandbox("-w", ".:/work", "--hide", "link", "cat", ".env", cwd=with_secrets).ok() == ""


@pytest.mark.parametrize("hidden", ["/work/.envy", "/work/*.pem", "/etc/shadow"])
def test_hide_says_when_nothing_matches(sandbox, with_secrets, hidden):
    flags = ("-w", f"{with_secrets}:/work", "--hide", f"{hidden},/proc/cpuinfo,/etc/passwd")
    text = f"--hide {hidden} matches nothing in the sandbox"
    assert sandbox(*flags, "true").err == f"agentbox: warning: {text}\n"
    assert sandbox.report("true", *flags)["warnings"] == [{"kind": "nothing-hidden", "text": text}]
    Sandbox(sandbox.runtime.with_settings({"hide": [hidden]}))("true").ok()


def test_hide_refuses_a_match_that_is_too_long_to_cover(sandbox, workspace):
    directory, name = workspace.directory(), "x" * 250
    script = f"for level in $(seq 17); do mkdir {name} && cd -P {name}; done; : >.env"
    subprocess.run(["bash", "-ec", script], cwd=directory, check=True)
    assert "name too long" in sandbox("-w", ".", "--hide", "*/" * 17 + ".env", "true", cwd=directory).error()


def test_hide_refuses_a_pattern_that_it_would_only_half_follow(sandbox, with_secrets):
    assert "list each depth" in sandbox("-w", ".", "--hide", "**/.env", "true", cwd=with_secrets).error()


def with_etc(sandbox, files):
    """A sandbox on a host whose /etc has these too. Each is a mode, or the target of a link."""
    upper = sandbox.workspace.directory()
    for name, kind in files.items():
        (upper / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(kind, str):
            (upper / name).symlink_to(kind)
        else:
            (upper / name).write_text(f"planted {name}\n")
            (upper / name).chmod(kind)
    work = sandbox.workspace.directory()
    script = f'cp -a /etc/. {work} && cp -a --remove-destination {upper}/. {work} && ' \
             f'mount --bind {work} /etc && exec "$@"'
    return Sandbox(sandbox.runtime.under("unshare", "--mount").in_shell(script))


@pytest.mark.root
def test_no_secret_in_etc_comes_along(sandbox):
    by_place = """gitconfig pip.conf npmrc environment maven/settings.xml R/Renviron.site ssl/private/key.pem
        pki/tls/private/key.pem php/9/fpm/pool.d/www.conf profile.d/token.sh apt/auth.conf""".split()
    by_mode = """ssl/certs/server.key pki/tls/certs/localhost.pem php/9/cli/conf.d/token.ini
        java-99-openjdk/management/jmxremote.password php.ini""".split()
    planted = with_etc(sandbox, {**dict.fromkeys(by_place, 0o644), **dict.fromkeys(by_mode, 0o640),
                                 "php/9/cli/php.ini": 0o644, "papersize": "php.ini"})
    assert planted.shell("grep -Rhs '^planted ' /etc /var; true").ok() == "planted php/9/cli/php.ini\n"


@pytest.mark.root
def test_every_distributions_ca_bundle(sandbox):
    fedora = "pki/ca-trust/extracted/pem/tls-ca-bundle.pem"
    arch = "ca-certificates/extracted/tls-ca-bundle.pem"
    links = {"pki/tls/cert.pem": f"/etc/{fedora}", "pki/tls/certs/ca-bundle.crt": f"/etc/{fedora}",
             "ssl/cert.pem": f"../{arch}", "ssl/ca-bundle.pem": f"../{arch}"}
    planted = with_etc(sandbox, {fedora: 0o444, arch: 0o444, **links})
    output = planted("cat", *(f"/etc/{name}" for name in links)).ok()
    assert output == f"planted {fedora}\n" * 2 + f"planted {arch}\n" * 2


def test_an_ephemeral_root_leaves_the_hosts_directories_read_only(sandbox):
    outcomes = sandbox("--rootfs", "ephemeral", PROBE, "open", "c", "/new", "/etc/new", "/usr/new").ok()
    assert outcomes.split() == ["OK", "OK", "EROFS"] and not Path("/etc/new").exists()


@pytest.mark.parametrize("rootfs, outcome", [("readonly", "EROFS"), ("ephemeral", "OK"), ("engine", "OK")])
def test_an_image_is_the_root_and_is_never_written_to(sandbox, bundle, workspace, rootfs, outcome):
    bundle.write("marker", "image\n")
    listing = ["find", bundle.rootfs, "-printf", "%p %s %T@\n"]
    before = subprocess.check_output(listing)
    script = "cat /marker; probe open c /marker /tmp/new new; probe open r /usr"
    output = sandbox.shell(script, "--rootfs", rootfs,
                           "--image", bundle.rootfs, "-w", f"{workspace.directory()}:/work").ok()
    assert output.split() == ["image", outcome, "OK", "OK", "ENOENT"]
    assert subprocess.check_output(listing) == before
