"""What a chat shows of a turn's prompts, before and after each is decided."""

from collections.abc import Sequence
from typing import NamedTuple

from lastword_shared.model.prompts import (
    APPROVE,
    DENY,
    Decision,
    Prompt,
    button_value,
    code_of,
    marks_of,
    visible,
)
from lastword_shared.text.body import Button
from lastword_shared.text.fences import close_fences, code_block, literal

NAME_CHARACTERS = 64
_MARKS = {APPROVE.id: "✅", DENY.id: "🚫"}
_ROUTES = {"api": " (over the API)", "command": " (by the operator's command)"}
"""A caller may give any name, so such a decision must not pass for that person's own."""


class PromptText(NamedTuple):
    prompt: str
    source: str
    """It is Markdown, and starts a message of its own."""
    buttons: tuple[Button, ...] = ()


def prompt_texts(prompts: Sequence[Prompt], edits: bool, buttons: bool) -> list[PromptText]:
    """Where messages cannot be edited, each decision is a further message, in the order made."""
    if edits:
        return [_decided(p, p.decision) if p.decision else _open(p, buttons) for p in prompts]
    made = sorted((p.decision.at, p.id, p, p.decision) for p in prompts if p.decision)
    verdicts = [PromptText(p.id, f"{_verdict(p, d)} (`{code_of(p)}`)") for _, _, p, d in made]
    return [*(_open(p, buttons) for p in prompts), *verdicts]


def _open(prompt: Prompt, has_buttons: bool) -> PromptText:
    if prompt.ask_in:
        return _text(prompt, "⏳ I have asked for a decision in another chat.")
    if prompt.is_for_the_operator:
        return _text(prompt, "⏳ Only whoever runs the bot can decide this. Please tell them.")
    if has_buttons and prompt.choices:
        buttons = tuple(
            Button(choice.label, button_value(prompt.id, place))
            for place, choice in enumerate(prompt.choices)
        )
        hint = f"You can also type an answer. {_code_hint(prompt)}" if prompt.takes_text else ""
        return _text(prompt, hint)._replace(buttons=buttons)
    marks = marks_of(prompt)
    listed = [f"{m}. {literal(c.label)}" for m, c in zip(marks, prompt.choices, strict=True)]
    ways = [f"`{mark}`" for mark in marks] + ["your own words"] * prompt.takes_text
    hint = f"Reply with {' or '.join(ways)}. {_code_hint(prompt)}"
    return _text(prompt, "\n".join(listed), hint)


def _decided(prompt: Prompt, decision: Decision) -> PromptText:
    return _text(prompt, _verdict(prompt, decision))


def _text(prompt: Prompt, *below: str) -> PromptText:
    detail = code_block(prompt.detail) if prompt.detail else ""
    parts = close_fences(prompt.text).rstrip(), detail, *below
    return PromptText(prompt.id, "\n\n".join(filter(None, parts)))


def _code_hint(prompt: Prompt) -> str:
    return f"If several questions wait, end with `{code_of(prompt)}`."


def _verdict(prompt: Prompt, decision: Decision) -> str:
    if decision.outcome == "expired":
        return "⌛ Nobody answered in time."
    if decision.means == "rule":
        return "↪️ The rule on who decides this has changed, so it is asked anew."
    route = _ROUTES.get(decision.means, "")
    if decision.outcome == "cancelled":
        return f"✖️ This was cancelled{route}."
    name = visible(" ".join(decision.by.name.split())[:NAME_CHARACTERS]) or decision.by.id
    who = literal(name) if name else "The operator"
    if chosen := prompt.chosen:
        return f"{_MARKS.get(chosen.id, '☑️')} {who} chose: {literal(chosen.label)}{route}"
    return f"☑️ {who} answered{route}."
