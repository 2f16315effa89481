"""Turns an interaction with a button into a press, and answers it."""

import asyncio
import logging
from functools import partial
from typing import Any

from lastword_platforms.discord.send import USER_AGENT
from lastword_shared.protocol.address import Address
from lastword_shared.protocol.people import Person
from lastword_shared.seam.http import Http, Response
from lastword_shared.seam.inbound import Choose, Press

log = logging.getLogger(__name__)

CALL_SECONDS = 5

_COMPONENT = 3
_THREADS = (10, 11, 12)
_UPDATE_LATER = 6
_EPHEMERAL = 1 << 6

Json = dict[str, Any]


class Presses:
    """An interaction's own token grants its calls, so they carry no bot token."""

    def __init__(self, account: str, http: Http) -> None:
        self._account, self._http = account, http

    def read(self, interaction: Json) -> Press | None:
        """Discord gives 3 s for an acknowledgement, so that starts before the press is checked."""
        if interaction.get("type") != _COMPONENT:
            return None
        try:
            chat, sender = self._address(interaction), _sender(interaction)
            claim, token = Choose(str(interaction["data"]["custom_id"])), interaction["token"]
            callback = f"/interactions/{interaction['id']}/{token}/callback"
            follow_up = f"/webhooks/{interaction['application_id']}/{token}"
        except (ValueError, LookupError, TypeError):
            log.error("%s: skipped an interaction that cannot be read", self._account)
            return None
        acknowledging = asyncio.create_task(self._post(callback, {"type": _UPDATE_LATER}))
        answer = partial(self._answer, acknowledging, follow_up)
        return Press(chat=chat, claim=claim, sender=sender, answer=answer)

    def _address(self, interaction: Json) -> Address:
        channel = interaction.get("channel") or {"id": interaction["channel_id"]}
        if channel.get("type") in _THREADS:
            return Address(self._account, channel["parent_id"], channel["id"])
        return Address(self._account, channel["id"])

    async def _answer(self, acknowledging: asyncio.Task[bool], follow_up: str, text: str) -> None:
        if await acknowledging and text:
            note = {"content": text, "flags": _EPHEMERAL, "allowed_mentions": {"parse": []}}
            await self._post(follow_up, note)

    async def _post(self, path: str, fields: Json) -> bool:
        response = await self._http.request(
            "POST", path, json=fields, headers=USER_AGENT, silence=CALL_SECONDS
        )
        if isinstance(response, Response) and response.status < 300:
            return True
        reason = f"HTTP {response.status}" if isinstance(response, Response) else response.reason
        log.warning("%s: could not answer a press: %s", self._account, reason)
        return False


def _sender(interaction: Json) -> Person:
    """In a server the person comes as a member, and in a direct chat as a user."""
    member = interaction.get("member") or {}
    user = member.get("user") or interaction["user"]
    return Person(user["id"], member.get("nick") or user.get("global_name") or user["username"])
