"""DrawingML, in which docx, xlsx and pptx files alike hold pictures, charts and diagrams."""

from collections.abc import Iterator
from contextlib import suppress

from .equations import linear
from .output import PLAIN, Look, Output, Run, aside, joined, left_out, link
from .package import (
    Element,
    Part,
    attribute,
    child,
    children,
    descendants,
    is_true,
    name_of,
    text_of,
)
from .values import show_number


def paragraph_text(paragraph: Element, part: Part) -> str:
    return joined(_runs(paragraph, part))


def body_text(body: Element | None, part: Part) -> str:
    lines = (paragraph_text(paragraph, part) for paragraph in descendants(body, "p"))
    return "\n".join(filter(str.strip, lines))


def description_of(shape: Element) -> str:
    """The alternative text that its author gave it."""
    properties = next(descendants(shape, "docPr", "cNvPr"), None)
    return attribute(properties, "descr") or attribute(properties, "title")


def write_graphic(frame: Element, part: Part, output: Output) -> None:
    """Writes the charts and diagrams in a frame, and says what else it holds."""
    for graphic in descendants(frame, "chart", "relIds", "pic", "oleObj"):
        kind = name_of(graphic)
        if kind == "chart" and (chart := part.follow(attribute(graphic, "id"))):
            _write_chart(chart, output)
        elif kind == "relIds" and (diagram := part.follow(attribute(graphic, "dm"))):
            output.paragraph(aside("Diagram", body_text(diagram.tree(), diagram)))
        elif kind == "oleObj":
            output.paragraph(left_out("Embedded object"))
            break  # Its picture is only a preview.
        elif kind == "pic":
            output.paragraph(left_out("Picture", description_of(graphic) or description_of(frame)))


def _runs(paragraph: Element, part: Part) -> Iterator[Run]:
    for run in paragraph:
        kind = name_of(run)
        if kind in ("r", "fld"):
            properties = child(run, "rPr")
            baseline = float(attribute(properties, "baseline", "0").removesuffix("%"))
            is_struck = attribute(properties, "strike", "noStrike") != "noStrike"
            address = part.address(child(properties, "hlinkClick"))
            text = link(text_of(child(run, "t")), "" if address in part.package else address)
            yield text, Look(is_struck, is_raised=baseline > 0, is_lowered=baseline < 0)
        elif kind == "br":
            yield "\n", PLAIN
        elif kind == "m":
            yield linear(run), PLAIN


def _write_chart(part: Part, output: Output) -> None:
    """Writes the title, and a table of the values that the chart has saved."""
    space = part.tree()
    is_1904 = (epoch := child(space, "date1904")) is not None and is_true(epoch.get("val", "1"))
    chart = child(space, "chart")
    title = _title(chart, part)
    if not (all_series := list(descendants(chart, "ser"))):
        output.paragraph(left_out("Chart", title))
        return
    plots = list(children(child(chart, "plotArea"), "*"))
    kinds = [name_of(plot) for plot in plots if name_of(plot).endswith("Chart")]
    kind = " and ".join(dict.fromkeys(kind.removesuffix("Chart") for kind in kinds))
    output.paragraph(aside(f"Chart ({kind})", title) or f"[Chart ({kind})]")
    output.paragraph(aside("Axes", "; ".join(filter(None, (_title(p, part) for p in plots)))))

    # Series that follow one another with the same categories share a table.
    tables: list[tuple[dict[int, str], list[tuple[str, dict[int, str]]]]] = []
    for number, series in enumerate(all_series, 1):
        categories = _points(next(children(series, "cat", "xVal"), None), is_1904)
        source = next(children(series, "val", "yVal"), None)
        name = " ".join(map(text_of, descendants(child(series, "tx"), "v"))) or f"Series {number}"
        if not (values := _points(source, is_1904)):
            output.paragraph(aside(name, text_of(next(descendants(source, "f"), None))))
        elif tables and tables[-1][0] == categories:
            tables[-1][1].append((name, values))
        else:
            tables.append((categories, [(name, values)]))
    for categories, columns in tables:
        output.row(["", *(name for name, _ in columns)])
        for at in sorted({*categories, *(at for _, values in columns for at in values)}):
            output.row([categories.get(at, str(at + 1)), *(v.get(at, "") for _, v in columns)])
        output.end_table()


def _title(owner: Element | None, part: Part) -> str:
    title = child(owner, "title", "tx")
    return body_text(title, part) or " ".join(map(text_of, descendants(title, "v")))


def _points(source: Element | None, is_1904: bool) -> dict[int, str]:
    """A series' values or categories by their index. Levels of categories go outermost first."""
    code = text_of(next(descendants(source, "formatCode"), None))
    points: dict[int, str] = {}
    for point in descendants(source, "pt"):
        text, at = text_of(child(point, "v")), int(point.get("idx", 0))
        if name_of(next(point.iterancestors())).startswith("num"):
            with suppress(ValueError):  # It is an error, such as #N/A.
                text = show_number(text, point.get("formatCode") or code or "General", is_1904)
        points[at] = f"{text} / {points[at]}" if at in points else text
    return points
