"""An agent's tool call, as its updates build it up and as a person is asked about it. No I/O."""

import difflib
import hashlib
import json
import secrets
from dataclasses import dataclass, field

from lastword_shared.codec import Json, as_object, as_objects, as_string, dig
from lastword_shared.decoding import valid_json
from lastword_shared.model.model_text import one_line, shorten
from lastword_shared.model.prompts import PROMPT_CHARACTERS, plain_json
from .reply import as_code

KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode")
_TITLE_CHARACTERS = 200
_KEPT_CHARACTERS = 2000
"""The history keeps so much of a result, and of the arguments of a call that was not asked."""
_SHOWN_CHARACTERS = PROMPT_CHARACTERS - 500  # lastword adds a sentence or two.
_DIFFED_LINES = 20_000


def new_id() -> str:
    return secrets.token_hex(8)


@dataclass(eq=False, slots=True)
class Call:
    id: str = field(default_factory=new_id)
    """It is the id in AG-UI, since an agent may use one of its own again."""
    fields: Json = field(default_factory=dict)
    running_input: Json = field(default_factory=dict)
    input_changed_at: float = 0
    is_announced: bool = False
    was_asked: bool = False
    is_allowed: bool = False

    def update(self, update: Json, now: float) -> None:
        self.fields |= {name: value for name, value in update.items() if value is not None}
        if given := update.get("rawInput"):
            self.input_changed_at = now
            if update.get("status") == "in_progress":
                self.running_input = as_object(given)

    def subject(self, request: Json) -> "Subject":
        """What a request for permission is about, whatever updates have followed it."""
        asked = Call(fields=dict(self.fields))
        asked.update(request, 0)
        # OpenCode's request names the command, and only an update says where it would run.
        more = self.running_input if asked.name == "execute" else {}
        return Subject(asked.name, asked.title, more | asked.arguments())

    @property
    def name(self) -> str:
        kind = as_string(self.fields.get("kind"))
        return kind if kind in KINDS else "other"

    @property
    def title(self) -> str:
        title = as_string(self.fields.get("title"))
        return one_line(title[:_TITLE_CHARACTERS]) + ("…" if title[_TITLE_CHARACTERS:] else "")

    @property
    def status(self) -> str:
        return as_string(self.fields.get("status"))

    @property
    def has_begun(self) -> bool:
        """A call can be `in_progress` before the agent asks, and then only an approval counts."""
        return self.is_allowed or (self.status == "in_progress" and not self.was_asked)

    @property
    def blocks(self) -> list[Json]:
        return [dig(each, dict, "content") for each in as_objects(self.fields.get("content"))]

    def arguments(self) -> Json:
        """All that the agent has said of what the call does."""
        if given := self.fields.get("rawInput"):
            return given if isinstance(given, dict) else {"input": given}
        content, locations = (as_objects(self.fields.get(key)) for key in ("content", "locations"))
        described = {
            "title": self.fields.get("title"),
            "text": self._text(),
            "changes": [_change(each) for each in content if each.get("type") == "diff"],
            "locations": [each.get("path") for each in locations],
        }
        return {name: value for name, value in described.items() if value}

    def short_arguments(self) -> str:
        text = valid_json(self.arguments())
        short = shorten(text, _KEPT_CHARACTERS)
        return text if short == text else valid_json({"shortened": short})

    def result(self) -> str:
        output = self.fields.get("rawOutput") or ""
        text = as_string(output) or self._text() or (valid_json(output) if output else "")
        return shorten(text, _KEPT_CHARACTERS)

    def _text(self) -> str:
        return "\n".join(filter(None, (as_string(block.get("text")) for block in self.blocks)))


@dataclass(frozen=True, slots=True)
class Subject:
    """A call as it stood when the agent asked, which is what a person approves."""

    name: str
    title: str
    arguments: Json

    @property
    def message(self) -> str:
        return as_code(self.title) if self.title else ""

    @property
    def fits_a_prompt(self) -> bool:
        room = _SHOWN_CHARACTERS - len(self.message)
        return len(valid_json(self.arguments)) <= room and len(plain_json(self.arguments)) <= room

    @property
    def digest(self) -> str:
        whole = json.dumps([self.name, self.title, self.arguments], sort_keys=True)
        return hashlib.sha256(whole.encode()).hexdigest()


def _change(diff: Json) -> Json:
    """A change as a unified diff. Gemini CLI sends the whole file twice, too much for a prompt."""
    old, new = (as_string(diff.get(key)).split("\n") for key in ("oldText", "newText"))
    if not diff.get("oldText") or len(old) + len(new) > _DIFFED_LINES:
        return {key: diff.get(key) for key in ("path", "oldText", "newText")}
    return {"path": diff.get("path"), "diff": [*difflib.unified_diff(old, new, lineterm="")][2:]}
