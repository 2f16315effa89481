"""Follows the Kubernetes guide on a real kubelet, with stand-ins for Telegram and the model.

The tests of a class share one deployment, since each takes minutes to start.
"""

import json
import re
import shutil
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from anyio.from_thread import start_blocking_portal

from lastword_shared.runtime.role import WEDGED_SECONDS
from lastword_shared.store.migrations import FORMAT
from scripts.control_plane import ROOT, Failure, running
from tests.support.models import ModelServer, Say
from tests.support.telegram import TOKEN, Telegram
from . import base_images, images
from .cluster import one_node
from .machine import ADDRESS, until

REDIS = "lastword-redis-0"
ROLLOUT_SECONDS = 1800
LONG_ANSWER = " ".join(f"w{number}" for number in range(600))
TOOL = '''
def look_up(order: int) -> str:
    """Look up an order."""
    return f"Order {order} is in Lyon."
'''


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    built = images.built()
    archives = {
        f"registry.example.com/{images.CURRENT_TAG}": built / "current.tar",
        f"registry.example.com/{images.RELEASE_TAG}": built / "release.tar",
        "redis:7.4-alpine": base_images.redis(),
    }
    with one_node(tmp_path_factory.mktemp("cluster"), archives) as cluster:
        yield cluster


class Chat:
    """One person's Telegram and the model. Both are served from a thread of the host."""

    def __init__(self, portal, telegram, model):
        self._portal, self.telegram, self.model = portal, telegram, model

    def say(self, question):
        self._portal.call(self.telegram.say, question)

    def shown(self):
        return self._portal.call(self.telegram.shown)

    def wait_for(self, answer):
        until(lambda: answer in self.shown(), f"the answer {answer[:40]!r}")

    def ask(self, question, *replies):
        self.model.script(*replies)
        self.say(question)
        self.wait_for(replies[-1])

    @contextmanager
    def in_mid_answer(self):
        """The model writes slowly until the block ends. The chat must then get it all, once."""
        before, asked = self.shown(), len(self.model.requests)
        reply = Say(LONG_ANSWER, pace=5)
        self.model.script(reply)
        self.say("Tell me a long story.")
        until(lambda: self.shown() != before, "the first words")
        yield
        assert LONG_ANSWER not in self.shown()
        reply.pace = 0
        self.wait_for(LONG_ANSWER)
        assert self.model.requests[asked].hung_up.is_set(), "no other agent took over"
        self.ask("Is that all?", "That is all.")
        assert self.shown() == [*before, LONG_ANSWER, "That is all."]

    def is_remembered(self, words):
        return words in json.dumps(self.model.requests[-1].messages)


@pytest.fixture(scope="class")
def chat(cluster):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Telegram()) as telegram,
        portal.wrap_async_context_manager(ModelServer()) as model,
    ):
        for server in telegram, model:
            cluster.node.forward_out(urlsplit(server.url).port)
        yield Chat(portal, telegram, model)


class Guide:
    """The commands of one version's docs/deploy.md, run in a copy of its manifests."""

    def __init__(self, cluster, source, folder):
        self.cluster, self.folder = cluster, folder
        self._page = (source / "docs/deploy.md").read_text()
        shutil.copytree(source / "k8s", folder / "k8s")
        (folder / "slow").mkdir()
        shutil.copy(Path(__file__).with_name("overlay.yaml"), folder / "slow/kustomization.yaml")
        with self.editing("k8s/kustomization.yaml") as kustomization:
            kustomization["components"] = ["../slow"]

    @contextmanager
    def editing(self, name):
        content = yaml.safe_load((self.folder / name).read_text())
        yield content
        (self.folder / name).write_text(yaml.safe_dump(content))

    def block(self, words):
        (found,) = (b for b in re.findall(r"```sh\n(.*?)```", self._page, re.DOTALL) if words in b)
        return found

    def run(self, script, stdin=""):
        return self.cluster.shell(script, self.folder, stdin)

    def make_secrets(self, chat):
        """Fills in the guide's blanks, and points both clients at their stand-ins."""
        model, telegram = (s.url.replace("127.0.0.1", ADDRESS) for s in (chat.model, chat.telegram))
        blanks = {
            "OPENAI_API_KEY=": f"stand-in --from-literal=OPENAI_BASE_URL={model}/v1",
            "__TOKEN=": f"{TOKEN} --from-literal=LASTWORD_TELEGRAM__API_URL={telegram}",
        }
        script = self.block("create secret generic lastword-redis")
        for name, value in blanks.items():
            assert f"{name}..." in script
            script = script.replace(f"{name}...", name + value)
        self.run(script)


@pytest.fixture(scope="class")
def guide(cluster, chat, tmp_path_factory):
    """Today's guide. What a class has deployed is removed after it."""
    folder = tmp_path_factory.mktemp("guide")
    yield Guide(cluster, ROOT, folder)
    (folder / "state.txt").write_text(cluster.kubectl("get", "pods,events", "--output=wide"))
    try:
        (folder / "roles.log").write_text(cluster.logs())
    finally:
        cluster.kubectl("delete", "namespace", "lastword", "--timeout=20m")


def is_ready(pod):
    conditions = pod["status"].get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def restarts(cluster):
    """Returns how often the kubelet has restarted each role's pod."""
    statuses = {name: pod["status"]["containerStatuses"] for name, pod in cluster.roles().items()}
    return {name: container["restartCount"] for name, (container,) in statuses.items()}


def wait_until_ready(cluster):
    until(lambda: all(map(is_ready, cluster.roles().values())), "each role to be ready")


@contextmanager
def rollout(cluster):
    """Waits until what the block has applied has replaced every pod. Each must end by itself."""
    old, log = cluster.roles().keys(), cluster.api.folder / "exits.log"
    columns = "NAME:.metadata.name,EXIT:.status.containerStatuses[0].state.terminated.exitCode"
    watch = "kubectl --kubeconfig=kubeconfig --cache-dir=cache -n lastword get pods --watch"
    with running(log, f"{watch} --output=custom-columns={columns}"):
        yield
        cluster.kubectl("rollout", "status", "deployment", f"--timeout={ROLLOUT_SECONDS}s")
        until(lambda: old.isdisjoint(cluster.roles()), "the old pods to go")
    exits = dict(re.findall(r"^(\S+) +(\d+)$", log.read_text(), re.MULTILINE))
    assert {name: exits.get(name) for name in old} == dict.fromkeys(old, "0")
    assert not any(restarts(cluster).values())


@pytest.fixture(scope="class")
def printed(guide, chat):
    """Deploys as the guide says, and returns what its commands have printed."""
    guide.make_secrets(chat)
    return guide.run(guide.block("kubectl apply -k k8s\n"), stdin="PING\n")


@pytest.mark.usefixtures("printed")
class TestTheGuide:
    def test_the_pods_start_and_are_ready(self, cluster, printed):
        assert printed.endswith("PONG\n")
        wait_until_ready(cluster)
        assert not any(restarts(cluster).values())

    def test_the_namespace_refuses_a_pod_that_is_not_restricted(self, cluster):
        with pytest.raises(Failure, match='violates PodSecurity "restricted'):
            cluster.kubectl("run", "plain", "--image=redis:7.4-alpine")

    @pytest.mark.parametrize(
        ("pod", "user", "writable"),
        [("deploy/lastword-agent", 10001, "/tmp"), (REDIS, 999, "/data")],
    )
    def test_a_container_has_no_privilege_and_one_place_to_write(
        self, cluster, pod, user, writable
    ):
        script = f"cat /proc/1/status; touch {writable}/x /etc/x 2>&1; rm {writable}/x"
        seen = cluster.kubectl("exec", pod, "--", "sh", "-c", script)
        process = dict(re.findall(r"^(\w+):\t(\w+)", seen, re.MULTILINE))
        assert (int(process["Uid"]), int(process["CapBnd"], 16)) == (user, 0)
        assert (process["NoNewPrivs"], process["Seccomp"]) == ("1", "2")
        assert re.search("/etc/x'?: Read-only file system", seen)

    def test_a_question_is_answered(self, chat):
        chat.ask("I am Ada.", "Hello, Ada.")
        assert chat.shown() == ["Hello, Ada."]

    def test_the_service_leads_to_ingress(self, cluster):
        address = cluster.kubectl("get", "service/lastword-ingress", "-ojsonpath={.spec.clusterIP}")
        assert cluster.node.run(f"curl --silent http://{address}/readyz") == "ok\n"

    def test_without_redis_no_role_is_ready_and_none_is_restarted(self, cluster, chat):
        chat.ask("I live in Oslo.", "I will remember.")
        before, shown = restarts(cluster), chat.shown()
        cluster.kubectl("scale", "statefulset/lastword-redis", "--replicas=0")
        until(lambda: not any(map(is_ready, cluster.roles().values())), "readiness to go")
        chat.model.script("In Oslo.")
        chat.say("Where do I live?")
        time.sleep(2 * WEDGED_SECONDS)  # A liveness probe that minded would have failed by then.
        assert chat.shown() == shown

        cluster.kubectl("scale", "statefulset/lastword-redis", "--replicas=1")
        chat.wait_for("In Oslo.")
        wait_until_ready(cluster)
        assert chat.is_remembered("I will remember.")
        assert (restarts(cluster), chat.shown()) == (before, [*shown, "In Oslo."])

    def test_a_new_tool_file_rolls_out_in_mid_answer(self, cluster, guide, chat):
        (guide.folder / "k8s/base/tools.py").write_text(TOOL)
        with guide.editing("k8s/base/kustomization.yaml") as kustomization:
            kustomization["configMapGenerator"][0]["files"].append("tools.py")
        with guide.editing("k8s/base/settings.yaml") as settings:
            settings["agent"]["tools"] = ["tools.py"]
        with chat.in_mid_answer(), rollout(cluster):
            guide.run("kubectl apply -k k8s")
        chat.ask("Where is order 8?", Say(calls=[("look_up", {"order": 8})]), "In Lyon.")
        assert chat.is_remembered("Order 8 is in Lyon.")

    def test_a_role_that_hangs_is_restarted(self, cluster):
        before = restarts(cluster)
        name, pod = next(each for each in cluster.roles().items() if "watchdog" in each[0])
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        cluster.node.run(f"ctr --namespace k8s.io tasks kill --signal STOP {container}")
        until(lambda: restarts(cluster) != before, "a restart")
        wait_until_ready(cluster)
        assert restarts(cluster) == before | {name: before[name] + 1}
        assert "failed liveness probe" in cluster.kubectl("events", f"--for=pod/{name}")


class TestUpgrading:
    def test_a_rollout_from_the_last_release_migrates_in_mid_answer(
        self, cluster, guide, chat, tmp_path
    ):
        def stored_format():
            return cluster.kubectl("exec", REDIS, "--", "redis-cli", "GET", "lastword:format")

        released = Guide(cluster, images.release(), tmp_path)
        released.make_secrets(chat)
        released.run("kubectl apply -k k8s && kubectl -n lastword rollout status deployment")
        chat.ask("I am Ada.", "Hello, Ada.")
        assert stored_format() == "\n"

        with chat.in_mid_answer(), rollout(cluster):
            guide.run("kubectl apply -k k8s")
        assert stored_format() == f"{FORMAT}\n"
        assert chat.is_remembered("Hello, Ada.")
        logs = cluster.logs()
        assert "waiting, since workers of an older release still run" in logs
        assert logs.count(f"turns to format {FORMAT}") == 1
