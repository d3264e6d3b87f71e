"""Kubernetes on containerd, set up by `agentbox install containerd` and contrib/kubernetes."""
import base64
import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from cluster import PODS, Cluster
from guest import (HOST_ADDRESS, OPENSSL_MOUNTS, SERVE, assert_hardened, call, checks, fetch, fetches, output,
                   trusted_site, use_token)
from support import gvisor, host, wait_for
from support.cgroups import MIB, systemctl
from support.outside import NAME_SERVER, PUBLIC, Outside
from support.sandbox import SPIN
from support.secrets import write_secret

CONTRIB = host.TESTS.parent / "contrib/kubernetes"
ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def container(name, *command, **fields):
    return {"name": name, "image": "busybox:1", "command": [*map(str, command)], **fields}


def pod(name, *containers, annotations=None, **spec):
    return {"metadata": {"name": name, "annotations": annotations}, "spec": {
        "runtimeClassName": "agentbox", "restartPolicy": "Never", "containers": containers, **spec}}


def is_ready(found):
    conditions = found["status"].get("conditions", []) if found else []
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def stateful_pod():
    """Its token is mounted as the ServiceAccount admission plugin would. The image's /var/run is a link."""
    script = (f"cat {ACCOUNT}/token; echo; probe open c {ACCOUNT}/new /var/run/pid /new; ls /run; "
              "cat /data/before; echo after >/data/after")
    mounts = [{"name": "run", "mountPath": "/var/run"}, {"name": "data", "mountPath": "/data"},
              {"name": "account", "mountPath": ACCOUNT, "readOnly": True}]
    token = {"serviceAccountToken": {"path": "token"}}
    return pod("stateful", container("main", "sh", "-ec", script, volumeMounts=mounts),
               serviceAccountName="worker", volumes=[
                   {"name": "run", "emptyDir": {}},
                   {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
                   {"name": "account", "projected": {"sources": [token]}}])


def bind_volume(cluster, path):
    """Does the controller manager's part too, as there is none."""
    spec = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    claims = "/api/v1/namespaces/default/persistentvolumeclaims"
    claim = json.loads(cluster.request("POST", claims, {
        "metadata": {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {**spec, "volumeName": "data", "resources": {"requests": {"storage": "1Mi"}}}}))
    cluster.request("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "data"}, "spec": {
        **spec, "capacity": {"storage": "1Mi"}, "hostPath": {"path": str(path)},
        "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}}})
    cluster.request("PUT", f"{claims}/data/status", {**claim, "status": {"phase": "Bound"}})


def pods(port, checkout):
    shared, settings = ({"name": name, "mountPath": f"/{name}"} for name in ("shared", "settings"))
    answers = ["sh", "-c", "probe connect 127.0.0.1 80 | grep -q OK"]
    # containerd starts to watch only after the start, and must read the count before the exit.
    eat = "sleep 20; probe eat 128; status=$?; sleep 20; exit $status"
    spin = {"exec": {"command": ["sh", "-c", SPIN]}, "timeoutSeconds": 600}
    serves = {"httpGet": {"port": 80, "path": "/group"}, "timeoutSeconds": 120}
    reach = ("until busybox nc 127.0.0.1 80 </dev/null 2>/dev/null; do sleep 1; done; "
             f"uname -r; probe connect {HOST_ADDRESS} {port}; probe open c /etc/new")
    return [
        pod("pair",
            container("server", "sh", "-c", "echo hello >/shared/note; exec probe listen 80",
                      volumeMounts=[shared]),
            container("main", "probe", "pause", volumeMounts=[shared, settings],
                      readinessProbe={"exec": {"command": answers}, "timeoutSeconds": 120},
                      resources={"limits": {"memory": "128Mi", "cpu": "900m"}, "requests": {"cpu": "100m"}}),
            volumes=[{"name": "shared", "emptyDir": {}},
                     {"name": "settings", "configMap": {"name": "settings"}}],
            terminationGracePeriodSeconds=1),
        pod("checks", container("main", "sh", "-c", checks(HOST_ADDRESS, port))),
        pod("plain", container("main", "probe", "connect", HOST_ADDRESS, port), runtimeClassName=None),
        pod("greedy", container("main", "sh", "-c", eat, resources={"limits": {"memory": "32Mi"}})),
        pod("privileged", container("main", "true", securityContext={"privileged": True})),
        pod("spinner", container("main", "sleep", "10000", readinessProbe=spin),
            annotations={"agentbox.cpu-time": "5s"}),
        pod("editor", container("main", "touch", "/shared/made", volumeMounts=[shared]),
            volumes=[{"name": "shared", "hostPath": {"path": str(checkout)}}]),
        stateful_pod(),
        pod("dev", container("main", "sh", "-c", "touch /new; busybox chown 1000 /new; stat -c %u /new"),
            runtimeClassName="agentbox-dev"),
        pod("walled", container("server", "sh", "-c", "echo hello | busybox nc -l -p 80"),
            container("main", "sh", "-c", reach), runtimeClassName=gvisor.RUNTIME),
        pod("service", container("main", "busybox", "httpd", "-f", "-h", "/etc", readinessProbe=serves),
            runtimeClassName="agentbox-service", terminationGracePeriodSeconds=1),
    ]


@pytest.fixture(scope="module")
def checkout(session_directory):
    directory = session_directory / "checkout"
    directory.mkdir(0o700)
    os.chown(directory, 1000, 1000)
    return directory


@pytest.fixture(scope="module")
def disk(session_directory):
    directory = session_directory / "disk"
    directory.mkdir()
    (directory / "before").write_text("before\n")
    return directory


def sandbox_runtime(port):
    """An image's config. It has the user and the address of agent-sandbox's Python runtime, and serves what
    it found that it could do."""
    script = ('cd "$SANDBOX_BASE_DIR"; '
              f"{{ id -u; probe open c new /new; probe connect {HOST_ADDRESS} {port}; }} >index.html; "
              "trap exit TERM; busybox httpd -f -p 0.0.0.0:8888 & wait")
    return {"User": "1000", "Cmd": ["sh", "-c", script]}


@pytest.fixture(scope="module")
def template():
    """The SandboxTemplate's pod. kubectl only turns the YAML into JSON."""
    text = output(call("kubectl", "patch", "--local", "--type=merge", "--patch={}", "--output=json",
                       "--filename", CONTRIB / "agent-sandbox/template.yaml"))
    return json.loads(text)["spec"]["podTemplate"]


@pytest.fixture(scope="module")
def cluster(session_directory, layer, port, checkout, disk, template):
    """With every test's pod under way, since they start faster together."""
    directory = session_directory / "cluster"
    directory.mkdir()
    try:
        image = template["spec"]["containers"][0]["image"]
        cluster = Cluster(directory, layer, {image: sandbox_runtime(port)})
        cluster.wait("/api/v1/nodes/guest", is_ready)
        files = "runtimeclasses.yaml", "agent-sandbox/runtimeclass.yaml", "pod.yaml"
        output(cluster.kubectl("create", "--validate=false", *(f"-f={CONTRIB / file}" for file in files)))
        cluster.request("POST", "/api/v1/namespaces/default/configmaps",
                        {"metadata": {"name": "settings"}, "data": {"colour": "green\n"}})
        cluster.request("POST", "/api/v1/namespaces/default/serviceaccounts",
                        {"metadata": {"name": "worker"}})
        bind_volume(cluster, disk)
        for each in (*pods(port, checkout), {**template, "metadata": {"name": "claimed"}}):
            cluster.request("POST", PODS, each)
        yield cluster
    finally:
        systemctl("stop", "k8s-kubelet*", "k8s-scheduler*")
        systemctl("kill", "--signal=KILL", "k8s-*")
        systemctl("stop", "k8s-*")


@pytest.fixture(scope="module")
def pair(cluster):
    """Ready means that an exec probe in one container reached the other on localhost."""
    cluster.wait(f"{PODS}/pair", is_ready)
    return lambda script: output(cluster.kubectl("exec", "pair", "-c", "main", "--", "sh", "-c", script))


def test_the_example_pod(cluster):
    assert cluster.ended("agentbox-example")["exitCode"] == 0
    assert output(cluster.kubectl("logs", "agentbox-example")).splitlines() == [
        "addresses: lo", "pids limit: 256", "touch: /new: Read-only file system", "/work is writable"]


def test_a_pod_is_hardened_by_its_runtime_class_alone(cluster):
    assert cluster.ended("plain")["exitCode"] == cluster.ended("checks")["exitCode"] == 0
    assert cluster.logs("plain") == "OK\n"
    assert_hardened(cluster.logs("checks"))


def test_a_pod_under_gvisor_has_one_private_localhost(cluster):
    assert cluster.ended("walled")["exitCode"] == 0
    assert cluster.request("GET", f"{PODS}/walled/log?container=main").split() == [
        "hello", gvisor.RELEASE, "ENETUNREACH", "EROFS"]


def test_containers_share_one_private_localhost_and_exec_is_hardened(pair, port):
    localhost, report = pair(f"probe connect 127.0.0.1 80; {checks(HOST_ADDRESS, port)}").split("\n", 1)
    assert localhost == "OK"
    assert_hardened(report)


def test_volumes_limits_and_apparmor(pair):
    assert pair("cat /shared/note /settings/colour /proc/1/attr/current; "
                "probe open c /shared/new /settings/new; "
                "cd /sys/fs/cgroup; cat memory.max memory.swap.max cpu.max").splitlines() == [
        "hello", "green", "cri-containerd.apparmor.d (enforce)", "OK", "EROFS", str(128 * MIB), "0",
        "90000 100000"]


def test_oom_killed(cluster):
    ending = cluster.ended("greedy")
    assert (ending["reason"], ending["exitCode"]) == ("OOMKilled", 137)


def test_cpu_time_counts_what_exec_starts(cluster):
    assert cluster.ended("spinner")["exitCode"] == 137


def test_new_files_belong_to_the_volumes_owner(cluster, checkout):
    assert cluster.ended("editor")["exitCode"] == 0
    assert (checkout / "made").stat().st_uid == 1000


def test_a_token_an_empty_dir_at_var_run_and_a_persistent_volume(cluster, disk):
    ending = cluster.ended("stateful")
    assert ending["exitCode"] == 0, ending
    token, *rest = cluster.logs("stateful").split()
    claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    assert claims["sub"] == "system:serviceaccount:default:worker"
    assert rest == ["EROFS", "OK", "EROFS", "pid", "secrets", "before"]
    assert (disk / "after").read_text() == "after\n"


def test_the_runtime_classes_dev_and_service(cluster):
    assert (cluster.ended("dev")["exitCode"], cluster.logs("dev")) == (0, "1000\n")
    cluster.wait(f"{PODS}/service", is_ready)


def test_the_pod_of_the_sandbox_template_answers_and_cannot_call_out(cluster):
    address = cluster.wait(f"{PODS}/claimed", is_ready)["status"]["podIP"]
    assert fetch(8888, address).split() == [b"1000", b"OK", b"EROFS", b"ENETUNREACH"]


def test_kubectl_debug_needs_a_profile_that_adds_no_capability(cluster, pair):
    def endings(found):
        statuses = found["status"].get("ephemeralContainerStatuses", [])
        return {each["name"]: each["state"]["terminated"] for each in statuses
                if "terminated" in each["state"]}

    for profile in ("general", "baseline"):
        output(cluster.kubectl("debug", "pair", f"--profile={profile}", f"--container={profile}",
                               "--target=main", "--image=busybox:1", "--", "sh", "-c",
                               "ps; probe connect 127.0.0.1 80"))
    ended = endings(cluster.wait(f"{PODS}/pair", lambda found: len(endings(found)) == 2))
    assert ended["general"]["reason"] == "StartError" and "SYS_PTRACE" in ended["general"]["message"]
    assert ended["baseline"]["exitCode"] == 0, ended
    log = cluster.request("GET", f"{PODS}/pair/log?container=baseline")
    assert "probe pause" in log and log.endswith("OK\n")


def test_a_privileged_container_is_refused(cluster):
    ending = cluster.ended("privileged")
    assert ending["reason"] == "StartError" and "refuses" in ending["message"]


def test_inbound_restores_probes_and_port_forward_and_allow_hosts_a_way_out(cluster, greeter):
    probe = {"httpGet": {"port": 8000}, "timeoutSeconds": 120, "periodSeconds": 2}
    web = pod("web", container("main", "sh", "-c", SERVE, readinessProbe=probe),
              annotations={"agentbox.inbound": "8000", "agentbox.allow-hosts": f"{HOST_ADDRESS}:{greeter}"},
              terminationGracePeriodSeconds=1)
    cluster.request("POST", PODS, web)
    cluster.wait(f"{PODS}/web", is_ready)
    with subprocess.Popen(["kubectl", "--kubeconfig", cluster.directory / "kubeconfig", "port-forward", "web",
                           "8081:8000"], stdout=subprocess.PIPE) as forward:
        try:
            assert forward.stdout.readline().startswith(b"Forwarding")
            assert fetch(8081) == b"hello\n"
        finally:
            forward.kill()
    script = fetches(greeter, HOST_ADDRESS, "10.244.0.1")  # the second is the guest too, on the pods' bridge
    assert output(cluster.kubectl("exec", "web", "--", "sh", "-c", script)) == "hello\nrefused\n"


def test_a_pod_uses_a_secret_of_the_nodes(cluster, directory):
    """`inside` has made the profile."""
    for address in PUBLIC, NAME_SERVER:
        output(call("ip", "address", "replace", address, "dev", "lo"))
    cluster.request("POST", "/apis/node.k8s.io/v1/runtimeclasses",
                    {"metadata": {"name": "secret"}, "handler": "agentbox-secret"})
    mounts = [{"name": place[1:], "mountPath": place, "readOnly": True} for place in OPENSSL_MOUNTS]
    volumes = [{"name": place[1:], "hostPath": {"path": source}} for place, source in OPENSSL_MOUNTS.items()]
    client = container("main", "sh", "-c", use_token("pods.test:8443"), volumeMounts=mounts)
    with trusted_site(directory, "pods.test", 8443), contextlib.ExitStack() as cleanup:
        write_secret(cleanup)
        Outside(cleanup).zone["pods.test"] = PUBLIC
        cluster.request("POST", PODS, pod("secret", client, runtimeClassName="secret", volumes=volumes,
                                          dnsPolicy="None", dnsConfig={"nameservers": [NAME_SERVER]}))
        ending = cluster.ended("secret")
    assert ending["exitCode"] == 0, ending
    assert "welcome\nagentbox-placeholder-" in cluster.logs("secret")


def test_deletion_leaves_nothing(cluster, pair):
    state = Path("/run/containerd/runc/k8s.io")

    def left():
        return ([*state.glob("[0-9a-f]" * 64)],
                systemctl("list-units", "--all", "--plain", "--no-legend", "cri-containerd-*"))

    assert all(left())
    cluster.request("DELETE", PODS)
    cluster.wait(PODS, lambda found: not found["items"])
    wait_for(lambda: not any(left()), "the state and the units to go")
