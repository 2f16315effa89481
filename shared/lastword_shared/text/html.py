"""Blocks as HTML. All text is escaped, and no tag here loads anything."""

import re
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import groupby

from .body import Span, Style
from .structure import Block, Cell, runs_of

_TAGS: dict[Style, str] = {
    "bold": "strong",
    "italic": "em",
    "strikethrough": "del",
    "code": "code",
    "text_link": "a",
}
_LANGUAGE = re.compile(r"[A-Za-z0-9+#_-]{1,24}")
_INDENT = re.compile(r"(?<=\n) +")


def text_as_html(text: str) -> str:
    """It keeps the line breaks and the indents, which HTML would collapse."""
    indented = _INDENT.sub(lambda spaces: "\xa0" * len(spaces[0]), escape(text))
    return indented.replace("\n", "<br>")


class HtmlWriter:
    """`styles` has the CSS of some tags. Without any, it writes only what Matrix allows."""

    def __init__(self, styles: Mapping[str, str] | None = None) -> None:
        self._styles = styles or {}

    def write(self, blocks: Sequence[Block]) -> str:
        parts = []
        for (quoted, folded), run in groupby(blocks, lambda block: (block.quoted, block.folded)):
            html = self._flow(list(run))
            if folded:
                html = f"<details><summary>💭</summary>{html}</details>"
            elif quoted:
                html = self._tag("blockquote", html)
            parts.append(html)
        return "".join(parts)

    def inline(self, part: Block | Cell) -> str:
        """Its text, with tags that nest even where its spans cross."""
        if not part.spans:
            return text_as_html(part.text)
        parts: list[str] = []
        opened: list[Span] = []
        for text, spans in runs_of(part):
            while opened != spans[: len(opened)]:
                parts.append(f"</{_TAGS[opened.pop().style]}>")
            for span in spans[len(opened) :]:
                href = f' href="{escape(span.detail)}"' if span.style == "text_link" else ""
                parts.append(self._open(_TAGS[span.style], href))
            parts.append(text_as_html(text))
            opened = spans
        return "".join([*parts, *(f"</{_TAGS[span.style]}>" for span in reversed(opened))])

    def _flow(self, blocks: Sequence[Block]) -> str:
        """Bullets in a row are one list, and so are numbers while each is the next."""
        parts: list[str] = []
        closer, next_number = "", None
        for block, inside in _with_contents(blocks):
            if inside is None:
                parts += closer, self._block(block)
                closer = ""
                continue
            if not closer or block.number != next_number:
                tag = "ul" if block.number is None else "ol"
                start = "" if block.number in (None, 1) else f' start="{block.number}"'
                parts += closer, self._open(tag, start)
                closer = f"</{tag}>"
            next_number = None if block.number is None else block.number + 1
            box = f"{block.marker} " if block.is_task else ""
            parts.append(self._tag("li", box + self.inline(block) + self._flow(inside)))
        return "".join([*parts, closer])

    def _block(self, block: Block) -> str:
        match block.kind:
            case "heading":
                return self._tag(f"h{block.level}", self.inline(block))
            case "code":
                named = _LANGUAGE.fullmatch(block.language)
                language = f' class="language-{block.language}"' if named else ""
                return self._tag("pre", f"<code{language}>{escape(block.text)}</code>")
            case "table":
                return self._table(block)
            case "rule":
                return self._open("hr")
        return self._tag("p", self.inline(block))

    def _table(self, table: Block) -> str:
        def opened(tag: str) -> list[str]:
            return [self._open(tag, f' align="{a}"' if self._styles else "") for a in table.align]

        def row(tag: str, cells: Sequence[Cell]) -> str:
            written = (
                f"{opener}{cell.text and self.inline(cell)}</{tag}>"
                for opener, cell in zip(openers[tag], cells, strict=True)
            )
            return f"<tr>{''.join(written)}</tr>"

        openers = {tag: opened(tag) for tag in ("th", "td")}
        header, *rows = table.rows
        head = f"<thead>{row('th', header)}</thead>" if any(cell.text for cell in header) else ""
        return self._tag("table", f"{head}<tbody>{''.join(row('td', r) for r in rows)}</tbody>")

    def _open(self, tag: str, attributes: str = "") -> str:
        style = f' style="{self._styles[tag]}"' if tag in self._styles else ""
        return f"<{tag}{attributes}{style}>"

    def _tag(self, tag: str, html: str, attributes: str = "") -> str:
        return f"{self._open(tag, attributes)}{html}</{tag}>"


def _with_contents(blocks: Sequence[Block]) -> Iterator[tuple[Block, Sequence[Block] | None]]:
    """Each outermost block, with the blocks inside it if it starts an item, and else None."""
    index = 0
    while index < len(blocks):
        block, index = blocks[index], index + 1
        if not block.marker:
            yield block, None
            continue
        first = index
        while index < len(blocks) and _is_inside(blocks[index], block):
            index += 1
        yield block, blocks[first:index]


def _is_inside(block: Block, item: Block) -> bool:
    return block.kind != "heading" and block.level >= item.level + bool(block.marker)
