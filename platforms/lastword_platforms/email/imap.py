"""One read-only connection to an account's folder.

IMAPClient blocks, so each connection has a thread of its own, which closing its socket ends.
"""

import asyncio
import imaplib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohappyeyeballs import start_connection
from imapclient import IMAPClient
from imapclient.exceptions import LoginError

from lastword_shared import clock
from lastword_shared.platform.adapter import BadCredentials, Failed
from lastword_shared.platform.http import cause_of
from lastword_shared.platform.oauth import AccessTokens
from . import EmailSettings
from .headers import HEADER_BYTES
from .login import NoAccess, require_token, tls_context, untrusted

T = TypeVar("T")

CONNECT_SECONDS, COMMAND_SECONDS, DOWNLOAD_SECONDS = 10, 60, 120
HEADERS_AT_ONCE = 100
RESPONSE_BYTES = HEADERS_AT_ONCE * HEADER_BYTES + 1_000_000
"""The most that a server may send for one command, beside a mail."""


class Declined(NoAccess):
    """The server has said no to a command, and the connection still works."""


@dataclass(frozen=True, slots=True)
class Listed:
    """What is known of a mail before it is fetched."""

    uid: int
    size: int
    arrived_at: float
    header: bytes


class _Transport(imaplib.IMAP4):
    """Speaks on a socket that is connected already, and reads no more than `room` bytes."""

    def __init__(self, connected: socket.socket, host: str) -> None:
        self._connected, self.room = connected, RESPONSE_BYTES
        super().__init__(host)

    def _create_socket(self, timeout: float | None) -> socket.socket:
        return self._connected

    def read(self, size: int) -> bytes:
        self._spend(size)
        return super().read(size)

    def readline(self) -> bytes:
        self._spend(len(line := super().readline()))
        return line

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise self.abort("the response is too large")


class _Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, transport: _Transport) -> None:
        self.transport = transport
        super().__init__(transport.host, ssl=False)
        self.normalise_times = False

    def _create_IMAP4(self) -> _Transport:  # noqa: N802
        return self.transport

    def _poll_socket(self, sock: socket.socket, timeout: float) -> object:
        """With no time to wait it always reads, since a line may lie in the buffer already."""
        return not timeout or super()._poll_socket(sock, timeout)

    def idle_for(self, seconds: float) -> None:
        if "EXISTS" not in self.transport.untagged_responses:
            self.idle()
            if not self.idle_check(0):
                self.idle_check(seconds)
            self.idle_done()


class Mailbox:
    """Opens connections to an account's folder."""

    def __init__(self, account: EmailSettings, tokens: AccessTokens) -> None:
        self._account, self._tokens, self._tls = account, tokens, tls_context(account)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Folder"]:
        """This and all that the folder does raise `NoAccess`."""
        account = self._account
        password = account.imap_secret
        secret = password.get_secret_value() if password else await require_token(self._tokens)
        folder = Folder(await self._open_socket())
        try:
            try:
                await folder.open(account, self._tls, secret)
            except NoAccess:
                self._tokens.discard()
                raise
            yield folder
        finally:
            folder.close()

    async def _open_socket(self) -> socket.socket:
        account, loop = self._account, asyncio.get_running_loop()
        host, port = account.server, account.imap_server_port
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                if account.guard:
                    return await account.guard.connect(host, port)
                found = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
                return await start_connection(found, happy_eyeballs_delay=0.25)
        except OSError as error:
            raise NoAccess(Failed(f"IMAP: could not connect ({cause_of(error)})")) from None


class Folder:
    validity: int
    """Its UIDVALIDITY, which changes when its mails are numbered anew."""
    _count: int
    _client: _Client

    def __init__(self, connected: socket.socket) -> None:
        connected.setblocking(True)
        self._socket = connected
        self._thread = ThreadPoolExecutor(1, "imap")
        self._closers: list[Callable[[], None]] = [connected.close]
        """The thread calls them as its last work, in reverse."""

    async def open(self, account: EmailSettings, tls: ssl.SSLContext, secret: str) -> None:
        await self._run(lambda: self._greet(account, tls), CONNECT_SECONDS)
        await self._call(lambda: self._log_in(account, secret))
        try:
            found = await self._call(lambda: self._client.select_folder(account.folder, True))
        except Declined:
            raise NoAccess(BadCredentials("IMAP: the account's folder cannot be opened")) from None
        self.validity, self._count = found.get(b"UIDVALIDITY", 0), found.get(b"EXISTS", 0)

    def close(self) -> None:
        """Returns at once. A call that is under way fails, and then the thread ends."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.submit(self._release)
        self._thread.shutdown(wait=False)

    async def uid_before_last(self, count: int) -> int:
        """The UID that so many mails followed when the folder was opened, or 0."""
        if self._count <= count:
            return 0
        place = self._count - count
        if uids := await self._call(lambda: self._client.search([str(place)])):
            return int(max(uids))
        raise NoAccess(Failed("IMAP: the folder changed while it was opened"))

    async def uids_after(self, uid: int) -> list[int]:
        def search() -> list[int]:
            self._client.noop()  # Some servers search only the mail that they have announced.
            self._client.transport.untagged_responses.clear()
            # `n:*` also names the newest mail if its UID is below n.
            return sorted(n for n in self._client.search(["UID", f"{uid + 1}:*"]) if n > uid)

        return await self._call(search)

    async def headers(self, uids: Sequence[int]) -> list[Listed]:
        """Those of the mails that still exist."""
        wanted = ["RFC822.SIZE", "INTERNALDATE", f"BODY.PEEK[HEADER]<0.{HEADER_BYTES}>"]

        def fetch() -> list[Listed]:
            found = self._client.fetch(uids, wanted)
            return [_listed(uid, found[uid]) for uid in uids if _section(found.get(uid, {}))]

        return await self._call(fetch)

    async def download(self, uid: int, most: int) -> bytes:
        """The first `most` bytes of a mail. It is empty if the mail is gone."""

        def fetch() -> bytes:
            self._client.transport.room += most
            return _section(self._client.fetch([uid], [f"BODY.PEEK[]<0.{most}>"]).get(uid, {}))

        return await self._call(fetch, DOWNLOAD_SECONDS)

    async def wait(self, seconds: float) -> None:
        """Returns after so long, or once a server with IDLE has news."""
        if await self._call(lambda: self._client.has_capability("IDLE")):
            await self._call(lambda: self._client.idle_for(seconds), seconds + COMMAND_SECONDS)
        else:
            await asyncio.sleep(seconds)

    def _greet(self, account: EmailSettings, tls: ssl.SSLContext) -> None:
        # TLS takes over the socket that it is given, and `close` needs one.
        self._closers.append((connected := self._socket.dup()).close)
        if account.imap_encryption == "implicit":
            connected = tls.wrap_socket(connected, server_hostname=account.server)
            self._closers.append(connected.close)
        self._client = client = _Client(_Transport(connected, account.server))
        self._closers.append(client.shutdown)
        if account.imap_encryption == "starttls":
            if not client.has_capability("STARTTLS"):
                advice = "check imap_port and imap_tls"
                raise NoAccess(BadCredentials(f"IMAP: the server offers no STARTTLS; {advice}"))
            client.starttls(tls)

    def _log_in(self, account: EmailSettings, secret: str) -> None:
        login = account.imap_login
        if not account.imap_secret:
            self._client.oauth2_login(login, secret)
        elif (login + secret).isascii() and (login + secret).isprintable():
            self._client.login(login, secret)
        else:  # LOGIN has no way to write these.
            self._client.plain_login(login, secret)

    def _release(self) -> None:
        for close in reversed(self._closers):
            with suppress(OSError):
                close()

    async def _call(self, command: Callable[[], T], seconds: float = COMMAND_SECONDS) -> T:
        self._client.transport.room = RESPONSE_BYTES
        return await self._run(command, seconds)

    async def _run(self, work: Callable[[], T], seconds: float) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except NoAccess:
            raise
        except Exception as error:  # A strange response makes the libraries raise almost anything.
            raise _classify(error) from None


def _classify(error: Exception) -> NoAccess:
    """The server's words are left out, since they may quote a secret or a mail."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return NoAccess(untrusted(error, "imap_host"))
    if isinstance(error, LoginError):
        is_passing = isinstance(error.__context__, imaplib.IMAP4.abort)
        if is_passing or "[UNAVAILABLE]" in str(error):
            return NoAccess(Failed("IMAP: the server cannot take a login now"))
        return NoAccess(BadCredentials("IMAP: the server refused the account's login"))
    if isinstance(error, imaplib.IMAP4.error) and not isinstance(error, imaplib.IMAP4.abort):
        return Declined(Failed("IMAP: the server declined a command"))
    return NoAccess(Failed(f"IMAP: no dialogue with the server ({cause_of(error)})"))


def _listed(uid: int, fields: dict[bytes, Any]) -> Listed:
    arrived = fields.get(b"INTERNALDATE")
    arrived_at = arrived.timestamp() if arrived else clock.now()
    return Listed(uid, fields.get(b"RFC822.SIZE") or 0, arrived_at, _section(fields))


def _section(fields: dict[bytes, Any]) -> bytes:
    """Servers differ in how they name the part that they were asked for."""
    return next((value for name, value in fields.items() if name.startswith(b"BODY[")), b"") or b""
