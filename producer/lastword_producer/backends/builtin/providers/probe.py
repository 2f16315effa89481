"""The doctor's one short question to a provider."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from lastword_producer.backends.failures import Failure, FailureKind
from lastword_producer.backends.model_request import ModelRequest, ToolSpec
from lastword_shared.model.messages import ModelMessage
from lastword_shared.settings.providers import ProviderSettings
from .chain import build_provider
from .request import Repair


@dataclass(frozen=True, slots=True)
class Probe:
    works: bool
    streams: bool
    advice: str = ""
    """What is wrong and what to change, in one line with no secret. Empty if all is well."""


_QUESTION = ModelMessage("user", "Count from one to twenty in words, and say nothing else.")
_FIXES = {
    FailureKind.DENIED: "Check api_key, and the account's credit.",
    FailureKind.NOT_FOUND: "Check model, and whether base_url should end in /v1.",
    FailureKind.TOO_LONG: "Give the model a larger context, or a shorter system prompt.",
    FailureKind.THROTTLED: "Try again later, or add a second provider.",
    FailureKind.REJECTED: "Check model, params and api, and whether base_url should end in /v1.",
    FailureKind.UNFINISHED: "Check base_url. If it never sends one, set require_end_marker: false.",
    FailureKind.EMPTY: "Check that api is the one that this server speaks.",
    FailureKind.CUT_OFF: "Raise max_tokens.",
}


class _Bursts:
    """A sink that counts arrivals. Deltas that came in one read are one."""

    def __init__(self) -> None:
        self.count = 0
        self._in_burst = asyncio.Event()

    def text(self, delta: str) -> None:
        if not self._in_burst.is_set():
            self.count += 1
            self._in_burst.set()
            asyncio.get_running_loop().call_soon(self._in_burst.clear)

    reasoning = text

    def reset(self) -> None:
        self.count = 0


async def probe(
    settings: ProviderSettings,
    system: str = "",
    tools: Sequence[ToolSpec] = (),
    stall_seconds: float = 20,
) -> Probe:
    """Ask a tiny question as a turn would, to learn whether and how the provider answers."""
    provider, bursts = build_provider(settings, stall_seconds), _Bursts()
    try:
        reply = await provider.reply(ModelRequest(system, [_QUESTION], tools), bursts, True)
    except Failure as failure:
        fix = _FIXES.get(failure.kind, "Check base_url, and that the server is running.")
        return Probe(works=False, streams=False, advice=f"{failure.detail.rstrip('.')}. {fix}")
    finally:
        await provider.close()
    if Repair.NO_TOOLS.value in reply.repairs:
        advice = (
            "It refuses the tools, and answers without them. Choose a model that takes tools, turn"
            " them on in its server, or check their schemas."
        )
        return Probe(works=True, streams=bursts.count > 1, advice=advice)
    if bursts.count > 1 or not settings.stream or reply.message.calls:
        return Probe(works=True, streams=bursts.count > 1)
    advice = (
        "The answer came all at once. Turn off buffering in any proxy; if the server sends no end"
        " marker, set require_end_marker: false; if it cannot stream, set stream: false."
    )
    return Probe(works=True, streams=False, advice=advice)
