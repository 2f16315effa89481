"""How a turn ends with prompts, and leaves its state to the turn that resumes."""

import time
from dataclasses import replace

from lastword_producer.agent.responder import Checkpoint
from lastword_shared import codec
from lastword_shared.protocol.asking import ready_to_ask
from lastword_shared.protocol.events import Final, Media
from lastword_shared.protocol.prompts import Prompt
from lastword_shared.protocol.turn import TurnRecord
from lastword_shared.store.records import Closing, turn_id


def pause(turn: TurnRecord, final: Final, state: Checkpoint) -> tuple[Closing, dict[str, str]]:
    """Returns the closing and the fields to store with it. Raises for a prompt that is not valid.

    The history gets nothing yet, so it never holds a call without a result.
    """
    prompts = ready_to_ask(final.prompts, turn.chat, turn.id, turn.sender, time.time())
    tool_files = {
        place: [m if "/" in m.ref else replace(m, ref=f"{turn.id}/{m.ref}") for m in stored]
        for place, stored in state.tool_files.items()
    }
    shown = replace(state, segments=[], media=[], tools=[], ran_again=[], tool_files=tool_files)
    saved = replace(
        shown,
        input_tokens=0,
        output_tokens=0,
        cached_tokens=0,
        estimated_input_tokens=0,
        estimated_output_tokens=0,
    )
    fields = {"saved": codec.dump(saved), "resume_as": turn_id(turn.chat, f"resume:{turn.id}")}
    fields |= {"agent": state.agent, "carried": _carried(turn, prompts)}
    return Closing(replace(final, prompts=prompts), asker=turn.sender), fields


def _carried(turn: TurnRecord, prompts: tuple[Prompt, ...]) -> str:
    """The decisions that stand while others of their batch are asked again, or nothing."""
    replaced = {prompt.replaces for prompt in prompts} - {""}
    standing = [pair for pair in turn.decided_json if pair[0].id not in replaced]
    return codec.dump(standing) if replaced and standing else ""


def where_stored(turn: TurnRecord, media: Media) -> tuple[str, Media]:
    """A file from before a pause stays with the turn that stored it, which its ref then names."""
    earlier, _, ref = media.ref.rpartition("/")
    return earlier or turn.id, replace(media, ref=ref)
