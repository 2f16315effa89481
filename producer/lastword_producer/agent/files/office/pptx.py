"""PowerPoint decks since 2007, with their shows, their templates and those that hold macros."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator

from lxml import etree
from pptx.oxml.ns import qn
from pptx.package import Package as Deck
from pptx.shapes.autoshape import Shape
from pptx.shapes.base import BaseShape
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape
from pptx.slide import Slide

from . import drawing
from .lists import Counter, numeral
from .output import MERGED_ABOVE, MERGED_LEFT, Output, Refused, aside, comment, left_out
from .package import (
    TREE_BYTES,
    Element,
    Package,
    Part,
    attribute,
    child,
    children,
    descendants,
    is_true,
    name_of,
    text_of,
)

_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/")
_STRUCTURE = re.compile(r".*\.rels|\[content_types\]\.xml", re.I)
_ONLY_LOOKS = ("{*}custGeom", "{*}timing", "{*}extLst", "{*}transition")
_NUMERALS = {"alphaLc": "a", "alphaUc": "A", "romanLc": "i", "romanUc": "I"}


def read(data: bytes, output: Output) -> None:
    package = Package(data)
    main = package.main_part()
    deck = Deck.open(_text_parts(package, main)).main_document_part.presentation
    authors = {
        attribute(author, "id"): attribute(author, "name")
        for part in main.related("commentAuthors") + main.related("authors")
        for author in part.tree()
    }
    # `deck.slides` would rename the parts, by whose names their charts and comments are found.
    for number, entry in enumerate(children(child(deck.element, "sldIdLst"), "sldId"), 1):
        slide = deck.part.related_slide(entry.get(qn("r:id")))
        part = Part(package, slide.part.partname.membername)
        is_hidden = not is_true(slide.element.get("show", "1"))
        output.label(f"## Slide {number}{' (hidden)' if is_hidden else ''}")
        _write_slide(slide, part, output)
        for text in _comments(part, authors):
            output.paragraph(text)


def _text_parts(package: Package, main: Part) -> io.BytesIO:
    """A copy for python-pptx, which unpacks all that it is given and knows no strict Open XML."""
    slides = main.related("slide")
    notes = [part for slide in slides for part in slide.related("notesSlide")]
    structure = [Part(package, name) for name in package.names() if _STRUCTURE.fullmatch(name)]
    copy, room = io.BytesIO(), TREE_BYTES
    with zipfile.ZipFile(copy, "w") as archive:
        for part in {part.name: part for part in [*structure, main, *slides, *notes]}.values():
            tree = part.tree()
            etree.strip_elements(tree, *_ONLY_LOOKS)
            _choose_first_alternatives(tree)
            xml = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", etree.tostring(tree))
            if (room := room - len(xml)) < 0:
                raise Refused("too large")
            archive.writestr(part.name, xml)
    return copy


def _choose_first_alternatives(tree: Element) -> None:
    """A shape with an equation is saved twice, and python-pptx would skip both."""
    for alternatives in list(descendants(tree, "AlternateContent")):
        for shape in list(children(child(alternatives, "Choice"), "*")):
            alternatives.addprevious(shape)
        alternatives.clear()


def _write_slide(slide: Slide, part: Part, output: Output) -> None:
    shapes = list(_ungrouped(slide.shapes))
    for shape in sorted(shapes, key=lambda shape: not _is_title(shape)):
        if is_true(attribute(next(descendants(shape.element, "cNvPr"), None), "hidden")):
            _write_shape(shape, part, hidden := output.inner())
            output.paragraph(aside("Hidden", hidden.text()))
        else:
            _write_shape(shape, part, output)
    if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) is not None:
        notes_part = part.related("notesSlide")[0]
        output.paragraph(aside("Speaker notes", drawing.body_text(notes.element, notes_part)))


def _ungrouped(shapes: Iterable[BaseShape]) -> Iterator[BaseShape]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _ungrouped(shape.shapes)
        else:
            yield shape


def _is_title(shape: BaseShape) -> bool:
    return attribute(next(descendants(shape.element, "ph"), None), "type") in ("title", "ctrTitle")


def _write_shape(shape: BaseShape, part: Part, output: Output) -> None:
    element = shape.element
    if _is_title(shape):
        output.heading(drawing.body_text(element, part), 3)
    elif isinstance(shape, Shape):
        _write_text(child(element, "txBody"), part, output)
    elif isinstance(shape, GraphicFrame) and shape.has_table:
        _write_table(element, part, output)
    elif name_of(element) == "pic":
        is_recording = next(descendants(element, "videoFile", "audioFile"), None) is not None
        kind = "Recording" if is_recording else "Picture"
        output.paragraph(left_out(kind, drawing.description_of(element)))
    else:
        drawing.write_graphic(element, part, output)


def _write_text(body: Element | None, part: Part, output: Output) -> None:
    """Several paragraphs in one shape are written as a list, to show that they belong together."""
    paragraphs = [(p, drawing.paragraph_text(p, part)) for p in children(body, "p")]
    paragraphs = [(paragraph, text) for paragraph, text in paragraphs if text.strip()]
    counter = Counter()
    for paragraph, text in paragraphs:
        depth = int(attribute(child(paragraph, "pPr"), "lvl", "0"))
        numbering = child(paragraph, "pPr", "buAutoNum")
        start = int(attribute(numbering, "startAt", "1"))
        counter.advance(depth, start)
        if numbering is not None:
            style = _NUMERALS.get(attribute(numbering, "type")[:7], "1")
            output.item(f"{numeral(counter.at(depth, start), style)}.", text, depth)
            continue
        counter.restart(depth)
        if len(paragraphs) > 1:
            output.item("-", text, depth)
        else:
            output.paragraph(text)


def _write_table(frame: Element, part: Part, output: Output) -> None:
    for row in descendants(frame, "tr"):
        output.row(_cell_text(cell, part) for cell in children(row, "tc"))
    output.end_table()


def _cell_text(cell: Element, part: Part) -> str:
    if is_true(cell.get("hMerge")):
        return MERGED_LEFT
    return MERGED_ABOVE if is_true(cell.get("vMerge")) else drawing.body_text(cell, part)


def _comments(slide: Part, authors: dict[str, str]) -> Iterator[str]:
    for part in slide.related("comments"):
        for thread in part.stream("cm"):
            for entry in (thread, *descendants(thread, "reply")):
                body = drawing.body_text(child(entry, "txBody"), part)
                text = body or text_of(child(entry, "text"))
                yield comment(authors.get(attribute(entry, "authorId"), ""), text)
