"""What the agent is prompted with: a question, its files, and the history that it lacks. No I/O."""

import base64
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from lastword_client import File, Question
from lastword_client.streams.pieces import text_in
from lastword_shared.codec import Json, as_objects, as_string, dig
from lastword_shared.model.model_text import shorten

HISTORY = (
    "This conversation began before your session did. Here is a record of it, for reference only: "
    "do not do again what was asked or done in it."
)
PAUSED = "Your work was paused while it waited for permission, and these calls have not run."
APPROVED = "This call is now approved. Make it again, with exactly the same arguments: {}"
DENIED = "This call was refused, so do not make it: {}"
GO_ON = "Then go on with the task, and repeat nothing that is already done."
REMARK = "The user adds this while you work. Take it into account, and go on:\n\n{}"
TOO_LONG = (
    "Your last request for permission was refused only because it is too long to show to a person. "
    "Do the same in calls of under 10,000 characters each."
)
_HISTORY_CHARACTERS = 200_000
_STEP_CHARACTERS = 500


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def place_of_question(question: Question) -> int:
    return max(n for n, message in enumerate(question.messages) if message["role"] == "user")


def question_block(question: Question) -> Json:
    """It keeps lastword's line that says who speaks. So a group's members are told apart, and no
    message can begin with one of the agent's own commands, such as /logout."""
    return text_block(text_in(question.messages[place_of_question(question)]["content"]))


def file_block(file: File, capabilities: Json) -> Json | None:
    """None if the agent takes no such file."""
    takes, kind = dig(capabilities, dict, "promptCapabilities"), file.mime.partition("/")[0]
    data = base64.b64encode(file.data).decode()
    if kind in ("image", "audio"):
        return {"type": kind, "mimeType": file.mime, "data": data} if takes.get(kind) else None
    resource = {"uri": f"attachment:{quote(file.name)}", "mimeType": file.mime, "blob": data}
    return {"type": "resource", "resource": resource} if takes.get("embeddedContext") else None


def history_blocks(messages: Sequence[Json]) -> list[Json]:
    record = "\n\n".join(line for message in messages for line in _lines(message))
    whole = f"{HISTORY}\n\n<history>\n{shorten(record, _HISTORY_CHARACTERS)}\n</history>\n\n"
    return [text_block(whole)] if record else []


def decisions_block(question: Question, approved: dict[str, bool]) -> Json:
    """Has an agent go on whose requests are no longer open. `approved` goes by the calls' ids."""
    calls = {call["id"]: _call(call) for m in question.messages for call in _calls_in(m)}
    lines = (
        (APPROVED if is_approved else DENIED).format(calls.get(call, "the one you asked about"))
        for call, is_approved in approved.items()
    )
    return text_block("\n\n".join((PAUSED, *lines, GO_ON)))


def has_moved_on(question: Question, calls: set[str]) -> bool:
    """Whether the question came after these calls. A plain client cancels and asks in one run."""
    earlier = question.messages[: place_of_question(question)]
    return any(call["id"] in calls for message in earlier for call in _calls_in(message))


def _lines(message: Json) -> Iterator[str]:
    role, text = message["role"], text_in(message.get("content"))
    if text and role in ("user", "assistant"):
        yield f"[{role}]\n{text}"
    elif role == "tool":
        yield f"[result] {shorten(text, _STEP_CHARACTERS)}"
    yield from (f"[call] {shorten(_call(call), _STEP_CHARACTERS)}" for call in _calls_in(message))


def _calls_in(message: Json) -> list[Json]:
    return [call for call in as_objects(message.get("toolCalls")) if as_string(call.get("id"))]


def _call(call: Json) -> str:
    return " ".join(dig(call, str, "function", key) for key in ("name", "arguments"))
