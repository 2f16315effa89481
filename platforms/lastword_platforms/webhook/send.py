"""Signed requests to one endpoint, as the Standard Webhooks specification describes them."""

from collections.abc import Sequence
from datetime import UTC, datetime

import orjson

from lastword_shared.codec import Json
from lastword_shared.model.address import Address
from lastword_shared.model.receipts import CallKind
from lastword_shared.platform.adapter import (
    Adapter,
    Budget,
    Capabilities,
    Done,
    Origin,
    Outcome,
    Permanent,
    Unsupported,
)
from lastword_shared.platform.http import Http, Response, by_status
from lastword_shared.settings.signing import Signer
from lastword_shared.text.body import Body, Layout
from . import WebhookSettings


def _json_length(text: str) -> int:
    return len(orjson.dumps(text))


# The second keeps to the 20 KB that the specification advises, for a receiver that insists.
_LAYOUTS = (Layout("plain", 90_000, _json_length), Layout("plain", 19_000, _json_length))


class WebhookAdapter(Adapter):
    def __init__(self, account: WebhookSettings) -> None:
        self._http = Http(account.url, guard=account.guard)
        self._signer = Signer(account.secret)
        self._budget = Budget("calls", account.calls_per_second, max(1, account.calls_per_second))

    def capabilities(self, chat: Address) -> Capabilities:
        return Capabilities(_LAYOUTS, dedupe="key")

    def budgets(self, chat: Address, call: CallKind) -> Sequence[Budget]:
        return (self._budget,)

    async def send(self, chat: Address, body: Body, origin: Origin) -> Outcome:
        payload = _payload(chat, body, origin)
        headers = self._signer.headers(f"msg_{origin.key}", payload)
        response = await self._http.request("POST", data=payload, headers=headers)
        if not isinstance(response, Response):
            return response
        if 200 <= response.status < 300:
            return Done()
        if response.status == 410:
            return Permanent("HTTP 410: the endpoint takes no more webhooks; change its url")
        return by_status(response, check="secret", wait=5)

    async def check(self) -> Outcome:
        return Unsupported("an endpoint cannot be tried without sending to it")

    async def close(self) -> None:
        await self._http.close()


def _payload(chat: Address, body: Body, origin: Origin) -> bytes:
    """Holds nothing of the attempt, so that a repeat has the same bytes."""
    data: Json = {
        "chat": str(chat),
        "turn": origin.turn,
        "status": origin.status,
        "page": origin.page + 1,
        "pages": origin.pages,
        "text": body.text,
    }
    if data["page"] == origin.pages:
        offered = {"links": origin.offers.links, "suggestions": origin.offers.suggestions}
        data |= {name: items for name, items in offered.items() if items}
    timestamp = datetime.fromtimestamp(origin.since, UTC)
    event = {"type": "turn.finished", "timestamp": timestamp, "data": data}
    return orjson.dumps(event, option=orjson.OPT_UTC_Z)
