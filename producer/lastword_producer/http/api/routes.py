"""The routes."""

import asyncio
import logging
from contextlib import suppress
from functools import cache, partial
from importlib.resources import files

import yaml
from aiohttp import web
from pydantic import BaseModel, TypeAdapter, ValidationError

from lastword_producer.http.api import events as ndjson
from lastword_producer.http.api import events as sse
from lastword_producer.http.api.administration import Administration
from lastword_producer.http.api.body import (
    RequestBody,
    check_values,
    media_type,
    problem,
    unsupported,
)
from lastword_producer.http.api.guard import DESCRIPTION, Refusal, error_response, guard
from lastword_producer.http.api.operating import OperatingRoutes
from lastword_producer.http.api.passes import pass_routes
from lastword_producer.http.api.prompts import PromptRoutes
from lastword_producer.http.api.scheduled import ScheduledRoutes
from lastword_producer.operations.prompts import Offers
from lastword_producer.writing.program_turn import ProgramTurn
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_shared.errors import InvalidInput, LastwordError, LimitExceeded, NotFound, Unavailable
from lastword_shared.model.address import API, Address
from lastword_shared.model.turn import TurnRecord
from lastword_shared.redis.outage import briefly
from lastword_shared.runtime.fairness import Busy, HolderPath
from lastword_shared.runtime.registry import Registry
from lastword_shared.runtime.traffic import Traffic, flush, start_stream
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber
from lastword_shared.store import Store
from lastword_shared.store.turns.follow import Followers, position_of
from lastword_shared.tasks import until

log = logging.getLogger(__name__)

_TEXT = ("text/plain", "text/markdown", None)
_NDJSON = ("application/x-ndjson", "application/ndjson", "application/jsonl")
# The last is what curl says unless told otherwise; JSON is never mistaken for a form.
_JSON = ("application/json", None, "application/x-www-form-urlencoded")
_BOOLEAN = TypeAdapter(bool)


class _Message(BaseModel):
    text: str
    at: str | None = None


class Api:
    def __init__(
        self, store: Store, settings: Settings, stopping: asyncio.Event, registry: Registry
    ) -> None:
        self._settings, self._stopping = settings, stopping
        self._registry = registry
        self._programs = Programs(store, settings)
        self._followers = Followers(store.shards)
        self._traffic = Traffic(settings.limits)  # The sites have their own, so visitors take none.
        scrub = Scrubber(secrets_of(settings))
        self._operating = OperatingRoutes(store, registry, scrub)
        silence = settings.agent.stall_seconds
        self._prompts = PromptRoutes(Offers(store), self._chat, stopping, silence, scrub)

    def mount(self, app: web.Application) -> None:
        api = web.Application(middlewares=[guard(self._settings.http.api_token)])
        chat = "/chats/{chat:.+}"  # a chat's name may hold a slash
        api.router.add_post(f"{chat}/turns", self._post_turn)
        api.router.add_post(f"{chat}/messages", self._post_message)
        api.router.add_get(f"{chat}/turn", self._find_turn, allow_head=False)
        api.router.add_get(f"{chat}/events", self._get_events, allow_head=False)
        api.router.add_get("/turns/{id}", self._get_turn, allow_head=False)
        api.router.add_post("/turns/{id}/stop", self._stop_turn)
        api.router.add_post("/turns/{id}/retry", self._retry_turn)
        ScheduledRoutes(self._programs).add_to(api.router)
        self._prompts.add_to(api.router)
        self._operating.add_to(api.router)
        api.add_routes(Administration(self._registry).routes())
        api.add_routes(pass_routes(self._registry, self._chat))
        api.router.add_get("/openapi.json", self._describe, allow_head=False, name=DESCRIPTION)
        app.add_subapp("/v1", api)

    async def drain(self) -> None:
        """Gives the turns that are being uploaded the time that the agent's turns get."""
        await self._programs.drain(self._settings.agent.grace_seconds)

    async def close(self) -> None:
        await self._programs.close()
        await self._followers.close()

    async def _post_turn(self, request: web.Request) -> web.Response:
        chat, kind = self._chat(request), media_type(request)
        if kind not in (*_TEXT, *_NDJSON):
            raise unsupported(request, "text/plain or application/x-ndjson")
        body, sending = self._body(request), _sending(request)
        if self._stopping.is_set():
            raise Unavailable("ingress is shutting down")
        turn = None
        try:
            async with self._programs.turn(chat, sending) as turn:
                if turn.repeated:
                    return web.json_response({"turn": turn.id, "repeated": True})
                await until(turn.ended, self._write(body, kind, chat, turn))
        except LastwordError as error:
            return error_response(error, turn.id if turn and sending.at is None else None)
        assert turn.ending
        return web.json_response({"turn": turn.id, "repeated": False, "status": turn.ending.status})

    async def _write(
        self, body: RequestBody, kind: str | None, chat: Address, turn: ProgramTurn
    ) -> None:
        try:
            if kind in _NDJSON:
                reserve = partial(body.reserved, self._traffic, _owner(chat))
                return await ndjson.write(body, turn, self._settings.limits, reserve)
            async for text in body:
                turn.text(text)
        except LimitExceeded as limit:
            turn.cut_short(limit)

    async def _post_message(self, request: web.Request) -> web.Response:
        chat = self._chat(request)
        if media_type(request) not in _JSON:
            raise unsupported(request, "application/json")
        body = self._body(request)
        async with body.reserved(self._traffic, _owner(chat)):
            message = _message("".join([text async for text in body]))
            at = request.query.get("at") if message.at is None else message.at
            key = request.headers.get("Idempotency-Key")
            turn = await self._programs.ask(chat, message.text, key, at)
        return web.json_response({"turn": turn})

    async def _get_events(self, request: web.Request) -> web.StreamResponse:
        chat, response = self._chat(request), web.StreamResponse(headers=sse.HEADERS)
        try:
            async with self._traffic.streams.take(_owner(chat)):
                await self._follow(request, chat, response)
        except Busy:
            if not response.prepared:
                message = "this ingress has all the followers that it takes"
                raise Refusal(429, "too_many_followers", message) from None
        return response

    async def _follow(
        self, request: web.Request, chat: Address, response: web.StreamResponse
    ) -> None:
        async def send(events: bytes) -> None:
            # Until the client has taken them, they are held as events, as frames and in a buffer.
            async with self._traffic.backlog.take(_owner(chat), 3 * len(events)):
                await flush(request, response, events)

        if last := request.headers.get("Last-Event-ID"):
            after = position_of(last)
        else:
            after = await briefly(lambda: self._followers.beginning(chat))
        try:
            with suppress(ConnectionError, Unavailable, Busy):
                await start_stream(request, response)
                await until(self._stopping, sse.relay(self._followers, chat, after, send))
        except Exception:  # too late for an error's status; the client will reconnect
            log.exception("could not follow a chat")

    async def _get_turn(self, request: web.Request) -> web.Response:
        return _described(await self._programs.get(request.match_info["id"]))

    async def _find_turn(self, request: web.Request) -> web.Response:
        """A client that cannot read while it uploads learns here beforehand what its turn's id
        will be, and whether it would be refused."""
        chat = self._chat(request)
        turn = self._programs.id_of(chat, request.headers.get("Idempotency-Key", ""))
        try:
            return _described(await self._programs.get(turn))
        except NotFound as error:
            if _switch(request, "check", default=False):
                await self._programs.check(chat, _sending(request))
            return error_response(error, turn)

    async def _stop_turn(self, request: web.Request) -> web.Response:
        turn = await self._programs.get(request.match_info["id"])
        stopped = await self._programs.stop(Address.parse(turn.chat), turn.id)
        return web.json_response({"turn": turn.id, "stopped": stopped})

    async def _retry_turn(self, request: web.Request) -> web.Response:
        turn, made = await self._programs.retry(request.match_info["id"])
        return web.json_response({"turn": turn, "repeated": not made})

    async def _describe(self, request: web.Request) -> web.Response:
        return web.json_response(_description())

    def _chat(self, request: web.Request) -> Address:
        chat = Address.parse(request.match_info["chat"])
        if chat.account != API and chat.account not in self._registry.accounts:
            known = ", ".join(sorted([API, *self._registry.configured]))
            known += ", and those in /v1/accounts" if self._settings.secret_key else ""
            message = f"there is no account named {chat.account}; ingress has {known}"
            raise Refusal(404, "unknown_account", message)
        return chat

    def _body(self, request: web.Request) -> RequestBody:
        settings = self._settings
        return RequestBody(request, settings.limits.request_bytes, settings.agent.stall_seconds)


def _owner(chat: Address) -> HolderPath:
    """A program names no person, so its traffic is shared among the chats of an account."""
    return chat.account, chat.chat


def _message(body: str) -> _Message:
    try:
        return _Message.model_validate_json(check_values(body))
    except ValidationError as error:
        raise InvalidInput(f'the body must be {{"text": "..."}} ({problem(error)})') from None


def _sending(request: web.Request) -> SendOptions:
    return SendOptions(
        request.headers.get("Idempotency-Key"),
        request.query.get("at"),
        _switch(request, "resume", default=False),
        _switch(request, "remember", default=True),
    )


def _switch(request: web.Request, name: str, default: bool) -> bool:
    try:
        return _BOOLEAN.validate_python(request.query.get(name, default))
    except ValidationError:
        raise InvalidInput(f"{name} is true or false") from None


def _described(turn: TurnRecord) -> web.Response:
    final = turn.final
    return web.json_response(
        {
            "turn": turn.id,
            "chat": turn.chat,
            "state": turn.state,
            "status": final.status if final else None,
            "text": final.text if final else None,
            "reason": turn.reason or None,
            "prompts": [prompt.id for prompt in turn.prompts],
            "resumed_as": turn.resumed_as or None,
            "answered_in": (final and final.answered_in) or None,
        }
    )


@cache
def _description() -> object:
    """Each further YAML file of this folder adds paths and components to openapi.yaml."""
    parts = {
        file.name: yaml.safe_load(file.read_text(encoding="utf-8"))
        for file in files(__package__).iterdir()
        if file.name.endswith(".yaml")
    }
    whole = parts.pop("openapi.yaml")
    for _, part in sorted(parts.items()):
        whole["paths"] |= part["paths"]
        for kind, components in part.get("components", {}).items():
            whole["components"][kind] |= components
    return whole
