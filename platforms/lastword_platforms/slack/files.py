"""Downloads attachments. A request carries the bot's token, so it goes to no host but Slack's."""

import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from functools import partial

from aiohttp import ClientResponse, ClientSession
from yarl import URL

from lastword_platforms.slack.messages import Attachment
from lastword_platforms.slack.settings import SlackSettings
from lastword_producer.ingress.downloads import FAILED, RemoteFile, Unreadable, download
from lastword_shared.protocol.messages import File
from lastword_shared.seam.proxy import proxy_for
from lastword_shared.settings import Limits

log = logging.getLogger(__name__)

MAX_REDIRECTS = 3
_DOMAINS = (".slack.com", ".slack-gov.com")
_ELSEWHERE = "I can read only files that were uploaded to this Slack workspace."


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
        files = [
            RemoteFile(file.name, file.mimetype, file.size, partial(self._chunks, file))
            for file in attachments
        ]
        return await download(self._name, files, self._limits)

    async def _chunks(self, file: Attachment) -> AsyncGenerator[bytes, None]:
        url, location = URL(), file.url_private or ""
        for _ in range(1 + MAX_REDIRECTS):
            url = self._follow(url, location)
            async with self._session.get(
                url, headers=self._headers, proxy=proxy_for(str(url)), allow_redirects=False
            ) as response:
                if not 300 <= response.status < 400:
                    self._check(response, file)
                    async for chunk in response.content.iter_any():
                        yield chunk
                    return
                location = response.headers.get("Location", "")
        raise Unreadable(FAILED)

    def _follow(self, base: URL, location: str) -> URL:
        with suppress(ValueError):  # it is no URL
            if is_slacks(url := base.join(URL(location)), self._api_url):
                return url
        raise Unreadable(_ELSEWHERE)

    def _check(self, response: ClientResponse, file: Attachment) -> None:
        is_sign_in_page = response.ok and response.content_type == "text/html" != file.mimetype
        if is_sign_in_page or response.status in (401, 403):
            log.error("%s: Slack withholds a file; the app needs the scope files:read", self._name)
            raise Unreadable("Slack does not let me read that file.")
        response.raise_for_status()
