"""Mails, with those of their attachments that are text, mails or office documents."""

import codecs
from email import message_from_bytes
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage, MIMEPart
from email.policy import EmailPolicy, Policy
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import webencodings

from . import KINDS, read_document
from .html import write_html
from .output import Output, Refused

HEADERS = ("From", "To", "Cc", "Bcc", "Reply-To", "Date", "Subject")
MOST_PARTS = 1000
MOST_READ = 10
"""So many attachments are read. The rest are only named."""
LONGEST_HEADER = 20_000
CUT_SHORT = "[This mail was cut short, so its end is missing.]"
UNDECODED = "[Some bytes of this mail are not in the charset that it declares, and are shown as �.]"
_LONGEST_MIME_HEADER = 4000
_ROOM_FOR_NAMES = 5000
"""An attachment leaves this much of the limit, so that those after it can still be named."""
_CAUSES = {
    "password": "it has a password",
    "damage": "it is damaged",
    "empty": "it has no text",
    "too long": "it is too long",
    "too large": "it is too large",
}


class _Policy(EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> str:
        """Leaves a header as text. The usual policy parses it anew, and slowly, at every look."""
        return "".join(value[:_LONGEST_MIME_HEADER].splitlines()).strip()


def read(data: bytes, output: Output) -> None:
    parts = count(1)

    def new_part(policy: "Policy[Any]") -> EmailMessage:
        if next(parts) > MOST_PARTS:
            raise Refused("too large")
        return EmailMessage(policy)

    source = data.removeprefix(codecs.BOM_UTF8).lstrip()
    mail = message_from_bytes(source, policy=_Policy(message_factory=new_part))
    assert isinstance(mail, EmailMessage)
    if not any(name in mail for name in HEADERS):
        raise Refused("damage")
    if any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in mail.defects):
        output.note(CUT_SHORT)
    _Reader(output).write_mail(mail, output)


class _Reader:
    def __init__(self, output: Output) -> None:
        self._output = output
        self._read = 0

    def write_mail(self, mail: MIMEPart, output: Output) -> None:
        raw = {name.lower(): value for name, value in mail.raw_items()}
        lines = (f"{name}: {_header(raw[name.lower()])}" for name in HEADERS if name.lower() in raw)
        output.paragraph("\n".join(lines))
        for attachment in self._write_body(mail, output):
            self._write_attachment(attachment, output)

    def _write_body(self, part: MIMEPart, output: Output) -> list[MIMEPart]:
        """Writes what a mail program would show, and returns the parts that it would list."""
        kind = part.get_content_type()
        if _is_encrypted(part):
            raise Refused("password")
        if kind == "multipart/alternative" and part.is_multipart():
            return self._write_alternative(part, output)
        if part.get_content_maintype() == "multipart" and part.is_multipart():
            return [file for inner in part.iter_parts() for file in self._write_body(inner, output)]
        is_file = part.get_content_disposition() == "attachment" or part.get_filename()
        if is_file or not kind.startswith(("text/plain", "text/html", "multipart/")):
            return [part]
        self._write_text(part, output)
        return []

    def _write_alternative(self, part: MIMEPart, output: Output) -> list[MIMEPart]:
        """Takes the plain text, unless the HTML says twice as much: then it only points there."""
        chosen, files = "", []
        for inner in part.iter_parts():
            version = Output(output.room)
            try:
                files += self._write_body(inner, version)
                text = version.text()
            except Refused:
                if not chosen:
                    raise
            else:
                chosen = text if len(text) > 2 * len(chosen) else chosen
        output.paragraph(chosen)
        return files

    def _write_text(self, part: MIMEPart, output: Output) -> None:
        # Mail programs name charsets as browsers do: gb2312 means GBK, and latin1 Windows-1252.
        label = part.get_content_charset("utf-8")
        encoding = webencodings.lookup("utf-8" if label == "us-ascii" else label)
        text, _ = webencodings.decode(_content(part), encoding or webencodings.UTF8)
        if "\ufffd" in text:
            self._output.note(UNDECODED)
        if part.get_content_type() == "text/html":
            write_html(text, output)
        else:
            output.paragraph(text)

    def _write_attachment(self, part: MIMEPart, output: Output) -> None:
        name, kind = _header(part.get_filename() or ""), part.get_content_type()
        title = f"Attachment: {name} ({kind})" if name else f"Attachment: {kind}"
        try:
            text = self._text_of(part, name, output.room - _ROOM_FOR_NAMES)
        except Refused as refusal:
            output.paragraph(f"[{title}, left out because {_CAUSES[refusal.cause]}]")
            return
        if text is None:
            output.paragraph(f"[{title}, left out]")
        else:
            output.paragraph(f"[{title}]\n\n{text}\n\n[End of the attachment]")

    def _text_of(self, part: MIMEPart, name: str, room: int) -> str | None:
        suffix = PurePosixPath(name).suffix.lower().removeprefix(".")
        is_mail = part.get_content_type() in ("message/rfc822", "message/global")
        is_text = part.get_content_maintype() == "text" or suffix in ("csv", "txt")
        is_document = suffix in KINDS and suffix != "eml"
        if not (is_mail or is_text or is_document) or self._read >= MOST_READ:
            return None
        self._read += 1
        output = Output(room)
        if is_mail:
            for mail in part.iter_parts():
                self.write_mail(mail, output)
        elif is_document:
            return read_document(_content(part), suffix, room)
        else:
            self._write_text(part, output)
        return output.text()


def _header(raw: str) -> str:
    """Decoded as plain text, so that an address which breaks the rules stays as it was written."""
    text = " ".join(EmailPolicy().header_fetch_parse("Subject", raw[:LONGEST_HEADER]).split())
    return text if len(raw) <= LONGEST_HEADER else f"{text} [The rest is left out]"


def _content(part: MIMEPart) -> bytes:
    content = part.get_payload(decode=True)
    return content if isinstance(content, bytes) else b""


def _is_encrypted(part: MIMEPart) -> bool:
    kind = part.get_content_type()
    is_smime = kind.endswith("pkcs7-mime") and part.get_param("smime-type") != "signed-data"
    return kind == "multipart/encrypted" or is_smime
