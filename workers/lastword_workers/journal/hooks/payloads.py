"""An event's JSON: what its entry says, and the words that are still stored. It does no I/O."""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

import orjson

from lastword_shared.codec import Json
from lastword_shared.model.address import Person
from lastword_shared.model.events import Final, Media
from lastword_shared.model.journal import Entry
from lastword_shared.model.request import Attachment
from lastword_shared.model.turn import TurnRecord

log = logging.getLogger(__name__)

_INTERNAL_FACTS = ("accepted_at", "copy")


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC).isoformat(timespec='milliseconds')[:-6]}Z"


class Payloads:
    def __init__(self, mask: Callable[[str], str]) -> None:
        """`mask` is for what a person, a model or a server wrote. Ids stay as they are."""
        self._mask = mask

    def of(self, entry: Entry, turn: TurnRecord | None, pause_reason: str = "") -> bytes:
        event: Json = {
            "id": entry.id,
            "type": entry.type,
            "at": _moment(entry.at),
            "account": entry.account,
            "chat": entry.chat or None,
            "turn": entry.turn or None,
        }
        event |= {name: fact for name, fact in entry.facts.items() if name not in _INTERNAL_FACTS}
        if pause_reason:
            event["reason"] = self._mask(pause_reason)
        try:
            words = self._words(entry, turn) if turn else None
        except ValueError:  # Or a turn that is damaged would hold up its chat's later events.
            log.error("a hook cannot read a turn", extra={"chat": entry.chat, "turn": entry.turn})
            words = None
        if words is None and entry.turn:
            event["is_erased"] = True
        return orjson.dumps(event | (words or {}))

    def _words(self, entry: Entry, turn: TurnRecord) -> Json | None:
        sender = self._person(turn.message.sender) or self._person(Person(turn.request.sender))
        match entry.type:
            case "message.received":
                words = self._message(turn)
            case "turn.delivered" | "turn.failed" | "turn.dead":
                words = self._answer(turn)
            case "feedback.given":
                answer = self._answer(turn)
                words = {"question": answer["question"], "text": answer["text"]}
            case "prompt.opened" | "prompt.decided":
                if (prompt := self._prompt(entry, turn)) is None:
                    return None
                words = prompt
            case _:
                words = {}
        return {"sender": sender} | words

    def _message(self, turn: TurnRecord) -> Json:
        message = turn.message
        quotes = [
            {"kind": each.kind, "author": self._person(each.author), "text": self._mask(each.text)}
            for each in message.passages
            if each.kind in ("reply", "forward")
        ]
        sent = (each for each in message.passages if each.kind in ("own", "forward"))
        return {
            "text": self._mask(message.own_text),
            "files": self._files(file for each in sent for file in each.files),
            "quotes": quotes,
            "is_paused": turn.missed_at is not None,
        }

    def _answer(self, turn: TurnRecord) -> Json:
        final, progress = turn.final or Final(), turn.progress
        return {
            "question": self._mask(turn.message.own_text),
            "author": self._mask(turn.author) or None,
            "text": self._mask(final.text),
            "files": self._files(final.media),
            "notice": self._mask(final.ending),
            "usage": {
                "input_tokens": progress.input_tokens,
                "output_tokens": progress.output_tokens,
                "cached_tokens": progress.cached_tokens,
            },
            "error": self._mask(progress.error),
            "reason": self._mask(turn.delivery.reason),
        }

    def _prompt(self, entry: Entry, turn: TurnRecord) -> Json | None:
        prompt = next((each for each in turn.prompts if each.id == entry.facts["prompt"]), None)
        if prompt is None:
            return None
        words: Json = {
            "text": self._mask(prompt.text),
            "detail": self._mask(prompt.detail),
            "choices": {self._mask(each.id): self._mask(each.label) for each in prompt.choices},
            "expires_at": _moment(prompt.expires_at),
        }
        if entry.type == "prompt.decided" and (decision := prompt.decision):
            words["choice"] = self._mask(decision.choice)
            words["answer"] = self._mask(decision.text)
            words["by"] = self._person(decision.by)
        return words

    def _person(self, person: Person) -> Json | None:
        is_known = person.id or person.name
        return {"id": person.id, "name": self._mask(person.name)} if is_known else None

    def _files(self, files: Iterable[Attachment | Media]) -> list[Json]:
        return [{"name": self._mask(file.name), "mime": file.mime} for file in files]
