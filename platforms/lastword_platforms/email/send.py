"""Mail over SMTP, on a connection of its own for each message."""

import asyncio
import re
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from email import headerregistry, policy
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from functools import partial

import aiosmtplib

from lastword_shared import clock
from lastword_shared.errors import Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.notes import Notes
from lastword_shared.model.receipts import CallKind
from lastword_shared.notices import Notice
from lastword_shared.platform.adapter import (
    Adapter,
    BadContent,
    BadCredentials,
    Budget,
    Capabilities,
    Done,
    Failed,
    Origin,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
)
from lastword_shared.platform.file_types import safe_mime, safe_name
from lastword_shared.platform.http import cause_of
from lastword_shared.text.body import Body, plain_text
from . import MAILBOX, EmailSettings
from .format import LAYOUT, html_of
from .login import NoAccess, access_tokens, require_token, tls_context, untrusted
from .threads import Thread, Threads, token_of

ENVELOPE_SECONDS = 15
"""Within the deadline of a call, so that a server that stalls early is a certain failure."""
THROTTLED_SECONDS = 60

_CAPABILITIES = Capabilities((LAYOUT,), files=True)
# Folding would encode a long id, and mail programs would no longer thread by it.
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_ENHANCED_CODE = re.compile(r"[45]\.\d{1,3}\.\d{1,3}")
_REPLY_MARKS = re.compile(r"\A((re|aw|sv) ?: ?)+", re.I)
_OVER_QUOTA = "5.4.5"
_ERRORS = (aiosmtplib.SMTPException, OSError, NoAccess)


class EmailAdapter(Adapter):
    def __init__(self, account: EmailSettings, notes: Notes) -> None:
        self._account, self._threads = account, Threads(notes)
        name, mailbox = parseaddr(account.sender)
        self._sender = headerregistry.Address(name, addr_spec=mailbox)
        self._tls, self._tokens = tls_context(account), access_tokens(account)

    def capabilities(self, chat: Address) -> Capabilities:
        return _CAPABILITIES

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        return (Budget("calls", self._account.calls_per_second, 3),)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        return await self._send(chat, body, origin)

    async def send_file(self, chat: Address, file: File, origin: Origin) -> Outcome:
        return await self._send(chat, file, origin)

    async def check(self) -> Outcome:
        with closing(self._client()) as smtp:
            try:
                async with asyncio.timeout(ENVELOPE_SECONDS):
                    await self._connect(smtp)
            except _ERRORS as error:
                return _not_sent(error)
            await _quit(smtp)
        return await self._check_mailbox() if self._account.imap_host else Done()

    async def close(self) -> None:
        await self._tokens.close()

    async def _check_mailbox(self) -> Outcome:
        from .imap import Mailbox

        try:
            async with Mailbox(self._account, self._tokens).connect():
                return Done()
        except NoAccess as error:
            return error.outcome

    async def _send(self, chat: Address, content: Body | File, origin: Origin) -> Outcome:
        try:
            thread = await self._threads.get(chat) if self._account.imap_host else None
            if refusal := None if thread else self._why_unlisted(chat):
                return refusal
            if self._account.imap_host and not thread:
                await self._threads.note_named(chat, origin.since or clock.now())
        except Unavailable:
            return Failed("Redis is unavailable, and it knows the thread")
        recipient = thread.address if thread else chat.chat
        # Encoding a large file would hold up every other chat.
        mail = await asyncio.to_thread(self._compose, chat, thread, content, origin)
        with closing(self._client()) as smtp:
            try:
                async with asyncio.timeout(ENVELOPE_SECONDS):
                    await self._send_envelope(smtp, recipient, len(mail))
            except _ERRORS as error:
                return _not_sent(error)
            try:
                await smtp.data(mail)
            except aiosmtplib.SMTPDataError as error:
                return _refusal(error)
            except _ERRORS as error:
                return Unknown(f"no reply to the message ({type(error).__name__})")
            await _quit(smtp)
        return Done(self._message_id(chat, origin) if self._account.imap_host else None)

    def _why_unlisted(self, chat: Address) -> Permanent | None:
        if not MAILBOX.fullmatch(chat.chat):
            return Permanent(f"an email chat is one address, as in {chat.account}:ann@example.com")
        if not self._account.lists_recipient(chat.chat):
            return Permanent(f"add {chat.chat.lower()} to the recipients of account {chat.account}")
        return None

    def _client(self) -> aiosmtplib.SMTP:
        account, get_token = self._account, partial(require_token, self._tokens)
        return aiosmtplib.SMTP(
            hostname=account.host,
            local_hostname=self._sender.domain,
            username=account.username,
            password=account.password.get_secret_value() if account.password else None,
            oauth_token_generator=get_token if account.oauth_client_id else None,
            use_tls=account.encryption == "implicit",
            start_tls=account.encryption == "starttls",
            tls_context=self._tls,
        )

    async def _connect(self, smtp: aiosmtplib.SMTP) -> None:
        account, guard = self._account, self._account.guard
        try:
            if guard:
                await smtp.connect(sock=await guard.connect(account.host, account.server_port))
            else:
                await smtp.connect(port=account.server_port)
        except aiosmtplib.SMTPAuthenticationError:
            self._tokens.discard()
            raise

    async def _send_envelope(self, smtp: aiosmtplib.SMTP, recipient: str, size: int) -> None:
        await self._connect(smtp)
        if smtp.is_ehlo_or_helo_needed:
            await smtp.ehlo()
        # A server that is not told the size may hang up on a large mail, with no verdict.
        options = [f"SIZE={size}"] if smtp.supports_extension("size") else []
        await smtp.mail(self._sender.addr_spec, options=options)
        await smtp.rcpt(recipient)

    def _compose(
        self, chat: Address, thread: Thread | None, content: Body | File, origin: Origin
    ) -> bytes:
        mail = EmailMessage(_POLICY)
        mail["From"] = self._sender
        mail["To"] = thread.address if thread else chat.chat
        if thread and (origin.reply_to or not thread.is_a_programs):
            subject = _REPLY_MARKS.sub("", thread.subject) or self._subject(origin)
            mail["Subject"] = f"Re: {_plain(subject)}"
            mail["Auto-Submitted"] = "auto-replied"
            mail["X-Auto-Response-Suppress"] = "All"  # Exchange heeds only this.
            references = thread.references_up_to(origin.reply_to)
        else:
            mail["Subject"] = ": ".join(filter(None, [self._subject(origin), chat.thread]))
            mail["Auto-Submitted"] = "auto-generated"
            # Each answers a mail that was never sent, so threading needs no memory.
            references = [f"<{token_of(chat)}@{self._sender.domain}>"]
        mail["Date"] = formatdate(usegmt=True)
        mail.set_raw("Message-ID", self._message_id(chat, origin))
        if references:
            mail.set_raw("In-Reply-To", references[-1])
            mail.set_raw("References", "\n ".join(references))
        if isinstance(content, Body):
            mail.set_content(plain_text(content))
            if content.spans:
                mail.add_alternative(html_of(content), "html")
        else:
            kind, subtype = safe_mime(content).split("/")
            mail.add_attachment(content.data, kind, subtype, filename=safe_name(content))
        return mail.as_bytes()

    def _message_id(self, chat: Address, origin: Origin) -> str:
        """Where replies are read it names the chat, for mail programs that keep no References."""
        token = f".{token_of(chat)}" if self._account.imap_host else ""
        return f"<{origin.key}{token}@{self._sender.domain}>"

    def _subject(self, origin: Origin) -> str:
        if self._account.subject is not None:
            return self._account.subject
        return _plain(origin.wording.say(Notice("email.subject")))  # An account may replace it.


def _plain(text: str) -> str:
    """For a header, in which =?...?= could spell a line break."""
    return " ".join(text.split()).replace("=?", "= ?")


async def _quit(smtp: aiosmtplib.SMTP) -> None:
    with suppress(*_ERRORS):
        await smtp.quit(timeout=1)


def _not_sent(error: Exception) -> Outcome:
    """For an error before the message itself was written."""
    if isinstance(error, NoAccess):
        return error.outcome
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return _refusal(error)
    if isinstance(cause := error.__cause__ or error, ssl.SSLCertVerificationError):
        return untrusted(cause, "host")
    if isinstance(error, OSError):
        return Failed(f"no dialogue with the server ({cause_of(cause)})")
    return BadCredentials("the server offers no STARTTLS or no login; check the port and tls")


def _blames_us(error: aiosmtplib.SMTPRecipientRefused, enhanced: str) -> bool:
    """Many servers keep their verdict on the sender until they are told the recipient.

    The code 5.7 says that a policy forbids the mail, and only the words say whom it is about.
    """
    words = re.sub(r"\S*@\S*", "", error.message.lower())
    if error.code == 530:
        return True
    if enhanced.startswith("5.7."):
        return "relay" in words or "recipient" not in words
    return not enhanced and re.search("relay(ing)? (not|denied|access)|sender", words) is not None


def _refusal(error: aiosmtplib.SMTPResponseException) -> Outcome:
    # The server's words are left out, since a filter may quote the mail.
    enhanced = found[0] if (found := _ENHANCED_CODE.match(error.message)) else ""
    reason = f"SMTP {error.code} {enhanced}".rstrip()
    if error.code < 500:
        # 4.7 is a matter of policy: a rate limit, or greylisting.
        return Throttled(THROTTLED_SECONDS) if enhanced.startswith("4.7.") else Failed(reason)
    if enhanced == _OVER_QUOTA:
        return BadCredentials(f"{reason}: the account has used up its quota of mail")
    if isinstance(error, aiosmtplib.SMTPRecipientRefused) and not _blames_us(error, enhanced):
        return Permanent(f"{reason}: the server refused the recipient")
    if isinstance(error, aiosmtplib.SMTPDataError) or error.code == 552:
        return BadContent(f"{reason}: the server refused the message")
    return BadCredentials(f"{reason}; check the account's username, password and sender")
