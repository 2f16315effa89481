"""A stand-in for Discord: its HTTP API, gateway and file host, on one local port.

It enforces the documented limits: length, a bucket for each route and channel, and nonces.
"""

import asyncio
import itertools
import json
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import urlsplit

from aiohttp import web

TOKEN = "MTAw.stand-in.not-a-real-token"
BOT, USER, STRANGER, GUILD, BOT_ROLE = "100", "200", "201", "300", "301"
DM, CHANNEL, THREAD, JOINED_THREAD, PRIVATE_THREAD = "400", "401", "402", "403", "404"
TEAM_ROLE = "302"
MESSAGE_CONTENT = 1 << 15
WRITES = ("send", "edit", "delete")

_IN_GUILD = (CHANNEL, THREAD, JOINED_THREAD, PRIVATE_THREAD)
_DISCORD_EPOCH = 1_420_070_400_000
_NOW = "2026-01-01T00:00:00+00:00"


@dataclass
class Message:
    id: str
    content: str
    file: tuple[str, bytes] | None = None
    reply_to: str | None = None
    components: list = field(default_factory=list)


@dataclass
class Session:
    id: str
    intents: int
    socket: web.WebSocketResponse | None
    events: list[dict] = field(default_factory=list)


def user(user_id, **fields):
    names = {"username": f"user{user_id}", "discriminator": "0", "avatar": None}
    return {"id": user_id, "bot": user_id == BOT} | names | fields


def _json(body, **options):
    """discord.py takes a body for JSON only if its type names no charset."""
    return web.Response(body=json.dumps(body).encode(), content_type="application/json", **options)


def error(status, code, message="Refused"):
    return _json({"code": code, "message": message}, status=status)


def too_many_requests(seconds, is_global=False):
    headers = {"Retry-After": str(math.ceil(seconds)), "Via": "1.1 stand-in"}
    headers["X-RateLimit-Scope"] = "global" if is_global else "user"
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": is_global}
    return _json(body, status=429, headers=headers)


class Api:
    def __init__(self, calls_per_window, window_seconds):
        self.token = TOKEN
        self.channels = {name: {} for name in (DM, CHANNEL, THREAD, JOINED_THREAD, PRIVATE_THREAD)}
        self.calls = []
        self.pings, self.previews, self.over_the_limit = [], [], 0
        self.replies_forbidden = False
        self._limit, self._window = calls_per_window, window_seconds
        self._buckets, self._nonces = {}, {}
        self._scripted = defaultdict(list)
        self._ids = itertools.count()

    def shown(self, channel=DM):
        messages = self.channels.get(channel, {}).values()
        return [message.content for message in messages if message.content]

    def files(self, channel=DM):
        return [message.file for message in self.channels[channel].values() if message.file]

    def buttons(self, channel=DM):
        return self._buttons(channel, "custom_id")

    def links(self, channel=DM):
        return self._buttons(channel, "url")

    def _buttons(self, channel, kind):
        rows = [row for message in self.channels[channel].values() for row in message.components]
        return {b["label"]: b[kind] for row in rows for b in row["components"] if kind in b}

    def answer_with(self, response, calls=WRITES):
        """The next of these calls takes no effect, and gets this."""
        self._scripted["before"].append((calls, response))

    def lose_response(self, after=None):
        """The next write takes effect, and its connection drops once the event `after` is set."""
        self._scripted["after"].append((WRITES, after or True))

    def snowflake(self, at=None):
        return str((int((at or time.time()) * 1000) - _DISCORD_EPOCH << 22) + next(self._ids))

    def routes(self):
        messages = "/api/v10/channels/{channel}/messages"
        return [
            web.get("/api/v10/users/@me", self._route("me", self._me)),
            web.post(messages, self._route("send", self._send)),
            web.patch(messages + "/{id}", self._route("edit", self._edit)),
            web.delete(messages + "/{id}", self._route("delete", self._delete)),
            web.post("/api/v10/channels/{channel}/typing", self._route("typing", self._typing)),
        ]

    def _route(self, call, handler):
        async def handle(request):
            self.calls.append(call)
            channel = request.match_info.get("channel")
            if not request.headers["User-Agent"].startswith("DiscordBot ("):
                return web.Response(status=403, text="<html>Blocked</html>")
            if request.headers.get("Authorization") != f"Bot {self.token}":
                return error(401, 0, "401: Unauthorized")
            if (scripted := self._next("before", call)) is not None:
                return scripted
            if channel is None:
                return await handler(request)
            if channel not in self.channels:
                return error(404, 10003, "Unknown Channel")
            response = await self._limited(call, channel, handler, request)
            if lost := self._next("after", call):
                if lost is not True:
                    await lost.wait()
                if request.transport:
                    request.transport.abort()
            return response

        return handle

    def _next(self, when, call):
        for entry in self._scripted[when]:
            if call in entry[0]:
                self._scripted[when].remove(entry)
                return entry[1]

    async def _limited(self, call, channel, handler, request):
        now = time.monotonic()
        resets_at, used = self._buckets.get((call, channel), (0, 0))
        if now >= resets_at:
            resets_at, used = now + self._window, 0
        if used == self._limit:
            self.over_the_limit += 1
            response = too_many_requests(resets_at - now)
        else:
            used += 1
            self._buckets[call, channel] = resets_at, used
            response = await handler(request, self.channels[channel])
        response.headers["X-RateLimit-Bucket"] = call
        response.headers["X-RateLimit-Limit"] = str(self._limit)
        response.headers["X-RateLimit-Remaining"] = str(self._limit - used)
        response.headers["X-RateLimit-Reset-After"] = f"{resets_at - now + 0.001:.3f}"
        return response

    async def _me(self, request):
        return _json(user(BOT))

    async def _typing(self, request, messages):
        return web.Response(status=204)

    async def _send(self, request, messages):
        if request.content_type == "multipart/form-data":
            form = await request.post()
            fields, upload = json.loads(form["payload_json"]), form["files[0]"]
            with upload.file:
                file = upload.filename, upload.file.read()
        else:
            fields, file = await request.json(), None
        nonce, reference = fields.get("nonce", ""), fields.get("message_reference", {})
        if len(nonce) > 25 or reference.get("fail_if_not_exists", bool(reference)):
            return error(400, 50035, "Invalid Form Body")
        if reference and self.replies_forbidden:
            return error(400, 160002, "Cannot reply without permission to read message history")
        if fields.get("enforce_nonce") and nonce in self._nonces:
            return _found(messages.get(self._nonces[nonce]))
        if (refusal := self._judge(fields, file)) is not None:
            return refusal
        content = fields.get("content", "").strip()
        message = Message(self.snowflake(), content, file, reference.get("message_id"))
        message.components = fields.get("components", [])
        messages[message.id], self._nonces[nonce] = message, message.id
        return _found(message)

    async def _edit(self, request, messages):
        fields = await request.json()
        if message := messages.get(request.match_info["id"]):
            if (refusal := self._judge(fields, message.file)) is not None:
                return refusal
            message.content = fields["content"].strip()
            message.components = fields.get("components", message.components)
        return _found(message)

    async def _delete(self, request, messages):
        deleted = messages.pop(request.match_info["id"], None)
        return web.Response(status=204) if deleted else _found(None)

    def _judge(self, fields, file):
        content, allowed = fields.get("content", ""), fields.get("allowed_mentions")
        if len(content.encode("utf-16-le")) // 2 > 2000:
            return error(400, 50035, "Invalid Form Body")
        if not _are_valid(fields.get("components", [])):
            return error(400, 50035, "Invalid Form Body")
        if not (content.strip() or file):
            return error(400, 50006, "Cannot send an empty message")
        users = (allowed or {}).get("users", [])
        if len(set(users)) < len(users) or not all(each.isdecimal() for each in users):
            return error(400, 50035, "Invalid Form Body")
        self.pings += [each for each in users if f"<@{each}>" in content]
        if allowed is None or any(value for name, value in allowed.items() if name != "users"):
            self.pings += re.findall(r"@everyone|@here|<@&?\d+>", content)
            self.pings += ["reply"] if "message_reference" in fields else []
        if not fields.get("flags", 0) & 4:
            self.previews += re.findall(r"https?://\S+", content)


def _are_valid(rows):
    buttons = [button for row in rows for button in row["components"]]
    ids = [button["custom_id"] for button in buttons if "custom_id" in button]
    return (
        len(rows) <= 5
        and all(row["type"] == 1 and 1 <= len(row["components"]) <= 5 for row in rows)
        and all(map(_is_valid, buttons))
        and len(set(ids)) == len(ids)
    )


def _is_valid(button):
    match button:
        case {"custom_id": _, "url": _}:
            return False
        case {"type": 2, "style": 5, "label": label, "url": url}:
            return len(label) <= 80 and len(url) <= 512 and "." in urlsplit(url).hostname
        case {"type": 2, "style": 1 | 2 | 3 | 4, "label": label, "custom_id": value}:
            return len(label) <= 80 and 1 <= len(value) <= 100
    return False


def _found(message):
    if message is None:
        return error(404, 10008, "Unknown Message")
    return _json({"id": message.id, "content": message.content})


class Discord(Api):
    def __init__(self, calls_per_window=5, window_seconds=5):
        super().__init__(calls_per_window, window_seconds)
        self.privileged_intents = MESSAGE_CONTENT
        self.sessions, self.dials, self.downloads = [], [], []
        self.gateway_is_down = False
        self.history = defaultdict(dict)
        self.may_read_history = True
        self.archived = set()
        """These threads are left out of their server's description."""
        self.downloads_flow = asyncio.Event()
        self.downloads_flow.set()
        self.answers = {}
        """By an interaction's token: None, empty once it is acknowledged, and then its note."""
        self._uploads = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=10 * 2**20)
        app.add_routes(self.routes())
        app.router.add_get("/api/v10/gateway/bot", self._route("gateway", self._where))
        messages = "/api/v10/channels/{channel}/messages"
        app.router.add_get(messages, self._route("history", self._history))
        app.router.add_get(messages + "/{id}", self._route("message", self._one_message))
        archive = "/api/v10/channels/{channel}/threads/archived/public"
        app.router.add_get(archive, self._route("archive", self._archive))
        app.router.add_post("/api/v10/interactions/{id}/{token}/callback", self._acknowledge)
        app.router.add_post(f"/api/v10/webhooks/{BOT}/{{token}}", self._follow_up)
        app.router.add_get("/gateway", self._gateway)
        app.router.add_get("/attachments/{id}", self._attachment)
        app.router.add_route("*", "/{rest:.*}", self._no_route)
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *error):
        await self.stop()

    async def stop(self):
        await self._runner.cleanup()

    def account(self, **settings):
        address = {"token": TOKEN, "api_url": f"http://{self.host}/api/v10"}
        return address | {"allowed_users": USER} | settings

    @property
    def connected(self):
        return [session for session in self.sessions if session.socket is not None]

    def attachment(self, name, data, mime, size=None):
        number = self.snowflake()
        self._uploads[number] = data
        url = f"http://{self.host}/attachments/{number}"
        fields = {"id": number, "filename": name, "content_type": mime, "size": size or len(data)}
        return fields | {"url": url, "proxy_url": url}

    def message(self, content, channel=DM, author=USER, at=None, replying_to=None, **fields):
        message = {
            "id": self.snowflake(at),
            "channel_id": channel,
            "type": 0,
            "author": user(author),
            "content": content,
            "mentions": [user(name) for name in re.findall(r"<@!?(\d+)>", content)],
            "mention_roles": re.findall(r"<@&(\d+)>", content),
            "mention_everyone": "@everyone" in content or "@here" in content,
            "attachments": [],
            "embeds": [],
            "timestamp": _NOW,
            "edited_timestamp": None,
            "tts": False,
            "pinned": False,
        }
        if channel in _IN_GUILD:
            message["guild_id"] = GUILD
        if replying_to:
            target = replying_to  # a message, or only the id of its author
            if isinstance(target, str):
                target = self.message("An earlier message", channel, replying_to)
            reference = {"message_id": target["id"], "channel_id": target["channel_id"]}
            message |= {"type": 19, "message_reference": reference, "referenced_message": target}
        return message | fields

    def forward_of(self, original):
        """The fields of a message that forwards another. They do not name its author."""
        reference = {"type": 1, "message_id": original["id"], "channel_id": original["channel_id"]}
        snapshot = {name: value for name, value in original.items() if name != "author"}
        return {"message_reference": reference, "message_snapshots": [{"message": snapshot}]}

    async def say(self, *arguments, **fields):
        """Someone writes a message. Returns its id."""
        return await self._announce("MESSAGE_CREATE", self.message(*arguments, **fields))

    async def change(self, message_id, content, channel=DM):
        """Its author edits a message."""
        before = self.history[channel][message_id]
        now = self.message(content, channel, before["author"]["id"], id=message_id)
        edited = {"edited_timestamp": datetime.now(UTC).isoformat()}
        await self._announce("MESSAGE_UPDATE", now | edited)

    async def delete(self, *message_ids, channel=DM):
        for each in message_ids:
            del self.history[channel][each]
        where = {"channel_id": channel} | ({"guild_id": GUILD} if channel in _IN_GUILD else {})
        if len(message_ids) == 1:
            await self.dispatch("MESSAGE_DELETE", where | {"id": message_ids[0]})
        else:
            await self.dispatch("MESSAGE_DELETE_BULK", where | {"ids": message_ids})

    async def press(self, custom_id, channel=DM, author=USER):
        """Someone presses a button. Returns the interaction's token."""
        number = self.snowflake()
        self.answers[token := f"token-{number}"] = None
        guild = _guild()
        places = {each["id"]: each for each in (*guild["channels"], *guild["threads"])}
        if channel in places:
            where = {"guild_id": GUILD, "channel": places[channel]}
            where["member"] = {"user": user(author), "nick": None, "roles": []}
        else:
            where = {"channel": {"id": channel, "type": 1}, "user": user(author)}
        interaction = {"id": number, "application_id": BOT, "type": 3, "token": token, "version": 1}
        interaction["locale"] = "en-GB"
        interaction["data"] = {"custom_id": custom_id, "component_type": 2}
        await self.dispatch("INTERACTION_CREATE", interaction | where | {"channel_id": channel})
        return token

    async def _acknowledge(self, request):
        token = request.match_info["token"]
        if not request.headers["User-Agent"].startswith("DiscordBot ("):
            return web.Response(status=403, text="<html>Blocked</html>")
        if token not in self.answers or (await request.json())["type"] not in (4, 5, 6, 7):
            return error(404, 10062, "Unknown interaction")
        if self.answers[token] is not None:
            return error(400, 40060, "Interaction has already been acknowledged.")
        self.answers[token] = ""
        return web.Response(status=204)

    async def _follow_up(self, request):
        token, fields = request.match_info["token"], await request.json()
        if self.answers.get(token) is None:
            return error(404, 10015, "Unknown Webhook")
        is_ephemeral = fields.get("flags", 0) & 64
        self.answers[token] = fields["content"] if is_ephemeral else "everyone sees this"
        return _json({"id": self.snowflake(), "content": fields["content"]})

    async def _announce(self, kind, message):
        self.history[message["channel_id"]][message["id"]] = message
        for session in self.sessions:
            is_legible = "guild_id" not in message or user(BOT) in message["mentions"]
            hidden = not (is_legible or session.intents & MESSAGE_CONTENT)
            seen = message | {"content": "", "attachments": []} if hidden else message
            await self._dispatch(session, kind, seen)
        return message["id"]

    async def dispatch(self, kind, data):
        for session in self.sessions:
            await self._dispatch(session, kind, data)

    async def disconnect(self, *, resumable=True):
        sessions = self.connected
        if not resumable:
            self.sessions.clear()
        for session in sessions:
            socket, session.socket = session.socket, None
            await socket.close(code=4000)

    async def _no_route(self, request):
        return error(404, 0, "404: Not Found")

    async def _history(self, request, _):
        """The newest come first. Without the permission there are none, and no error."""
        query, limit = request.query, int(request.query.get("limit", 50))
        if limit > 100:
            return error(400, 50035, "Invalid Form Body")
        messages = self.history[request.match_info["channel"]] if self.may_read_history else {}
        before, after = int(query.get("before", 2**64)), int(query.get("after", 0))
        ids = sorted(number for number in map(int, messages) if after < number < before)
        page = ids[:limit] if "after" in query else ids[-limit:]
        return _json([_as_fetched(messages[str(number)]) for number in reversed(page)])

    async def _archive(self, request, _):
        state = {"archived": True, "archive_timestamp": datetime.now(UTC).isoformat()}
        threads = [each for each in _guild()["threads"] if each["id"] in self.archived]
        for thread in threads:
            thread["thread_metadata"] |= state
            thread |= {"guild_id": GUILD, "last_message_id": max(self.history[thread["id"]])}
        return _json({"threads": threads, "members": [], "has_more": False})

    async def _one_message(self, request, _):
        message = self.history[request.match_info["channel"]].get(request.match_info["id"])
        return _json(_as_fetched(message)) if message else _found(None)

    async def _where(self, request):
        return _json({"url": f"ws://{self.host}/gateway", "shards": 1})

    async def _attachment(self, request):
        self.downloads.append(request.headers.get("Authorization"))
        await self.downloads_flow.wait()
        data = self._uploads[request.match_info["id"]]
        return web.Response(status=404) if data is None else web.Response(body=data)

    async def _gateway(self, request):
        self.dials.append(time.monotonic())
        if self.gateway_is_down:
            return web.Response(status=503)
        socket = web.WebSocketResponse(timeout=0.1)
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41_250}})
        try:
            async for frame in socket:
                match frame.json():
                    case {"op": 1}:
                        await socket.send_json({"op": 11})
                    case {"op": 2, "d": identity}:
                        await self._identify(socket, identity)
                    case {"op": 6, "d": place}:
                        await self._resume(socket, place)
        finally:
            for session in self.sessions:
                if session.socket is socket:
                    session.socket = None
        return socket

    async def _identify(self, socket, identity):
        if identity["token"] != self.token:
            return await socket.close(code=4004)
        if identity["intents"] & MESSAGE_CONTENT & ~self.privileged_intents:
            return await socket.close(code=4014)
        session = Session(self.snowflake(), identity["intents"], socket)
        ready = {"user": user(BOT), "guilds": [{"id": GUILD, "unavailable": True}]}
        ready |= {"session_id": session.id, "resume_gateway_url": f"ws://{self.host}/gateway"}
        await self._dispatch(session, "READY", ready)
        await self._dispatch(session, "GUILD_CREATE", self._guild_now())
        self.sessions.append(session)

    def _guild_now(self):
        guild = _guild()
        for channel in (*guild["channels"], *guild["threads"]):
            channel["last_message_id"] = max(self.history[channel["id"]], key=int, default=None)
        guild["threads"] = [each for each in guild["threads"] if each["id"] not in self.archived]
        return guild

    async def _resume(self, socket, place):
        session = next((each for each in self.sessions if each.id == place["session_id"]), None)
        if session is None:
            return await socket.send_json({"op": 9, "d": False})
        for event in itertools.islice(session.events, place["seq"], None):
            await socket.send_json(event)
        session.socket = socket
        await self._dispatch(session, "RESUMED", {})

    async def _dispatch(self, session, kind, data):
        session.events.append({"op": 0, "t": kind, "s": len(session.events) + 1, "d": data})
        if session.socket is not None and not session.socket.closed:
            await session.socket.send_json(session.events[-1])
            await asyncio.sleep(0)


def _as_fetched(message):
    """Only the gateway says which server a message is in."""
    return {name: value for name, value in message.items() if name != "guild_id"}


def _guild():
    def thread(thread_id, kind=11, **fields):
        state = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": _NOW}
        counts = {"message_count": 0, "member_count": 1, "thread_metadata": state}
        place = {"id": thread_id, "type": kind, "parent_id": CHANNEL, "owner_id": USER}
        return place | counts | {"name": "A thread"} | fields

    joined = {"join_timestamp": _NOW, "flags": 0}
    return {
        "id": GUILD,
        "name": "A server",
        "unavailable": False,
        "roles": [
            {"id": BOT_ROLE, "name": "The bot", "tags": {"bot_id": BOT}},
            {"id": TEAM_ROLE, "name": "ops"},
        ],
        "channels": [{"id": CHANNEL, "type": 0, "name": "general", "position": 0}],
        "threads": [
            thread(THREAD),
            thread(JOINED_THREAD, member=joined),
            thread(PRIVATE_THREAD, 12),
        ],
    }
