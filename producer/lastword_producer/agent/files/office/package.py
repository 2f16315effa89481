"""The zip of XML parts that both Office Open XML and OpenDocument files are.

Names are matched without their namespace, so strict Open XML reads like the usual kind.
"""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from functools import cache, cached_property
from typing import IO, NamedTuple, TypeAlias
from urllib.parse import unquote

from lxml import etree

from .output import Refused

Element: TypeAlias = etree._Element

MOST_PARTS = 10_000
UNPACKED_BYTES = 200_000_000
"""Of all the XML that is read. Pictures are never unpacked."""
TREE_BYTES = 16_000_000
"""Of the XML that is held at once, whose tree takes about ten times as much."""
_CHUNK_BYTES = 2**16

_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")


def is_encrypted(data: bytes) -> bool:
    """Whether this is the compound file in which Office wraps a package that has a password."""
    return data.startswith(_COMPOUND_FILE) and _ENCRYPTED_STREAM in data


@cache
def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def name_of(element: Element) -> str:
    return _local(str(element.tag))


def attribute(element: Element | None, name: str, default: str = "") -> str:
    """The value of the attribute with this name, in any namespace."""
    if element is not None:
        for key, value in element.items():
            if _local(key) == name:
                return value
    return default


def child(element: Element | None, *path: str) -> Element | None:
    """The first element at the end of a path of names."""
    for name in path:
        if element is None:
            break
        element = next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def children(element: Element | None, *names: str) -> Iterator[Element]:
    return iter(()) if element is None else element.iterchildren([f"{{*}}{n}" for n in names])


def descendants(element: Element | None, *names: str) -> Iterator[Element]:
    return iter(()) if element is None else element.iterdescendants([f"{{*}}{n}" for n in names])


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext())


def is_true(value: str | None) -> bool:
    return value in ("1", "true", "on")


class Package:
    def __init__(self, data: bytes) -> None:
        if is_encrypted(data):
            raise Refused("password")
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        if len(entries := self._zip.infolist()) > MOST_PARTS:
            raise Refused("too large")
        self._entries = {entry.filename.replace("\\", "/").lower(): entry for entry in entries}
        self._room = UNPACKED_BYTES

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._entries

    def names(self) -> list[str]:
        return [entry.filename.replace("\\", "/") for entry in self._entries.values()]

    def main_part(self) -> "Part":
        """The document, workbook or presentation of an Open XML file."""
        return Part(self, "").related("officeDocument")[0]

    def size_of(self, name: str) -> int:
        return self._entries[name.lower()].file_size

    def open(self, name: str) -> IO[bytes]:
        """The zip's own word for a size can be trusted, since no more than that is unpacked."""
        entry = self._entries[name.lower()]
        if entry.flag_bits & 1:
            raise Refused("password")
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused("damage")  # Neither standard allows the others, which unpack unbounded.
        self._room -= entry.file_size
        if self._room < 0:
            raise Refused("too large")
        return self._zip.open(entry)


class Relationship(NamedTuple):
    kind: str
    target: str
    """The name of a part, or an outside address."""


class Part:
    def __init__(self, package: Package, name: str) -> None:
        self.package, self.name = package, name

    def tree(self) -> Element:
        if self.package.size_of(self.name) > TREE_BYTES:
            raise Refused("too large")
        parser = _parser()
        with self.package.open(self.name) as source:
            while chunk := source.read(_CHUNK_BYTES):
                _feed(parser, chunk)
        _refuse_entities(root := parser.close())
        return root

    def stream(self, *names: str) -> Iterator[Element]:
        """The outermost elements with these names, in order. Those that are past are freed."""
        parser = _parser(*names)
        depth = held = 0
        with self.package.open(self.name) as source:
            while chunk := source.read(_CHUNK_BYTES):
                if (held := held + len(chunk)) > TREE_BYTES:
                    raise Refused("too large")
                _feed(parser, chunk)
                latest = None
                for event, element in parser.read_events():
                    depth += 1 if event == "start" else -1
                    if not depth:
                        if latest is None:
                            _refuse_entities(element)
                        yield (latest := element)
                if latest is not None:
                    _free_all_before(latest)
                    held = 0
        parser.close()

    def related(self, kind: str) -> list["Part"]:
        """The parts of a kind, such as "styles", to which this one refers."""
        names = (target for its_kind, target in self._relationships.values() if its_kind == kind)
        return [Part(self.package, name) for name in names if name in self.package]

    def address(self, element: Element | None) -> str:
        """What the element's `r:id` leads to."""
        found = self._relationships.get(attribute(element, "id"))
        return found.target if found else ""

    def follow(self, relationship: str) -> "Part | None":
        found = self._relationships.get(relationship)
        return Part(self.package, found.target) if found and found.target in self.package else None

    @cached_property
    def _relationships(self) -> dict[str, Relationship]:
        folder, file = posixpath.split(self.name)
        if (name := posixpath.join(folder, "_rels", f"{file}.rels")) not in self.package:
            return {}
        found = {}
        for entry in Part(self.package, name).stream("Relationship"):
            target = entry.get("Target", "")
            if entry.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
            kind = entry.get("Type", "").rpartition("/")[2]
            found[entry.get("Id", "")] = Relationship(kind, target)
        return found


def _parser(*names: str) -> etree.XMLPullParser:
    """One that reports where the elements with these names start and end."""
    return etree.XMLPullParser(
        ("start", "end") if names else ("pi",),
        tag=[f"{{*}}{name}" for name in names] or None,
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )


def _feed(parser: etree.XMLPullParser, chunk: bytes) -> None:
    try:
        parser.feed(chunk)
    except etree.XMLSyntaxError as error:
        if error.code == etree.ErrorTypes.ERR_NO_MEMORY:
            raise MemoryError from None
        if error.code == etree.ErrorTypes.ERR_RESOURCE_LIMIT:
            raise Refused("too large") from None
        raise


def _refuse_entities(element: Element) -> None:
    """No office program declares entities, and unexpanded ones would leave gaps in the text."""
    if (declarations := element.getroottree().docinfo.internalDTD) and declarations.entities():
        raise Refused("damage")


def _free_all_before(element: Element) -> None:
    while (parent := element.getparent()) is not None:
        while element.getprevious() is not None:
            del parent[0]
        element = parent
