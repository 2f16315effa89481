"""Markdown source as it is written: code fences, and text that must show as it is."""

import re
from dataclasses import dataclass, replace

_FENCE = re.compile(
    r"(?P<margin>[ \t>]{0,40}+)(?P<item>(?:[-*+]|[0-9]{1,9}[.)]) {1,4})?"
    r"(?P<mark>`{3,32}+(?![^`\n]{0,200}+`)|~{3,32}+(?![^~\n]{0,200}+~))(?P<info>.{0,200})"
)
LOOKBEHIND = 4
"""How much of the source before a line can bear on its reading."""
_MOST_INNER = 3
_LONGEST_INNER = 2000
_LANGUAGE = re.compile(r"[A-Za-z0-9_+#.-]{1,32}(?!\S)")
_ANY_MARK = re.compile(r"```|~~~")
_NEXT_FENCE = re.compile(r"\n[ \t>]{0,40}+(?:```|~~~)(.*+)\n")
_BACKTICKS = re.compile(r"```")
_UNQUOTED_LINE = re.compile(r"\n(?![ \t]*+>|\Z)")


@dataclass(frozen=True, slots=True)
class Fence:
    margin: str
    """What stands before each line of the block: indentation and quote marks."""
    mark: str
    language: str
    item: str
    """The list marker on the opening line, if any."""
    caption: str
    """Whatever else the opening line says."""
    inner: int = 0
    """How many fences are open inside it."""

    @property
    def opener(self) -> str:
        return "\n".join([self.margin + self.mark + self.language] * (1 + self.inner))

    @property
    def closer(self) -> str:
        return "\n".join([self.margin + self.mark] * (1 + self.inner))

    @property
    def may_hold_fences(self) -> bool:
        """Models quote a Markdown file in three backticks, though it has such fences itself."""
        return len(self.mark) == 3 and self.language.lower() in ("markdown", "md", "mdx")

    @property
    def quoted(self) -> bool:
        return ">" in self.margin

    def after_line(self, source: str, start: int, end: int) -> "Fence | None":
        """The fence after the line `source[start:end]`, or None if that line closes it."""
        line = source[start:end]
        closes = len(self._bare_mark(line)) >= len(self.mark)
        if self.may_hold_fences and self.mark in line:
            inner = fence_opened_by(line)
            opens = inner is not None and inner.mark == self.mark and bool(inner.language)
            if opens or (not self.inner and closes and _opens_bare_inner(source, start, end)):
                return replace(self, inner=min(self.inner + 1, _MOST_INNER))
            if self.inner and line.strip(" \t\r>") == self.mark:
                return replace(self, inner=self.inner - 1)
        return None if closes else self

    def horizon(self, source: str, start: int, end: int) -> int:
        """How far past that line `after_line` may look."""
        if not (self.may_hold_fences and self._bare_mark(source[start:end])):
            return end
        if source[end + 1 : end + 2] in "\r\n":
            return end + 2
        below = _NEXT_FENCE.search(source, end, end + _LONGEST_INNER)
        return below.end() if below else end + _LONGEST_INNER

    def is_half_closed_by(self, line: str) -> bool:
        return 0 < len(self._bare_mark(line)) < 3

    def _bare_mark(self, line: str) -> str:
        """The run of fence characters that is all of `line`, or nothing."""
        unindented = line.lstrip(" \t>" if self.quoted else " \t")
        mark = unindented.rstrip()
        too_deep = len(line) - len(unindented) >= len(self.margin) + 4
        return "" if too_deep or mark.strip(self.mark[0]) else mark


def fence_opened_by(line: str) -> Fence | None:
    if not (found := _FENCE.fullmatch(line)):
        return None
    item, info = found["item"] or "", found["info"].strip()
    language = named[0] if (named := _LANGUAGE.match(info)) else ""
    caption = info.removeprefix(language).lstrip()
    return Fence(found["margin"] + " " * len(item), found["mark"], language, item, caption)


def open_fence(source: str) -> Fence | None:
    """The fence that is still open at the end of `source`."""
    marks = _ANY_MARK if "~" in source else _BACKTICKS  # one literal is much faster to find
    fence, seen = None, 0
    while found := marks.search(source, seen):
        start = source.rfind("\n", 0, found.start()) + 1
        end = source.find("\n", start)
        end = len(source) if end < 0 else end
        if fence is None or _quote_ends(fence, source, seen, end):
            fence = fence_opened_by(source[start:end])
        else:
            fence = fence.after_line(source, start, end)
        seen = end
    return None if fence and _quote_ends(fence, source, seen, len(source)) else fence


def close_fences(source: str) -> str:
    """`source` with any open code fence closed."""
    if not (fence := open_fence(source)):
        return source
    above, _, last = source.rpartition("\n")
    if not last or fence.is_half_closed_by(last):
        source = above
    return f"{source}\n{fence.closer}"


def without_last_opener(source: str) -> str:
    """`source` less a last line that opens a fence and says nothing else."""
    above, _, last = source.rpartition("\n")
    fence = fence_opened_by(last)
    if fence and not fence.caption and not fence.item and not open_fence(above):
        return above
    return source


def _opens_bare_inner(source: str, start: int, end: int) -> bool:
    """Whether a bare fence has text right below it, and either an introduction or a closer."""
    if source[end + 1 : end + 2] in "\r\n":
        return False
    if _is_introduced(source, start):
        return True
    below = _NEXT_FENCE.search(source, end, end + _LONGEST_INNER)
    return (
        below is not None and not below[1].strip() and not _is_introduced(source, below.start() + 1)
    )


def _is_introduced(source: str, start: int) -> bool:
    above = source[max(start - LOOKBEHIND, 0) : start].replace("\r", "")
    return above.endswith(("\n\n", ":\n", "：\n"))


def _quote_ends(fence: Fence, source: str, start: int, end: int) -> bool:
    return fence.quoted and _UNQUOTED_LINE.search(source, start, end) is not None


def literal(name: str) -> str:
    """The name on one line, and as code if Markdown could read anything into it."""
    name = " ".join(name.split())
    if re.fullmatch(r"[^\W_][\w .-]*", name) and not re.search("[ .-]_", name):
        return name
    ticks = _ticks(name, at_least=1)
    return f"{ticks} {name} {ticks}"


def code_block(text: str) -> str:
    fence = _ticks(text, at_least=3)
    return f"{fence}\n{text}\n{fence}"


def _ticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
