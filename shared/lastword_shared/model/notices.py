"""Tells a chat which tools ran twice, or had run before its answer broke off."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from .events import Final, Tool
from .turn import TurnRecord

MOST_NAMED = 10
QUESTION_WAITS = "your question waits until I have finished an earlier one."
NOT_STOPPED = "I could not tell the agent to stop its job, so that may go on for a while."
TAKEN_OVER = "⏹ I stopped here, since our staff are taking over."
UNSEEN_STEP = "A step may have been cut off, and its effect is unknown."


def with_effects(
    final: Final,
    turns: Sequence[TurnRecord],
    never_ran: Iterable[str],
    is_approval_open: bool = False,
) -> Final:
    """Adds the tools to the notice of a final that is not whole.

    `turns` has the final's own turn and then those that it resumes. Whoever stops an answer has
    seen its tools, and is told only of a call that was cut off. `is_approval_open` says that
    something approved has given no result, though it may be no call.
    """
    if final.status == "done":
        return final
    finals = [*(turn.final for turn in reversed(turns[1:]) if turn.final), final]
    calls = {(tool.call, tool.name): tool for each in finals for tool in _tools_in(each)}
    left_out = {*never_ran, *(call for pair in pairwise(turns) for call in _refused_calls(*pair))}
    tools = [tool for tool in calls.values() if tool.call not in left_out]

    sentences = [final.ending]
    if final.status != "stopped" and (ran := _named(t for t in tools if t.state != "running")):
        sentences.append(f"This had already run: {ran}.")
    if cut_off := _named(tool for tool in tools if tool.state == "running"):
        sentences.append(f"This had begun, and its effect is unknown: {cut_off}.")
    elif is_approval_open:
        sentences.append("What was approved had begun, and its effect is unknown.")
    return replace(final, notice=" ".join(sentences)) if sentences[1:] else final


def with_repeats(final: Final, tools: Iterable[str]) -> Final:
    """Adds to the notice of any final that these tools were run a second time."""
    if not (names := ", ".join(dict.fromkeys(map(tool_name, tools)))):
        return final
    return with_sentence(final, f"↻ I was interrupted, so I ran {names} again.")


def with_sentence(final: Final, sentence: str) -> Final:
    return replace(final, notice=f"{final.ending} {sentence}".lstrip())


def taken_over_notice(turn: TurnRecord) -> str:
    """Ends an answer that a pause has stopped. It names what was approved and will never run."""
    unused = (p for p in turn.resumed_prompts if p.is_approved and p.id not in turn.prompting.spent)
    names = ", ".join(tool_name(p.tools[0][:64]) if p.tools else "a step" for p in unused)
    return f"{TAKEN_OVER} What was approved did not run: {names}." if names else TAKEN_OVER


def tool_name(written: str) -> str:
    """A tool's name for a notice. A model wrote it, so it may hold anything."""
    return "`{}`".format(re.sub(r"[^\w.-]", "_", written))


def _refused_calls(resuming: TurnRecord, asking: TurnRecord) -> list[str]:
    """An outside agent announces a call before it asks about it, and gives a refusal a result."""
    approved = {
        name for prompt in resuming.resumed_prompts if prompt.is_approved for name in prompt.tools
    }
    refused = {name for prompt in resuming.resumed_prompts for name in prompt.tools} - approved
    announced = _tools_in(asking.final) if asking.final else []
    return [tool.call for tool in announced if tool.state == "running" and tool.name in refused]


def _tools_in(final: Final) -> list[Tool]:
    return [tool for segment in final.segments for tool in segment.tools]


def _named(tools: Iterable[Tool]) -> str:
    names = list(dict.fromkeys(tool_name(tool.name) for tool in tools))
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
