"""The client. It is the same over HTTP, as `AsyncClient`, and over Redis, as `lastword.Client`."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict, fields
from datetime import datetime, tzinfo
from functools import partial
from typing import Generic, Self

from .http import DEFAULT_URL, HttpTransport
from .offers import Links, Mentions, read_mentions, read_offers
from .streams import Stream
from .transport import DecisionT, EventT, FinalT, PromptT, Sending, Transport
from .values import Decision, Event, Final, Json, Offers, Prompt, Refused, Scheduled
from .writing import AsyncTurn, AsyncTurnWriter, reading, refusing

DAY_SECONDS = 86_400
_WAIT_SECONDS = 25


class BaseClient(Generic[FinalT, EventT, PromptT, DecisionT]):
    """One serves any number of tasks and chats on its event loop."""

    def __init__(self, transport: Transport[FinalT, EventT, PromptT, DecisionT]) -> None:
        self._transport = transport

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Ends its connections. Turns that are being written end as interrupted."""
        await self._transport.close()

    async def deliver(
        self,
        chat: str,
        stream: Stream,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        time_zone: tzinfo | str | None = None,
        owner: str | None = None,
        resume: bool = False,
        remember: bool = True,
        author: str | None = None,
        mentions: Mentions = (),
        links: Links = (),
        suggestions: Sequence[str] = (),
        feedback: bool | None = None,
    ) -> AsyncTurnWriter[FinalT]:
        """Streams an answer into a chat, and returns once all of it is stored.

        A stream that is not read to its end is closed: after a stop, an error or a repeated key.
        The last three are as in `add_offers`, and the other options as in `turn`.
        """
        with refusing(self._transport.refusal):
            offers = read_offers(links, suggestions, feedback)
        async with (
            reading(stream, self._transport.refusal) as source,
            self.turn(
                chat,
                key=key,
                at=at,
                cron=cron,
                time_zone=time_zone,
                owner=owner,
                resume=resume,
                remember=remember,
                author=author,
                mentions=mentions,
            ) as turn,
        ):
            if offers != Offers():
                await turn._write(offers)
            await turn._copy(source)
        return turn

    @asynccontextmanager
    async def turn(
        self,
        chat: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        time_zone: tzinfo | str | None = None,
        owner: str | None = None,
        resume: bool = False,
        remember: bool = True,
        author: str | None = None,
        mentions: Mentions = (),
    ) -> AsyncIterator[AsyncTurnWriter[FinalT]]:
        """A turn to write piece by piece. It ends with the block, as interrupted if that raises.

        With `at` it is scheduled, and with `cron` it recurs. Either may have a `time_zone`, and an
        `owner` with whom it is erased. With `resume`, an interrupted turn waits to be written again
        under the same key. Without `remember`, the chat's agent does not learn of it. With
        `author`, one of the staff writes it under that name. It alerts the people in `mentions`.
        """
        if resume and key is None:
            problem = ValueError("resume needs a key, by which the next try finds the turn")
            raise self._transport.refusal(problem)
        timing = _timing(at, cron, time_zone, owner)
        with refusing(self._transport.refusal):
            sending = Sending(chat, key, timing, resume, remember, author, read_mentions(mentions))
        async with self._transport.open(sending) as channel:
            yield AsyncTurnWriter(self._transport, channel, chat)

    async def ask(
        self,
        chat: str,
        text: str,
        *,
        key: str | None = None,
        at: datetime | str | None = None,
        cron: str | None = None,
        time_zone: tzinfo | str | None = None,
        owner: str | None = None,
    ) -> AsyncTurn[FinalT]:
        """Puts a question to the chat's agent, and returns the turn that will answer it."""
        if not isinstance(text, str):
            problem = Refused("invalid", f"text must be a str, not {type(text).__name__}")
            raise self._transport.refusal(problem)
        body = {"text": text, **_timing(at, cron, time_zone, owner)}
        reply = await self._transport.call("ask", chat=chat, body=body, key=key)
        return AsyncTurn(self._transport, reply["turn"], chat)

    def follow(self, chat: str, *, after: str | None = None) -> AsyncGenerator[EventT, None]:
        """Yields a chat's events without end, through any outage, from the one after `after`.

        By default it begins with the chat's latest turn, or an earlier one that is unfinished.
        """
        return self._transport.follow(chat, after)

    async def scheduled(self, chat: str | None = None, *, limit: int = 100) -> list[Scheduled]:
        """The turns that wait for their time, in one chat or in all, soonest first."""
        reply = await self._transport.call("list_scheduled", chat=chat, limit=limit)
        return list(map(_scheduled, reply["scheduled"]))

    async def cancel(self, turn_id: str) -> bool:
        """Erases a scheduled or recurring turn. False if no such turn waits for its time."""
        return bool((await self._transport.call("cancel_scheduled", turn=turn_id))["cancelled"])

    async def pause(
        self, chat: str, reason: str = "", *, seconds: float | None = None, turn: str | None = None
    ) -> bool:
        """Leaves a chat to staff, so that no agent answers in it. False if it was paused already.

        It ends once staff have not written for `seconds`. A running answer is stopped, unless it is
        the `turn` that hands over.
        """
        given = {"reason": reason, "seconds": seconds, "turn": turn}
        return bool((await self._transport.call("pause_chat", chat=chat, **given))["changed"])

    async def resume(self, chat: str) -> bool:
        """Gives a chat back to its agent. False if it was not paused."""
        return bool((await self._transport.call("resume_chat", chat=chat))["changed"])

    async def offer(
        self,
        chat: str,
        text: str,
        choices: Sequence[str] | Mapping[str, str] = (),
        *,
        detail: str = "",
        takes_text: bool = False,
        approvers: Sequence[str] = (),
        mentions: Mentions = (),
        expires_in: float = DAY_SECONDS,
        key: str | None = None,
    ) -> PromptT:
        """Asks a chat to choose. `choices` are labels, or a mapping from ids to labels.

        The same key again asks nothing, and returns the same prompt as it now is.
        """
        if isinstance(choices, str) or isinstance(approvers, str):
            raise self._transport.refusal(TypeError("choices and approvers are lists, not strings"))
        labels = choices.items() if isinstance(choices, Mapping) else map(_id_and_label, choices)
        with refusing(self._transport.refusal):
            people = [asdict(person) for person in read_mentions(mentions)]
        offer = {
            "text": text,
            "choices": [{"id": choice, "label": label} for choice, label in labels],
            "detail": detail,
            "takes_text": takes_text,
            "approvers": list(approvers),
            "expires_in": expires_in,
            **({"mentions": people} if people else {}),
        }
        return self._transport.read_prompt(
            await self._transport.call("offer", chat=chat, body=offer, key=key)
        )

    async def decision(self, prompt: str, timeout: float | None = None) -> DecisionT:
        """Waits for the decision of the prompt with this id. After a `TimeoutError` it is open."""
        read = partial(self._transport.call, "get_prompt", prompt=prompt, wait=_WAIT_SECONDS)
        try:
            async with asyncio.timeout(timeout):
                while not (made := (await read())["decision"]):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)  # A server that is shutting down does not wait.
        except TimeoutError:
            raise TimeoutError(f"prompt {prompt} has no decision after {timeout:g} s") from None
        return self._transport.read_decision(made)

    async def prompts(self, chat: str | None = None, *, limit: int = 100) -> list[PromptT]:
        """The prompts that wait, in one chat or in all."""
        reply = await self._transport.call("list_prompts", chat=chat, limit=limit)
        return [self._transport.read_prompt(each) for each in reply["prompts"]]

    async def decide(
        self, prompt: str, choice: str = "", *, text: str = "", cancel: bool = False, by: str = ""
    ) -> bool:
        """Decides a prompt as the operator. False if it had been decided already."""
        answer = {"choice": choice, "text": text, "cancel": cancel, "by": by}
        return bool(
            (await self._transport.call("decide", prompt=prompt, body=answer, key=None))["counted"]
        )


class AsyncClient(BaseClient[Final, Event, Prompt, Decision]):
    def __init__(
        self,
        url: str = DEFAULT_URL,
        token: str | None = None,
        *,
        retry_seconds: float = 30,
        transport: Transport[Final, Event, Prompt, Decision] | None = None,
    ) -> None:
        """A call that is safe to repeat is tried for `retry_seconds` while the server is away."""
        super().__init__(transport or HttpTransport(url, token, retry_seconds))


def _timing(
    at: datetime | str | None, cron: str | None, time_zone: tzinfo | str | None, owner: str | None
) -> dict[str, str]:
    """What was given, as text. The server checks it, and so refuses a time that has no zone."""
    time = at.isoformat() if isinstance(at, datetime) else at
    given = {"at": time, "cron": cron, "time_zone": time_zone, "owner": owner}
    return {name: str(value) for name, value in given.items() if value is not None}


def _scheduled(row: Json) -> Scheduled:
    known: Json = {each.name: row.get(each.name) for each in fields(Scheduled)}
    known["at"] = datetime.fromisoformat(row["at"])
    return Scheduled(**known)


def _id_and_label(choice: str) -> tuple[str, str]:
    """A bare label is its own id. An earlier prompt's `Choice` has both."""
    return getattr(choice, "id", choice), getattr(choice, "label", choice)
