"""Puts text that someone else chose into Markdown, so that it shows as it is."""

import re


def literal(name: str) -> str:
    """The name on one line, and as code if Markdown could read anything into it."""
    name = " ".join(name.split())
    if re.fullmatch(r"[^\W_][\w .-]*", name) and " _" not in name:
        return name
    ticks = _ticks(name, at_least=1)
    return f"{ticks} {name} {ticks}"


def code_block(text: str) -> str:
    fence = _ticks(text, at_least=3)
    return f"{fence}\n{text}\n{fence}"


def _ticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
