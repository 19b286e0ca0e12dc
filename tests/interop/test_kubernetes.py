"""The manifests in deploy/, against a real API server."""

import copy
import json
import shutil

import pytest
import yaml
from kubernetes import Cluster, Refused

from harness import ROOT, wait_until

KUSTOMIZE = ROOT / "deploy/kustomize"
CHART = ROOT / "deploy/helm"
CONFIG = KUSTOMIZE / "example/a2a-sidecar.yaml"
DEPLOYMENT = next(yaml.safe_load_all((KUSTOMIZE / "example/agent.yaml").read_text()))
AGENT = DEPLOYMENT["spec"]["template"]["spec"]["containers"][0]
WAIT_FOR_TASKS = {"httpGet": {"path": "/drained", "port": 9011, "scheme": "HTTP"}}
# What a real pod has already, all of which must survive.
BUSY_POD = {
    "initContainers": [AGENT | {"name": "migrate"}],
    "containers": [AGENT | {"lifecycle": {"postStart": {"exec": {"command": ["warm-up"]}}}}, AGENT | {"name": "logs"}],
    "volumes": [{"name": "cache", "emptyDir": {}}],
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def admit(cluster):
    """`admit(yaml_text)` gives the objects as the server would store them, by kind and name."""
    namespace = cluster.namespace()

    def admit(manifests):
        # A Deployment that breaks "restricted" only draws a warning.
        flags = ["--dry-run=server", "--warnings-as-errors", "--output=json", "--filename=-"]
        stored = json.loads(cluster.kubectl("-n", namespace, "apply", *flags, input=manifests))
        return {f"{item['kind']}/{item['metadata']['name']}": item for item in stored.get("items", [stored])}

    admit.namespace = namespace
    return admit


@pytest.fixture(scope="module")
def example(cluster, admit):
    return admit(cluster.run("kustomize", "build", KUSTOMIZE / "example"))


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def names(items):
    return [item["name"] for item in items if not item["name"].startswith("kube-api-access")]


def env_of(container):
    return {variable["name"]: variable.get("value") or variable["valueFrom"] for variable in container["env"]}


def assert_busy_pod_survived(pod):
    assert names(pod["initContainers"]) == ["migrate", "a2a-sidecar"]
    assert names(pod["volumes"]) == ["cache", "a2a-sidecar-config", "a2a-sidecar-run"]
    agent, logs = pod["containers"]
    assert agent["lifecycle"] == {"postStart": {"exec": {"command": ["warm-up"]}}, "preStop": WAIT_FOR_TASKS}
    assert "lifecycle" not in logs


def test_the_check_refuses_a_deployment_that_breaks_restricted(admit):
    loose = copy.deepcopy(DEPLOYMENT)
    del pod_of(loose)["containers"][0]["securityContext"]
    with pytest.raises(Refused, match="restricted"):
        admit(json.dumps(loose))


def test_the_component_adds_a_native_sidecar_that_drains_before_the_agent_stops(example):
    assert set(example) == {"ConfigMap/a2a-sidecar", "Service/summarizer", "Deployment/summarizer"}
    pod = pod_of(example["Deployment/summarizer"])
    [sidecar], [agent] = pod["initContainers"], pod["containers"]
    assert sidecar["image"].startswith("registry.example.com/a2a-sidecar:")
    assert sidecar["restartPolicy"] == "Always"
    assert sidecar["securityContext"]["readOnlyRootFilesystem"]
    assert sidecar["startupProbe"]["httpGet"]["path"] == "/livez"
    assert sidecar["lifecycle"]["preStop"]["exec"]["command"] == ["a2a-sidecar", "drain"]
    assert env_of(sidecar)["A2A_SIDECAR_STORE"] == {"secretKeyRef": {"name": "a2a-sidecar", "key": "store"}}
    assert agent["lifecycle"] == {"preStop": WAIT_FOR_TASKS}
    assert pod["terminationGracePeriodSeconds"] > 600


def test_the_component_keeps_what_a_deployment_has_and_follows_a_name_prefix(cluster, admit, tmp_path):
    folder = shutil.copytree(KUSTOMIZE, tmp_path / "kustomize") / "example"
    busy, other = copy.deepcopy(DEPLOYMENT), copy.deepcopy(DEPLOYMENT)
    busy["spec"]["template"]["spec"] = BUSY_POD
    other["metadata"] = {"name": "other"}
    (folder / "agent.yaml").write_text(f"{json.dumps(busy)}\n---\n{json.dumps(other)}\n")
    with open(folder / "kustomization.yaml", "a") as file:
        file.write("namePrefix: blue-\nsecretGenerator: [{name: a2a-sidecar, literals: [token=t, store=memory]}]\n")

    stored = admit(cluster.kubectl("kustomize", folder))

    pod = pod_of(stored["Deployment/blue-summarizer"])
    assert_busy_pod_survived(pod)
    config, secret = pod["volumes"][1]["projected"]["sources"]
    assert f"ConfigMap/{config['configMap']['name']}" in stored
    assert f"Secret/{secret['secret']['name']}" in stored
    assert env_of(pod["initContainers"][1])["A2A_SIDECAR_STORE"]["secretKeyRef"]["name"] == secret["secret"]["name"]
    assert "initContainers" not in pod_of(stored["Deployment/blue-other"])


@pytest.fixture(scope="module")
def create_pod(cluster, admit):
    """`create_pod(spec, labels)` gives the spec that the server would run, with injection installed."""

    def create_pod(spec, labels):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "labels": labels}, "spec": spec}
        return admit(json.dumps(pod))["Pod/pod"]["spec"]

    def injects():
        try:
            return "initContainers" in create_pod({"containers": [AGENT]}, {"a2a-sidecar/config": "any"})
        except Refused as refusal:
            print(refusal)
            return False

    cluster.kubectl("apply", "--kustomize", KUSTOMIZE / "injection")
    wait_until(injects, "the policy to take effect", timeout=60)
    return create_pod


def test_a_labelled_pod_gains_the_same_sidecar_once(create_pod, example):
    pod = create_pod({"containers": [AGENT], "automountServiceAccountToken": False}, {"a2a-sidecar/config": "mine"})
    [sidecar], [expected] = pod["initContainers"], pod_of(example["Deployment/summarizer"])["initContainers"]
    assert sidecar | {"image": "", "env": ""} == expected | {"image": "", "env": ""}
    store = {"secretKeyRef": {"name": "mine", "key": "store"}}
    assert env_of(sidecar) == env_of(expected) | {"A2A_SIDECAR_STORE": store}
    assert pod["volumes"][0]["projected"]["sources"] == [{"configMap": {"name": "mine"}}, {"secret": {"name": "mine"}}]
    assert pod["containers"][0]["lifecycle"] == {"preStop": WAIT_FOR_TASKS}
    assert pod["terminationGracePeriodSeconds"] == 630
    assert create_pod(pod, {"a2a-sidecar/config": "mine"}) == pod


def test_injection_keeps_what_a_pod_has_and_leaves_other_pods_alone(create_pod):
    pod = create_pod(BUSY_POD | {"terminationGracePeriodSeconds": 4000}, {"a2a-sidecar/config": "mine"})
    assert_busy_pod_survived(pod)
    assert pod["terminationGracePeriodSeconds"] == 4000
    assert "initContainers" not in create_pod({"containers": [AGENT]}, {})


@pytest.fixture
def chart(cluster, admit):
    def chart(*settings, config=CONFIG):
        flags = [f"--set-file=config={config}", "--set=secret=keys", *(f"--set={setting}" for setting in settings)]
        return admit(cluster.run("helm", "template", "agent", CHART, "-n", admit.namespace, *flags))

    return chart


def test_one_replica_of_the_chart_keeps_its_tasks_on_a_volume(chart):
    stored = chart()
    deployment = stored["Deployment/agent"]
    assert deployment["spec"]["strategy"] == {"type": "Recreate"}
    assert "PersistentVolumeClaim/agent" in stored
    assert stored["ConfigMap/agent"]["data"] == {"a2a-sidecar.yaml": CONFIG.read_text()}
    [sidecar] = pod_of(deployment)["containers"]
    [mount] = [mount for mount in sidecar["volumeMounts"] if mount["name"] == "store"]
    assert env_of(sidecar)["A2A_SIDECAR_STORE"].startswith(mount["mountPath"] + "/")


def test_several_replicas_of_the_chart_need_redis(chart, example):
    with pytest.raises(Refused, match="several replicas need Redis"):
        chart("replicas=3")
    stored = chart("replicas=3", "store.redisKey=url")
    assert set(stored) == {"ConfigMap/agent", "Service/agent", "Deployment/agent", "PodDisruptionBudget/agent"}
    [sidecar] = pod_of(stored["Deployment/agent"])["containers"]
    [expected] = pod_of(example["Deployment/summarizer"])["initContainers"]
    store = {"secretKeyRef": {"name": "keys", "key": "url"}}
    assert env_of(sidecar) == env_of(expected) | {"A2A_SIDECAR_STORE": store}
    for key in ("startupProbe", "livenessProbe", "readinessProbe", "lifecycle", "ports", "resources"):
        assert sidecar[key] == expected[key]


def test_the_chart_mounts_more_secrets_and_a_service_account_only_when_asked(chart):
    assert pod_of(chart()["Deployment/agent"])["automountServiceAccountToken"] is False
    pod = pod_of(chart("extraSecrets={certificate}", "serviceAccountName=default")["Deployment/agent"])
    assert "automountServiceAccountToken" not in pod
    assert [source["secret"]["name"] for source in pod["volumes"][0]["projected"]["sources"][1:]] == [
        "keys",
        "certificate",
    ]


@pytest.mark.parametrize(("timeout", "grace"), [("45s", 75), ("1h 30m", 5430), ("20 minutes", 1230), ("1500ms", 32)])
def test_the_grace_period_of_the_chart_follows_the_timeout(chart, tmp_path, timeout, grace):
    config = tmp_path / "config.yaml"
    config.write_text(CONFIG.read_text().replace("agent:\n", f"agent:\n  timeout: {timeout}\n"))
    assert pod_of(chart(config=config)["Deployment/agent"])["terminationGracePeriodSeconds"] == grace


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "--set-file config"),
        ("agent: {url: 'http://agent'}", "no auth"),
        ("auth: none\nstore: memory", "the chart sets the store"),
        ("auth: none\nagent: {timeout: 3 weeks}", 'the unit "weeks"'),
        ("auth: [", "not YAML"),
    ],
)
def test_the_chart_names_what_is_wrong_with_a_config(chart, tmp_path, text, message):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(Refused, match=message):
        chart(config=tmp_path / "config.yaml")


def test_the_chart_installs_moves_to_redis_and_leaves_its_volume_behind(cluster):
    namespace = cluster.namespace()
    values = [f"--set-file=config={CONFIG}", "--set=secret=keys"]
    cluster.run("helm", "lint", "--strict", CHART, *values)
    cluster.run("helm", "-n", namespace, "install", "agent", CHART, *values)
    cluster.run("helm", "-n", namespace, "upgrade", "agent", CHART, *values, "--set=replicas=2,store.redisKey=url")
    assert cluster.kubectl("-n", namespace, "get", "deployment/agent", "-o=jsonpath={.spec.replicas}") == "2"
    cluster.run("helm", "-n", namespace, "uninstall", "agent")
    left = cluster.kubectl("-n", namespace, "get", "deployments,services,configmaps,pvc", "-o=name")
    assert left == "persistentvolumeclaim/agent"
