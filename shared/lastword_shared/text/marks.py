r"""markdown-it-py's inline parser, taught to leave alone what only looks like Markdown.

CommonMark reads `2*3*4`, `__init__.py` and `C:\dir\_x` as markup and eats parts of them. Here a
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

from .tex import readable

_LONGEST = 2000
LOOKAHEAD = 20
"""How far past the end of a candidate the patterns below may look."""

# A candidate ends at the next delimiter, so the searches from many openers cover a text only once.
_IN_LINE = r"[^`\\\n]|\\[^()`\n]"
_IN_DISPLAY = r"[^`\\\n~]|~(?!~)|\\[^\[\]`]|\n(?![ \t\r]{0,8}+\n)"
_MANY = f"{{0,{_LONGEST}}}+"
_ENVIRONMENT = r"\{(?:align|equation|gather)\*?\}"
_IN_ENVIRONMENT = rf"(?!\\(?:begin|end){_ENVIRONMENT})(?:{_IN_DISPLAY})"
_IN_BOX = r"[^{}`\n]|\{[^{}`\n]{0,80}+\}?"
OPENER = rf"\$|\\(?:[(\[]|begin{_ENVIRONMENT}|boxed\{{)"
_CANDIDATES = [
    re.compile(pattern)
    for pattern in (
        rf"(\$\$)((?:(?!\$)(?:{_IN_DISPLAY}|\n)){_MANY})(\$\$(?!\$))?",
        rf"(?<![A-Za-z0-9$])(\$)((?:(?!\$)(?:{_IN_LINE})){_MANY})(\$(?=th\b|[^A-Za-z0-9_${{(]|\Z))?",
        rf"(\\\[)((?:{_IN_DISPLAY}){_MANY})(\\\])?",
        rf"(\\\()((?:{_IN_LINE}){_MANY})(\\\))?",
        rf"(\\begin{_ENVIRONMENT})((?:{_IN_ENVIRONMENT}){_MANY})(\\end{_ENVIRONMENT})?",
        rf"(\\boxed\{{)((?:{_IN_BOX}){{0,80}}+)(\}})?",
    )
]
_COMMAND = re.compile(r"\\[A-Za-z]{2}|\\[|{%,]|[\^_]\{")
_RELATION = re.compile(r"[=^_<>]")
_PROSE = re.compile(r"(?<![a-z_])[a-z]{3,}+(?!\()|\s[a-z]{2}\s|\*\*|[^\x00-\u2e7f]|[\"@]|: ")
_UNFINISHED = re.compile(r"\A\s*+[)\]=/,.;:*]|[(=/,:-]\s*+\Z")
_BLANK_LINE = re.compile(r"\n[ \t\r]{0,8}+\n")
_QUOTE_MARKS = re.compile(r"\n[ \t]*+>")


class Formula(NamedTuple):
    end: int
    tex: str | None
    """It is None if the text up to `end` turned out to be no formula."""

    @property
    def text(self) -> str | None:
        """It is None if the formula cannot be shown truly, and must stay as it is written."""
        return readable(self.tex) if self.tex else None


def formula_at(source: str, start: int, end: int) -> Formula:
    found = next(filter(None, (each.match(source, start, end) for each in _CANDIDATES)), None)
    if not found:
        return Formula(start, None)
    opener, tex, closer = found.groups()
    if not closer:
        return Formula(found.end(), None)
    if len(_QUOTE_MARKS.findall(tex)) == tex.count("\n"):
        tex = _QUOTE_MARKS.sub("\n", tex)
    return Formula(found.end(), tex if tex.strip() and _is_maths(opener, tex) else None)


def _is_maths(opener: str, tex: str) -> bool:
    stands_alone = tex.lstrip(" \r").startswith("\n") and tex.rstrip(" \t").endswith("\n")
    if opener == "\\boxed{":
        return tex.count("{") == tex.count("}")
    if opener == "$$" and len(parts := _BLANK_LINE.split(tex)) > 1:
        # A formula that was never closed must not swallow the paragraphs up to the next one.
        return stands_alone and not any(map(_is_prose, parts))
    if opener.startswith(("\\(", "\\begin")) or stands_alone:
        return True
    if opener == "$" and tex[0].isspace() != tex[-1].isspace():
        return False
    if _COMMAND.search(tex):
        return True
    if tex[0] == "{" or _UNFINISHED.search(tex) or not any(map(str.isalnum, tex)):
        return False
    if opener == "\\[" and not tex[0].isspace():  # Markdown escapes brackets so, as in \[1\].
        return "=" in tex or "^" in tex
    if _RELATION.search(tex) and not (opener == "$" and tex[0].isspace()):
        return True
    return "\n" not in tex and not _PROSE.search(tex)


def _is_prose(part: str) -> bool:
    return bool(_PROSE.search(part)) and not (_COMMAND.search(part) or _RELATION.search(part))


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
    r"(?:(?:[^\W_][\w-]{0,62}\.)+[^\W\d_][\w-]{1,62}|(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
    r"|(?P<local>[A-Za-z][A-Za-z0-9-]{0,62}))"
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


def is_web_url(url: str, *, may_be_local: bool = False) -> bool:
    """A local one names a host with no dot, such as `localhost`, which some platforms refuse."""
    found = _WEB_URL.fullmatch(url)
    if found is None or (found["local"] and not may_be_local):
        return False
    return url.isprintable() and int(found["port"] or 0) < 2**16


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
    if not found or not is_web_url(url := found["bracketed"] or found["url"]):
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
