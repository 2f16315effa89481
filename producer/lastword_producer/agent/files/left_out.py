"""Tells a person that the model sees only some pages of their scan, or the start of a picture."""

import logging
from collections.abc import Sequence

from lastword_shared.errors import LimitExceeded, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.messages import File
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.settings import Settings
from lastword_shared.store import Store

log = logging.getLogger(__name__)


async def tell_of_pages_left_out(
    turn: TurnRecord, files: Sequence[File], store: Store, settings: Settings
) -> None:
    """The model is told too, but may not say so. Another attempt does not repeat the notice."""
    if all(page.data for file in files for page in file.pages) or not turn.request.sender:
        return
    if _gets_pdfs(turn.request.agent, settings):
        files = [file for file in files if not file.data]
    if not (notice := _notice([page for file in files for page in file.pages])):
        return
    chat, key, sender = Address.parse(turn.chat), f"left out:{turn.id}", turn.request.sender
    try:
        await store.intake.notify(chat, notice, key, about=sender, language=turn.language)
    except (Unavailable, LimitExceeded) as error:
        log.warning("only the model is told of the pages that are left out: %s", error)


def _notice(pages: Sequence[File]) -> Notice | None:
    if (seen := sum(bool(page.data) for page in pages)) == len(pages):
        return None
    if all(page.name.startswith("page") for page in pages):
        return Notice("files.pages_left_out", seen=seen, total=len(pages))
    return Notice("files.end_left_out", percent=100 * seen // len(pages))


def _gets_pdfs(agent: str, settings: Settings) -> bool:
    """Whether the agent, or its first provider, is given a PDF itself, with all of its pages."""
    if agent and agent not in settings.agents:
        return False
    if agent and settings.agents[agent].url:
        return True
    # It brings the HTTP client, without which an agent that only echoes starts sooner.
    from lastword_producer.backends.builtin.providers.remote import takes_pdfs

    return any(map(takes_pdfs, settings.of_agent(agent).providers[:1]))
