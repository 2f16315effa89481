"""The marks that models' chat templates use, which a server may leave in the text."""

import re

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
TOOL_CODE = f"{FENCE}tool_code"
"""Gemma writes its calls in a code block of this language."""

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
