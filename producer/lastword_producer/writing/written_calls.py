"""Reads the tool calls that a model wrote as text, in its chat template's own notation."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lastword_shared.codec import DECODER, as_object, as_objects, as_string
from lastword_shared.decoding import valid_json

_NAME = r"([\w.-]{1,128})"
_BEFORE_JSON = re.compile(
    rf"to=(?:functions\.)?{_NAME}[^{{]{{0,80}}"  # gpt-oss
    rf"|<function={_NAME}>\s*"  # Llama
    rf"|\[TOOL_CALLS\]{_NAME}(?:\[ARGS\])?"  # Mistral
    rf"|functions\.{_NAME}:\d+\s*<\|tool_call_argument_begin\|>\s*"  # Kimi
    rf"|▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}(?:<｜tool▁sep｜>|\s*```json)\s*"  # DeepSeek
    rf"|call:{_NAME}"  # Gemma
)
_XML_CALL = re.compile(rf'<function={_NAME}>|invoke name="{_NAME}">|\b{_NAME}\s*(?=<arg_key>)')
_XML_ARGUMENT = re.compile(
    rf'<parameter={_NAME}>|parameter name="{_NAME}"[^<>]{{0,40}}>'
    rf"|<arg_key>{_NAME}</arg_key>\s*<arg_value>"
)
_XML_END = re.compile("</(?:｜DSML｜)?parameter>|</arg_value>")
_PYTHON_CALLS = re.compile(
    r"(?:<[|\w]+>)?\s*(\[?\w+\(.{0,100000}\)\]?)\s*(?:<[/|\w]+>)?", re.DOTALL
)
TOOL_CODE = "```tool_code"
"""Gemma writes its calls in a code block of this language."""

_PYTHON_BLOCK = re.compile(rf"{TOOL_CODE}\s+(\[?[\w.]+\(.{{0,100000}})", re.DOTALL)
_GEMMA_QUOTE = '<|"|>'
_GEMMA_KEY = re.compile(r"([{,]\s*)(\w+):")


def read_calls(markup: str) -> list[tuple[str, str]]:
    """The name and the JSON arguments of each call. None is read unless all of them can be."""
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        calls = _python_calls(markup) or _xml_calls(markup) or [*_json_calls(markup)]
        return [(name, a if isinstance(a, str) else valid_json(a)) for name, a in calls]
    return []


def _json_calls(markup: str) -> Iterator[tuple[str, Any]]:
    """Either a name stands before the arguments, or one JSON object has both."""
    if markup.startswith("<|tool_call>"):
        markup = _from_gemma(markup)
    done = 0
    while (start := markup.find("{", done)) >= 0:
        heading = _BEFORE_JSON.search(markup, done, start)
        value, done = DECODER.raw_decode(markup, start)
        if heading:
            yield _name_in(heading), value
            continue
        for item in as_objects(value.get("tool_calls") or value):
            call = as_object(item.get("function")) or item
            name = as_string(call.get("name") or call.get("tool_name"))
            yield name, call.get("arguments", call.get("parameters", {}))


def _python_calls(markup: str) -> list[tuple[str, Any]]:
    """Reads `[look(at="it")]`. Only literals may be arguments, so nothing is evaluated."""
    if not (found := _PYTHON_CALLS.fullmatch(markup) or _PYTHON_BLOCK.fullmatch(markup)):
        return []
    return [call for line in ast.parse(found[1].strip()).body for call in _calls_in(line)]


def _calls_in(node: ast.AST) -> list[tuple[str, Any]]:
    """Gemma may write a call as `print(default_api.look(at="it"))`."""
    match node:
        case ast.Expr(inner) | ast.Call(ast.Name("print"), [inner], []):
            return _calls_in(inner)
        case ast.List(items):
            return [call for item in items for call in _calls_in(item)]
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("default_api"), name), [], keywords
        ) if all(each.arg for each in keywords):
            return [(name, {each.arg: ast.literal_eval(each.value) for each in keywords})]
    raise ValueError("it is no call with named arguments")


def _xml_calls(markup: str) -> list[tuple[str, Any]]:
    """Values stay text: the toolbox reads them by the tool's schema."""
    calls: list[tuple[str, Any]] = []
    *closed, rest = _XML_END.split(markup)
    if "{" in rest and not closed:
        return []
    for piece in *closed, rest:
        argument = _XML_ARGUMENT.search(piece)
        before = piece[: argument.start() + len("<arg_key>")] if argument else piece
        calls += [(_name_in(match), {}) for match in _XML_CALL.finditer(before)]
        if argument and piece is rest:
            raise ValueError("an argument is never closed")
        if argument and calls:
            value = piece[argument.end() :].removeprefix("\n").removesuffix("\n")
            calls[-1][1][_name_in(argument)] = value
    return calls


def _from_gemma(markup: str) -> str:
    """Gemma leaves keys bare, and has a token of its own for a quotation mark."""
    return "".join(
        valid_json(part) if at % 2 else _GEMMA_KEY.sub(r'\1"\2":', part)
        for at, part in enumerate(markup.split(_GEMMA_QUOTE))
    )


def _name_in(match: re.Match[str]) -> str:
    return next(filter(None, match.groups()))
