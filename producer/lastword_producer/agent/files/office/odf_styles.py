"""What an OpenDocument file's styles make of a text, a list or a sheet."""

from collections import defaultdict
from typing import NamedTuple

from .lists import LEVELS, Counter, numeral
from .output import Look
from .package import Element, attribute, child, name_of
from .symbols import is_symbol_font

DEFINITIONS = ("style", "list-style", "outline-style")
OUTLINE = ""
"""The name of the list style by which headings are numbered."""
_LONGEST_INHERITANCE = 20
_WANTED = ("text-line-through-style", "text-position", "display", "font-name")


class _Level(NamedTuple):
    numerals: str | None = None
    """The first numeral of its style. It is None for a bullet, and empty for no marker at all."""
    start: int = 1
    prefix: str = ""
    suffix: str = ""
    levels_shown: int = 1


class Styles:
    def __init__(self) -> None:
        self._styles: dict[tuple[str, str], dict[str, str]] = {}
        self._lists: defaultdict[str, dict[int, _Level]] = defaultdict(dict)

    def define(self, element: Element) -> None:
        """Takes in one of the `DEFINITIONS`."""
        kind, name = name_of(element), attribute(element, "name")
        if kind != "style":
            levels = {int(attribute(entry, "level", "1")) - 1: _level(entry) for entry in element}
            self._lists[name if kind == "list-style" else OUTLINE] = levels
            return
        family = attribute(element, "family")
        settings = child(element, "table-properties" if family == "table" else "text-properties")
        found = {key: text for key in _WANTED if (text := attribute(settings, key))}
        if (own_list := attribute(element, "list-style-name", "?")) != "?":
            found["list"] = own_list
        self._styles[family, name] = found | {"parent": attribute(element, "parent-style-name")}

    def resolve(self, family: str, element: Element) -> dict[str, str]:
        """What the element's style says, over what that style's parents say."""
        name, found = attribute(element, "style-name"), dict[str, str]()
        for _ in range(_LONGEST_INHERITANCE):
            if not (style := self._styles.get((family, name))):
                break
            found, name = style | found, style["parent"]
        return found

    def count(self, style: str, counter: Counter, depth: int, start: str = "") -> str:
        """Counts an item of a list, and returns its marker."""
        levels, depth = self._lists[style], min(depth, LEVELS - 1)
        level = levels.get(depth, _Level())
        if start:
            counter.restart(depth)
        counter.advance(depth, int(start or level.start))
        if level.numerals is None:
            return "-"
        shown = range(max(depth + 1 - level.levels_shown, 0), depth + 1)
        numbers = (
            numeral(counter.at(at, levels[at].start), numerals)
            for at in shown
            if at in levels and (numerals := levels[at].numerals)
        )
        return f"{level.prefix}{'.'.join(numbers)}{level.suffix}".strip()


def look_of(properties: dict[str, str]) -> Look:
    position = properties.get("text-position", "0").split()[0].removesuffix("%")
    height = {"super": 1, "sub": -1}.get(position) or float(position)
    return Look(
        is_struck=properties.get("text-line-through-style", "none") != "none",
        is_hidden=properties.get("display") == "none",
        is_raised=height > 0,
        is_lowered=height < 0,
    )


def symbol_font(properties: dict[str, str]) -> str:
    font = properties.get("font-name", "").rstrip("0123456789")
    return font if is_symbol_font(font) else ""


def _level(entry: Element) -> _Level:
    if name_of(entry) not in ("list-level-style-number", "outline-level-style"):
        return _Level()
    return _Level(
        attribute(entry, "num-format").partition(",")[0],
        int(attribute(entry, "start-value", "1")),
        attribute(entry, "num-prefix"),
        attribute(entry, "num-suffix"),
        int(attribute(entry, "display-levels", "1")),
    )
