"""A user's folder in the machine, the guides' commands, and the chats of a bot that runs there."""

import json
import re
import textwrap
from itertools import count
from pathlib import Path

import httpx2

from tests.support.telegram import TOKEN
from . import stand_ins
from .images import CURRENT_TAG
from .machine import until

FOLDER = "/srv/lastword"
ROLES = "ingress", "agent", "delivery", "watchdog"
SETTINGS = f"""
LASTWORD_PROVIDERS='[{{"base_url": "http://host.docker.internal:{stand_ins.MODEL_PORT}/v1", "model": "scripted"}}]'
LASTWORD_TELEGRAM__TOKEN={TOKEN}
LASTWORD_TELEGRAM__API_URL=http://host.docker.internal:{stand_ins.TELEGRAM_PORT}
LASTWORD_TELEGRAM__ALLOWED_USERS=*
LASTWORD_STREAMING__TRANSPORT=edit
"""  # noqa: E501


class Folder:
    """A checkout, in which a user follows the guides."""

    def __init__(self, machine, source="checkout"):
        self.machine = machine
        machine.run(f"mkdir {FOLDER}")
        self.check_out(source)
        override = Path(__file__).with_name("slow-machine.yml").read_text()
        machine.write(f"{FOLDER}/docker-compose.override.yml", override)

    def check_out(self, source):
        """Replaces the tracked files, as `git pull` would."""
        self.run(
            "find . -mindepth 1 -maxdepth 1 ! -name .env ! -name '*.override.yml' | xargs rm -rf"
        )
        self.run(f"cp -a /mnt/{source}/. .")

    def run(self, script, **options):
        return self.machine.run(f"cd {FOLDER}\n{script}", **options)

    def attempt(self, script):
        return self.machine.attempt(f"cd {FOLDER}\n{script}")

    def block(self, containing, page="docs/deploy.md"):
        """Returns the guide's first block of code that has this text."""
        blocks = re.findall(r"```\w+\n(.*?) *```", self.run(f"cat {page}"), re.DOTALL)
        return textwrap.dedent(next(block for block in blocks if containing in block))

    def line(self, containing):
        """Returns the guide's first command that has this text."""
        return next(line for line in self.block(containing).splitlines() if containing in line)

    def set_up(self, more=""):
        """Makes .env as the guide says, runs any `more` steps, and starts the containers."""
        copy, *steps = self.block(".env.example").partition("docker")[0].splitlines()
        self.run(copy)
        self.add_settings(SETTINGS)
        self.run("\n".join([*steps, more, self.line("up --build")]))

    def add_settings(self, lines):
        self.run("cat >> .env", stdin=lines)

    def containers(self, *services):
        listed = self.run(f"docker compose ps --all --format json {' '.join(services)}")
        return [json.loads(line) for line in listed.splitlines()]

    def wait_until_healthy(self, services=(*ROLES, "redis")):
        def are_healthy():
            containers = self.containers(*services)
            assert {each["State"] for each in containers} == {"running"}, containers
            return all(each["Health"] == "healthy" for each in containers)

        until(are_healthy, "the health checks", every=15)

    def redis(self, command):
        """Types a command into the guide's redis-cli, and returns the lines of the reply."""
        return self.run(self.line("redis redis-cli"), stdin=f"{command}\n").splitlines()

    def latest_turn(self, chat):
        (turn,) = self.redis(f"ZRANGE lastword:chat:telegram:{chat}:turns -1 -1")
        return turn

    def wait_until_delivered(self, chat):
        state = f"HGET lastword:turn:{self.latest_turn(chat)} state"
        until(lambda: self.redis(state) == ["delivered"], "the ack")

    def logs(self):
        return self.attempt("docker compose logs --no-color --tail 60").stdout


class Chats:
    """The people's side of the stand-ins, which it starts."""

    def __init__(self, machine):
        machine.run(
            "docker run --detach --network host --volume /mnt/checkout/tests:/config/tests:ro"
            f" --entrypoint python {CURRENT_TAG} -m tests.containers.stand_ins"
        )
        listens = f"ss -Hltn sport {stand_ins.MODEL_PORT}"
        until(lambda: machine.run(listens), "the stand-ins")
        self.url = f"http://127.0.0.1:{machine.forward_in(stand_ins.CONTROL_PORT)}"
        self.ids = count(1001)

    def call(self, method, path, body=None):
        reply = httpx2.request(method, self.url + path, content=body, timeout=120, trust_env=False)
        return reply.raise_for_status().json()

    def say(self, text, chat=None):
        """Says this in a chat, by default a new one, and returns the chat's id."""
        chat = chat or next(self.ids)
        self.call("POST", f"/chats/{chat}", text)
        return chat

    def shown(self, chat):
        return self.call("GET", f"/chats/{chat}")

    def wait_for(self, chat, ending):
        """Waits until the chat's last message ends so, and returns all the bot's messages."""
        until(lambda: "".join(self.shown(chat)).endswith(ending), f"{ending!r} in chat {chat}")
        return self.shown(chat)

    def ask(self, question, chat=None):
        chat = self.say(question, chat)
        self.wait_for(chat, f"You said: {question}")
        return chat

    def begin_story(self, chat=None):
        """Returns a chat that shows the start of an answer, whose rest the model holds back."""
        chat = self.say(stand_ins.ASK_FOR_THE_STORY, chat)
        until(lambda: "word0 " in "".join(self.shown(chat)), "the story's first words")
        return chat

    def end_story(self, chat):
        self.call("POST", "/release")
        self.wait_for(chat, stand_ins.STORY.split()[-1])

    def model_requests(self):
        return self.call("GET", "/requests")


def assert_told_once(folder, chats, chat):
    """Lets the model end the story, of which the chat must then show each word once."""
    chats.end_story(chat)
    folder.wait_until_delivered(chat)
    assert " ".join(chats.shown(chat)).split() == stand_ins.STORY.split()
