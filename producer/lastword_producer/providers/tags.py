"""Sorts a model's text into answer, reasoning and tool calls, however it is cut into deltas.

Outside code, a mark is read by where it stands:

- An opening mark before any text starts reasoning.
- A later one holds back what follows: reasoning if it is closed, and text after all if not.
- A closing mark with no opening one means that all the text so far was reasoning.
- What stands between the marks of a call is never shown, and nor is a control token.
- A `tool_code` block is held back: a call if it names an offered tool, and code if not.
- A mark that stands in a sentence like a word is only being talked about, and is text.

Two notations have no marks. They are known only by the whole reply, which is then withdrawn.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from lastword_producer.providers import marks
from lastword_producer.providers.base import Sink
from lastword_producer.providers.written_calls import read_calls

_LINE_START = re.compile(r"\n[ \t>*+\d.-]*\Z")
_BEFORE_A_WORD = re.compile(r"""([\w,:] |["'“‘(*])\Z""")
_AFTER_A_WORD = """ .,;:!?"'”’)*"""
_HAS_ARGUMENTS = re.compile(r'"(arguments|parameters)"\s*:')


@dataclass(slots=True)
class _Block:
    """What a mark has opened. Its pieces are held until it closes, unless it is `reasoning`."""

    kind: Literal["reasoning", "maybe reasoning", "call", "maybe call", "tool code", "header"]
    opener: str
    closers: Collection[str]
    pieces: list[str] = field(default_factory=list)


def _is_only_a_call(text: str) -> bool:
    return text.rstrip().endswith(("}", "]")) and bool(_HAS_ARGUMENTS.search(text))


class TagFilter:
    """Passes one attempt's output on to a sink, and remembers what the sink holds."""

    def __init__(self, sink: Sink, tools: Collection[str] = ()) -> None:
        self.calls: list[tuple[str, str]] = []
        """The name and arguments of each call in the text that names one of `tools`."""
        self._sink = sink
        self._tools = tools
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._undecided = ""  # This end of the input may yet become a mark.
        self._before = "\n"  # This is the end of the text.
        self._span = ""  # This marker opened code on the current line.
        self._fence = ""
        self._block: _Block | None = None
        self._used: set[str] = set()  # These marks have closed a block.
        self._quoted: set[str] = set()  # These would close a mark that was only a word.

    @property
    def shown(self) -> str:
        return "".join(self._text)

    def text(self, delta: str) -> None:
        if self._undecided or marks.FIRST_CHARACTER.search(delta):
            self._scan(self._undecided + delta, more=True)
        else:
            self._pass(delta)

    def reasoning(self, delta: str) -> None:
        if delta:
            self._reasoning.append(delta)
            self._sink.reasoning(delta)

    def finish(self, truncated: bool) -> None:
        self._scan(self._undecided, more=False)
        block, self._block = self._block, None
        if block is None:
            return self._read_unmarked(self.shown)
        inside = "".join(block.pieces)
        whole = block.opener + inside
        match block.kind:
            case "maybe reasoning" if truncated:
                self.reasoning(inside)
            case "call" if re.search("[{<(]", inside) or not inside.strip() or truncated:
                self._take_calls(whole)
            case "maybe call" if _is_only_a_call(whole) and self._take_calls(whole):
                pass
            case "tool code" if not truncated and self._take_calls(whole):
                pass
            case "maybe reasoning" | "call" | "maybe call" | "tool code":
                self.show(whole)
            case "header" if not re.match(r".{0,40}(analysis|commentary|to=)", inside):
                self.show(marks.ANSWER_HEADER.sub("", inside))

    def withdraw(self) -> None:
        self.calls = []
        if self._text or self._reasoning:
            self._text, self._reasoning, self._before = [], [], "\n"
            self._sink.reset()

    def show(self, piece: str) -> None:
        """Add to the answer, with no mark read."""
        if not self._text:
            piece = piece.lstrip()
        if piece:
            if self._span and "\n" in piece:
                self._span = ""
            self._before = (self._before + piece)[-16:]
            self._text.append(piece)
            self._sink.text(piece)

    def _read_unmarked(self, text: str) -> None:
        if found := marks.STRIPPED_MESSAGES.fullmatch(text):
            self._keep_as_reasoning(found["thought"])
            self.show(found["answer"] or "")
            self._take_calls(found["call"] or "")
        elif marks.BARE_PYTHON_CALLS.fullmatch(text) and (calls := self._offered_in(text)):
            self._keep_as_reasoning("")
            self.calls = calls

    def _keep_as_reasoning(self, text: str) -> None:
        """Withdraws the answer so far, and adds `text` to the reasoning."""
        thought = "".join(self._reasoning) + text
        self.withdraw()
        self.reasoning(thought)

    def _scan(self, source: str, more: bool) -> None:
        done, end = 0, marks.undecided_from(source) if more else len(source)
        for match in marks.TOKEN.finditer(source):
            # What a mark means depends on what follows it.
            if more and (match.start() >= end or match.end() == len(source)):
                end = min(match.start(), end)
                break
            self._pass(source[done : match.start()])
            done = match.end()
            self._token(match[0], source[done : done + 1])
        end = max(done, end)
        self._pass(source[done:end])
        self._undecided = source[end:]

    def _token(self, token: str, following: str) -> None:
        mark = marks.spelling(token)
        if self._block and mark in self._block.closers:
            self._close(self._block, mark)
            if mark in marks.HEADER_STARTS:  # The message before it had no end of its own.
                self._obey(token, mark, following)
        elif self._block:
            if not (self._block.kind == "maybe call" and token.startswith("<|")):
                self._pass(token)
        elif token == marks.TOOL_CODE and self._tools and self._may_open_fence():
            self._block = _Block("tool code", token, [marks.FENCE])
        elif token[0] in "`~":
            self._show_code_marker(token)
        elif self._span or self._fence or mark in self._quoted:
            self.show(token)
        elif self._is_word(mark, following):
            self._quoted.add(marks.REASONING.get(mark) or marks.CALLS.get(mark, ""))
            self.show(token)
        else:
            self._obey(token, mark, following)

    def _is_word(self, mark: str, following: str) -> bool:
        ends_a_word = following in _AFTER_A_WORD
        if not following and mark not in marks.REASONING and mark not in marks.REASONING.values():
            ends_a_word = False  # A control token at the very end is the template's own.
        return ends_a_word and bool(_BEFORE_A_WORD.search(self._before))

    def _obey(self, token: str, mark: str, following: str) -> None:
        """Any mark that is not named here is a control token, and is left out."""
        if closer := marks.REASONING.get(mark):
            self._used.add(closer)
            self._block = _Block("maybe reasoning" if self._text else "reasoning", token, [closer])
        elif closer := marks.CALLS.get(mark):
            self._block = _Block("call", token, [closer])
        elif mark in marks.HEADER_STARTS:
            self._block = _Block("header", token, [marks.HEADER_END])
        elif mark in marks.BARE_CALLS and self._tools and not self._text:
            self._block = _Block("maybe call", token, [])
        elif mark == "<s>":  # It is HTML, so the next `</s>` is not the token that ends a reply.
            self._quoted.add("</s>")
            self.show(token)
        elif mark in marks.BARE_CALLS or (mark == "</s>" and following.strip()):
            self.show(token)
        elif mark in marks.REASONING.values() and mark not in self._used:
            self._used.add(mark)  # A repeated one must not take the answer away.
            if self._text or self.calls:
                self._keep_as_reasoning(self.shown)

    def _close(self, block: _Block, closer: str) -> None:
        self._block, inside = None, "".join(block.pieces)
        if block.kind == "call":
            self._take_calls(block.opener + inside + closer)
        elif block.kind == "tool code":
            if not self._take_calls(block.opener + inside):
                self._show_code_marker(block.opener)
                self.show(inside)
                self._show_code_marker(closer)
        elif block.kind != "header":
            self.reasoning(inside)
        elif "to=" in inside:
            self._block = _Block("call", inside, marks.MESSAGE_ENDS)
        elif "analysis" in inside:
            self._block = _Block("reasoning", inside, marks.MESSAGE_ENDS + marks.HEADER_STARTS)
        elif self._text and closer not in self._used:
            self._keep_as_reasoning(self.shown)  # The prompt itself had opened the analysis.
        else:
            self.show("\n\n")
        self._used.add(closer)

    def _take_calls(self, markup: str) -> bool:
        calls = self._offered_in(markup)
        self.calls += calls
        return bool(calls)

    def _offered_in(self, markup: str) -> list[tuple[str, str]]:
        return [call for call in read_calls(markup) if call[0] in self._tools]

    def _may_open_fence(self) -> bool:
        return not (self._span or self._fence) and bool(_LINE_START.search(self._before))

    def _show_code_marker(self, token: str) -> None:
        self._track_code(marks.FENCE if token == marks.TOOL_CODE else token)
        self.show(token)

    def _track_code(self, marker: str) -> None:
        if self._span:
            if marker == self._span:
                self._span = self._fence = ""
        elif self._fence:
            if marker.startswith(self._fence) and _LINE_START.search(self._before):
                self._fence = ""
        elif len(marker) >= 3 and _LINE_START.search(self._before):
            self._span = self._fence = marker
        elif marker[0] == "`":
            self._span = marker

    def _pass(self, piece: str) -> None:
        if self._block is None:
            self.show(piece)
        elif self._block.kind == "reasoning":
            self.reasoning(piece)
        else:
            self._block.pieces.append(piece)
