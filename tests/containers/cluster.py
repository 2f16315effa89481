"""A Kubernetes cluster of one node, which is the emulated machine.

The control plane runs on the host's loopback, where it costs far less. node/ sets up the rest.
"""

import json
import shutil
import tarfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from scripts.control_plane import ApiServer, api_server, free_ports, install, run, running
from .machine import ADDRESS, Machine, booted, make_disk, overlay, until

NODE_PROGRAMS = "kubelet", "kube-proxy", "coredns"
VOLUMES = 2
"""A volume is not used again, and each class of tests takes one."""
ROLES = "--selector=app.kubernetes.io/name=lastword"
API_FLAGS = (
    "--kubelet-preferred-address-types=Hostname",
    "--kubelet-client-certificate=certs/to-kubelet.crt",
    "--kubelet-client-key=to-kubelet.key",
)
ALONE = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0"
CONTROLLERS = (
    f"kube-scheduler {ALONE}",
    f"kube-controller-manager {ALONE} --node-monitor-grace-period=10m",
)


@dataclass
class Cluster:
    api: ApiServer
    node: Machine

    def kubectl(self, *words, **options):
        return self.api.kubectl("--namespace=lastword", *words, **options)

    def get(self, *words):
        return json.loads(self.kubectl("get", "--output=json", *words))["items"]

    def shell(self, script, folder, stdin=""):
        """Runs lines of a guide in a folder of the host. They stop at their first failure."""
        return run("bash", "-ec", script, cwd=folder, env=self.api.environment, input=stdin)

    def roles(self):
        """Returns the pods of the four roles, by name."""
        return {pod["metadata"]["name"]: pod for pod in self.get("pods", ROLES)}

    def logs(self):
        return self.kubectl("logs", ROLES, "--prefix", "--tail=-1")


@contextmanager
def one_node(folder, images):
    """Yields the cluster once its node is ready. `images` maps names to Docker's archives."""
    install("kube-controller-manager", "kube-scheduler", "openssl", *NODE_PROGRAMS)
    (folder / "certs").mkdir()
    run(
        *("openssl", "req", "-x509", "-nodes", "-subj", "/CN=apiserver"),
        *("-keyout", folder / "to-kubelet.key", "-out", folder / "certs/to-kubelet.crt"),
    )
    with ExitStack() as stack:
        api = stack.enter_context(api_server(folder, *API_FLAGS, services="10.96.0.0/24"))
        stack.enter_context(running(folder / "controllers.log", *CONTROLLERS))
        shared = {"node": node_files(folder), "images": folder / "images"}
        configs = [unpack(each, folder / f"images/{n}") for n, each in enumerate(images.values())]
        node = stack.enter_context(booted(overlay(folder / "disk.qcow2"), shared))
        stack.callback(node.download, "journalctl --unit 'node-*'", folder / "node.log")

        (kubelet_port,) = free_ports(1)
        node.forward_in(kubelet_port, outside=kubelet_port)
        node.forward_out(api.port)
        node.run(f"mkdir -p /srv/volumes/{{1..{VOLUMES}}}")
        node.run(f"/mnt/node/start.sh {ADDRESS} {kubelet_port}")
        for number, (name, config) in enumerate(zip(images, configs, strict=True)):
            snapshot = node.run(f"/mnt/node/import.sh {name} /mnt/images/{number}.id", stdin=config)
            node.run(f"mount -o loop,ro /mnt/images/{number}.disk {snapshot}")
        cluster = Cluster(api, node)
        until(lambda: cluster.get("nodes"), "the kubelet to register")
        api.kubectl("wait", "--for=condition=Ready", "--timeout=10m", "node/localhost")
        for manifest in storage():
            api.kubectl("apply", "--filename=-", input=json.dumps(manifest))
        yield cluster


def node_files(folder):
    files = shutil.copytree(Path(__file__).with_name("node"), folder / "node")
    for name in NODE_PROGRAMS:
        (files / name).symlink_to(shutil.which(name))
    shutil.copy(folder / "kubeconfig", files)
    shutil.copytree(folder / "certs", files / "certs", ignore=shutil.ignore_patterns("*.key"))
    return files


def unpack(archive, root):
    """Makes a disk of an image's files, and a file to stand for it. Returns the image's settings.

    containerd would take ten minutes to unpack one image under emulation. So it imports that one
    file with these settings, and the disk is mounted over what it has unpacked.
    """
    root.mkdir(parents=True)
    with tarfile.open(archive) as parts:
        (manifest,) = json.load(parts.extractfile("manifest.json"))
        config = json.load(parts.extractfile(manifest["Config"]))["config"]
    for layer in manifest["Layers"]:
        script = 'tar -xOf "$0" "$1" | tar -x --numeric-owner'
        run("bash", "-o", "pipefail", "-c", script, archive, layer, cwd=root)
    assert not any(root.rglob(".wh.*")), "a layer deletes files, which tar does not do"
    make_disk(root, root.with_suffix(".disk"), "1G")
    root.with_suffix(".id").write_text(manifest["Config"])
    shutil.rmtree(root)
    return json.dumps(config)


def storage():
    """Yields a default storage class, and volumes of that class that are folders of the node."""
    is_default = {"storageclass.kubernetes.io/is-default-class": "true"}
    yield {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "local", "annotations": is_default},
        "provisioner": "kubernetes.io/no-provisioner",
    }
    any_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
    for number in range(1, VOLUMES + 1):
        yield {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"local-{number}"},
            "spec": {
                "storageClassName": "local",
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "8Gi"},
                "local": {"path": f"/srv/volumes/{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [any_node]}},
            },
        }
