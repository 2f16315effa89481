"""Reads one reply of a model, as the openai, anthropic and litellm libraries stream it."""

from collections.abc import Iterator
from typing import Any

from lastword_client.values import Json, Status
from .pieces import Piece, Reader, Reasoning, Text, Unfinished, text_in, unreadable

_WHOLE = ("stop", "eos", "end_turn", "stop_sequence", "tool_calls", "function_call", "tool_use")


class ModelReader(Reader):
    """A reply is whole only if it has text or a tool call, and ends for a known good reason."""

    def __init__(self) -> None:
        self._status: Status = "failed"
        self._has_text = self._has_call = False

    def read(self, item: Any) -> Iterator[Piece]:
        event = getattr(item, "chunk", item)  # openai's chat helper wraps each chunk
        if not hasattr(event, "model_dump"):
            raise unreadable(event)
        # The helpers add all the text so far to each delta, which would be costly to copy.
        for piece in self._read(event.model_dump(exclude={"snapshot", "parsed"}, warnings=False)):
            self._has_text |= isinstance(piece, Text) and bool(piece.delta.strip())
            yield piece

    def finish(self) -> Iterator[Piece]:
        if self._status != "done":
            yield Unfinished(self._status)
        elif not (self._has_text or self._has_call):
            yield Unfinished("failed")

    def _read(self, event: Json) -> Iterator[Piece]:
        yield from ()

    def _stopped(self, reason: str | None) -> None:
        if reason:
            ending: Status = "failed" if reason == "error" else "truncated"
            self._status = "done" if str(reason).lower() in _WHOLE else ending


class ChatCompletions(ModelReader):
    def _read(self, event: Json) -> Iterator[Piece]:
        for choice in event.get("choices") or ():
            if choice.get("index"):  # of several choices, the first is the answer
                continue
            delta = choice.get("delta") or {}
            yield Reasoning(text_in(delta.get("reasoning_content") or delta.get("reasoning")))
            content = delta.get("content")
            for part in content if isinstance(content, list) else [content]:
                if isinstance(part, dict) and part.get("type") in ("thinking", "reasoning"):
                    yield Reasoning(text_in(part.get("thinking") or part))
                else:
                    yield Text(text_in(part))
            yield Text(text_in(delta.get("refusal")))
            self._has_call |= bool(delta.get("tool_calls"))
            self._stopped(choice.get("finish_reason"))


class Responses(ModelReader):
    _has_reasoning = False

    def _read(self, event: Json) -> Iterator[Piece]:
        match str(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                yield Text(text_in(event.get("delta")))
            case "reasoning_text.delta" | "reasoning_summary_text.delta":
                self._has_reasoning = True
                yield Reasoning(text_in(event.get("delta")))
            case "reasoning_summary_part.added" if self._has_reasoning:
                yield Reasoning("\n\n")
            case "output_item.added" | "output_item.done" if not _is_message(event.get("item")):
                self._has_call |= (event.get("item") or {}).get("type") != "reasoning"
            case "output_item.added" if self._has_text:
                yield Text("\n\n")
            case "completed" | "incomplete" as ending:
                response = event.get("response") or {}
                endings: dict[str, Status] = {"completed": "done", "incomplete": "truncated"}
                self._status = endings.get(response.get("status") or ending, "failed")
                if not self._has_text:  # some servers send no deltas
                    messages = filter(_is_message, response.get("output") or ())
                    yield Text("\n\n".join(text_in(each.get("content")) for each in messages))


class AnthropicMessages(ModelReader):
    def _read(self, event: Json) -> Iterator[Piece]:
        match event.get("type"):
            case "content_block_start" | "content_block_delta":
                block = event.get("content_block") or event.get("delta") or {}
                self._has_call |= block.get("type") == "tool_use"
                yield Reasoning(text_in(block.get("thinking")))
                yield Text(text_in(block.get("text")))
            case "message_delta":
                self._stopped((event.get("delta") or {}).get("stop_reason"))
            case "message_stop" if self._status == "failed":
                self._status = "done"


def _is_message(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type") == "message"
