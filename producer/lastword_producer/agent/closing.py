"""What is stored when a turn ends: its entry for the history, or its prompts with the state from
which another turn resumes. There is no I/O here."""

from dataclasses import replace

from lastword_producer.backends.responder import Checkpoint, Ending
from lastword_shared import clock, codec
from lastword_shared.decoding import valid_text
from lastword_shared.model import history
from lastword_shared.model.events import Final, Media, Segment
from lastword_shared.model.messages import ModelMessage
from lastword_shared.model.prompts import Prompt, ready_to_ask
from lastword_shared.model.steps import Steps
from lastword_shared.model.turn import AROUND_NO_REPLY, NO_REPLY, TurnRecord, turn_id
from lastword_shared.settings.schema import AgentSettings
from lastword_shared.store.turns.attempts import Closing


def without_no_reply(final: Final) -> Final:
    """The final without a last message by which the agent says that it has nothing to say."""
    *earlier, last = final.segments or (Segment(),)
    if last.text.strip(AROUND_NO_REPLY) not in (NO_REPLY, ""):
        return final
    return replace(final, segments=(*earlier, Segment(tools=last.tools)))


def outcome_fields(state: Checkpoint, ending: Ending) -> dict[str, str]:
    return {
        "provider": state.provider,
        "input_tokens": str(state.input_tokens),
        "output_tokens": str(state.output_tokens),
        "cached_tokens": str(state.cached_tokens),
        "error": valid_text(ending.error),
    }


def closing_with_history(
    turn: TurnRecord,
    final: Final,
    state: Checkpoint,
    shown: str,
    earlier: list[list[ModelMessage]],
    agent: AgentSettings,
) -> Closing:
    """Ends a turn with its entry for the history. `shown` is the text of its last message."""
    if _leaves_no_trace(turn, final):
        return Closing(final)
    rest = _text_beyond(state, shown)
    entry = history.remembered(turn, state.messages, rest, earlier, agent.history_chars)
    return Closing(final, entry, agent.history_turns)


def _text_beyond(state: Checkpoint, shown: str) -> str:
    """What the chat's last message has of a reply that is not among the messages."""
    replies = [message for message in state.messages if message.role == "assistant"]
    has_ended = state.messages[-1].role == "assistant" and not state.messages[-1].calls
    return "" if has_ended or any(reply.text.endswith(shown) for reply in replies) else shown


def _leaves_no_trace(turn: TurnRecord, final: Final) -> bool:
    """Whether the turn stays out of the history, which frequent checks with nothing to say would
    fill. But what a question quotes is kept nowhere else."""
    is_silent = turn.may_stay_silent and not (final.text or final.media or final.ending)
    has_quotations = len(turn.message.passages) > 1 or turn.request.sent or turn.request.missed
    return is_silent and not has_quotations


def closing_with_prompts(
    turn: TurnRecord, final: Final, state: Checkpoint
) -> tuple[Closing, dict[str, str]]:
    """Ends a turn with prompts, and leaves its state to the turn that resumes. Returns the closing
    and the fields to store with it, and raises for a prompt that is not valid.

    The history gets nothing yet, so it never holds a call without a result.
    """
    prompts = ready_to_ask(final.prompts, turn.chat, turn.id, turn.request.sender, clock.now())
    tool_files = {
        place: [m if "/" in m.ref else replace(m, ref=f"{turn.id}/{m.ref}") for m in stored]
        for place, stored in state.tool_files.items()
    }
    saved = replace(state, segments=[], media=[], tools=[], ran_again=[], tool_files=tool_files)
    saved.steps = Steps()
    saved.input_tokens = saved.output_tokens = saved.cached_tokens = 0
    saved.estimated_input_tokens = saved.estimated_output_tokens = 0
    fields = {"saved": codec.dump(saved), "resume_as": turn_id(turn.chat, f"resume:{turn.id}")}
    fields["carried"] = _carried(turn, prompts)
    final = replace(final, prompts=prompts)
    return Closing(final, asker=turn.request.sender, agent=state.agent), fields


def _carried(turn: TurnRecord, prompts: tuple[Prompt, ...]) -> str:
    """The decisions that stand while others of their batch are asked again, or nothing."""
    replaced = {prompt.replaces for prompt in prompts} - {""}
    standing = [pair for pair in turn.prompting.decided if pair[0].id not in replaced]
    return codec.dump(standing) if replaced and standing else ""


def where_stored(turn: TurnRecord, media: Media) -> tuple[str, Media]:
    """The turn that holds a file. One from before a prompt stays with the turn that stored it."""
    earlier, _, ref = media.ref.rpartition("/")
    return earlier or turn.id, replace(media, ref=ref)
