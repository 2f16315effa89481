"""Home Assistant's notify services and entities."""

import re
from collections.abc import Sequence

from lastword_shared.model.address import Address
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    Budget,
    Capabilities,
    Done,
    Failed,
    Origin,
    Outcome,
    Permanent,
    Unknown,
)
from lastword_shared.platform.http import Http, Response, by_status
from lastword_shared.text.body import Body, Layout, plain_text, utf8_length
from . import HomeAssistantSettings, short_name

_PANEL = "persistent_notification"
# The companion apps obey a message such as `command_dnd` or `clear_notification`, and hide it.
_COMMAND = r"\A(?=\s*+(?:[a-z]++_\w++|TTS)\s*+\Z)"
# Older servers run a message as a template, which can read any state in the home.
_TEMPLATE = r"(?<=\{)(?=[{%#])"
_WORD_JOINER = "\u2060"


def _inert(text: str) -> str:
    return re.sub(f"{_COMMAND}|{_TEMPLATE}", _WORD_JOINER, text)


_PANEL_LAYOUT = Layout("markdown", 30_000)
# A push holds about 4 KB, with its envelope and the escapes of JSON.
_PUSH_LAYOUT = Layout("spans", 2000, lambda text: utf8_length(_inert(text)))


class HomeAssistantAdapter(Adapter):
    def __init__(self, account: HomeAssistantSettings) -> None:
        self._account = account
        token = account.token.get_secret_value()
        self._http = Http(
            f"{account.url}/api/", {"Authorization": f"Bearer {token}"}, guard=account.guard
        )

    def capabilities(self, chat: Address) -> Capabilities:
        name = short_name(chat.chat)
        layout = _PANEL_LAYOUT if name == _PANEL else _PUSH_LAYOUT
        return Capabilities((layout,), dedupe="key" if self._key_field(name) else "none")

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        return Budget(f"chat:{short_name(chat.chat)}", 1, 3), Budget("calls", 5, 10)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        name = short_name(chat.chat)
        fields: dict[str, object] = {"message": _inert(plain_text(body))}
        if name in self._account.services:
            service = name
        elif name in self._account.entities:
            service, fields["entity_id"] = "send_message", f"notify.{name}"
        else:
            return Permanent(f"add {name} to the services or entities of account {chat.account}")
        if key_field := self._key_field(name):
            fields["data"] = {key_field: f"lastword-{origin.key}"}
        response = await self._http.request("POST", f"services/notify/{service}", json=fields)
        outcome = _classify(response)
        if isinstance(outcome, Permanent) and not await self._has_started():
            return Failed("Home Assistant is starting, and does not have the service yet")
        return outcome

    async def check(self) -> Outcome:
        return _classify(await self._http.request("GET"))

    async def close(self) -> None:
        await self._http.close()

    async def _has_started(self) -> bool:
        """A proxy that Home Assistant does not trust gets 400 here too, which is no start."""
        response = await self._http.request("GET", "config")
        if not isinstance(response, Response) or response.status >= 500:
            return False
        return bool(response.fields().get("state", "RUNNING") == "RUNNING")

    def _key_field(self, name: str) -> str | None:
        """Where this target takes an id by which a repeat replaces. Others may refuse any data."""
        if name not in self._account.services:
            return None
        if name == _PANEL:
            return "notification_id"
        return "tag" if name.startswith("mobile_app_") else None


def _classify(response: Response | Failed | Unknown) -> Outcome:
    if not isinstance(response, Response):
        return response
    if response.status == 200:
        if response.json() is None:  # such as the sign-in page of a proxy
            return Failed("the response is not from Home Assistant's API; check the account's url")
        return Done()
    if response.status == 400:
        return Permanent("HTTP 400: Home Assistant has no such service, or does not trust a proxy")
    return by_status(response, check="token", wait=30)
