"""Makes Markdown safe to post on GitHub: it pings nobody, hides no text and loads no image.

Code and URLs must stay as they are, and only a parser can tell where those are. So each hazard
gets a label, the labelled text is parsed, and a hazard is spared if its label turns up in one.
"""

import re
import secrets
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from lastword_shared.text.body import utf16_length

_HAZARD = re.compile(
    r"""(?P<definition>                                     # of a link or a footnote
        (?<![^\r\n]) [ \t>*+.)0-9-]*+ (?=\[ (?:[^\[\]\\]|\\[\s\S])*+ \]:)
    )
  | (?=[\\<@&!])  # only for speed
    (?: (?P<harmless>
            \\[\\<]                                         # an escape
          | <https?://[^\s<>`|]{1,2000}+>                   # a link
          | <[a-z0-9.+-]{1,64}+@[a-z0-9.-]{1,255}+>         # an address, as a link
          | (?<=[a-z0-9][_+-])@(?=[a-z0-9-]{1,63}+\.[a-z])  # an address whose name ends in a mark
        )
      | (?P<tag> <(?=[a-z/!?]) )
      | (?P<image> !(?=\[) )
      | (?P<mention> (?<![a-z0-9]) (?:@|&commat;|&\#0{0,8}64;|&\#x0{0,8}40;) (?=[a-z0-9&]) )
    )""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# It ends before the label of an image.
_BARE_URL = re.compile(r"(?:^|[\s(])https?://[a-z0-9-]+(?:\.[a-z0-9-]+)+/(?:[^\s<!]|!(?!x))*")
_WORD_JOINER = "\u2060"
_MOST_GROWTH = len("&lt;") - len("<")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table")


def defused_length(text: str) -> int:
    """An upper bound, since paging asks too often to parse each time."""
    return utf16_length(text) + _MOST_GROWTH * len(_HAZARD.findall(text))


def defused(text: str) -> str:
    if not _HAZARD.search(text):
        return text
    label = f"x{secrets.token_hex(6)}"  # unguessable, or the text could bring its own
    labelled = _HAZARD.sub(lambda m: m[0] if m["harmless"] else f"{m[0]}{label}{m.start()}x", text)
    spared = _spared(labelled, label)

    def defuse(hazard: re.Match[str]) -> str:
        if hazard["harmless"] or str(hazard.start()) in spared:
            return hazard[0]
        if hazard["definition"] is not None:
            return hazard[0] + "\\"
        return "&lt;" if hazard["tag"] else hazard[0] + _WORD_JOINER

    return _HAZARD.sub(defuse, text)


def _spared(labelled: str, label: str) -> set[str]:
    """The offsets of the hazards that lie in code or in a URL."""
    offset = rf"{label}(\d+)x"
    spared: set[str] = set()
    for block in _PARSER.parse(labelled):
        if block.type in ("fence", "code_block"):
            spared.update(re.findall(offset, block.content))
        elif block.children:
            spared.update(re.findall(offset, " ".join(_inline_code_and_urls(block.children))))
            # A tag that starts a line opens an HTML block, even in the middle of inline code.
            spared.difference_update(re.findall(rf"\n\s*<{offset}", block.content))
    return spared


def _inline_code_and_urls(tokens: list[Token]) -> Iterator[str]:
    # GitHub makes no link of a bare URL that stands within brackets.
    has_brackets = any(token.type == "text" and "[" in token.content for token in tokens)
    for token in tokens:
        target = str(token.attrGet("href") or token.attrGet("src"))
        if target.startswith(("http://", "https://")):
            yield target
        elif token.type == "code_inline":
            yield token.content
        elif token.type == "text" and not has_brackets:
            yield from _BARE_URL.findall(token.content)
