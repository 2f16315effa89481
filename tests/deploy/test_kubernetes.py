import kubernetes_validate
import pytest

from lastword_shared.model import ALL_ROLES
from lastword_shared.redis.keys import Keys
from lastword_workers.delivery.role import DRAIN_SECONDS
from tests.support.deployment import DEFAULTS, ROOT, documents, manifests, text

OLDEST_KUBERNETES = "1.27"
BASE, KEDA = manifests("k8s/base"), manifests("k8s/keda")


def named(kind, role):
    (found,) = (
        m for m in BASE + KEDA if (m["kind"], m["metadata"]["name"]) == (kind, f"lastword-{role}")
    )
    return found["spec"]


def container(role, kind="Deployment"):
    (only,) = named(kind, role)["template"]["spec"]["containers"]
    return only


@pytest.mark.parametrize(
    "manifest",
    [m for m in BASE + KEDA if not m["apiVersion"].startswith("keda.sh/")],
    ids=lambda m: f"{m['kind']}/{m['metadata']['name']}",
)
def test_a_manifest_fits_its_schema(manifest):
    kubernetes_validate.validate(manifest, OLDEST_KUBERNETES, strict=True)


def test_the_schema_check_refuses_a_misspelt_field():
    manifest = next(m for m in BASE if m["kind"] == "Deployment")
    with pytest.raises(kubernetes_validate.ValidationError, match="replica"):
        kubernetes_validate.validate(
            manifest | {"spec": manifest["spec"] | {"replica": 1}}, OLDEST_KUBERNETES, strict=True
        )


def test_no_file_is_left_out_of_its_kustomization():
    for file in ROOT.glob("k8s/*/*.yaml"):
        assert file.stem == "kustomization" or file.name in text(file.with_stem("kustomization"))


@pytest.mark.parametrize("role", ALL_ROLES)
def test_a_role_starts_on_its_settings_and_is_probed_where_it_listens(role, load):
    own = container(role)
    variables = {variable["name"]: "redis://:secret@redis" for variable in own["env"]}
    settings = load(variables, {"lastword.yaml": text("k8s/base/settings.yaml")})
    assert own["args"] == [role]
    assert settings.redis_url
    assert own["ports"] == [{"name": "http", "containerPort": settings.http.port}]
    assert own["livenessProbe"]["httpGet"] == {"path": "/healthz", "port": "http"}
    assert own["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "http"}
    (mount,) = (mount for mount in own["volumeMounts"] if mount["name"] == "config")
    assert f"WORKDIR {mount['mountPath']}\n" in text("Dockerfile")


@pytest.mark.parametrize("role", ALL_ROLES)
def test_a_role_has_time_to_drain_and_a_disruption_budget(role):
    deployment = named("Deployment", role)
    pod = deployment["template"]
    drain = max(DEFAULTS.agent.grace_seconds, DRAIN_SECONDS)
    assert pod["spec"]["terminationGracePeriodSeconds"] >= drain + 20
    assert named("PodDisruptionBudget", role)["selector"] == deployment["selector"]
    assert deployment["selector"]["matchLabels"] == pod["metadata"]["labels"]


def test_only_the_roles_that_need_a_secret_are_given_it():
    given = {
        role: [source["secretRef"]["name"] for source in container(role).get("envFrom", [])]
        for role in ALL_ROLES
    }
    assert given == {
        "ingress": ["lastword-platforms", "lastword-journal"],
        "agent": ["lastword-models"],
        "delivery": ["lastword-platforms"],
        "watchdog": ["lastword-journal"],
    }


@pytest.mark.parametrize(("name", "kind"), [("ingress", "Deployment"), ("redis", "StatefulSet")])
def test_a_service_reaches_its_pods(name, kind):
    service = named("Service", name)
    assert service["selector"] == named(kind, name)["template"]["metadata"]["labels"]
    assert service["ports"][0]["targetPort"] == container(name, kind)["ports"][0]["name"]


def test_redis_loses_nothing_and_wants_a_password():
    redis = container("redis", "StatefulSet")
    options = dict(zip(redis["command"][1::2], redis["command"][2::2], strict=True))
    assert options["--appendonly"] == "yes"
    assert options["--maxmemory-policy"] == "noeviction"
    assert options["--dir"] == redis["volumeMounts"][0]["mountPath"]
    assert options["--requirepass"] == f"$({redis['env'][0]['name']})"


@pytest.mark.parametrize(
    ("role", "key", "capacity"),
    [("agent", "jobs", DEFAULTS.agent.max_turns), ("delivery", "due", DEFAULTS.delivery.max_chats)],
)
def test_keda_adds_a_replica_before_the_others_are_full(role, key, capacity):
    scaled = named("ScaledObject", role)
    backlog = scaled["triggers"][0]["metadata"]
    assert scaled["scaleTargetRef"] == {"name": f"lastword-{role}"}
    assert backlog["listName"] == Keys(DEFAULTS.prefix)(key)
    assert int(backlog["listLength"]) == capacity // 2


def test_the_smallest_fleet_fits_two_cores_beside_the_clusters_own_pods():
    def millicores(role, kind="Deployment"):
        return int(container(role, kind)["resources"]["requests"]["cpu"].removesuffix("m"))

    def replicas(role):
        fixed = named("Deployment", role).get("replicas")
        return fixed or named("HorizontalPodAutoscaler", role)["minReplicas"]

    roles = sum(replicas(role) * millicores(role) for role in ALL_ROLES)
    assert roles + millicores("redis", "StatefulSet") <= 1000


@pytest.mark.parametrize("role", ALL_ROLES)
def test_a_roles_pods_spread_over_nodes_and_still_run_on_one(role):
    pod = named("Deployment", role)["template"]
    (spread,) = pod["spec"]["topologySpreadConstraints"]
    assert spread["topologyKey"] == "kubernetes.io/hostname"
    assert spread["whenUnsatisfiable"] == "ScheduleAnyway"
    assert spread["labelSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert "app.kubernetes.io/component" in spread["matchLabelKeys"]


@pytest.mark.parametrize("role", ALL_ROLES)
def test_the_prometheus_operator_scrapes_a_role(role):
    (monitor,) = documents("k8s/prometheus/pods.yaml")
    labels = named("Deployment", role)["template"]["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["spec"]["podMetricsEndpoints"] == [{"port": container(role)["ports"][0]["name"]}]


def test_the_prometheus_operator_gets_every_alert():
    (rules,) = documents("k8s/prometheus/rules.yaml")
    assert [rules["spec"]] == documents("monitoring/alerts.yml"), "run scripts/copy_alerts.py"
