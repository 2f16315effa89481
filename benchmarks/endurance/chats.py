"""One person's chat on each platform, behind one interface."""

import asyncio
import base64
import json
import secrets
from contextlib import suppress
from functools import partial

import aiohttp

from lastword_shared.model.address import Person
from tests.support import mail, matrix, slack, teams, web, whatsapp
from .api import Broken, eventually

SLACK_CHANNELS = [f"C0ENDURE0{number}" for number in range(4)]


class Chat:
    account: str
    agent = "built-in"
    has_person = True
    """Otherwise a program asks, which has no commands and sends no files."""
    is_shared = False
    """Whether it outlasts the erasure of its person, with what programs have sent there."""
    has_thumbs = False
    may_repeat = False
    """Whether the manual allows that a send whose outcome is unknown shows twice."""
    is_kept = True
    """Whether it can still be read at the end of the run."""
    keeps_notes = False
    """Whether the platform keeps notes of each message for days, unless its person is erased."""

    def __init__(self, world, number):
        self.world, self.api = world, world.api
        self.person = Person(str(1_000_000 + number), f"Person{number}z")
        self.place = self.person.id
        self.questions = []

    def __str__(self):
        return f"{self.account}:{self.place}"

    async def open(self):
        """Whatever must happen before the first message."""

    async def close(self):
        """Whatever must happen after the last."""

    async def say(self, text, file=None):
        raise NotImplementedError

    def messages(self):
        raise NotImplementedError

    async def choose(self, label):
        """Presses the latest button with this label, or types the label."""
        await self.say(label)

    async def catch_up(self):
        """Makes `messages` as new as what lastword has delivered."""

    @property
    def text(self):
        return "\n".join(self.messages())


class TelegramChat(Chat):
    account, has_thumbs, may_repeat = "telegram", True, True

    @property
    def _sender(self):
        return {"id": int(self.place), "is_bot": False, "first_name": self.person.name}

    async def say(self, text, file=None):
        telegram, content = self.world.telegram, {"text": text}
        if file:
            document = telegram.upload(file.data, file_name=file.name, mime_type=file.mime)
            content = {"caption": text, "document": document}
        telegram.say(chat=int(self.place), **content, **{"from": self._sender})

    def messages(self):
        return self.world.telegram.shown(int(self.place))

    async def choose(self, label):
        async def button():
            return telegram.buttons(chat).get(label)

        telegram, chat = self.world.telegram, int(self.place)
        telegram.press(await eventually(button, f"the button {label}"), self._sender, chat)


class SlackThread(Chat):
    """It lies in a channel that others use too. Events come by the Events API."""

    account, is_shared, may_repeat = "slack", True, True

    async def open(self):
        self._channel = SLACK_CHANNELS[int(self.person.id) % len(SLACK_CHANNELS)]
        self.person = Person(f"U0{self.person.id}", self.person.name)
        self.world.slack.names[self.person.id] = self.person.name
        self._root = self.world.slack.add("A thread.", self._channel)["ts"]
        self.place = f"{self._channel}:{self._root}"

    async def say(self, text, file=None):
        server, fields = self.world.slack, {"user": self.person.id, "thread_ts": self._root}
        if file:
            fields["files"] = [server.attachment(file.name, file.data, file.mime)]
        event = server.add(f"<@{slack.BOT}> {text}", self._channel, **fields)
        body = json.dumps({"type": "event_callback", "event": event}).encode()
        await self.api.call("POST", "/webhooks/slack", data=body, headers=slack.signed(body))

    def messages(self):
        return self.world.slack.shown(self._channel, self._root)


class DiscordChat(Chat):
    account, agent = "discord", "rejoin"

    async def open(self):
        self.place = f"9{self.person.id}"
        self.world.discord.channels[self.place] = {}

    async def say(self, text, file=None):
        discord = self.world.discord
        files = [discord.attachment(file.name, file.data, file.mime)] if file else []
        await discord.say(text, self.place, self.person.id, attachments=files)

    def messages(self):
        return self.world.discord.shown(self.place)


class MatrixRoom(Chat):
    account, has_thumbs = "matrix", True

    async def open(self):
        self.person = Person(f"@u{self.person.id}:example.org", self.person.name)
        self._room = f"!r{self.place}:example.org"
        self.place = self._room[1:].replace(":", "@")
        server, member = self.world.matrix, {"membership": "join", "displayname": self.person.name}
        server.add(self._room, self.person.id, "m.room.member", member, state_key=self.person.id)
        server.set_membership(self._room, matrix.BOT, "invite", by=self.person.id)

        async def has_joined():
            return server.membership(self._room) == "join"

        await eventually(has_joined, "the bot to join")

    async def say(self, text, file=None):
        server = self.world.matrix
        content = server.upload(file.name, file.data, file.mime) | {"body": text} if file else {}
        server.say(text, self._room, self.person.id, content)

    def messages(self):
        return self.world.matrix.shown(self._room)


class WhatsAppChat(Chat):
    account, may_repeat, keeps_notes = "whatsapp", True, True

    async def open(self):
        self.place = f"1555{self.person.id}"
        self.person = Person(self.place, self.person.name)
        self._user = whatsapp.User(self.person.name, self.place, f"US.{self.place}")

    async def say(self, text, file=None):
        server = self.world.whatsapp
        if file:
            await server.deliver(server.attach(self._user, file, text))
        else:
            await server.say(self._user, text)

    def messages(self):
        return self.world.whatsapp.shown(self.place)


class TeamsChat(Chat):
    account, agent, may_repeat, keeps_notes = "teams", "plain", True, True

    async def open(self):
        self.person = Person(f"a0000000-0000-4000-8000-{self.person.id:0>12}", self.person.name)
        self._conversation = teams.personal(self.person)
        self.place = self._conversation.replace(":", "=3A")

    async def say(self, text, file=None):
        server = self.world.teams
        files = [server.attachment(file)] if file else []
        activity = server.message(self.person, text, attachments=files)
        await self.api.call("POST", "/webhooks/teams", server.token(activity), json=activity)

    def messages(self):
        return self.world.teams.shown(self._conversation)


class WebChat(Chat):
    """Its page is open for the whole visit."""

    account, has_thumbs, is_kept = "web", True, False
    token = web.API_TOKEN
    """That of the backend which asks for the pass."""

    async def open(self):
        wanted = {"sender": {"id": self.person.id, "name": self.person.name}}
        issued = await self.api.call("POST", f"/v1/chats/{self}/tokens", self.token, json=wanted)
        self._pass, self._page = issued["token"], web.Reader()
        self._site = f"/chat/{self.account}/"
        self._follow()

    def _follow(self):
        feed = self.api.follow(f"{self._site}api/feed", self._page.apply, self._pass)
        self._feed = asyncio.create_task(feed)

    async def close(self):
        await self._stop_following()
        await self.api.call("DELETE", f"/v1/chats/{self}/tokens", self.token)

    async def _stop_following(self):
        self._feed.cancel()
        with suppress(asyncio.CancelledError):
            await self._feed

    async def say(self, text, file=None):
        question = {"id": secrets.token_hex(8), "text": text}
        if file:
            data = base64.b64encode(file.data).decode()
            question["files"] = [{"name": file.name, "mime": file.mime, "data": data}]
        await self.api.call("POST", f"{self._site}api/messages", self._pass, json=question)

    def messages(self):
        return self._page.texts

    async def choose(self, label):
        async def buttons():
            every = (each for entry in self._page.entries for each in entry.get("buttons", ()))
            return [each["value"] for each in every if each["label"] == label]

        *_, value = await eventually(buttons, f"the button {label}")
        await self.api.call("POST", f"{self._site}api/presses", self._pass, json={"value": value})

    async def catch_up(self):
        """Reloads the page."""

        async def load():
            visitor = web.Visitor(f"{self.api.url}{self._site}#{self._pass}")
            with suppress(aiohttp.ClientError, AssertionError):
                await visitor.read_until()
                return visitor

        await self._stop_following()
        self._page = await eventually(load, "the page to load")
        self._follow()


class PlainAgentsChat(WebChat):
    account, agent = "plain", "plain"


class RejoiningAgentsChat(WebChat):
    account, agent = "rejoin", "rejoin"


class CustomersChat(WebChat):
    """Its account, with an agent of its own, and that account's token last for one visit."""

    async def open(self):
        self.account = name = f"shop{self.person.id}"
        terms = {"agent": {"system_prompt": f"You answer for {name}."}, "tools_from": "default"}
        account = {"platform": "web", "enabled": True, "feedback": True} | terms
        await self.api.call("PUT", f"/v1/accounts/{name}", json=account)
        wanted = {"name": name, "scopes": ["manage"], "accounts": [name]}
        create = partial(self.api.call, "POST", "/v1/tokens", expect=(200, 409), json=wanted)
        while not (made := await create()):  # A token whose response was lost holds the name.
            await self._revoke()
        self.token = made["token"]
        await super().open()
        await self.api.wait_for_page(self._site)

    async def remove_account(self):
        await self._revoke()
        await self.api.call("GET", "/v1/me", self.token, expect=(401,))
        await self.api.call("DELETE", f"/v1/accounts/{self.account}", expect=(200, 404))
        await self.api.call("POST", f"/v1/accounts/{self.account}/erase")

    async def _revoke(self):
        await self.api.call("DELETE", f"/v1/tokens/{self.account}", expect=(200, 404))


class ProgramsChat(Chat):
    """A program asks and decides, over the HTTP API."""

    has_person = False

    async def say(self, text, file=None):
        await self.api.call("POST", f"/v1/chats/{self}/messages", json={"text": text})

    async def choose(self, label):
        waiting = await self.api.call("GET", "/v1/prompts", params={"chat": str(self)})
        if len(waiting["prompts"]) != 1:
            raise Broken(f"{len(waiting['prompts'])} prompts wait, in place of one")
        path = f"/v1/prompts/{waiting['prompts'][0]['id']}/decision"
        await self.api.call("POST", path, json={"choice": label.lower()})


class FollowedChat(ProgramsChat):
    """It has no platform, and shows the finals that its follower has read."""

    account = "api"

    async def open(self):
        self._finals = []
        self._follower = asyncio.create_task(self.api.follow(f"/v1/chats/{self}/events", self._add))

    async def close(self):
        self._follower.cancel()

    def _add(self, event):
        if event["type"] == "final":
            self._finals.append(json.dumps(event["final"]))

    def messages(self):
        return self._finals


class MailChat(ProgramsChat):
    """Mail only goes out, since there is no stand-in for a mailbox."""

    account, may_repeat = "email", True

    async def open(self):
        self.place, self._texts = f"u{self.person.id}@example.com", []

    def messages(self):
        outbox = self.world.outbox
        for sent in outbox.to(Person(self.place)):
            outbox.mails.remove(sent)
            self._texts += [mail.text_in(sent)] if sent.get_body(["plain"]) else []
        return self._texts
