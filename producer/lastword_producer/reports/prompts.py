"""A turn's prompts, each with a sentence on how it stands."""

from lastword_producer.offers import described
from lastword_producer.reports.report import Report, moment
from lastword_shared.protocol.prompts import Prompt
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store.prompts import Asked

_MEANS = {
    "press": "with a button",
    "reply": "in a reply",
    "api": "over the API",
    "command": "with `lastword decide`",
    "terminal": "in the terminal",
    "question": "by moving on",
    "stop": "with /stop, /new or /retry",
}


def of_turn(turn: TurnRecord) -> list[Report]:
    asked_at = turn.finished_at or 0
    return [
        summarised(Asked(prompt, turn.chat, turn.id, asked_at, turn.resumed_as))
        for prompt in turn.prompts
    ]


def standing(prompt: Prompt) -> str:
    if not (decision := prompt.decision):
        return f"It waits until {moment(prompt.expires_at)}."
    if decision.outcome == "expired":
        return f"It expired at {moment(decision.at)}."
    if decision.means == "rule":
        return f"It was withdrawn at {moment(decision.at)}, since its rule had changed."
    name, person = decision.by.name, decision.by.id
    who = f"{name} ({person})" if name and person else name or person or "The operator"
    did = "cancelled it" if decision.outcome == "cancelled" else "answered"
    did = f"chose {prompt.chosen.label}" if prompt.chosen else did
    return f"{who} {did} {_MEANS[decision.means]} at {moment(decision.at)}."


def summarised(asked: Asked) -> Report:
    return described(asked) | {"summary": standing(asked.prompt)}
