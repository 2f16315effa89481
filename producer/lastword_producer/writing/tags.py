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
from typing import Literal, Protocol

from .written_calls import TOOL_CODE, read_calls

_TAG_NAMES = ["think", "thinking", "thought", "reasoning", "reasoning_scratchpad"]
_TAG_NAMES += ["seed:think", "mm:think"]
_TAGS = {f"<{name}>": f"</{name}>" for name in _TAG_NAMES}

REASONING = _TAGS | {
    "<|channel>thought": "<channel|>",  # Gemma
    "<unused94>thought": "<unused95>",  # MedGemma
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Command
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
}
"""Each mark that opens reasoning, with the one that closes it."""

END = "the end of the reply"
CALLS = {
    "<tool_call>": "</tool_call>",
    "<tool_calls>": "</tool_calls>",
    "<function_call>": "</function_call>",
    "<function_calls>": "</function_calls>",
    "<function=": "</function>",
    "<|tool_call>": "<tool_call|>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",
    "<｜DSML｜function_calls>": "</｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>": "</｜DSML｜tool_calls>",
    "<minimax:tool_call>": "</minimax:tool_call>",
    "<seed:tool_call>": "</seed:tool_call>",
    "<TOOLCALL>": "</TOOLCALL>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "<|tool_call|>": "<|/tool_call|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<|python_start|>": "<|python_end|>",
    "<|python_tag|>": END,
    "[TOOL_CALLS]": END,
}
"""Each mark that opens tool calls, with the one that closes them."""

FENCE = "```"

BARE_CALLS = {
    opening + gap + key
    for opening in ("{", "[{")
    for gap in ("", " ", "\n  ", "\n    ")
    for key in ('"name"', '"type": "function"', '"type":"function"', '"tool_calls"')
}
"""A reply that starts so may be nothing but a call in JSON, as Llama writes one."""
BARE_PYTHON_CALLS = re.compile(r"\[\w+\(.*\)\]\s*", re.DOTALL)

# gpt-oss writes messages, each with a header that names its channel and whom it is for.
HEADER_STARTS = ("<|start|>", "<|channel|>")
HEADER_END = "<|message|>"
MESSAGE_ENDS = ("<|end|>", "<|call|>", "<|return|>")
ANSWER_HEADER = re.compile(r"\A\s*(?:assistant)?\s*(?:<\|channel\|>)?(?:final)?")
# A server that removes special tokens leaves the words of the headers run together.
STRIPPED_MESSAGES = re.compile(
    r"analysis(?P<thought>.*?)assistant(?:final(?P<answer>.*)|commentary (?P<call>to=.*))",
    re.DOTALL,
)

_CONTROLS = (
    "<|im_start|>assistant",
    "<|start_header_id|>assistant<|end_header_id|>",
    "<start_of_turn>model",
    "<start_of_turn>",
    "<end_of_turn>",
    "<|turn>model",
    "<turn|>",
    "<bos>",
    "<eos>",
    "<pad>",
    "</s>",
    "[/INST]",
)
_CONTROL_START = r"<[|｜][\w▁]{0,40}"
_PAIRS = REASONING | CALLS
_LITERALS = {*_PAIRS, *_PAIRS.values(), *BARE_CALLS, *_CONTROLS, TOOL_CODE, "<s>"} - {END}
_PREFIXES = {mark[:length] for mark in _LITERALS for length in range(1, len(mark) + 1)}
_LONGEST = max(map(len, _LITERALS))
_UNFINISHED_CONTROL = re.compile(rf"{_CONTROL_START}[|｜]?")

FIRST_CHARACTER = re.compile(r"[<\[{◁`~]")
TOKEN = re.compile(
    "|".join(
        [
            f"(?ai:</?(?:{'|'.join(_TAG_NAMES)})>)",
            *map(re.escape, sorted(_LITERALS, key=len, reverse=True)),
            f"{_CONTROL_START}[|｜]>",
            "`{1,16}",
            "~{1,16}",
        ]
    )
)
"""Any mark, or a run of the characters that open and close code."""


def spelling(token: str) -> str:
    """The mark as the tables have it. Only reasoning tags come in any case."""
    return token.lower() if token.lower().replace("/", "") in _TAGS else token


def undecided_from(text: str) -> int:
    """Where the end of the text begins that more text could turn into a mark, or a longer one."""
    for first in FIRST_CHARACTER.finditer(text, max(len(text) - _LONGEST, 0)):
        rest = text[first.start() :]
        if rest in _PREFIXES or rest.lower() in _PREFIXES or _UNFINISHED_CONTROL.fullmatch(rest):
            return first.start()
    return len(text)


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


class Sink(Protocol):
    """Takes a reply as it is written. Whatever it raises passes through the chain unchanged."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def reset(self) -> None:
        """Withdraw all the text and reasoning of this reply."""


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
        if self._undecided or FIRST_CHARACTER.search(delta):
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
                self.show(ANSWER_HEADER.sub("", inside))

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
        if found := STRIPPED_MESSAGES.fullmatch(text):
            self._keep_as_reasoning(found["thought"])
            self.show(found["answer"] or "")
            self._take_calls(found["call"] or "")
        elif BARE_PYTHON_CALLS.fullmatch(text) and (calls := self._offered_in(text)):
            self._keep_as_reasoning("")
            self.calls = calls

    def _keep_as_reasoning(self, text: str) -> None:
        """Withdraws the answer so far, and adds `text` to the reasoning."""
        thought = "".join(self._reasoning) + text
        self.withdraw()
        self.reasoning(thought)

    def _scan(self, source: str, more: bool) -> None:
        done, end = 0, undecided_from(source) if more else len(source)
        for match in TOKEN.finditer(source):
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
        mark = spelling(token)
        if self._block and mark in self._block.closers:
            self._close(self._block, mark)
            if mark in HEADER_STARTS:  # The message before it had no end of its own.
                self._obey(token, mark, following)
        elif self._block:
            if not (self._block.kind == "maybe call" and token.startswith("<|")):
                self._pass(token)
        elif token == TOOL_CODE and self._tools and self._may_open_fence():
            self._block = _Block("tool code", token, [FENCE])
        elif token[0] in "`~":
            self._show_code_marker(token)
        elif self._span or self._fence or mark in self._quoted:
            self.show(token)
        elif self._is_word(mark, following):
            self._quoted.add(REASONING.get(mark) or CALLS.get(mark, ""))
            self.show(token)
        else:
            self._obey(token, mark, following)

    def _is_word(self, mark: str, following: str) -> bool:
        ends_a_word = following in _AFTER_A_WORD
        if not following and mark not in REASONING and mark not in REASONING.values():
            ends_a_word = False  # A control token at the very end is the template's own.
        return ends_a_word and bool(_BEFORE_A_WORD.search(self._before))

    def _obey(self, token: str, mark: str, following: str) -> None:
        """Any mark that is not named here is a control token, and is left out."""
        if closer := REASONING.get(mark):
            self._used.add(closer)
            self._block = _Block("maybe reasoning" if self._text else "reasoning", token, [closer])
        elif closer := CALLS.get(mark):
            self._block = _Block("call", token, [closer])
        elif mark in HEADER_STARTS:
            self._block = _Block("header", token, [HEADER_END])
        elif mark in BARE_CALLS and self._tools and not self._text:
            self._block = _Block("maybe call", token, [])
        elif mark == "<s>":  # It is HTML, so the next `</s>` is not the token that ends a reply.
            self._quoted.add("</s>")
            self.show(token)
        elif mark in BARE_CALLS or (mark == "</s>" and following.strip()):
            self.show(token)
        elif mark in REASONING.values() and mark not in self._used:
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
            self._block = _Block("call", inside, MESSAGE_ENDS)
        elif "analysis" in inside:
            self._block = _Block("reasoning", inside, MESSAGE_ENDS + HEADER_STARTS)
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
        self._track_code(FENCE if token == TOOL_CODE else token)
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
