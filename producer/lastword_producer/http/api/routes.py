"""The routes: those of the operations, and those that stream turns in and events out."""

import asyncio
import json
import logging
import math
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NotRequired, TypeVar

import orjson
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from lastword_producer.operations.callers import UnknownAccount
from lastword_producer.operations.programs import TurnStatus, get_turn
from lastword_producer.operations.reports import scrubbed
from lastword_producer.operations.table import OPERATIONS, Context, Operation
from lastword_producer.writing.program_turn import ProgramTurn
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_producer.writing.timing import Timing
from lastword_shared import codec
from lastword_shared.errors import (
    InvalidInput,
    LastwordError,
    LimitExceeded,
    NotFound,
    Unavailable,
    describe_invalid,
)
from lastword_shared.model.address import API, Address
from lastword_shared.model.events import Status
from lastword_shared.model.given_offers import GivenOffers, Mentions
from lastword_shared.model.offers import Offers
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.runtime.fairness import Busy, HolderPath
from lastword_shared.runtime.registry import Registry
from lastword_shared.runtime.traffic import Traffic, flush, start_stream
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber
from lastword_shared.store import Store
from lastword_shared.store.turns.follow import Followers, position_of
from lastword_shared.tasks import until
from . import events
from .body import RequestBody, check_values, media_type, unsupported
from .guard import Refusal, error_response, guard
from .openapi import Endpoint, describe, query_of
from .sessions import Session, Sessions, Unauthorized

log = logging.getLogger(__name__)

_TEXT = ("text/plain", "text/markdown", None)
_NDJSON = ("application/x-ndjson", "application/ndjson", "application/jsonl")


M = TypeVar("M", bound=BaseModel)
# The last is what curl says unless told otherwise; JSON is never mistaken for a form.
_JSON = ("application/json", None, "application/x-www-form-urlencoded")
BODY_BYTES = 500_000
"""For the JSON of an operation. A question may have `limits.request_bytes`."""


_NEVER_EMPTY = ("chat", "sender", "person", "author", *Timing.model_fields)
"""To take an empty one for none would widen a search to everyone, or send at once."""


class _Nothing(BaseModel):
    """The query or the body of a route that takes none."""

    model_config = ConfigDict(extra="forbid")


class _WriteQuery(Timing):
    resume: bool = Field(False, description="The same key writes a broken turn again.")
    remember: bool = Field(True, description="The chat's agent learns of the turn.")
    author: str | None = Field(None, description="One of the staff writes it, under this name.")
    links: str = Field(
        "[]", description='As JSON: [{"label": "Docs", "url": "https://a.example"}].'
    )
    suggestions: str = Field("[]", description='Suggested replies, as JSON: ["Yes", "No"].')
    feedback: bool | None = Field(None, description="Whether it has thumbs.")
    mentions: str = Field("[]", description='As JSON: ["1001", {"id": "1002", "name": "Ann"}].')

    def beside_the_text(self) -> "_BesideTheText":
        given: dict[str, object] = {"feedback": self.feedback}
        for name in ("links", "suggestions", "mentions"):
            try:
                given[name] = orjson.loads(getattr(self, name))
            except orjson.JSONDecodeError:
                raise InvalidInput(
                    f"the query is not right ({name}: must be a JSON list)"
                ) from None
        return _checked_query(_BesideTheText, given)


class _BesideTheText(GivenOffers):
    mentions: Mentions = ()


class _FindQuery(_WriteQuery):
    check: bool = Field(False, description="Answer with what a new turn would be refused for.")


class Written(TypedDict):
    turn: str
    repeated: bool
    status: NotRequired[Status]


class Api:
    def __init__(
        self, store: Store, settings: Settings, stopping: asyncio.Event, registry: Registry
    ) -> None:
        self._settings, self._stopping, self._registry = settings, stopping, registry
        self._programs = Programs(store, settings)
        self._context = Context(store, registry, self._programs, stopping=stopping)
        self._sessions = Sessions(store, settings.http.api_token)
        self._followers = Followers(store.shards)
        self._traffic = Traffic(settings.limits)  # The sites have their own, so visitors take none.
        self._scrub = Scrubber(secrets_of(settings))

    def mount(self, app: web.Application) -> None:
        api = web.Application(middlewares=[guard(self._sessions)])
        for endpoint in self._endpoints:
            method, path = endpoint.route.split()
            # A chat's name may hold a slash.
            path = path.replace("{chat}", "{chat:.+}")
            api.router.add_route(method, path, partial(self._serve, endpoint))
        api.router.add_get("/openapi.json", self._describe, allow_head=False)
        app.add_subapp("/v1", api)

    @cached_property
    def _endpoints(self) -> list[Endpoint]:
        """Three routes stream, or belong to one that does. All others are operations."""
        key, stream = ["Idempotency-Key"], {"text/event-stream": events.SentEvent}
        text = {"text/plain": str, "application/x-ndjson": events.LINES}
        written, found = {"application/json": Written}, {"application/json": TurnStatus}
        post, get = "POST /chats/{chat}", "GET /chats/{chat}"
        return [
            Endpoint(f"{post}/turns", "send", self._deliver, _WriteQuery, written, text, key),
            Endpoint(f"{get}/turn", "send", self._find_turn, _FindQuery, found, {}, key, key),
            Endpoint(f"{get}/events", "read", self._follow, None, stream, {}, ["Last-Event-ID"]),
            *(Endpoint.of(o, partial(self._operate, o)) for o in OPERATIONS.values() if o.route),
        ]

    async def drain(self) -> None:
        """Gives the turns that are being uploaded the time that the agent's turns get."""
        await self._programs.drain(self._settings.agent.grace_seconds)

    async def close(self) -> None:
        await self._programs.close()
        await self._followers.close()

    async def _serve(self, endpoint: Endpoint, request: web.Request) -> web.StreamResponse:
        """Checks the token and its scopes before anything else of the request is read."""
        session = await self._sessions.admit(request)
        if endpoint.operation:
            endpoint.operation.check_caller(session.caller)
        elif endpoint.scope:
            session.caller.check_scope(endpoint.scope)
        return await endpoint.handler(request, session)

    async def _operate(
        self, operation: Operation, request: web.Request, session: Session
    ) -> web.Response:
        """Runs an operation with the arguments in the path, the query, the key and the body."""
        chat = await self._chat(request, session) if "chat" in request.match_info else None
        names = [each.name for each in operation.parameters]
        given: dict[str, Any] = dict(zip(names, request.match_info.values(), strict=False))
        if operation.name != "ask":
            given |= dict(_read_query(request, query_of(operation)))
        if "key" in names:
            given["key"] = request.headers.get("Idempotency-Key")
        async with AsyncExitStack() as room:
            if chat and operation.name == "ask":
                given["body"] = await self._read_question(request, session, chat, room)
            elif operation.needs_body or request.body_exists:
                body = await _read_json(self._body(request, session, BODY_BYTES), operation)
                if operation.in_body:
                    given |= dict(body or ())
                elif operation.body:
                    given["body"] = body
            run = partial(operation.run, self._context_of(request, session), **given)
            if request.method == "GET":  # It may wait, and leaves nothing half done.
                async with session.watching():
                    report = await run()
                await session.confirm(chat.account if chat else None)
            else:
                report = await run()
        if operation.is_masked:
            report = scrubbed(report, self._scrub)
        return web.json_response(report, headers={"Cache-Control": "no-store"})

    async def _read_question(
        self, request: web.Request, session: Session, chat: Address, room: AsyncExitStack
    ) -> Any:
        """A question may be large, so it waits for room, and its timing may stand in the query."""
        if media_type(request) not in _JSON:
            raise unsupported(request, "application/json")
        body, in_query = self._body(request, session), _read_query(request, Timing)
        await room.enter_async_context(body.reserved(self._traffic, _owner(chat)))
        question = await _read_json(body, OPERATIONS["ask"])
        return question.model_copy(
            update={name: value for name, value in in_query if getattr(question, name) is None}
        )

    async def _deliver(self, request: web.Request, session: Session) -> web.Response:
        """Stream a turn into a chat, as text or as events. It ends with the body."""
        chat, kind = await self._chat(request, session), media_type(request)
        if kind not in (*_TEXT, *_NDJSON):
            raise unsupported(request, "text/plain or application/x-ndjson")
        body = self._body(request, session, outage_seconds=math.inf)
        sending, offers = _sending(request, session, _read_query(request, _WriteQuery))
        note_own = partial(self._context_of(request, session).note_own, str(chat))
        if self._stopping.is_set():
            raise Unavailable("ingress is shutting down")
        turn = None
        try:
            async with self._programs.turn(chat, sending) as turn:
                await note_own(turn.id)
                if turn.repeated:
                    return web.json_response({"turn": turn.id, "repeated": True})
                turn.add_offers(offers)
                async with session.watching(chat.account):
                    await until(turn.ended, self._write(body, kind, chat, turn))
            if not sending.timing.is_now:  # It exists only now.
                await note_own(turn.id)
        except LastwordError as error:
            return error_response(error, turn.id if turn and sending.timing.is_now else None)
        assert turn.ending
        return web.json_response({"turn": turn.id, "repeated": False, "status": turn.ending.status})

    async def _write(
        self, body: RequestBody, kind: str | None, chat: Address, turn: ProgramTurn
    ) -> None:
        try:
            if kind in _NDJSON:
                reserve = partial(body.reserved, self._traffic, _owner(chat))
                return await events.write(body, turn, self._settings.limits, reserve)
            async for text in body:
                turn.text(text)
        except LimitExceeded as limit:
            turn.cut_short(limit)

    async def _follow(self, request: web.Request, session: Session) -> web.StreamResponse:
        """Follow a chat's events, from its latest turn or from after `Last-Event-ID`."""
        chat, response = (
            await self._chat(request, session),
            web.StreamResponse(headers=events.HEADERS),
        )
        _read_query(request, _Nothing)
        try:
            async with self._traffic.streams.take(_owner(chat)):
                await self._relay_events(request, session, chat, response)
        except Busy:
            if not response.prepared:
                message = "this ingress has all the followers that it takes"
                raise Refusal(429, "too_many_followers", message) from None
        return response

    async def _relay_events(
        self, request: web.Request, session: Session, chat: Address, response: web.StreamResponse
    ) -> None:
        async def send(frames: bytes) -> None:
            # Until the client has taken them, they are held as events, as frames and in a buffer.
            async with self._traffic.backlog.take(_owner(chat), 3 * len(frames)):
                await session.confirm(chat.account, math.inf)
                await flush(request, response, frames)

        if last := request.headers.get("Last-Event-ID"):
            after = position_of(last)
        else:
            after = await retry_redis(lambda: self._followers.beginning(chat), BRIEFLY)
        try:
            with suppress(ConnectionError, Unavailable, Busy, Unauthorized, UnknownAccount):
                await start_stream(request, response)
                async with session.watching(chat.account):
                    relaying = events.relay(self._followers, chat, after, session.caller, send)
                    await until(self._stopping, relaying)
        except Exception:  # too late for an error's status; the client will reconnect
            log.exception("could not follow a chat")

    async def _find_turn(self, request: web.Request, session: Session) -> web.Response:
        """Find the turn that a key names.

        A client that cannot read while it uploads learns here beforehand what its turn's id will
        be, and whether it would be refused.
        """
        chat, query = await self._chat(request, session), _read_query(request, _FindQuery)
        key = session.caller.own_key(request.headers.get("Idempotency-Key", ""))
        turn, context = self._programs.id_of(chat, key or ""), self._context_of(request, session)
        try:
            found = await get_turn(context, turn)
        except NotFound as error:
            if query.check:
                await self._programs.check(chat, _sending(request, session, query)[0])
            return error_response(error, turn)
        await context.note_own(str(chat), turn)  # The ingress that took it may have died first.
        return web.json_response(found, dumps=codec.dump)

    async def _describe(self, request: web.Request) -> web.Response:
        _read_query(request, _Nothing)
        return web.json_response(text=self.description)

    @cached_property
    def description(self) -> str:
        """The OpenAPI JSON, made once: that holds up the event loop, and anyone may ask for it."""
        return json.dumps(describe(self._endpoints))

    async def _chat(self, request: web.Request, session: Session) -> Address:
        """The chat in the path, whose account another replica may have only just added."""
        name, caller = await self._registry.find_chat(request.match_info["chat"]), session.caller
        chat = Address.parse(name)
        caller.check_account(chat.account)
        if chat.account != API and chat.account not in self._registry.accounts:
            known = ", ".join(sorted([API, *self._registry.configured]))
            known += ", and those in /v1/accounts" if self._settings.secret_key else ""
            hint = f"; ingress has {known}" if caller.accounts is None else ""
            raise UnknownAccount(f"there is no account named {chat.account}{hint}")
        return chat

    def _context_of(self, request: web.Request, session: Session) -> Context:
        own_url = f"{request.scheme}://{request.host}"
        return replace(self._context, own_url=own_url, caller=session.caller)

    def _body(
        self,
        request: web.Request,
        session: Session,
        most: int | None = None,
        outage_seconds: float = BRIEFLY,
    ) -> RequestBody:
        most = most or self._settings.limits.request_bytes
        account = request.match_info.get("chat", "").partition(":")[0]
        confirm = partial(session.confirm, account, outage_seconds)
        return RequestBody(request, most, self._settings.agent.stall_seconds, confirm)


def _owner(chat: Address) -> HolderPath:
    """A program names no person, so its traffic is shared among the chats of an account."""
    return chat.account, chat.chat


def _sending(
    request: web.Request, session: Session, query: _WriteQuery
) -> tuple[SendOptions, Offers]:
    key = session.caller.own_key(request.headers.get("Idempotency-Key"))
    more = query.beside_the_text()
    sending = SendOptions(key, query, query.resume, query.remember, query.author, more.mentions)
    return sending, more.offers


def _read_query(request: web.Request, kind: type[M]) -> M:
    """A parameter that is not known is refused. Of most others, an empty value counts as none."""
    optional = {f.alias or name for name, f in kind.model_fields.items()}.difference(_NEVER_EMPTY)
    given = {k: request.query[k] for k, v in request.query.items() if v or k not in optional}
    return _checked_query(kind, given)


def _checked_query(kind: type[M], given: Mapping[str, object]) -> M:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InvalidInput(f"the query is not right ({describe_invalid(error)})") from None


async def _read_json(body: RequestBody, operation: Operation) -> Any:
    text = "".join([text async for text in body])
    try:
        blank = "" if operation.needs_body else "null"
        return _body_reader(operation).validate_json(check_values(text).strip() or blank)
    except ValidationError as error:
        raise InvalidInput(f"the body is not right ({describe_invalid(error)})") from None


@cache
def _body_reader(operation: Operation) -> TypeAdapter[Any]:
    body = operation.body or _Nothing
    return TypeAdapter(body if operation.needs_body else body | None)
