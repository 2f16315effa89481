"""The fleet with every feature on, and the stand-ins around it."""

import os
import random
import re
import sys
from collections import Counter

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer
from redis.asyncio import Redis

from benchmarks.fleet import SECRET_KEY
from lastword_client import agent_app
from tests.support import mcp_sdk_server, slack
from tests.support.discord import Discord
from tests.support.mail import Outbox
from tests.support.matrix import Homeserver
from tests.support.models import ModelServer
from tests.support.redis import RedisServer
from tests.support.served import served
from tests.support.teams import Teams
from tests.support.telegram import Telegram
from tests.support.web import API_TOKEN
from tests.support.whatsapp import WhatsApp
from . import processes, tools
from .agents import Model, OutsideAgent
from .api import Api
from .chats import SLACK_CHANNELS
from .questions import Questions
from .sinks import Hook

RETENTION_SECONDS = 120
_REDIS_OPTIONS = "--appendonly", "yes", "--appendfsync", "always", "--rdbcompression", "no"
"""Without compression, a key's DUMP shows its words."""


class _BalancedWhatsApp(WhatsApp):
    api = None

    @property
    def webhook_url(self):
        return self.api and f"{self.api.url}/webhooks/whatsapp"


class World:
    def __init__(self, folder, seed):
        self.folder, self.seed = folder, seed
        self.archive, self.effects = folder / "archive.db", folder / "effects"
        self.questions, self.chats = Questions(), []
        self.counts = Counter()
        """What was done, for the report."""
        self.failures = []

    async def start(self, stack):
        """All that it starts ends with the `AsyncExitStack`."""
        enter = stack.enter_async_context
        self.effects.touch()
        os.environ["EFFECTS"] = str(self.effects)
        await self._start_stand_ins(enter)
        redis = stack.enter_context(RedisServer(self.folder, *_REDIS_OPTIONS))
        self.redis = await enter(Redis.from_url(redis.url))
        settings = self._settings(redis.url)
        tracing = f"OTEL_EXPORTER_OTLP_ENDPOINT={self._services}\n"
        self.processes = await enter(processes.started(self.folder, redis, settings, tracing))
        self.http = await enter(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        self.api = self.whatsapp.api = Api(self.http, self.processes.ports("ingress"))

    def dice(self, name):
        return random.Random(f"{self.seed} {name}")

    def fail(self, what):
        print(f"  FAILED: {what}", flush=True)
        self.failures.append(what)

    def forget_calls(self):
        """The stand-ins keep every request, which for an hour is too much."""
        for server in (self.telegram, self.slack, self.discord, self.teams):
            server.calls.clear()
        for server in (self.model, self.matrix, self.whatsapp, self.hook):
            server.requests.clear()

    async def _start_stand_ins(self, enter):
        self.telegram, self.slack = await enter(Telegram()), await enter(slack.Slack())
        self.discord, self.matrix = await enter(Discord()), await enter(Homeserver())
        self.teams, self.whatsapp = await enter(Teams()), await enter(_BalancedWhatsApp())
        self.outbox, self.hook = await enter(Outbox("")), await enter(Hook(self.dice("hook")))
        self.slack.channels |= {channel: {} for channel in SLACK_CHANNELS}
        self.model = await enter(ModelServer(Model(self.questions, self.dice("model")).reply))
        self.plain, self.rejoining = OutsideAgent(self.questions), OutsideAgent(self.questions)
        self._agent_urls = {
            "plain": (await enter(served(agent_app(self.plain.answer)))).url,
            "rejoin": (await enter(served(agent_app(self.rejoining.answer, rejoin=True)))).url,
        }
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/traces", self._collect_spans)
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        self._services = f"http://127.0.0.1:{(await enter(TestServer(app))).port}"

    async def _collect_spans(self, request):
        self.counts["batches of spans"] += bool(await request.read())
        return web.Response(content_type="application/x-protobuf")

    async def _transcribe(self, request):
        return web.json_response(
            {"text": re.search(rb"file\d+z", await request.read())[0].decode()}
        )

    def _settings(self, redis_url):
        anyone, thumbs = {"allowed_users": "*"}, {"feedback": True}
        page = {"platform": "web", "enabled": True} | thumbs
        notes = {"command": sys.executable, "args": [mcp_sdk_server.__file__]}
        return {
            "redis_url": redis_url,
            "secret_key": SECRET_KEY,
            "retention_seconds": RETENTION_SECONDS,
            "group_context": 10,
            "http": {"api_token": API_TOKEN},
            "providers": [self.model.entry("openai-chat"), self.model.entry("anthropic")],
            "transcription": {"base_url": f"{self._services}/v1"},
            "display": {"show_reasoning": True},
            "agent": {
                "tools": [tools.__file__],
                "mcp_servers": {"notes": notes},
                "approve": ["refund"],
                "when_busy": "steer",
            },
            "agents": {name: {"url": url} for name, url in self._agent_urls.items()},
            "hooks": [self.hook.hook()],
            "archive": {"url": f"sqlite:///{self.archive}"},
            "telegram": self.telegram.account(**thumbs),
            "slack": self.slack.account(signing_secret=slack.SECRET, **anyone),
            "discord": self.discord.account(agent="rejoin", **anyone),
            "matrix": self.matrix.account(encryption=False, **anyone, **thumbs),
            "teams": self.teams.account(agent="plain", **anyone),
            "whatsapp": self.whatsapp.account | anyone,
            "email": self.outbox.account | {"recipients": "*@example.com"},
            "web": page,
            "accounts": {name: page | {"agent": name} for name in self._agent_urls},
        }
