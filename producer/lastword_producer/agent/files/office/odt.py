"""OpenDocument texts, and their templates."""

from .odf import BLOCKS, Text, open_package
from .odf_styles import DEFINITIONS
from .output import Output, aside
from .package import Part, attribute, name_of

_MARGINS = [f"{edge}{page}" for edge in ("header", "footer") for page in ("", "-left", "-first")]


def read(data: bytes, output: Output) -> None:
    package = open_package(data)
    text = Text(package, output)
    margins: dict[str, list[str]] = {"header": [], "footer": []}
    if "styles.xml" in package:
        for element in Part(package, "styles.xml").stream(*DEFINITIONS, *_MARGINS):
            if (kind := name_of(element)) in DEFINITIONS:
                text.styles.define(element)
            elif attribute(element, "display") != "false":
                margins[kind.partition("-")[0]].append(text.text_in(element))
    for header in dict.fromkeys(margins["header"]):
        output.paragraph(aside("Page header", header))
    text.write(Part(package, "content.xml").stream(*DEFINITIONS, *BLOCKS), output)
    for footer in dict.fromkeys(margins["footer"]):
        output.paragraph(aside("Page footer", footer))
