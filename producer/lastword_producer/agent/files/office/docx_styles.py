"""What a Word document's styles and numbering make of a paragraph or a run."""

import re
from collections import defaultdict
from typing import NamedTuple

from .lists import LEVELS, Counter, numeral
from .output import Look
from .package import Element, Part, attribute, child, children, is_true, name_of
from .symbols import is_symbol_font

Properties = dict[str, str]

_NUMERALS = {
    "decimalZero": "01",
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
}
_WANTED = {"strike", "dstrike", "vanish", "vertAlign", "outlineLvl", "numId", "ilvl"}
_LONGEST_INHERITANCE = 20


def value(element: Element | None, *path: str) -> str:
    return attribute(child(element, *path), "val")


def look_of(properties: Properties) -> Look:
    return Look(
        is_struck=is_true(properties.get("strike")) or is_true(properties.get("dstrike")),
        is_hidden=is_true(properties.get("vanish")),
        is_raised=properties.get("vertAlign") == "superscript",
        is_lowered=properties.get("vertAlign") == "subscript",
    )


class Styles:
    def __init__(self, document: Part) -> None:
        self._styles: dict[str, Properties] = {}
        self._parents: dict[str, str] = {}
        for part in document.related("styles"):
            for style in part.stream("style"):
                key = attribute(style, "styleId")
                self._styles[key] = _own(child(style, "pPr")) | _own(child(style, "rPr"))
                self._parents[key] = value(style, "basedOn")
                if heading := re.fullmatch(r"heading (\d)|title", value(style, "name").lower()):
                    self._styles[key]["outlineLvl"] = str(int(heading[1] or 1) - 1)

    def resolve(self, element: Element | None) -> Properties:
        """What a `pPr` or an `rPr` says, over what its style and that style's parents say."""
        found = _own(element)
        key = found.get("style", "")
        for _ in range(_LONGEST_INHERITANCE):
            if key not in self._styles:
                break
            found, key = self._styles[key] | found, self._parents[key]
        return found


def _own(element: Element | None) -> Properties:
    found = {}
    for entry in () if element is None else element:
        if (name := name_of(entry)) in _WANTED:
            found[name] = attribute(entry, "val", "1")
        elif name in ("pStyle", "rStyle"):
            found["style"] = attribute(entry, "val")
        elif name == "numPr":
            found |= _own(entry)
        elif name == "rFonts" and is_symbol_font(font := attribute(entry, "ascii")):
            found["symbols"] = font
    return found


class _Level(NamedTuple):
    start: int = 1
    kind: str = "bullet"
    template: str = ""
    style: str = ""
    is_legal: bool = False
    """Whether the levels above it are shown in Arabic numerals."""


class _List(NamedTuple):
    definition: str
    """Lists with the same definition count on from one another, unless one says to restart."""
    levels: dict[int, _Level]
    restarts: set[int]


class Numbering:
    def __init__(self, document: Part) -> None:
        self._lists: dict[str, _List] = {}
        self._counters: defaultdict[str, Counter] = defaultdict(Counter)
        definitions: dict[str, tuple[str, dict[int, _Level]]] = {}
        by_style: dict[str, dict[int, _Level]] = {}
        for part in document.related("numbering"):
            for element in part.stream("abstractNum", "num"):
                if name_of(element) == "abstractNum":
                    key = attribute(element, "abstractNumId")
                    style = value(element, "styleLink") or value(element, "numStyleLink")
                    levels = by_style.setdefault(style, {}) if style else {}
                    levels |= _levels(element)
                    definitions[key] = style or key, levels
                elif definition := definitions.get(value(element, "abstractNumId")):
                    self._lists[attribute(element, "numId")] = _list(element, *definition)

    def count(self, paragraph: Properties) -> tuple[str, int] | None:
        """Counts the paragraph if it is an item, and returns its marker and its depth."""
        if not (found := self._lists.get(paragraph.get("numId", ""))):
            return None
        by_style = (
            at for at, level in found.levels.items() if level.style == paragraph.get("style")
        )
        depth = min(int(paragraph.get("ilvl") or next(by_style, 0)), LEVELS - 1)
        level, counter = found.levels.get(depth, _Level()), self._counters[found.definition]
        if depth in found.restarts:
            found.restarts.remove(depth)
            counter.restart(depth)
        counter.advance(depth, level.start)

        def number(place: re.Match[str]) -> str:
            shown = found.levels.get(at := int(place[1]) - 1, _Level())
            style = "1" if level.is_legal else _NUMERALS.get(shown.kind, "1")
            return "" if shown.kind == "none" else numeral(counter.at(at, shown.start), style)

        return "-" if level.kind == "bullet" else re.sub(r"%(\d)", number, level.template), depth


def _levels(owner: Element) -> dict[int, _Level]:
    return {
        int(attribute(level, "ilvl", "0")): _Level(
            int(value(level, "start") or 0),
            value(level, "numFmt"),
            value(level, "lvlText"),
            value(level, "pStyle"),
            (legal := child(level, "isLgl")) is not None and is_true(attribute(legal, "val", "1")),
        )
        for level in children(owner, "lvl")
    }


def _list(element: Element, definition: str, shared: dict[int, _Level]) -> _List:
    levels, restarts = dict(shared), set()
    for override in children(element, "lvlOverride"):
        levels |= _levels(override)
        if start := value(override, "startOverride"):
            depth = int(attribute(override, "ilvl", "0"))
            levels[depth] = levels.get(depth, _Level())._replace(start=int(start))
            restarts.add(depth)
    return _List(definition, levels, restarts)
