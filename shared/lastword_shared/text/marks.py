"""markdown-it-py's inline parser, taught to leave alone what only looks like Markdown.

CommonMark reads `2*3*4`, `__init__.py` and `C:\\dir\\_x` as markup and eats parts of them. Here a
mark counts only where a person would take it for one.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

_TEXT = re.compile(r"(?:[^*_`~\\\[!]++|(?<=[^\W_])_++(?=[^\W_])|__[A-Za-z]\w{0,80}__|!(?!\[))++")
_CANNOT_OPEN = re.compile(r"(?<=[A-Za-z0-9/\\.)\]}=^])|[*_]++[/.,)]")
_CANNOT_CLOSE = re.compile(r"(?<=[/\\(])|\*[A-Za-z0-9]|_++[./]\w")
_CLOSES_LABEL = re.compile(r"(?<=[:：。，！？）])\*\*")
_ESCAPE = re.compile(r"\\[*_`~#|$]")
_PATH = re.compile(r"[:.%]\\|\\[A-Za-z0-9\\]|\\\*\.")
_PATH_REACH = 80
_LINK = re.compile(
    r"!?\[(?P<label>(?:[^\[\]]++|\[[^\[\]]*+\])*+)\]"
    r"\( *(?:<(?P<bracketed>[^\s<>]++)>|(?P<url>(?:[^\s()]++|\([^\s()]*+\))++))"
    r"""(?P<title> +(?:"[^"\n]*+"|'[^'\n]*+'))? *\)"""
)
_WEB_URL = re.compile(
    r"(?i:https?)://"
    r"(?:(?:[^\W_][\w-]{0,62}\.)+[^\W\d_][\w-]{1,62}|(?:[0-9]{1,3}\.){3}[0-9]{1,3})"
    r"(?::(?P<port>[1-9][0-9]{0,4}))?(?:[/?#][^\\]*)?"
)


def parse(source: str) -> list[Token]:
    return _PARSER.inline.parse(source, _PARSER, {}, [])


def _is_web_url(url: str) -> bool:
    found = _WEB_URL.fullmatch(url)
    return found is not None and url.isprintable() and int(found["port"] or 0) < 2**16


def _text(state: StateInline, silent: bool) -> bool:
    if not (found := _TEXT.match(state.src, state.pos, state.posMax)):
        return False
    state.pending += found[0]
    state.pos = found.end()
    return True


def _escape(state: StateInline, silent: bool) -> bool:
    """A backslash disarms the mark after it, and is itself kept in a path or a formula."""
    source, at = state.src, state.pos
    if not _ESCAPE.match(source, at, state.posMax):
        return False
    before = source[max(at - _PATH_REACH, 0) : at].rpartition(" ")[2]
    after = source[at : at + _PATH_REACH].partition(" ")[0]
    state.pending += source[at : at + 2] if _PATH.search(before + after) else source[at + 1]
    state.pos += 2
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    source, at, known = state.src, state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    may_open = not _CANNOT_OPEN.match(source, at)
    may_close = not _CANNOT_CLOSE.match(source, at)
    closes_label = _CLOSES_LABEL.match(source, at) is not None
    for delimiter in state.delimiters[known:]:
        delimiter.open = delimiter.open and may_open
        delimiter.close = (delimiter.close and may_close) or closes_label
    return True


def _link(state: StateInline, silent: bool) -> bool:
    """A link or image on the web. Any other stays as written, so its target shows."""
    found = None if state.linkLevel else _LINK.match(state.src, state.pos, state.posMax)
    if not found or not _is_web_url(url := found["bracketed"] or found["url"]):
        return False
    end = state.posMax
    state.push("link_open", "a", 1)
    state.pos, state.posMax = found.span("label")
    state.linkLevel += 1
    state.md.inline.tokenize(state)
    state.linkLevel -= 1
    state.push("link_close", "a", -1).content = url
    state.pos, state.posMax = found.end(), end
    state.pending += found["title"] or ""
    return True


def _parser() -> MarkdownIt:
    parser = MarkdownIt("zero").enable(["escape", "backticks", "strikethrough", "emphasis", "link"])
    rules = {"text": _text, "escape": _escape, "emphasis": _emphasis, "link": _link}
    for name, rule in rules.items():
        parser.inline.ruler.at(name, rule)
    return parser


_PARSER = _parser()
