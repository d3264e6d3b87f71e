"""Under a hardened profile the workload has a private loopback, whatever the engine wired."""
import pytest

from support import Facts, host
from support.network import PORT, SERVER, Network
from support.settings import UNDER_GVISOR, UNDER_MICROVM

LISTEN = ("probe", "listen", "80")
INTERFACES = "grep -o '[a-z0-9]*:' /proc/net/dev | busybox tr -d :" if UNDER_GVISOR else "ls /sys/class/net"
LOOK_AROUND = f"probe connect {SERVER} {PORT}; {INTERFACES}; exec probe facts"


@pytest.fixture
def network(workspace):
    return Network(workspace)


def assert_cut_off(output, is_shared=False):
    """gVisor's own stack, which serves a network that is not shared, has another word for it."""
    outcome, *in_sysfs, facts = output.splitlines()
    assert outcome == ("EHOSTUNREACH" if UNDER_GVISOR and not is_shared else "ENETUNREACH")
    assert "lo" in in_sysfs and not {"eth0", "outer"} & {*in_sysfs, *Facts(facts).interfaces}


@pytest.mark.root
def test_the_tests_server_is_reachable_without_the_profile(runtime, bundle, network, inside):
    assert inside.shell(runtime, bundle, LOOK_AROUND, after_create=network.wire).startswith("OK\n")


@pytest.mark.root
@pytest.mark.parametrize("every_way", ["start", "exec", "exec before start"], indirect=True)
@pytest.mark.parametrize("user_namespace", [False, True])
def test_a_network_wired_after_create(hardened, bundle, network, every_way, user_namespace):
    if user_namespace:
        bundle.user_namespace()
    assert_cut_off(every_way.shell(hardened, bundle, LOOK_AROUND, after_create=network.wire))


@pytest.mark.root
def test_a_network_wired_by_a_hook(hardened, bundle, network, every_way):
    bundle.hook("prestart", "pid=$(sed 's/.*\"pid\": *\\([0-9]*\\).*/\\1/;t;d'); "
                            f"nsenter --net=/proc/{network.pid}/ns/net "
                            "ip link add outer type veth peer name eth0 netns $pid", env=["PATH=/bin:/sbin"])
    assert_cut_off(every_way.shell(hardened, bundle, LOOK_AROUND))


@pytest.mark.root
@pytest.mark.parametrize("kind", ["joined", "the caller's"])
def test_a_network_that_is_wired_already(hardened, bundle, workspace, network, every_way, kind):
    wired = workspace.holder("unshare", "--net")
    network.wire(wired)
    if kind == "joined":
        bundle.namespace("network", f"/proc/{wired}/ns/net")
    else:
        bundle.without_namespace("network")
        hardened = hardened.under("nsenter", f"--net=/proc/{wired}/ns/net")
    assert_cut_off(every_way.shell(hardened, bundle, LOOK_AROUND))


@pytest.mark.root
@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="they are refused")
def test_start_container_hooks_are_cut_off_too(hardened, bundle, workspace, network):
    notes = workspace.directory()
    bundle.bind(notes, "/notes").hook("startContainer", f"/bin/probe connect {SERVER} {PORT} >/notes/outcome")
    container = hardened.create(bundle)
    network.wire(container.pid)
    container.start().expect("ready")
    assert (notes / "outcome").read_text() == "ENETUNREACH\n"


@pytest.mark.root
@pytest.mark.not_under("isolation=microvm", reason="it is refused")
def test_network_engine_leaves_it_wired(hardened, bundle, network, inside):
    allowed = hardened.with_settings({"network": "engine"})
    assert inside.shell(allowed, bundle, LOOK_AROUND, after_create=network.wire).startswith("OK\n")


def test_loopback_works_on_any_port_for_init_and_exec(hardened, new_bundle):
    container = hardened.start(new_bundle(*LISTEN))
    assert container.exec("probe", "connect", "127.0.0.1", "80").ok() == "OK\n"


@pytest.mark.not_under("isolation=gvisor", "isolation=microvm", reason="it is refused")
def test_exec_before_start_enters_the_network_that_init_will(hardened, bundle):
    container = hardened.create(bundle)
    early = container.facts().namespaces["net"]
    assert early != host.namespace(container.pid, "net")
    container.start().expect("ready")
    assert early == host.namespace(container.pid, "net") == container.facts().namespaces["net"]


@pytest.mark.not_under("isolation=gvisor", reason="they are refused")
def test_the_configs_sysctls_apply(hardened, bundle, every_way):
    bundle.linux["sysctl"] = {"net.ipv4.ip_default_ttl": "33"}
    script = "cd /proc/sys/net/ipv4; cat ip_default_ttl ip_unprivileged_port_start"
    assert every_way.shell(hardened, bundle, script) == "33\n0\n"


@pytest.mark.parametrize("hosts", ["127.0.0.1 localhost\n192.0.2.2\tbox\n", "127.0.0.1 localhost\n"],
                         ids=["the engine's address", "no entry"])
def test_the_hostname_resolves_to_an_address_that_works(hardened, new_bundle, workspace, hosts):
    file = workspace.directory(hosts=hosts) / "hosts"
    container = hardened.start(new_bundle(*LISTEN).bind(file, "/etc/hosts"))
    address = container.exec("hostname", "-i").ok().split()[0]
    assert container.exec("probe", "connect", address, "80").ok() == "OK\n"
    assert file.read_text() == hosts


def test_look_ups_fail_without_a_timeout(hardened, bundle):
    # A resolver that waited for this server's answer would outlast the test's deadline.
    bundle.write("/etc/resolv.conf", f"nameserver {SERVER}\n" * 3 + "options timeout:30 attempts:5\n")
    bundle.write("/etc/hosts", "127.0.0.1 localhost\n")
    result = hardened.run(bundle.command("busybox", "nc", "name.example.com", "80"))
    assert "bad address" in result.error()


@pytest.mark.parametrize("started", [True, False], ids=["running", "created"])
@pytest.mark.not_under("isolation=gvisor", reason="that takes a pod, or a port in inbound")
@pytest.mark.not_under("isolation=microvm", reason="it is refused")
def test_a_second_container_shares_the_private_network(hardened, new_bundle, every_way, started):
    first = hardened.create(new_bundle(*LISTEN))
    if started:
        first.start()
    facts = every_way.facts(hardened, new_bundle().join(first.pid, "network"))
    if not started:
        first.start()
    first.expect("ready")
    assert facts.namespaces["net"] == host.namespace(first.pid, "net")


@pytest.mark.root
@pytest.mark.not_under("isolation=microvm", reason="a pod is refused")
def test_a_pods_containers_meet_on_localhost_only(hardened, new_bundle, workspace, network, inside):
    pod = workspace.holder("unshare", "--net")
    network.wire(pod)
    path = f"/proc/{pod}/ns/net"

    def member(*args):
        bundle = new_bundle(*args).namespace("network", path)
        return bundle.annotate({"io.kubernetes.cri.sandbox-id": "pod"}) if UNDER_GVISOR else bundle

    if UNDER_GVISOR:
        hardened.start(member())  # the pause container, whose loopback is its own
    hardened.start(member(*LISTEN))
    output = inside.shell(hardened, member(), f"probe connect 127.0.0.1 80; {LOOK_AROUND}")
    assert output.startswith("OK\n")
    assert_cut_off(output.removeprefix("OK\n"), is_shared=True)


@pytest.mark.root
def test_containers_in_the_hosts_network_do_not_share_one(hardened, new_bundle):
    hardened.start(new_bundle(*LISTEN).without_namespace("network"))
    second = new_bundle("probe", "connect", "127.0.0.1", "80").without_namespace("network")
    assert hardened.run(second).ok() == "ECONNREFUSED\n"


def test_a_looser_containers_network_is_refused(runtime, hardened, new_bundle):
    for looser in (runtime, *([] if UNDER_MICROVM else [hardened.with_settings({"network": "engine"})])):
        first = looser.start(new_bundle())
        message = hardened.refusal(new_bundle().join(first.pid, "network"))
        assert first.id in message and "network" in message


@pytest.mark.parametrize("case", ["plain", "user namespace", "host's network",
                                  pytest.param("user", marks=pytest.mark.many_ids)])
def test_ping_needs_no_capability(hardened, bundle, inside, case):
    if case == "user namespace":
        bundle.user_namespace()
    elif case == "host's network":
        bundle.without_namespace("network")
    elif case == "user":
        bundle.process["user"] = {"uid": 1000, "gid": 1000}
    assert inside(hardened, bundle, "probe", "ping").ok() == "OK\n"


def test_ping_works_in_a_sandbox(hardened, workspace):
    assert hardened("sandbox", "--ro", workspace.probe, "--", workspace.probe, "ping").ok() == "OK\n"
