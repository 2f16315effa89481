"""Finds formulas in Markdown, and tells them from prices, shell variables and escapes."""

import re
from typing import NamedTuple

from lastword_shared.text.tex import readable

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
