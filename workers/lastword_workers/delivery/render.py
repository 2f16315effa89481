"""screen = render(transcript, receipts): the pages that the chat should show."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from lastword_shared.model.events import Final, Media, Segment
from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    Decision,
    Prompt,
    button_value,
    code_of,
    marks_of,
    visible,
)
from lastword_shared.model.receipts import PageKind, Receipts
from lastword_shared.model.steps import FEW_STEPS, worded_time
from lastword_shared.model.turn import AROUND_NO_REPLY, NO_REPLY, TurnRecord
from lastword_shared.platform.adapter import Capabilities
from lastword_shared.settings import Settings
from lastword_shared.text.body import Body, Button, Layout, is_blank, without_spans
from lastword_shared.text.fences import close_fences, code_block, literal
from lastword_shared.text.pager import Pager
from .fold import Transcript
from .jobs import Escape, Gatherer, joined, pace, shown_seconds, step_line, step_list

NAME_CHARACTERS = 64
_MARKS = {APPROVE.id: "✅", DENY.id: "🚫"}
_ROUTES = {"api": " (over the API)", "command": " (by the operator's command)"}
"""A caller may give any name, so such a decision must not pass for that person's own."""


class PromptText(NamedTuple):
    prompt: str
    source: str
    """It is Markdown, and starts a message of its own."""
    buttons: tuple[Button, ...] = ()


def prompt_texts(prompts: Sequence[Prompt], edits: bool, buttons: bool) -> list[PromptText]:
    """Where messages cannot be edited, each decision is a further message, in the order made."""
    if edits:
        return [_decided(p, p.decision) if p.decision else _open(p, buttons) for p in prompts]
    made = sorted((p.decision.at, p.id, p, p.decision) for p in prompts if p.decision)
    verdicts = [PromptText(p.id, f"{_verdict(p, d)} (`{code_of(p)}`)") for _, _, p, d in made]
    return [*(_open(p, buttons) for p in prompts), *verdicts]


def _open(prompt: Prompt, has_buttons: bool) -> PromptText:
    if prompt.ask_in:
        return _text(prompt, "⏳ I have asked for a decision in another chat.")
    if prompt.is_for_the_operator:
        return _text(prompt, "⏳ Only whoever runs the bot can decide this. Please tell them.")
    if has_buttons and prompt.choices:
        buttons = tuple(
            Button(choice.label, button_value(prompt.id, place))
            for place, choice in enumerate(prompt.choices)
        )
        hint = f"You can also type an answer. {_code_hint(prompt)}" if prompt.takes_text else ""
        return _text(prompt, hint)._replace(buttons=buttons)
    marks = marks_of(prompt)
    marked = zip(marks, prompt.choices, strict=True)
    listed = [f"{mark}. {literal(c.label)}" for mark, c in marked if mark != c.label.lower()]
    ways = [f"`{mark}`" for mark in marks] + ["your own words"] * prompt.takes_text
    hint = f"Reply with {' or '.join(ways)}. {_code_hint(prompt)}"
    return _text(prompt, "\n".join(listed), hint)


def _decided(prompt: Prompt, decision: Decision) -> PromptText:
    return _text(prompt, _verdict(prompt, decision))


def _text(prompt: Prompt, *below: str) -> PromptText:
    detail = code_block(prompt.detail) if prompt.detail else ""
    parts = close_fences(prompt.text).rstrip(), detail, *below
    return PromptText(prompt.id, "\n\n".join(filter(None, parts)))


def _code_hint(prompt: Prompt) -> str:
    return f"If several questions wait, end with `{code_of(prompt)}`."


def _verdict(prompt: Prompt, decision: Decision) -> str:
    if decision.outcome == "expired":
        return "⌛ Nobody answered in time."
    if decision.means == "rule":
        return "↪️ The rule on who decides this has changed, so it is asked anew."
    route = _ROUTES.get(decision.means, "")
    if decision.outcome == "cancelled":
        return f"✖️ This was cancelled{route}."
    name = visible(" ".join(decision.by.name.split())[:NAME_CHARACTERS]) or decision.by.id
    who = literal(name) if name else "The operator"
    if chosen := prompt.chosen:
        return f"{_MARKS.get(chosen.id, '☑️')} {who} chose: {literal(chosen.label)}{route}"
    return f"☑️ {who} answered{route}."


@dataclass(frozen=True, slots=True)
class Rules:
    can: Capabilities
    transport: Literal["edit", "draft", "off"] = "edit"
    edit_interval: float = 1
    threshold: int = 24
    cursor: str = " ▉"
    show_reasoning: bool = False
    tool_status: Literal["transient", "kept", "off"] = "transient"
    give_up_seconds: float = math.inf
    may_stay_silent: bool = False
    author: str = ""

    @classmethod
    def of(cls, can: Capabilities, settings: Settings, turn: TurnRecord) -> Self:
        streaming = settings.streaming
        transport: Literal["edit", "draft", "off"] = "edit"
        if not (can.edits and turn.delivery.streams(streaming.by_default)):
            transport = "off"
        elif can.drafts and streaming.transport == "draft":
            transport = "draft"
        return cls(
            can,
            transport,
            can.edit_interval if streaming.edit_interval is None else streaming.edit_interval,
            streaming.buffer_threshold,
            streaming.cursor if can.edits else "",
            turn.delivery.shows_reasoning(settings.display.show_reasoning),
            settings.display.tool_status,
            settings.delivery.give_up_seconds,
            turn.may_stay_silent,
            turn.author,
        )


QUIET_SECONDS = 120
"""A turn that may stay silent shows no status for so long, which would alert people for nothing."""
_NOT_SENT = "📎 The file {} could not be sent here."
_BLANK = "(The answer is blank.)"


@dataclass(frozen=True)
class Page:
    body: Body
    kind: PageKind = "text"
    media: Media | None = None
    live: bool = False
    """Still being written. Only the last page can be, and it is shown at the pace of previews."""
    prompt: str = ""
    """It is the id of the prompt that the page shows."""

    @cached_property
    def digest(self) -> str:
        if self.media:
            return f"file:{self.media.ref}"
        spans = [(span.style, span.start, span.end, span.detail) for span in self.body.spans]
        buttons = [(button.label, button.value) for button in self.body.buttons] or ""
        content = f"{self.body.markup}{spans}{buttons}{self.body.text}".encode()
        return hashlib.blake2b(content, digest_size=8).hexdigest()


@dataclass(frozen=True, slots=True)
class Screen:
    pages: Sequence[Page]
    final: bool
    opened_at: float = 0
    written: int = 0
    """The characters that have come since then, marks and spaces included, as a writer counts."""
    streaming: bool = True
    """Whether more text could change the pages before the segment ends."""
    finished_at: float | None = None
    status_interval: float = 0
    """The least time between two edits of a live status page."""


class MuchToRender(Exception):
    """There is more new text than the caller has time for."""


class Renderer:
    """`render` is a pure function. The object only remembers pages, to spare making them again."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._memo: dict[tuple[Layout, str, int], tuple[Pager, str, list[Page]]] = {}
        self._last: tuple[Transcript, object, Screen] | None = None
        self._room = math.inf
        self._final: Final | None = None
        self._shown_segments: Sequence[Segment] = ()
        # Without streaming no message grows, so joined texts would be held back.
        limit = 0 if rules.transport == "off" else rules.can.layouts[0].limit
        self._gatherer = Gatherer(limit, self._source_of)

    def render(
        self, transcript: Transcript, receipts: Receipts, at_most: float = math.inf, now: float = 0
    ) -> Screen:
        """Raises `MuchToRender` rather than put more than `at_most` new characters on pages."""
        seconds = shown_seconds(now - (transcript.started_at or now))
        shape = receipts.layout, receipts.refused, receipts.plain, seconds
        if not (self._last and self._last[0] is transcript and self._last[1] == shape):
            self._room = at_most
            signed = _signed(transcript, self._rules.author)
            self._last = transcript, shape, self._screen(signed, receipts, seconds)
        return self._last[2]

    def _screen(self, transcript: Transcript, receipts: Receipts, seconds: int) -> Screen:
        rules, final = self._rules, transcript.final
        layout = rules.can.layouts[min(receipts.layout, len(rules.can.layouts) - 1)]
        can_replace = {"edit", "preview"}.isdisjoint(receipts.refused)
        streaming = rules.transport != "off" and can_replace
        pages: list[Page] = []
        if final:
            for index, segment in enumerate(self._segments_of(final)):
                pages += self._segment(layout, index, segment)
        elif rules.can.edits:
            settled, pending = self._gatherer.gather(transcript.closed)
            for index, segment in enumerate(settled):
                pages += self._segment(layout, index, segment)
            if streaming:
                pages += _live(self._open_pages(layout, len(settled), pending, transcript, seconds))
            elif can_replace:
                pages += _live(self._waiting_line(layout, len(settled), transcript))
        if final and final.text and not any(page.kind == "text" for page in pages):
            pages.append(Page(Body(_BLANK if is_blank(final.text) else final.text.strip()[:40])))
        if final and rules.can.files:
            pages += (_file_page(media, receipts) for media in final.media)
        if final and final.prompts:
            pages += self._prompt_pages(layout, final.prompts, receipts)
        for index in receipts.plain:
            if index < len(pages) and pages[index].body.spans:
                pages[index] = replace(pages[index], body=without_spans(pages[index].body))
        written = len(transcript.open.text or transcript.open.reasoning)
        opened_at, finished_at = transcript.opened_at, transcript.finished_at
        is_final = final is not None
        return Screen(pages, is_final, opened_at, written, streaming, finished_at, pace(seconds))

    def _segment(
        self, layout: Layout, index: int, segment: Segment, progress: str = ""
    ) -> Iterator[Page]:
        if self._rules.tool_status == "kept" and segment.tools:
            yield from self._pages(layout, "tools", index, _kept_lines(segment, progress))
        if self._rules.show_reasoning:
            yield from self._pages(layout, "reasoning", index, segment.reasoning)
        yield from self._pages(layout, "text", index, segment.text)

    def _open_pages(
        self, layout: Layout, index: int, pending: str, transcript: Transcript, seconds: int
    ) -> list[Page]:
        """The pages after the settled segments. `pending` is the gathered text since those."""
        rules, segment, steps = self._rules, transcript.open, transcript.steps
        if rules.may_stay_silent and NO_REPLY.startswith(segment.text.strip(AROUND_NO_REPLY)):
            segment = replace(segment, text="")
        is_quiet = rules.may_stay_silent and seconds < QUIET_SECONDS
        is_listed = rules.tool_status != "off" and not is_quiet
        is_job = steps.count > FEW_STEPS or steps.plan
        if is_job and self._gatherer.is_short(said := self._source_of(replace(segment, tools=()))):
            status = step_list(steps, transcript.progress, seconds, literal) if is_listed else ""
            waiting = transcript.waiting and f"⏳ {transcript.waiting}"
            return self._pages(layout, "job", index, joined([pending, said, waiting or status]))
        pages = self._pages(layout, "text", index, pending) if pending else []
        index += bool(pending)
        time = worded_time(seconds) if seconds else ""
        progress = " · ".join(filter(None, [transcript.progress, time]))
        own = [
            *self._segment(layout, index, segment, progress),
            *self._waiting_line(layout, index, transcript),
        ]
        if not own and segment.tools and is_listed:
            status = step_list(steps, transcript.progress, seconds)
            own = self._pages(layout, "tools", index, status)
        return [*pages, *own]

    def _waiting_line(self, layout: Layout, index: int, transcript: Transcript) -> list[Page]:
        if not transcript.waiting:
            return []
        return self._pages(layout, "waiting", index, f"⏳ {transcript.waiting}")

    def _source_of(self, segment: Segment) -> str:
        """All that is shown of a segment, for a message that it shares with others."""
        rules = self._rules
        is_kept = rules.tool_status == "kept" and rules.can.edits
        tools = _kept_lines(segment, escape=literal) if is_kept else ""
        lines = segment.reasoning.splitlines() if rules.show_reasoning else ()
        return joined([tools, "\n".join(f"> {line}" for line in lines), segment.text])

    def _prompt_pages(
        self, layout: Layout, prompts: Sequence[Prompt], receipts: Receipts
    ) -> Iterator[Page]:
        can = self._rules.can
        has_buttons = can.buttons and "buttons" not in receipts.refused
        for index, text in enumerate(prompt_texts(prompts, can.edits, has_buttons)):
            pages = self._pages(layout, "prompt", index, text.source)
            *earlier, last = pages or [Page(Body(_BLANK))]
            yield from (Page(page.body, prompt=text.prompt) for page in earlier)
            yield Page(replace(last.body, buttons=text.buttons), prompt=text.prompt)

    def _segments_of(self, final: Final) -> Sequence[Segment]:
        if final is not self._final:
            if sum(len(s.text) + len(s.reasoning) for s in final.segments) > self._room:
                raise MuchToRender  # Closing the fences of a text takes reading all of it.
            edits = self._rules.can.edits
            shown = self._with_ending(final) if edits else [Segment(self._as_one_text(final))]
            self._final, self._shown_segments = final, shown
        return self._shown_segments

    def _with_ending(self, final: Final) -> Sequence[Segment]:
        *segments, last = final.segments or (Segment(),)
        for tool in last.tools:
            if tool.state == "running":
                last = last.with_tool(replace(tool, state="failed"))
        if notes := self._notes(final):
            last = replace(last, text=joined([last.text, *notes]))
        settled, pending = self._gatherer.gather(tuple(segments))
        return [*settled, *[Segment(pending)] * bool(pending), last]

    def _as_one_text(self, final: Final) -> str:
        """The whole turn, for a platform that cannot edit."""
        return joined([*map(self._source_of, final.segments), *self._notes(final)])

    def _notes(self, final: Final) -> list[str]:
        left_out = () if self._rules.can.files else final.media
        notes = [_NOT_SENT.format(literal(media.name)) for media in left_out]
        return [*notes, *filter(None, [final.ending])]

    def _pages(self, layout: Layout, part: str, index: int, source: str) -> list[Page]:
        key = layout, part, index
        pager, known_source, known = self._memo.get(key) or (self._pager(layout, part), "", [])
        if source == known_source:
            return known
        self._room -= len(source) - (len(known_source) if source.startswith(known_source) else 0)
        if self._room < 0:
            raise MuchToRender
        kind: PageKind = "status" if part in ("tools", "waiting", "job") else "text"
        pages = [
            known[n] if n < len(known) and known[n].body is body else Page(body, kind)
            for n, body in enumerate(pager.pages(source))
        ]
        self._memo[key] = pager, source, pages
        return pages

    def _pager(self, layout: Layout, part: str) -> Pager:
        if part == "tools":  # a model chooses the name, so it is not read as Markdown
            layout = replace(layout, markup="plain")
        # Finished pages keep the cursor's room too, so that no text moves at the final.
        return Pager(layout, reserve=layout.measure(self._rules.cursor), quote=part == "reasoning")


def _signed(transcript: Transcript, author: str) -> Transcript:
    """Puts the name of staff above each of their messages, and above files that come with none."""
    if not author:
        return transcript
    name = f"**{literal(author)}:**"

    def sign(segment: Segment) -> Segment:
        has_text = segment.text.strip()
        return replace(segment, text=f"{name}\n\n{segment.text}") if has_text else segment

    if final := transcript.final:
        alone = (Segment(name),) if final.media and not final.text else ()
        segments = (*map(sign, final.segments), *alone)
        return replace(transcript, final=replace(final, segments=segments))
    closed = tuple(map(sign, transcript.closed))
    return replace(transcript, closed=closed, open=sign(transcript.open))


def _live(pages: list[Page]) -> list[Page]:
    return [*pages[:-1], Page(pages[-1].body, pages[-1].kind, live=True)] if pages else []


def _kept_lines(segment: Segment, progress: str = "", escape: Escape = str) -> str:
    steps = (tool.as_step(progress if tool.state == "running" else "") for tool in segment.tools)
    return "\n".join(step_line(step, escape) for step in steps)


def _file_page(media: Media, receipts: Receipts) -> Page:
    if f"file:{media.ref}" in receipts.refused:
        return Page(Body(_NOT_SENT.format(_name(media))))
    return Page(Body(media.name), "file", media)


def _name(media: Media) -> str:
    return " ".join(media.name.split())
