"""Lists the prompts that wait for a decision, each with who asked and what."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from lastword_shared.model.address import Address
from lastword_shared.redis.outage import BRIEFLY, retry_redis
from lastword_shared.store import Store
from lastword_shared.store.lists.paging import ListQuery
from lastword_shared.store.prompts.prompts import AskedPrompt
from lastword_shared.tasks import map_in_batches
from .prompts import ExplainedPrompt, describe_decision, view_prompts
from .repairs import whose
from .reports import Report, Table
from .table import After, Context, Limit, OneChat, OverHttp, operation
from .turns import name_and_question

ROWS_AT_ONCE = 50


@dataclass(frozen=True, kw_only=True)
class WaitingPrompt(ExplainedPrompt):
    person: str | None
    person_name: str | None
    question: str
    """It is the question whose answer waits. A program's prompt has none."""


class PromptList(TypedDict):
    prompts: list[WaitingPrompt]
    next: str | None


def _view(report: Report) -> list[Table]:
    return list(view_prompts(report["prompts"])) or [[["No prompt waits."]]]


@operation("read", route="GET /prompts", command="prompts", view=_view)
async def list_prompts(
    context: Context,
    chat: OneChat = None,
    *,
    offset: Annotated[int, Field(ge=0, le=10_000, description="How many to skip.")] = 0,
    limit: Annotated[Limit, OverHttp(default=100)] = 20,
    after: After = None,
) -> PromptList:
    """List the prompts that wait for a decision."""
    store, address = context.store, None if chat is None else Address.parse(chat)
    query = ListQuery(offset + limit, after, context.caller.accounts)

    async def read() -> PromptList:
        page = await store.prompts.list_waiting(address, query)
        found = map_in_batches(partial(_row_of, store), page.rows[offset:], ROWS_AT_ONCE)
        rows = [row async for _, row in found]
        return {"prompts": rows, "next": page.next}

    return await retry_redis(read, BRIEFLY)


async def _row_of(store: Store, asked: AskedPrompt) -> WaitingPrompt:
    turn = await store.turns.get(asked.turn)
    name, question = name_and_question(turn) if turn else ("", "")
    return WaitingPrompt.of(
        asked,
        summary=describe_decision(asked.prompt),
        question=question,
        **await whose(store, asked.chat, asked.asker, name),
    )
