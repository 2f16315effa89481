"""A file's name and type, made fit for a header or a data URL. A model may have chosen them."""

import re

from lastword_shared.protocol.messages import File

# A container's type would have a mail program read the bytes as further headers and parts.
_MIME = re.compile(r"(?!multipart/|message/)[a-z]{1,20}/[a-z0-9.+-]{1,100}")


def safe_name(file: File) -> str:
    return re.sub(r"[^\w .()+-]", "_", file.name).strip(". ")[-100:] or "file"


def form_name(file: File) -> str:
    """For a multipart form that is sent unquoted: only what would break its header is replaced."""
    return re.sub(r'[\x00-\x1f\x7f"\\/]', "_", file.name) or "file"


def safe_mime(file: File) -> str:
    mime = file.mime.partition(";")[0].strip().lower()
    return mime if _MIME.fullmatch(mime) else "application/octet-stream"
