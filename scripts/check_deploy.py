"""Checks the deployment files with the programs that will read them. It starts no container.

The API server is one of its own, on loopback: no cluster of yours is touched.
KEDA_CRDS names a file of KEDA's CRDs, without which KEDA's own objects are left out.
"""

import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from control_plane import ROOT, TOOLS, Failure, api_server, install, run

Manifest = dict[str, Any]
Kubectl = Callable[..., str]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install("docker-compose")
        install_promtool(folder)
        check_compose(folder)
        check_alerts()
        with api_server(folder) as api:
            check_kubernetes(api.kubectl)


def install_promtool(folder: Path) -> None:
    os.environ["PATH"] += f"{os.pathsep}{TOOLS / 'debian/usr/bin'}"
    if not shutil.which("promtool"):  # conda-forge's prometheus comes without it
        if not shutil.which("apt-get"):
            raise Failure("put promtool, which comes with Prometheus, on PATH")
        print("Unpacking Debian's promtool into .tools ...")
        package = "promtool" if run("apt-cache", "pkgnames", "promtool") else "prometheus"
        run("apt-get", "download", package, cwd=folder)
        TOOLS.mkdir(exist_ok=True)
        run("dpkg-deb", "--extract", next(folder.glob("*.deb")), TOOLS / "debian")


def check_compose(folder: Path) -> None:
    shutil.copy(ROOT / "docker-compose.yml", folder)
    without_engine = {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{folder}/none"}

    def services_with(*lines: str) -> Any:
        (folder / ".env").write_text((ROOT / ".env.example").read_text() + "\n".join(lines))
        config = run("docker-compose", "config", cwd=folder, env=without_engine)
        return yaml.safe_load(config)["services"]

    try:
        services_with()
        raise Failure("Compose would start Redis with no password")
    except Failure as refusal:
        if "echo REDIS_PASSWORD=$(openssl rand -hex 32) >> .env" not in str(refusal):
            raise
    password = secrets.token_hex(32)
    cluster = "ROLES_REDIS_URL=redis+cluster://:${REDIS_PASSWORD}@node1,node2,node3"
    for more in ((), ("COMPOSE_PROFILES=cluster", cluster)):
        for name, service in services_with(f"REDIS_PASSWORD={password}", *more).items():
            variables = service["environment"]
            login = variables.get("REDISCLI_AUTH") or variables.get("LASTWORD_REDIS_URL", "")
            if name != "postgres" and password not in login:
                raise Failure(f"the service {name} lacks Redis's password")
    print(
        "ok: docker-compose.yml needs a password, and gives it to each service and to its cluster"
    )


def check_alerts() -> None:
    run("promtool", "check", "rules", ROOT / "monitoring/alerts.yml")
    run("promtool", "test", "rules", ROOT / "tests/deploy/alerts_test.yml")
    print("ok: monitoring/alerts.yml, and its tests")


def check_kubernetes(kubectl: Kubectl) -> None:
    def apply(manifests: list[Manifest], *flags: str) -> None:
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        kubectl("apply", "--warnings-as-errors", "--filename=-", *flags, input=listed)

    base, keda = (
        list(yaml.safe_load_all(kubectl("kustomize", ROOT / name))) for name in ("k8s", "k8s/keda")
    )
    apply(base)
    # PodSecurity refuses only pods, and no controller runs here to make them or their account.
    kubectl("create", "serviceaccount", "default", "--namespace=lastword")
    pods = [pod_of(item) for item in base if item["kind"] in ("Deployment", "StatefulSet")]
    apply(pods, "--dry-run=server")
    print(f"ok: k8s, {len(base)} objects; its {len(pods)} pods are admitted")

    as_root = deepcopy(pods[0])
    as_root["spec"]["securityContext"]["runAsUser"] = 0
    try:
        apply([as_root], "--dry-run=server")
        raise Failure("a pod that runs as root was admitted")
    except Failure as refusal:
        if 'is forbidden: violates PodSecurity "restricted' not in str(refusal):
            raise
    print('ok: the namespace enforces "restricted", and refuses a pod that runs as root')

    if crds := os.environ.get("KEDA_CRDS"):
        kubectl("apply", "--server-side", "--filename", crds)
        kubectl("wait", "--for=condition=Established", "--filename", crds)
    known = [item for item in keda if crds or not item["apiVersion"].startswith("keda.sh/")]
    apply(known)
    advice = "" if crds else " (set KEDA_CRDS to check KEDA's own)"
    print(f"ok: k8s/keda, {len(known)} of {len(keda)} objects{advice}")

    sharded = list(yaml.safe_load_all(kubectl("kustomize", ROOT / "k8s/cluster-keda")))
    known = [item for item in sharded if crds or not item["apiVersion"].startswith("keda.sh/")]
    kubectl("delete", "statefulset", "lastword-redis", "--namespace=lastword")
    apply(known)
    apply([pod_of(item) for item in known if item["kind"] == "StatefulSet"], "--dry-run=server")
    print(f"ok: k8s/cluster and k8s/cluster-keda, {len(known)} of {len(sharded)} objects{advice}")

    monitoring = list(yaml.safe_load_all(kubectl("kustomize", ROOT / "k8s/prometheus")))
    print(f"ok: k8s/prometheus builds, with {len(monitoring)} objects that are not applied")


def pod_of(workload: Manifest) -> Manifest:
    spec = deepcopy(workload["spec"]["template"]["spec"])
    for claim in workload["spec"].get("volumeClaimTemplates", []):
        name = claim["metadata"]["name"]
        volume = {"name": name, "persistentVolumeClaim": {"claimName": name}}
        spec.setdefault("volumes", []).append(volume)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": spec}


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"failed: {failure}")
