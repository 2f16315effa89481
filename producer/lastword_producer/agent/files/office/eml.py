"""Mails, with those of their attachments that are text, mails or office documents."""

import codecs
from email import message_from_bytes
from email.errors import CloseBoundaryNotFoundDefect
from email.message import MIMEPart
from email.policy import EmailPolicy
from itertools import count

import webencodings

from . import KINDS, read_document
from .html import mail_page, write_html
from .output import Output, Refused

HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
MOST_PARTS = 1000
MOST_READ = 10
"""So many attachments are read. The rest are only named."""
CUT_SHORT = "[This mail was cut short, so its end is missing.]"
UNDECODED = "[Some bytes of this mail are not in the charset that it declares, and are shown as �.]"
_LONGEST_HEADER = 20_000
_ROOM_FOR_NAMES = 5000
"""An attachment leaves this much of the limit, so that those after it can still be named."""
_CAUSES = {"password": "has a password", "damage": "is damaged", "empty": "has no text"}


class _Policy(EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> str:
        """Leaves a header as text. The usual policy parses it anew, and slowly, at every look."""
        return "".join(value[:4000].splitlines()).strip()


def read_eml(data: bytes, output: Output) -> None:
    parts = count(1)

    def new_part(policy: EmailPolicy) -> MIMEPart:
        if next(parts) > MOST_PARTS:
            raise Refused("too large")
        return MIMEPart(policy)

    source = data.removeprefix(codecs.BOM_UTF8).lstrip()
    mail = message_from_bytes(source, policy=_Policy(message_factory=new_part))  # type: ignore[call-overload]
    if not any(name in mail for name in HEADERS):
        raise Refused("damage")
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in mail.defects):
        output.note(CUT_SHORT)
    _write_mail(mail, output, count())


def _write_mail(mail: MIMEPart, output: Output, read: "count[int]") -> None:
    raw = {name.title(): value for name, value in mail.raw_items()}
    output.paragraph("\n".join(f"{name}: {_header(raw[name])}" for name in HEADERS if name in raw))
    for part in _write_body(mail, output):
        name, kind = _header(part.get_filename() or ""), part.get_content_type()
        title = f"Attachment: {name} ({kind})" if name else f"Attachment: {kind}"
        try:
            text = _attachment(part, name, Output(output.room - _ROOM_FOR_NAMES), read)
            end = f"]\n\n{text}\n\n[End of the attachment]" if text else ", left out]"
        except Refused as refusal:
            end = f", left out because it {_CAUSES.get(refusal.cause, f'is {refusal.cause}')}]"
        output.paragraph(f"[{title}{end}")


def _write_body(part: MIMEPart, output: Output) -> list[MIMEPart]:
    """Writes what a mail program would show, and returns the parts that it would list."""
    kind = part.get_content_type()
    is_smime = kind.endswith("pkcs7-mime") and part.get_param("smime-type") != "signed-data"
    if is_smime or kind == "multipart/encrypted":
        raise Refused("password")
    if kind == "multipart/alternative" and part.is_multipart():
        return _write_alternative(part, output)
    if kind.startswith("multipart/") and part.is_multipart():
        return [file for inner in part.iter_parts() for file in _write_body(inner, output)]
    is_file = part.get_content_disposition() == "attachment" or part.get_filename()
    if is_file or not kind.startswith(("text/plain", "text/html", "multipart/")):
        return [part]
    _write_text(part, output)
    return []


def _write_alternative(part: MIMEPart, output: Output) -> list[MIMEPart]:
    """Takes the plain text, unless the HTML says twice as much: then it only points there."""
    chosen, files = "", []
    for inner in part.iter_parts():
        try:
            files += _write_body(inner, version := Output(output.room))
        except Refused:
            if not chosen:
                raise
        else:
            chosen = text if len(text := version.text()) > 2 * len(chosen) else chosen
    output.paragraph(chosen)
    return files


def _write_text(part: MIMEPart, output: Output) -> None:
    # Mail programs name charsets as browsers do: gb2312 means GBK, and latin1 Windows-1252.
    label = part.get_content_charset("utf-8").replace("us-ascii", "utf-8")
    text, _ = webencodings.decode(_content(part), webencodings.lookup(label) or webencodings.UTF8)
    if "\ufffd" in text:
        output.note(UNDECODED)
    if part.get_content_type() == "text/html":
        write_html(mail_page(text), output)
    else:
        output.paragraph(text)


def _attachment(part: MIMEPart, name: str, output: Output, read: "count[int]") -> str:
    """Its text, which is empty if it is of a kind that is not read, or one too many."""
    suffix = name.lower().rpartition(".")[2]
    is_mail = part.get_content_type() in ("message/rfc822", "message/global")
    is_text = part.get_content_maintype() == "text" or suffix in ("csv", "txt")
    is_document = suffix in KINDS and suffix != "eml"
    if not (is_mail or is_text or is_document) or next(read) >= MOST_READ:
        return ""
    if is_mail:
        _write_mail(next(part.iter_parts()), output, read)
    elif is_document:
        return read_document(_content(part), suffix, output.room)
    else:
        _write_text(part, output)
    return output.text()


def _header(raw: str) -> str:
    """Decoded as plain text, so that an address which breaks the rules stays as it was written."""
    text = " ".join(EmailPolicy().header_fetch_parse("Subject", raw[:_LONGEST_HEADER]).split())
    return text if len(raw) <= _LONGEST_HEADER else f"{text} [The rest is left out]"


def _content(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""
