"""screen = render(transcript, receipts): the pages that the chat should show.

Paging depends on the text alone. So a new owner gets the same pages from the same events, and a
receipt need not say which part of the text it covers.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lastword_shared.model.address import Person
from lastword_shared.model.events import Final, Media, Segment
from lastword_shared.model.offers import Offers
from lastword_shared.model.prompts import Prompt
from lastword_shared.model.receipts import PageKind, Receipts
from lastword_shared.model.steps import FEW_STEPS, worded_time
from lastword_shared.model.turn import AROUND_NO_REPLY, NO_REPLY
from lastword_shared.notices import Notice
from lastword_shared.text.body import Body, Layout, is_blank, without_spans
from lastword_shared.text.fences import literal
from lastword_shared.text.pager import Pager
from .fold import Transcript
from .headings import headed, signed, with_text_for_files
from .jobs import Escape, Gatherer, joined, pace, shown_seconds, step_line, step_list
from .offers import named_in_text, room_for, with_buttons, written_out
from .prompts import prompt_texts
from .screen import Page, Rules, Screen

QUIET_SECONDS = 120
"""A turn that may stay silent shows no status for so long, which would alert people for nothing."""
_BLANK = Notice("answer.blank")


class MuchToRender(Exception):
    """There is more new text than the caller has time for."""


class Renderer:
    """`render` is a pure function. The object only remembers pages, to spare making them again."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._say = rules, rules.wording.say
        self._alerted = rules.mentions if rules.can_alert(rules.mentions) else ()
        self._memo: dict[tuple[Layout, str, int], tuple[Pager, str, list[Page]]] = {}
        self._last: tuple[Transcript, object, Screen] | None = None
        self._room = math.inf
        self._final: tuple[Final, Offers] | None = None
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
            screen = self._screen(self._worded(transcript), receipts, seconds)
            self._last = transcript, shape, screen
        return self._last[2]

    def _worded(self, transcript: Transcript) -> Transcript:
        """Puts the bot's own sentences into the chat's language, and names the people."""
        rules, final = self._rules, transcript.final
        if final and (final.says or final.endings):
            transcript = replace(transcript, final=final.in_words(rules.wording))
        transcript = signed(transcript, rules.author)
        if self._alerted:  # Only a text can mention anyone.
            return with_text_for_files(transcript, "🔔")
        return headed(transcript, named_in_text(rules.mentions)) if rules.mentions else transcript

    def _screen(self, transcript: Transcript, receipts: Receipts, seconds: int) -> Screen:
        rules, final = self._rules, transcript.final
        layout = rules.can.layouts[min(receipts.layout, len(rules.can.layouts) - 1)]
        can_replace = {"edit", "preview"}.isdisjoint(receipts.refused)
        streaming = rules.transport != "off" and can_replace
        pages: list[Page] = []
        if final:
            pages += self._final_pages(layout, final, receipts)
        elif rules.can.edits:
            settled, pending = self._gatherer.gather(transcript.closed)
            for index, segment in enumerate(settled):
                pages += self._segment(layout, index, segment)
            if streaming:
                pages += _live(self._open_pages(layout, len(settled), pending, transcript, seconds))
            elif can_replace:
                pages += _live(self._waiting_line(layout, len(settled), transcript))
        if self._alerted:
            _mention_on_first(pages, self._alerted)
        if final and final.prompts:
            pages += self._prompt_pages(layout, final.prompts, receipts)
        for index in receipts.plain:
            if index < len(pages) and pages[index].body.spans:
                pages[index] = replace(pages[index], body=without_spans(pages[index].body))
        written = len(transcript.open.text or transcript.open.reasoning)
        opened_at, finished_at = transcript.opened_at, transcript.finished_at
        is_final = final is not None
        return Screen(pages, is_final, opened_at, written, streaming, finished_at, pace(seconds))

    def _final_pages(self, layout: Layout, final: Final, receipts: Receipts) -> list[Page]:
        """The text, with what the turn offers under its last page, and then the files."""
        rules = self._rules
        offers = final.offering(rules.gives_thumbs)
        has_buttons = rules.can.buttons and "offers" not in receipts.refused and bool(final.text)
        segments = self._segments_of(final, Offers() if has_buttons else offers)
        pages = [page for n, each in enumerate(segments) for page in self._segment(layout, n, each)]
        if final.text and not any(page.kind == "text" for page in pages):
            text = self._say(_BLANK) if is_blank(final.text) else final.text.strip()[:40]
            pages.append(Page(Body(text)))
        if offers and has_buttons:
            last = max(n for n, page in enumerate(pages) if page.kind == "text")
            pages[last] = Page(with_buttons(pages[last].body, offers, rules.turn))
        if rules.can.files:
            pages += (self._file_page(media, receipts) for media in final.media)
        return pages

    def _file_page(self, media: Media, receipts: Receipts) -> Page:
        if f"file:{media.ref}" not in receipts.refused:
            return Page(Body(media.name), "file", media)
        name = " ".join(media.name.split())
        return Page(Body(self._say(Notice("answer.file_not_sent", name=name))))

    def _segment(
        self, layout: Layout, index: int, segment: Segment, progress: str = ""
    ) -> Iterator[Page]:
        if self._rules.tool_status == "kept" and segment.tools:
            yield from self._pages(layout, "tools", index, self._kept_lines(segment, progress))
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
            status = self._waiting(transcript)
            if is_listed and not status:
                status = step_list(steps, transcript.progress, seconds, rules.wording, literal)
            return self._pages(layout, "job", index, joined([pending, said, status]))
        pages = self._pages(layout, "text", index, pending) if pending else []
        index += bool(pending)
        time = self._say(worded_time(seconds)) if seconds else ""
        progress = " · ".join(filter(None, [transcript.progress, time]))
        own = [
            *self._segment(layout, index, segment, progress),
            *self._waiting_line(layout, index, transcript),
        ]
        if not own and segment.tools and is_listed:
            status = step_list(steps, transcript.progress, seconds, rules.wording)
            own = self._pages(layout, "tools", index, status)
        return [*pages, *own]

    def _waiting_line(self, layout: Layout, index: int, transcript: Transcript) -> list[Page]:
        if not transcript.waiting:
            return []
        return self._pages(layout, "waiting", index, self._waiting(transcript))

    def _waiting(self, transcript: Transcript) -> str:
        return f"⏳ {self._say(transcript.waiting)}" if transcript.waiting else ""

    def _kept_lines(self, segment: Segment, progress: str = "", escape: Escape = str) -> str:
        steps = (tool.as_step(progress * (tool.state == "running")) for tool in segment.tools)
        return "\n".join(step_line(step, self._rules.wording, escape) for step in steps)

    def _source_of(self, segment: Segment) -> str:
        """All that is shown of a segment, for a message that it shares with others."""
        rules = self._rules
        is_kept = rules.tool_status == "kept" and rules.can.edits
        tools = self._kept_lines(segment, escape=literal) if is_kept else ""
        lines = segment.reasoning.splitlines() if rules.show_reasoning else ()
        return joined([tools, "\n".join(f"> {line}" for line in lines), segment.text])

    def _prompt_pages(
        self, layout: Layout, prompts: Sequence[Prompt], receipts: Receipts
    ) -> Iterator[Page]:
        rules, can = self._rules, self._rules.can
        has_buttons = can.buttons and "buttons" not in receipts.refused
        for index, text in enumerate(prompt_texts(prompts, can.edits, has_buttons, rules.wording)):
            source, alerted = text.source, text.mentions if rules.can_alert(text.mentions) else ()
            if text.mentions and not alerted:
                source = f"{named_in_text(text.mentions)}\n\n{source}"
            bodies = [page.body for page in self._pages(layout, "prompt", index, source, alerted)]
            bodies = bodies or [Body(self._say(_BLANK))]
            bodies[0] = replace(bodies[0], mentions=alerted)
            bodies[-1] = replace(bodies[-1], buttons=text.buttons, is_status=text.is_status)
            yield from (Page(body, prompt=text.prompt) for body in bodies)

    def _segments_of(self, final: Final, in_text: Offers) -> Sequence[Segment]:
        if (final, in_text) != self._final:
            if sum(len(s.text) + len(s.reasoning) for s in final.segments) > self._room:
                raise MuchToRender  # Closing the fences of a text takes reading all of it.
            notes = self._notes(final, in_text)
            if self._rules.can.edits:
                shown = self._with_ending(final, notes)
            else:  # The whole turn is one text.
                shown = [Segment(joined([*map(self._source_of, final.segments), *notes]))]
            self._final, self._shown_segments = (final, in_text), shown
        return self._shown_segments

    def _with_ending(self, final: Final, notes: Sequence[str]) -> Sequence[Segment]:
        *segments, last = final.segments or (Segment(),)
        for tool in last.tools:
            if tool.state == "running":
                last = last.with_tool(replace(tool, state="failed"))
        if notes:
            last = replace(last, text=joined([last.text, *notes]))
        settled, pending = self._gatherer.gather(tuple(segments))
        return [*settled, *[Segment(pending)] * bool(pending), last]

    def _notes(self, final: Final, in_text: Offers) -> list[str]:
        left_out = () if self._rules.can.files else final.media
        notes = [self._say(Notice("answer.file_not_sent", name=literal(m.name))) for m in left_out]
        return [*notes, *filter(None, [final.ending]), *written_out(in_text, self._rules.wording)]

    def _pages(
        self, layout: Layout, part: str, index: int, source: str, alerted: Sequence[Person] = ()
    ) -> list[Page]:
        key = layout, part, index
        if key not in self._memo:
            self._memo[key] = self._pager(layout, part, alerted or self._alerted), "", []
        pager, known_source, known = self._memo[key]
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
        if part in ("tools", "waiting"):
            pages = [Page(replace(page.body, is_status=True), kind) for page in pages]
        self._memo[key] = pager, source, pages
        return pages

    def _pager(self, layout: Layout, part: str, alerted: Sequence[Person]) -> Pager:
        if part == "tools":  # a model chooses the name, so it is not read as Markdown
            layout = replace(layout, markup="plain")
        # Finished pages keep the cursor's room too, so that no text moves at the final.
        reserve = layout.measure(self._rules.cursor) + room_for(alerted, layout)
        return Pager(layout, reserve=reserve, quote=part == "reasoning")


def _mention_on_first(pages: list[Page], people: tuple[Person, ...]) -> None:
    for index, page in enumerate(pages):
        if page.kind == "text":
            pages[index] = replace(page, body=replace(page.body, mentions=people))
            return


def _live(pages: list[Page]) -> list[Page]:
    return [*pages[:-1], Page(pages[-1].body, pages[-1].kind, live=True)] if pages else []
