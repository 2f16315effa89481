"""A page as the HTML part of a mail. Its styles are inline, since mail programs drop others."""

from lastword_shared.text.body import Body, Layout, utf8_length
from lastword_shared.text.html import HtmlWriter
from lastword_shared.text.structure import blocks_of

MOST_CELLS = 20_000

# Translucent greys suit a light background and a dark one, and text keeps the reader's colour.
_LINE, _SHADE = "solid rgba(128,128,128,.4)", "rgba(128,128,128,.12)"
_CELL = f"border:1px {_LINE};padding:4px 10px;vertical-align:top"
_WRITER = HtmlWriter(
    {
        "h1": "font-size:1.5em",
        "h2": "font-size:1.25em",
        "h3": "font-size:1.1em",
        "blockquote": f"margin:1em 0;padding-left:1em;border-left:3px {_LINE}",
        "pre": f"padding:10px;background:{_SHADE};white-space:pre-wrap;tab-size:4",
        "code": f"padding:1px 3px;background:{_SHADE}",
        "table": "margin:1em 0;border-collapse:collapse",
        "th": f"{_CELL};background:{_SHADE}",
        "td": _CELL,
        "hr": f"border:0;border-top:1px {_LINE}",
    }
)


def _has_few_cells(page: Body) -> bool:
    """An empty cell takes no room on a page, but as much HTML as any other."""
    return sum(len(block.rows) * len(block.align) for block in blocks_of(page)) <= MOST_CELLS


LAYOUT = Layout("blocks", 500_000, utf8_length, max_spans=20_000, accepts=_has_few_cells)


def html_of(body: Body) -> str:
    return (
        '<!doctype html><html><head><meta name="viewport" content="width=device-width"></head>'
        '<body><div dir="auto" style="font-family:sans-serif;line-height:1.5">'
        f"{_WRITER.write(blocks_of(body))}</div></body></html>"
    )
