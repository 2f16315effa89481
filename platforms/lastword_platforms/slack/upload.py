"""Sends a file. That takes three requests, and nobody sees it before the last."""

import aiohttp

from lastword_platforms.slack.client import NETWORK_ERRORS, WebApi
from lastword_platforms.slack.marks import caption
from lastword_platforms.slack.outcomes import attempt
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.messages import File
from lastword_shared.seam.adapter import Done, Failed, Outcome, Unknown, Unsupported
from lastword_shared.seam.proxy import proxy_for

_TIMEOUT = aiohttp.ClientTimeout(total=60, connect=10)


async def upload(api: WebApi, chat: Address, file: File, key: str) -> Outcome:
    """Slack shares the file some time after it has answered, so `Done` names the file itself."""
    name = " ".join(file.name.split()) or "file"
    ticket = await attempt(
        "upload", api.client.files_getUploadURLExternal(filename=name, length=len(file.data))
    )
    if not isinstance(ticket, dict):
        return Failed(ticket.reason) if isinstance(ticket, Unknown) else ticket
    url, file_id = ticket.get("upload_url"), ticket.get("file_id")
    if not (isinstance(url, str) and isinstance(file_id, str)):
        return Failed("the response has no address to upload to")
    if trouble := await _transfer(api, url, file.data):
        return trouble
    share = api.client.files_completeUploadExternal(
        files=[{"id": file_id, "title": name}],
        channel_id=chat.chat,
        thread_ts=chat.thread,
        blocks=[caption(name, key)],
    )
    shared = await attempt("upload", share, chat)
    return Done(file_id) if isinstance(shared, dict) else shared


async def _transfer(api: WebApi, url: str, data: bytes) -> Failed | Unsupported | None:
    try:
        async with api.session.post(
            url, data=data, proxy=proxy_for(url), timeout=_TIMEOUT
        ) as response:
            status = response.status
    except NETWORK_ERRORS as error:
        return Failed(f"the upload broke off ({type(error).__name__})")
    if status == 200:
        return None
    reason = f"the upload met HTTP {status}"
    return Failed(reason) if status >= 500 or status in (408, 429) else Unsupported(reason)
