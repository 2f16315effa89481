"""A Kubernetes control plane of its own, on loopback, and the programs that it is made of."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
START_SECONDS = 120
CONDA_PACKAGES = {
    "coredns": "coredns",
    "docker-compose": "docker-compose",
    "etcd": "etcd",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-proxy": "kubernetes-node",
    "kube-scheduler": "kubernetes-server",
    "kubectl": "kubernetes-client",
    "kubelet": "kubernetes-node",
    "openssl": "openssl",
}


class Failure(Exception):
    pass


def run(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    if done.returncode:
        raise Failure(f"{' '.join(words)}\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def install(*programs: str) -> None:
    """Puts these programs on PATH. Those that are missing come from conda-forge, into .tools."""
    os.environ["PATH"] += f"{os.pathsep}{TOOLS / 'conda/bin'}"
    if missing := [name for name in programs if not shutil.which(name)]:
        if not shutil.which("micromamba"):
            raise Failure(f"put {', '.join(missing)} on PATH, or micromamba to install them")
        print(f"Installing {', '.join(missing)} into .tools ...")
        verb = "install" if (TOOLS / "conda/conda-meta").exists() else "create"
        packages = {CONDA_PACKAGES[name] for name in missing}
        run("micromamba", verb, "-y", "-p", TOOLS / "conda", "-c", "conda-forge", *packages)


@dataclass(frozen=True)
class ApiServer:
    folder: Path
    port: int
    token: str

    @property
    def environment(self) -> dict[str, str]:
        """With these variables, kubectl reaches this server and no other."""
        own = {"KUBECONFIG": self.folder / "kubeconfig", "KUBECACHEDIR": self.folder / "cache"}
        return {"PATH": os.environ["PATH"]} | {name: str(path) for name, path in own.items()}

    def kubectl(self, *words: object, **options: Any) -> str:
        return run("kubectl", *words, env=self.environment, **options)

    def kubeconfig(self) -> str:
        """The administrator's login, which expects the folder `certs` beside it."""
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": "certs/apiserver.crt",
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "admin"}}],
            "current-context": "own",
        }
        return json.dumps(config)

    def is_ready(self) -> bool:
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except Failure:
            return False


@contextmanager
def api_server(folder: Path, *flags: str, services: str = "127.77.0.0/24") -> Iterator[ApiServer]:
    """Runs etcd and an API server, which gives Services their addresses from `services`."""
    install("etcd", "kube-apiserver", "kubectl", "openssl")
    store, peer, port = free_ports(3)
    store_url, peer_url = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
    api = ApiServer(folder, port, secrets.token_hex(16))
    (folder / "tokens.csv").write_text(f"{api.token},admin,1,system:masters\n")
    (folder / "kubeconfig").write_text(api.kubeconfig())
    run("openssl", "genrsa", "-out", folder / "accounts.key", 2048)
    etcd = f"""etcd --data-dir etcd --initial-cluster default={peer_url}
        --listen-client-urls {store_url} --advertise-client-urls {store_url}
        --listen-peer-urls {peer_url} --initial-advertise-peer-urls {peer_url}"""
    apiserver = f"""kube-apiserver --etcd-servers {store_url} --secure-port {port} --cert-dir certs
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none
        --token-auth-file tokens.csv --authorization-mode RBAC
        --service-account-issuer https://127.0.0.1:{port}
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
        --service-cluster-ip-range {services} {" ".join(flags)}"""
    log = folder / "servers.log"
    with running(log, etcd, apiserver) as servers:
        deadline = time.monotonic() + START_SECONDS
        while not api.is_ready():
            if time.monotonic() > deadline or any(s.poll() is not None for s in servers):
                raise Failure(f"the API server did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.5)
        yield api


@contextmanager
def running(log: Path, *commands: str) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Runs programs in the folder of `log`, which gets their output, and kills them at the end."""
    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))
        servers = []
        for command in commands:
            server = subprocess.Popen(command.split(), cwd=log.parent, stdout=output, stderr=output)
            servers.append(stack.enter_context(server))
            stack.callback(server.kill)
        yield servers


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        probes = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]
