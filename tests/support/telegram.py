"""A local stand-in for the Bot API, which keeps what each chat shows.

    async with Telegram() as telegram:
        settings = make_settings(telegram=telegram.account())
        ...
        telegram.refuse(429, "Too Many Requests", methods=[EDIT], retry_after=1)
        telegram.say("Hello?")
        await until(lambda: telegram.shown() == ["Hello."])

It checks content as Telegram does, and has no rate limits of its own.
"""

import asyncio
import itertools
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web
from markdown_it import MarkdownIt

TOKEN = "77:stand-in_TOKEN-0123456789"
BOT = {"id": 77, "is_bot": True, "first_name": "The Bot", "username": "the_bot"}
USER = 1001
GROUP = -100123

SEND, EDIT, DELETE, DRAFT = "sendMessage", "editMessageText", "deleteMessage", "sendMessageDraft"
SENDS = (SEND, "sendRichMessage", "sendPhoto", "sendDocument")
DRAFTS = (DRAFT, "sendRichMessageDraft")
WRITES = (*SENDS, *DRAFTS, EDIT, DELETE)


@dataclass
class Call:
    method: str
    params: dict

    @property
    def text(self):
        return self.params.get("text") or self.params.get("rich_message", {}).get("markdown", "")


@dataclass
class Message:
    text: str
    entities: list = field(default_factory=list)
    thread: int | None = None
    reply_to: int | None = None
    file: tuple[str, bytes] | None = None
    keyboard: list = field(default_factory=list)
    mentioned: list = field(default_factory=list)


@dataclass
class Fault:
    """Strikes the next `times` calls of `methods` for which `when(call)` holds."""

    methods: Collection[str] = WRITES
    when: Callable = lambda call: True
    times: float = 1
    hits: int = 0
    refusal: tuple[int, str] | None = None
    gate: asyncio.Event | None = None
    loses_response: bool = False

    def release(self):
        self.gate.set()


class Refusal(Exception):
    def __init__(self, status, description, **parameters):
        reply = {"ok": False, "error_code": status, "description": description}
        super().__init__(status, json.dumps(reply | {"parameters": parameters}))


class Telegram:
    def __init__(self):
        self.calls = []
        self.chats = defaultdict(dict)
        """The bot's messages, by chat and then by message id."""
        self.updates = []
        """Those that the bot has not confirmed."""
        self.update_ids = itertools.count(500)
        self.answers = {}
        """What each press was answered with, by its id. It is None until then."""
        self.webhook = None
        self.menus = {}
        """The description of each command, by the language of the menu."""
        self.unknown_users = set()
        self.faults = []
        self._message_ids = itertools.count(10)
        self._uploads = {}
        self._last_poll = None, 0
        self._news = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=60_000_000)
        app.router.add_post("/bot{token}/{method}", self._serve)
        app.router.add_get("/file/bot{token}/{file_id}", self._serve)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self.stop()

    async def stop(self):
        if self._runner.server:
            await self._runner.cleanup()

    def account(self, **settings):
        return {"token": TOKEN, "api_url": self.url, "allowed_users": "*"} | settings

    def shown(self, chat=USER):
        return [message.text for message in self.chats[chat].values() if not message.file]

    def buttons(self, chat=USER):
        return self._keys(chat, "callback_data")

    def links(self, chat=USER):
        return self._keys(chat, "url")

    def _keys(self, chat, kind):
        rows = [row for message in self.chats[chat].values() for row in message.keyboard]
        return {key["text"]: key[kind] for row in rows for key in row if kind in key}

    def alerted(self, chat=GROUP):
        return [who for message in self.chats[chat].values() for who in message.mentioned]

    def called(self, *methods):
        return [call for call in self.calls if call.method in methods]

    # What people do

    def say(self, text=None, chat=USER, **how):
        return self.push(self.update(text, chat, **how))

    def update(self, text=None, chat=USER, *, user=None, topic=None, **fields):
        """An update with a message, not yet sent. Keywords are further fields of the message."""
        sender = {"id": user or (chat if chat > 0 else USER), "is_bot": False, "first_name": "Al"}
        message = self._envelope(chat, next(self._message_ids), sender)
        if text is not None:
            message["text"] = text
        if topic:
            message |= {"message_thread_id": topic, "is_topic_message": True}
        return {"update_id": next(self.update_ids), "message": message | fields}

    def press(self, data, sender, chat=USER):
        """Presses a button under the bot's last message, and returns the id of the press."""
        number = next(self.update_ids)
        message = self._envelope(chat, max(self.chats[chat]), BOT)
        press = {"id": str(number), "from": sender, "message": message, "chat_instance": "1"}
        self.answers[press["id"]] = None
        self.push({"update_id": number, "callback_query": press | {"data": data}})
        return press["id"]

    def press_stop(self, draft_id, chat=USER):
        press = {"chat": {"id": chat, "type": "private"}, "draft_id": str(draft_id)}
        return self.push({"update_id": next(self.update_ids), "stopped_message_generation": press})

    def push(self, update):
        self.updates.append(update)
        self._news.set()
        return update

    def upload(self, data, **fields):
        """What goes in a message's `document`, or with a width and height in its `photo`."""
        file_id = f"file{len(self._uploads)}"
        self._uploads[file_id] = data
        return {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)} | fields

    # What goes wrong. Keywords are those of `Fault`; a download's method is "download".

    def refuse(self, status, description, retry_after=None, migrate_to_chat_id=None, **how):
        given = {"retry_after": retry_after, "migrate_to_chat_id": migrate_to_chat_id}
        refusal = Refusal(status, description, **{k: v for k, v in given.items() if v is not None})
        return self._add(Fault(refusal=refusal.args, **how))

    def answer_with(self, status, body, **how):
        """Something other than the Bot API answers, such as a gateway with an HTML page."""
        return self._add(Fault(refusal=(status, body), **how))

    def hold(self, **how):
        """The call takes effect only after `release()` on the result, even if its caller left."""
        return self._add(Fault(gate=asyncio.Event(), **how))

    def lose_response(self, **how):
        """The call takes effect, and then its connection drops."""
        return self._add(Fault(loses_response=True, **how))

    def _add(self, fault):
        self.faults.append(fault)
        return fault

    async def _serve(self, request):
        call = Call(request.match_info.get("method", "download"), await _params(request))
        self.calls.append(call)
        live = (f for f in self.faults if f.hits < f.times and call.method in f.methods)
        fault = next((f for f in live if f.when(call)), Fault())
        fault.hits += 1
        if fault.gate:
            await fault.gate.wait()
        try:
            if request.match_info["token"] != TOKEN:
                raise Refusal(401, "Unauthorized")
            if fault.refusal:
                return web.Response(status=fault.refusal[0], text=fault.refusal[1])
            if call.method == "download":
                return web.Response(body=self._uploads[request.match_info["file_id"]])
            result = await self._perform(call)
        except Refusal as refusal:
            return web.Response(status=refusal.args[0], text=refusal.args[1])
        if fault.loses_response and request.transport:
            request.transport.abort()
        return web.json_response({"ok": True, "result": result})

    async def _perform(self, call):
        match call.method:
            case "getMe":
                return BOT
            case "getUpdates":
                return await self._poll(call.params)
            case "getFile":
                name = call.params["file_id"]
                return {"file_id": name, "file_unique_id": name, "file_path": name}
            case "answerCallbackQuery":
                self._answer(str(call.params["callback_query_id"]), call.text)
            case "setWebhook" | "deleteWebhook":
                self.webhook = call.params.get("url")
            case method if method in DRAFTS:
                _content(call)
                if int(call.params["chat_id"]) < 0:
                    raise Refusal(400, "Bad Request: TEXTDRAFT_PEER_INVALID")
            case method if method in WRITES:
                return self._write(call)
            case "setMyCommands":
                menu = {each["command"]: each["description"] for each in call.params["commands"]}
                if not all(1 <= len(description) <= 256 for description in menu.values()):
                    raise Refusal(400, "Bad Request: BOT_COMMAND_DESCRIPTION_INVALID")
                self.menus[call.params.get("language_code", "")] = menu
            case "deleteMyCommands":
                self.menus.pop(call.params.get("language_code", ""), None)
            case method if method != "sendChatAction":
                raise Refusal(404, "Not Found: method not found")
        return True

    def _answer(self, press, text):
        if self.answers.get(press, "") is not None:
            raise Refusal(400, "Bad Request: query is too old or query ID is invalid")
        if len(text) > 200:
            raise Refusal(400, "Bad Request: MESSAGE_TOO_LONG")
        self.answers[press] = text

    async def _poll(self, params):
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        offset, now = params.get("offset", 0), time.monotonic()
        # The server gives one update only to a poll that repeats an offset within half a second.
        is_hasty = offset == self._last_poll[0] and now < self._last_poll[1] + 0.5
        self._last_poll = offset, now
        self.updates[:] = [u for u in self.updates if u["update_id"] >= offset]
        if kinds := params.get("allowed_updates"):
            self.updates[:] = [u for u in self.updates if "callback_query" not in u.keys() - kinds]
        if not self.updates:
            self._news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(params.get("timeout", 0)):
                    await self._news.wait()
        return self.updates[: 1 if is_hasty else 100]

    def _write(self, call):
        chat, number = call.params["chat_id"], call.params.get("message_id")
        messages = self.chats[chat]
        if call.method == DELETE:
            if not messages.pop(number, None):
                raise Refusal(400, "Bad Request: message to delete not found")
            return True
        new = _content(call)
        if self.unknown_users.intersection(new.mentioned):
            raise Refusal(400, "Bad Request: ENTITY_MENTION_USER_INVALID")
        if call.method == EDIT:
            if not (old := messages.get(number)):
                raise Refusal(400, "Bad Request: message to edit not found")
            if (old.text, old.entities, old.keyboard) == (new.text, new.entities, new.keyboard):
                raise Refusal(400, "Bad Request: message is not modified")
            old.text, old.entities, old.keyboard = new.text, new.entities, new.keyboard
        else:
            number = next(self._message_ids)
            messages[number] = new
        return self._envelope(chat, number, BOT)

    def _envelope(self, chat, number, sender):
        header = {"id": chat, "type": "private" if str(chat).isdecimal() else "supergroup"}
        return {"message_id": number, "date": int(time.time()), "chat": header, "from": sender}


async def _params(request):
    if request.content_type == "application/json":
        return await request.json()
    params = {}
    for name, value in (await request.post()).items():
        if isinstance(value, web.FileField):
            with value.file:
                params[name] = value.filename, value.file.read()
        else:
            params[name] = json.loads(value) if re.fullmatch(r"-?\d+|[\[{].*", value) else value
    return params


def _content(call):
    params = call.params
    file = params.get("photo") or params.get("document")
    entities, units = params.get("entities", []), len(call.text.encode("utf-16-le")) // 2
    if not (file or call.text.strip() or call.method in DRAFTS):
        raise Refusal(400, "Bad Request: text must be non-empty")
    if units > (32768 if "rich_message" in params else 4096):
        raise Refusal(400, "Bad Request: message is too long")
    if any(entity["offset"] + entity["length"] > units for entity in entities):
        raise Refusal(400, "Bad Request: entity ends after the end of the text")
    if params.get("message_thread_id") == 1:
        raise Refusal(400, "Bad Request: message thread not found")
    reply_to = params.get("reply_parameters", {}).get("message_id")
    keyboard = params.get("reply_markup", {}).get("inline_keyboard", [])
    for key in (key for row in keyboard for key in row):
        if "url" in key and "." not in urlsplit(key["url"]).hostname:
            problem = f"inline keyboard button URL '{key['url']}' is invalid: Wrong HTTP URL"
            raise Refusal(400, f"Bad Request: {problem}")
        if "url" not in key and not 1 <= len(key["callback_data"].encode()) <= 64:
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
    thread = params.get("message_thread_id")
    return Message(call.text.strip(), entities, thread, reply_to, file, keyboard, _mentioned(call))


def _mentioned(call):
    """Those behind a link to a user, and each @name that is not in code or in a link."""
    entities, rich = call.params.get("entities", [])[:100], call.params.get("rich_message", {})
    links = " ".join(entity.get("url", "") for entity in entities)
    if rich:
        links = " ".join(re.findall(r'href="(.*?)"', MarkdownIt().render(call.text)))
    found = re.findall(r"tg://user\?id=(\d+)", links)
    if not rich.get("skip_entity_detection"):
        taken = [e for e in entities if e["type"] in ("code", "pre", "text_link")]
        for name in re.finditer(r"\B@\w{4,32}\b", call.text):
            at = len(call.text[: name.start()].encode("utf-16-le")) // 2
            if not any(0 <= at - entity["offset"] < entity["length"] for entity in taken):
                found.append(name[0])
    return found
