"""`lastword prompts` and `lastword decide`, and the prompts in `lastword turn`."""

from collections.abc import Iterator

from lastword.operate.printer import Table
from lastword_producer.operations.prompts import Answer, Offers, standing, summarised
from lastword_producer.operations.table import Report, shortened
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.prompts import choice_in
from lastword_shared.store import Store


async def waiting(store: Store, chat: str | None, limit: int) -> Report:
    found = await Offers(store).waiting(Address.parse(chat) if chat else None, limit=limit)
    return {"prompts": [summarised(asked) for asked in found]}


async def decide(store: Store, prompt: str, words: str, cancel: bool, by: str) -> Report:
    """`words` are a choice's id, label or number, or else an answer in words."""
    if bool(words) == cancel:
        raise InvalidInput("give either an answer or --cancel")
    offers = Offers(store)
    asked = (await offers.get(prompt)).prompt
    choice = next((c for c in asked.choices if c.id == words), None) or choice_in(words, asked)
    answer = Answer(
        choice=choice.id if choice else "", text="" if choice else words, cancel=cancel, by=by[:128]
    )
    counts, after = await offers.decide(prompt, answer, "command")
    if not counts:
        raise InvalidInput(f"this prompt was decided already. {standing(after.prompt)}")
    return summarised(after)


def view(report: Report) -> list[Table]:
    return list(view_each(report["prompts"])) or [[["No prompt waits."]]]


def view_each(prompts: list[Report]) -> Iterator[Table]:
    """The detail is shown whole, since an operator may approve by it."""
    for prompt in prompts:
        choices = [choice["id"] for choice in prompt["choices"]]
        rows = [
            ("prompt", prompt["id"]),
            ("chat", prompt["chat"]),
            ("asked in", prompt["ask_in"]),
            ("asks", shortened(prompt["text"], 200)),
            *(("", line) for line in prompt["detail"].split("\n")),
            ("choices", ", ".join(choices + ["any text"] * prompt["takes_text"])),
            ("approvers", ", ".join(prompt["approvers"])),
            ("decision", prompt["summary"]),
            ("resumed as", prompt["resumed_as"]),
        ]
        yield [row for row in rows if row[1]]
