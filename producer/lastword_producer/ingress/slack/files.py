"""Downloads attachments. A request carries the bot's token, so it goes to no host but Slack's."""

import asyncio
import logging
from collections.abc import Sequence

from aiohttp import ClientResponse, ClientSession
from yarl import URL

from lastword_producer.ingress.slack.messages import Attachment
from lastword_shared.messages import File
from lastword_shared.proxy import proxy_for
from lastword_shared.settings import Limits
from lastword_shared.settings.accounts.slack import SlackSettings
from lastword_shared.slack import NETWORK_ERRORS

log = logging.getLogger(__name__)

DOWNLOAD_SECONDS = 30
"""For all the files of a message together."""
MAX_REDIRECTS = 3
_PAUSES = (0, 0.25, 1)
_DOMAINS = (".slack.com", ".slack-gov.com")
_FAILED = "I could not download that file. Please send it again."
_ELSEWHERE = "I can read only files that were uploaded to this Slack workspace."


class Unreadable(Exception):
    """Its message is a sentence for the sender."""


def is_slacks(url: URL, api_url: URL) -> bool:
    if not url.absolute or url.user is not None or url.password is not None:
        return False
    if (url.scheme, url.raw_host, url.port) == (api_url.scheme, api_url.raw_host, api_url.port):
        return True
    return (url.scheme, url.port) == ("https", 443) and f".{url.raw_host}".endswith(_DOMAINS)


class Downloader:
    def __init__(
        self, name: str, account: SlackSettings, session: ClientSession, limits: Limits
    ) -> None:
        self._name, self._session, self._limits = name, session, limits
        self._api_url = URL(account.api_url)
        self._headers = {"Authorization": f"Bearer {account.token.get_secret_value()}"}

    async def files(self, attachments: Sequence[Attachment]) -> list[File]:
        if len(attachments) > (most := self._limits.files_per_turn):
            raise Unreadable(f"That is too much for me: a message may have {most} files.")
        for attachment in attachments:
            self._check_size(attachment.size or 0)
        try:
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                return [await self._file(attachment) for attachment in attachments]
        except TimeoutError:
            raise Unreadable(_FAILED) from None

    async def _file(self, attachment: Attachment) -> File:
        mime = attachment.mimetype or "application/octet-stream"
        for pause in _PAUSES:
            await asyncio.sleep(pause)
            try:
                data = await self._fetch(URL(attachment.url_private or ""), mime)
                return File(attachment.name or "file", data, mime)
            except NETWORK_ERRORS as error:
                log.warning("%s: a download failed (%s)", self._name, type(error).__name__)
            except ValueError:  # it is no URL
                raise Unreadable(_ELSEWHERE) from None
        raise Unreadable(_FAILED)

    async def _fetch(self, url: URL, mime: str) -> bytes:
        for _ in range(1 + MAX_REDIRECTS):
            if not is_slacks(url, self._api_url):
                raise Unreadable(_ELSEWHERE)
            async with self._session.get(
                url, headers=self._headers, proxy=proxy_for(str(url)), allow_redirects=False
            ) as response:
                if not 300 <= response.status < 400:
                    return await self._read(response, mime)
                url = url.join(URL(response.headers.get("Location", "")))
        raise Unreadable(_FAILED)

    async def _read(self, response: ClientResponse, mime: str) -> bytes:
        is_sign_in_page = response.ok and response.content_type == "text/html" != mime
        if is_sign_in_page or response.status in (401, 403):
            log.error("%s: Slack withholds a file; the app needs the scope files:read", self._name)
            raise Unreadable("Slack does not let me read that file.")
        response.raise_for_status()
        data = bytearray()
        async for chunk in response.content.iter_any():
            data += chunk
            self._check_size(len(data))
        return bytes(data)

    def _check_size(self, size: int) -> None:
        if size > (most := self._limits.file_bytes):
            raise Unreadable(f"That is too much for me: a file may have {most:,} bytes.")
