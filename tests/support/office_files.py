"""Office documents for tests and benchmarks, written as their standards and programs write them."""

import io
import zipfile

import pytest
import xlsxwriter
import xlwt

from lastword_producer.agent.files.office import Refused, read_document

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_WORD = (
    'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" '
    'xmlns:m="http://schemas.openxmlformats.org/officeDocument/2006/math" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" '
    'xmlns:wp="http://schemas.openxmlformats.org/drawingml/2006/wordprocessingDrawing" '
    'xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main" '
    f'xmlns:r="{RELATIONSHIPS}"'
)
_ODF = " ".join(
    [
        *(
            f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
            for name in ("office", "text", "table", "style", "manifest")
        ),
        'xmlns:draw="urn:oasis:names:tc:opendocument:xmlns:drawing:1.0"',
        'xmlns:svg="urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0"',
        'xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"',
        'xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:xlink="http://www.w3.org/1999/xlink"',
    ]
)
_WORD_ROOTS = {"header": "hdr", "footer": "ftr"}


def read(data, kind, most_characters=500_000):
    return read_document(data, kind, most_characters)


def refusal(data, kind, most_characters=500_000):
    with pytest.raises(Refused) as refused:
        read(data, kind, most_characters)
    return refused.value.cause


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def parts_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(data, *replacements):
    """The package with each (old, new) replaced in all of its parts."""
    parts = parts_of(data)
    for old, new in replacements:
        assert any(old.encode() in part for part in parts.values()), old
        parts = {name: part.replace(old.encode(), new.encode()) for name, part in parts.items()}
    return zipped(parts)


def as_strict(data):
    """The package with the namespaces of ISO 29500 Strict."""
    parts = parts_of(data)
    for family in (
        "officeDocument",
        "drawingml",
        "spreadsheetml",
        "wordprocessingml",
        "presentationml",
    ):
        old = f"http://schemas.openxmlformats.org/{family}/2006/".encode()
        new = f"http://purl.oclc.org/ooxml/{family}/".encode()
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    return zipped(parts)


def relationships(targets):
    """Each kind has one target, and is also its id."""
    entries = "".join(
        f'<Relationship Id="{kind}" Type="{RELATIONSHIPS}/{kind}" Target="{target}"'
        + (' TargetMode="External"/>' if "://" in target else "/>")
        for kind, target in targets.items()
    )
    namespace = "http://schemas.openxmlformats.org/package/2006/relationships"
    return f'<Relationships xmlns="{namespace}">{entries}</Relationships>'


def docx(body, **others):
    """`others` are the contents of further parts, such as `styles` and `footnotes`."""
    parts = {}
    for kind, content in others.items():
        root = _WORD_ROOTS.get(kind, kind)
        parts[f"word/{kind}.xml"] = f"<w:{root} {_WORD}>{content}</w:{root}>"
    targets = {kind: f"{kind}.xml" for kind in others} | {"hyperlink": "https://example.org/terms"}
    main = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    types = (
        '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        '<Default Extension="xml" ContentType="application/xml"/><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/word/document.xml" ContentType="{main}"/></Types>'
    )
    return zipped(
        {
            "[Content_Types].xml": types,
            "_rels/.rels": relationships({"officeDocument": "word/document.xml"}),
            "word/_rels/document.xml.rels": relationships(targets),
            "word/document.xml": f"<w:document {_WORD}><w:body>{body}</w:body></w:document>",
            **parts,
        }
    )


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    """`content` is XML, or else the text of one run."""
    runs = content if content.startswith("<") else run(content)
    return f"<w:p><w:pPr>{properties}</w:pPr>{runs}</w:p>"


def opendocument(kind, body, styles="", master="", manifest=""):
    """`kind` is "text" or "spreadsheet"."""
    mime = f"application/vnd.oasis.opendocument.{kind}"
    entries = "".join(
        f'<manifest:file-entry manifest:full-path="{name}" manifest:media-type="{its_type}">'
        f"{manifest}</manifest:file-entry>"
        for name, its_type in {
            "/": mime,
            "content.xml": "text/xml",
            "styles.xml": "text/xml",
        }.items()
    )
    return zipped(
        {
            "mimetype": mime,
            "META-INF/manifest.xml": f"<manifest:manifest {_ODF}>{entries}</manifest:manifest>",
            "styles.xml": f"<office:document-styles {_ODF}><office:master-styles>"
            f'<style:master-page style:name="Standard">{master}</style:master-page>'
            "</office:master-styles></office:document-styles>",
            "content.xml": f"<office:document-content {_ODF}>"
            f"<office:automatic-styles>{styles}</office:automatic-styles><office:body>"
            f"<office:{kind}>{body}</office:{kind}></office:body></office:document-content>",
        }
    )


def odt(body, **others):
    return opendocument("text", body, **others)


def ods(*rows, columns="<table:table-column/>", **others):
    """Each row is XML, either whole or only its cells."""
    whole = (
        r if r.startswith("<table:table-row") else f"<table:table-row>{r}</table:table-row>"
        for r in rows
    )
    table = f'<table:table table:name="Data" table:style-name="ta1">{columns}'
    return opendocument("spreadsheet", f"{table}{''.join(whole)}</table:table>", **others)


def ods_cell(shown, kind="string", attributes="", inside=""):
    return (
        f'<table:table-cell office:value-type="{kind}" {attributes}>{inside}'
        f"<text:p>{shown}</text:p></table:table-cell>"
    )


def xlsx(fill, **options):
    """`fill` is given XlsxWriter's workbook and its first sheet."""
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, options) as book:
        fill(book, book.add_worksheet("Data"))
    return data.getvalue()


def xls(fill):
    """`fill` is given xlwt's workbook and its first sheet."""
    book = xlwt.Workbook()
    fill(book, book.add_sheet("Data"))
    return saved(book)


def saved(document):
    document.save(data := io.BytesIO())
    return data.getvalue()
