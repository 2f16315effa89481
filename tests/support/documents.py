"""Files as people send them."""

import io
import zipfile

from PIL import Image
from pypdf import PdfWriter

from lastword_shared.platform.inbound import RemoteFile

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
SCAN = "q 612 0 0 792 0 0 cm /I Do Q\n"
OGG = b"OggS\0\x02\0\0 a voice"


def remote(data, name="file", mime=None, is_voice=False):
    async def fetch(max_bytes):
        return data

    return RemoteFile(name, mime, len(data), fetch, is_voice)


def pdf(*pages):
    """It is all ASCII, and has one line on each page."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 612 792]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for n, text in enumerate(pages):
        content = f"BT /F 12 Tf 72 720 Td ({text}) Tj ET"
        objects += [
            f"<</Type/Page/Parent 2 0 R/Resources<</Font<</F 3 0 R>>>>/Contents {5 + 2 * n} 0 R>>",
            f"<</Length {len(content)}>>\nstream\n{content}\nendstream",
        ]
    return pdf_of(objects)


def drawn(*pages, annotations=(), form="", font=""):
    """Each page has its own commands, and may draw the picture /I, or /X, which holds that picture
    at a tenth of its size. The first page has the annotations, which are objects 100 and on."""
    kids = " ".join(f"{6 + 2 * n} 0 R" for n in range(len(pages)))
    listed = " ".join(f"{100 + n} 0 R" for n in range(len(annotations)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R{form and f'/AcroForm<<{form}/Fields[{listed}]>>'}>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}/MediaBox[0 0 612 792]>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>",
        stream("!~", "/Subtype/Image/Width 2/Height 1/ColorSpace/DeviceGray/BitsPerComponent 8"),
        stream(".1 0 0 .1 0 0 cm /I Do", "/Subtype/Form/BBox[0 0 1 1]"),
    ]
    for n, content in enumerate(pages):
        own = f"/Contents {7 + 2 * n} 0 R/Annots[{'' if n else listed}]"
        resources = "/Resources<</Font<</F 3 0 R>>/XObject<</I 4 0 R/X 5 0 R>>>>"
        objects += [f"<</Type/Page/Parent 2 0 R{resources}{own}>>", stream(content)]
    return pdf_of([*objects, *["null"] * (99 - len(objects)), *annotations])


def printed(text, x=72, y=720):
    return f"BT /F 12 Tf {x} {y} Td ({text}) Tj ET\n"


def stream(content, head=""):
    return f"<<{head}/Length {len(content)}>>\nstream\n{content}\nendstream"


def pdf_of(objects):
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n"
    return (body + table + trailer).encode("ascii")


def encrypted(data, password):
    writer, output = PdfWriter(clone_from=io.BytesIO(data)), io.BytesIO()
    writer.encrypt(password, "the owner's", algorithm="AES-128")
    writer.write(output)
    return output.getvalue()


def saved(image, kind, **options):
    image.save(output := io.BytesIO(), kind, **options)
    return output.getvalue()


def photo(size=(64, 48), orientation=6):
    """As a phone saves it, with its place. The stored picture's top left quarter is red."""
    image, exif = Image.new("RGB", size, "blue"), Image.Exif()
    image.paste("red", (0, 0, size[0] // 2, size[1] // 2))
    exif[0x112] = orientation
    exif.get_ifd(0x8825).update({1: "N", 2: (59.0, 54.0, 27.0)})
    return saved(image, "JPEG", exif=exif)


def mp4(brand, *tracks):
    def box(kind, content):
        return (8 + len(content)).to_bytes(4) + kind + content

    handlers = (box(b"hdlr", bytes(8) + track + bytes(13)) for track in tracks)
    movie = b"".join(box(b"trak", box(b"mdia", handler)) for handler in handlers)
    return (
        box(b"ftyp", brand + bytes(4) + b"isom") + box(b"mdat", bytes(9000)) + box(b"moov", movie)
    )


def ole(*streams):
    """The header and the directory of an OLE file."""
    entries = (name.encode("utf-16-le").ljust(128, b"\0") for name in ("Root Entry", *streams))
    return b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1".ljust(1024, b"\0") + b"".join(entries)


def archive(*names, mimetype=""):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as zipped:
        if mimetype:
            zipped.writestr("mimetype", mimetype)
        for name in names:
            zipped.writestr(name, "<xml/>")
    return output.getvalue()
