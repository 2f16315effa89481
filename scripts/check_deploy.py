"""Checks the deployment files with the programs that will read them. It starts no container.

The API server is one of its own, on loopback: no cluster of yours is touched.
KEDA_CRDS names a file of KEDA's CRDs, without which KEDA's own objects are left out.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
START_SECONDS = 120
CONDA_PACKAGES = {
    "docker-compose": "docker-compose",
    "etcd": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "openssl": "openssl",
}

Manifest = dict[str, Any]
Kubectl = Callable[..., str]


class Failure(Exception):
    pass


def main() -> None:
    own = [TOOLS / "conda/bin", TOOLS / "debian/usr/bin"]
    os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *map(str, own)])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        install_programs(folder)
        check_compose(folder)
        check_alerts()
        with api_server(folder) as kubectl:
            check_kubernetes(kubectl)


def run(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failure(f"{' '.join(words)}\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def install_programs(folder: Path) -> None:
    if missing := [name for name in CONDA_PACKAGES if not shutil.which(name)]:
        if not shutil.which("micromamba"):
            raise Failure(f"put {', '.join(missing)} on PATH, or micromamba to install them")
        print(f"Installing {', '.join(missing)} into .tools ...")
        verb = "install" if (TOOLS / "conda/conda-meta").exists() else "create"
        packages = [CONDA_PACKAGES[name] for name in missing]
        run("micromamba", verb, "-y", "-p", TOOLS / "conda", "-c", "conda-forge", *packages)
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


@contextmanager
def api_server(folder: Path) -> Iterator[Kubectl]:
    store, peer, port = free_ports(3)
    store_url, peer_url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
    url, token = f"https://127.0.0.1:{port}", secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    (folder / "kubeconfig").touch()
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    etcd = f"""etcd --data-dir etcd --initial-cluster default={peer_url}
        --listen-client-urls {store_url} --advertise-client-urls {store_url}
        --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url}"""
    apiserver = f"""kube-apiserver --etcd-servers {store_url} --secure-port {port} --cert-dir certs
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
        --token-auth-file tokens.csv --authorization-mode RBAC --service-account-issuer {url}
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
        --service-cluster-ip-range 127.77.0.0/24"""
    login = [f"--server={url}", f"--token={token}", f"--kubeconfig={folder}/kubeconfig"]
    login += [f"--certificate-authority={folder}/certs/apiserver.crt", f"--cache-dir={folder}"]

    def kubectl(*words: object, **options: Any) -> str:
        return run("kubectl", *login, *words, **options)

    def is_ready() -> bool:
        try:
            return kubectl("get", "--raw=/readyz") == "ok"
        except Failure:
            return False

    log = folder / "servers.log"
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        servers = []
        for command in (etcd, apiserver):
            server = subprocess.Popen(command.split(), cwd=folder, stdout=output, stderr=output)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if time.monotonic() > deadline or any(s.poll() is not None for s in servers):
                raise Failure(f"the API server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield kubectl


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"failed: {failure}")
