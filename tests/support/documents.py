"""Files as people send them."""

import io
import zipfile

from pypdf import PdfWriter

from lastword_shared.platform.inbound import RemoteFile

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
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


def archive(*names):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as zipped:
        for name in names:
            zipped.writestr(name, "<xml/>")
    return output.getvalue()
