"""Ways by which a hardened container could get further than its config and profile say."""
import pathlib
import subprocess

import pytest

pytestmark = pytest.mark.agentbox


def self_covering_link(bundle):
    """/work leads to /real, until something is mounted there."""
    (bundle.rootfs / "real").mkdir()
    bundle.link("real/link", "/real")
    bundle.link("work", "/real/link")


@pytest.mark.parametrize("protection", ["hide", "read-only mount", "readonlyPaths"])
def test_a_link_cannot_lead_a_volume_away_from_its_protected_parts(hardened, bundle, workspace, protection):
    volume = workspace.directory(secret="canary")
    self_covering_link(bundle)
    bundle.bind(volume, "/work")
    if protection == "hide":
        bundle.annotate({"agentbox.hide": "/work/secret"})
    elif protection == "readonlyPaths":
        bundle.linux["readonlyPaths"].append("/work/secret")
    else:
        bundle.bind(volume / "secret", "/work/secret", "ro")
    seen, outcome = hardened.run(bundle.shell("echo $(cat /real/secret); probe open w /real/secret")).ok() \
        .splitlines()
    assert (seen, outcome) == (("", "OK") if protection == "hide" else ("canary", "EROFS"))
    assert (volume / "secret").read_text() == "canary"


def test_a_volume_with_nothing_to_protect_may_lie_behind_a_link(hardened, bundle, workspace):
    bundle.link("var/run", "/home")
    bundle.bind(workspace.directory(token="here"), "/var/run/secrets", "ro")
    assert hardened.run(bundle.command("cat", "/var/run/secrets/token")).ok() == "here"


@pytest.mark.root
def test_what_the_host_mounts_later_stays_outside(hardened, bundle, workspace):
    volume = workspace.mount(workspace.directory(), "--make-shared", "-t", "tmpfs", "tmpfs")
    (volume / "disk").mkdir()
    container = hardened.start(bundle.bind(volume, "/share", "ro"))
    workspace.mount(volume / "disk", "-t", "tmpfs", "tmpfs")
    assert container.exec("probe", "open", "c", "/share/disk/new").ok() == "EROFS\n"


@pytest.mark.root
def test_the_working_directory_is_entered_as_the_user(hardened, bundle, workspace):
    volume = workspace.directory()
    (volume / "private/inner").mkdir(parents=True)
    (volume / "private").chmod(0o700)
    bundle.bind(volume, "/volume")
    bundle.process.update(cwd="/volume/private/inner", user={"uid": 1000, "gid": 1000})
    assert "permission denied" in hardened.run(bundle.command("true")).err


@pytest.mark.root
@pytest.mark.sys_resource
def test_the_callers_right_to_a_higher_priority_is_not_passed_on(hardened, bundle):
    generous = hardened.under("prlimit", "--rtprio=95", "--nice=39")
    limits = generous.run(bundle.command("grep", "priority", "/proc/self/limits")).ok()
    assert [line.split()[-1] for line in limits.splitlines()] == ["20", "0"]


@pytest.mark.root
@pytest.mark.isolated
@pytest.mark.parametrize("directory, accepted", [("/run/ipcns", True), ("/run/elsewhere", False)])
@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="each container has its own kernel")
def test_an_ipc_namespace_without_an_owner_must_be_a_pods(hardened, bundle, workspace, directory, accepted):
    pin = pathlib.Path(directory, bundle.id)
    pin.parent.mkdir(exist_ok=True)
    pin.touch()
    subprocess.run(["unshare", f"--ipc={pin}", "true"], check=True)
    try:
        result = hardened.run(bundle.namespace("ipc", pin).command("readlink", "/proc/self/ns/ipc"))
        assert (result.out == f"ipc:[{pin.stat().st_ino}]\n") == accepted
        assert ("no agentbox container has it" in result.err) != accepted
    finally:
        subprocess.run(["umount", pin], check=True)
        pin.unlink()


@pytest.mark.cgroups
def test_update_cannot_divide_the_hosts_caches(hardened, bundle):
    container = hardened.start(bundle)
    assert "refuses intelRdt" in hardened("update", "--l3-cache-schema", "L3:0=f", container.id).err


@pytest.mark.many_ids
@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="it is refused")
def test_exec_finds_the_private_network_of_a_waiting_init_that_is_not_root(hardened, bundle):
    bundle.process["user"] = {"uid": 1000, "gid": 1000}
    container = hardened.create(bundle)
    early = container.exec("readlink", "/proc/self/ns/net").ok()
    assert early == container.start().exec("readlink", "/proc/1/ns/net").ok()


@pytest.mark.parametrize("target", ["/run", "../run"])
@pytest.mark.parametrize("outer", ["volume", "tmpfs", "two volumes", "volume at /run"])
def test_a_pods_token_below_a_writable_var_run(hardened, bundle, workspace, target, outer):
    bundle.link("var/run", target)
    if outer == "tmpfs":
        bundle.mount("/var/run", "tmpfs")
    else:
        bundle.bind(workspace.directory(), "/run" if outer == "volume at /run" else "/var/run")
    if outer != "volume":
        bundle.bind(workspace.directory(), "/var/run/secrets")
    bundle.bind(workspace.directory(token="here\n"), "/var/run/secrets/account", "ro")
    bundle.shell("cd /var/run; cat secrets/account/token; probe open c pid secrets/new secrets/account/new")
    assert "where the image's link leads" in hardened("explain", "-b", bundle.save()).ok()
    assert hardened.run(bundle).ok().split() == ["here", "OK", "OK", "EROFS"]


@pytest.mark.parametrize("target", ["/", "/proc/sys", "/dev", "/etc", "/etc/hosts", "work"])
def test_a_link_to_no_place_for_a_volume_is_refused_by_explain_too(hardened, bundle, workspace, target):
    bundle.link("work", target)
    bundle.bind(workspace.directory(), "/work").bind(workspace.directory(), "/work/part", "ro")
    assert hardened("explain", "-b", bundle.save()).code == 1
    assert "refuses the mount at /work" in hardened.refusal(bundle)


@pytest.mark.parametrize("name", ["hosts", "resolv.conf"])
def test_the_files_that_the_gateway_reads_cannot_be_written(hardened, bundle, workspace, name):
    """A later volume covers the link that led to the file, so the runtime's own copy lands elsewhere."""
    source = workspace.directory(file="") / "file"
    (bundle.rootfs / "real").mkdir()
    bundle.link(f"etc/{name}", "/data/link/file")
    bundle.link("data/link", "/real")
    bundle.bind(source, f"/etc/{name}").bind(workspace.directory(), "/data")
    runtime = hardened.with_settings({"extends": "dev", "allow-hosts": ["example.com"]})
    assert runtime.run(bundle.command("probe", "open", "w", "/real/file")).ok() == "EROFS\n"
