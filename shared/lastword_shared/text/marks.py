"""markdown-it-py's inline parser, taught to leave alone what only looks like Markdown.

CommonMark reads `2*3*4`, `__init__.py` and `C:\\dir\\_x` as markup and eats parts of them. Here a
mark counts only where a person would take it for one. That includes bold beside Chinese,
Japanese and Korean, which CommonMark misses since no space parts it from the next letter.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough
from markdown_it.token import Token

from lastword_shared.text.maths import Formula, formula_at

JOINER = "\u2060"
"""It has no width, and CommonMark takes it for a letter."""
# A URL holds marks only where more of it follows them. Those at its end close the text around it.
BARE_URL = (
    r"https?://(?:[^\s<>`\\\[\]\"*_~\u3000-\u303f\uff00-\uffef]"
    r"|(?!\*\*[^/])[*_~]{1,8}+(?=[A-Za-z0-9/=&%#(*_~-]|[.?,)][\w/])|_(?=\w)){1,2000}+"
)
_TEXT = re.compile(
    rf"(?:[^*_`~\\\[!$h]++|{BARE_URL}|h|(?<=[^\W_])_++(?=[^\W_])|__[A-Za-z]\w{{0,80}}__|!(?!\[))++"
)
_CJK = regex.compile(
    r"[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\u3000-\u303f\uff00-\uffef“”]"
)
_CANNOT_OPEN = re.compile(r"(?<=[A-Za-z0-9/\\.)\]}=^])|(?!\*\*[/.][A-Za-z])[*_]++[/.,)]")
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


class Misreading(NamedTuple):
    """A formula, or else an empty place beside a mark where CommonMark needs to see a letter."""

    start: int
    end: int
    formula: Formula | None = None
    marks: Sequence[Token] = ()
    nesting: int = 0
    """It is 1 if CommonMark would not let the marks open a pair, and -1 if not close one."""


def parse(source: str) -> list[Token]:
    return _PARSER.inline.parse(source, _PARSER, {"misreadings": []}, [])


def misreadings(source: str) -> list[Misreading]:
    """The places, in order, that a CommonMark parser would read otherwise than this one."""
    found: list[Misreading] = []
    _PARSER.inline.parse(source, _PARSER, {"misreadings": found}, [])
    return [
        each
        for each in found
        if each.formula or any(mark.nesting == each.nesting for mark in each.marks)
    ]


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


def _maths(state: StateInline, silent: bool) -> bool:
    at = state.pos
    formula = formula_at(state.src, at, state.posMax)
    if formula.tex is None:
        return False
    state.env["misreadings"].append(Misreading(at, formula.end, formula))
    state.pending += formula.text or state.src[at : formula.end]
    state.pos = formula.end
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    source, at, known = state.src, state.pos, len(state.delimiters)
    if not (emphasis.tokenize(state, silent) or strikethrough.tokenize(state, silent)):
        return False
    end, delimiters = state.pos, state.delimiters[known:]
    before, after = source[max(at - 1, 0) : at], source[end : end + 1]
    opens, closes = delimiters[0].open, delimiters[0].close
    # A single star beside these scripts is as likely to multiply.
    if source.startswith(("**", "~~"), at) and _CJK.search(before + after):
        may_open, may_close = bool(after.strip()), bool(before.strip())
    elif source[at] == "~":
        return True
    else:
        may_open = opens and not _CANNOT_OPEN.match(source, at)
        may_close = closes and not _CANNOT_CLOSE.match(source, at)
        may_close = may_close or _CLOSES_LABEL.match(source, at) is not None
    for delimiter in delimiters:
        delimiter.open, delimiter.close = may_open, may_close
    marks = [state.tokens[delimiter.token] for delimiter in delimiters]
    if may_close and not closes:
        state.env["misreadings"].append(Misreading(at, at, None, marks, -1))
    if may_open and not opens:
        state.env["misreadings"].append(Misreading(end, end, None, marks, 1))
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
    parser.inline.ruler.disable("strikethrough")  # `_emphasis` finds these marks too.
    parser.inline.ruler.after("text", "maths", _maths)
    return parser


_PARSER = _parser()
