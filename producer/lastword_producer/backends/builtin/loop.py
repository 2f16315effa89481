"""The built-in responder: a loop that asks a model and runs the tools that it calls."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

from lastword_producer.backends.approvals import INTERRUPTED, LEFT_UNDONE, Approvals
from lastword_producer.backends.files import paragraphs
from lastword_producer.backends.model_request import ModelRequest
from lastword_producer.backends.offers import with_what_fits
from lastword_producer.backends.responder import (
    Assignment,
    Ending,
    PassingFault,
    add_estimate,
    outcome_of_failure,
)
from lastword_shared import codec
from lastword_shared.decoding import valid_text
from lastword_shared.errors import LimitExceeded
from lastword_shared.model.events import Media, Tool
from lastword_shared.model.history import unanswered
from lastword_shared.model.messages import File, ModelMessage, ToolCall
from lastword_shared.model.model_text import as_data
from lastword_shared.model.prompts import MOST_PROMPTS, Prompt
from lastword_shared.model.turn import NO_REPLY
from lastword_shared.notices import Notice
from lastword_shared.settings.masking import masked_values
from lastword_shared.settings.schema import AgentSettings
from lastword_shared.text.fences import code_block
from .providers.base import NoReply, Reply
from .providers.chain import Chain
from .tools.base import ToolResult
from .tools.context import Question
from .tools.hand_over import collecting_hand_overs
from .tools.toolbox import Toolbox

KEPT_FILES = 20
TOOL_AWAY = PassingFault(
    Notice("approval.tool_away"),
    Ending("failed", Notice("approval.tool_did_not_run"), "a server is away"),
)
SCHEDULED = f"This question is scheduled, so if there is nothing to say, answer just {NO_REPLY}."
METADATA = "This is the metadata of the account on which you answer:"


@dataclass(frozen=True)
class ToolLoop:
    settings: AgentSettings
    chain: Chain
    toolbox: Toolbox

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        try:
            return await self._run(assignment)
        except NoReply as error:
            return outcome_of_failure(error.kind, error.kind.words, str(error), error.retry_after)

    async def _run(self, assignment: Assignment) -> Ending | PassingFault:
        """Takes one step at a time, with a checkpoint after each: the next call that has no result,
        or else the model's next reply.
        """
        messages, writer = assignment.checkpoint.messages, assignment.writer
        # These are the files that the model sees, by the place of their message in the turn.
        files: dict[int, tuple[File, ...]] = {}
        for key, stored in assignment.checkpoint.tool_files.items():
            loaded = [await assignment.load_file(media) for media in stored]
            files[int(key)] = await self._read_files(assignment, loaded)
        approvals = Approvals(assignment)
        # An earlier attempt may have been lost in the call that follows its checkpoint.
        lost_at = len(messages) if assignment.turn.progress.tool else None
        while not writer.interrupted.is_set():
            if calls := unanswered(messages):
                call, place = calls[0], len(messages)
                if refusal := approvals.refusal_of(call):
                    messages.append(ModelMessage("tool", refusal, call_id=call.id, is_error=True))
                    if refusal == INTERRUPTED:
                        assignment.checkpoint.approved_call = ""
                        _tell_effect_unknown(assignment, call)
                elif approved := approvals.approval_of(call):
                    if await self.toolbox.is_away(call):
                        return TOOL_AWAY
                    files[place] = await self._run_approved(assignment, call, approved)
                elif prompts := await self._prompts_for(calls, approvals):
                    return Ending("done", prompts=prompts)
                else:
                    if place == lost_at:
                        assignment.checkpoint.ran_again.append(call.name[:64])
                    files[place] = (await self._run_tool(assignment, call)).for_model
            elif approvals.leaves_nothing_to_say:
                # Strict servers refuse a question that comes straight after a tool's result.
                messages.append(ModelMessage("assistant", str(LEFT_UNDONE)))
                return Ending("done")
            elif sum(m.role == "assistant" for m in messages) >= self.settings.max_steps:
                notice = Notice("attempt.out_of_steps", most=self.settings.max_steps)
                return Ending("truncated", notice)
            else:
                await assignment.hear_remarks()
                reply = await self._ask_model(assignment, files)
                if reply.truncated or not reply.message.calls:
                    return Ending("truncated" if reply.truncated else "done")
                writer.segment()
            await assignment.save_checkpoint()
            if calls and place in files:  # A crash while they are read must not repeat the call.
                files[place] = await self._read_files(assignment, files[place])
        return Ending("stopped")

    async def _read_files(self, assignment: Assignment, files: Sequence[File]) -> tuple[File, ...]:
        account = assignment.turn.chat.partition(":")[0]
        read = [await assignment.read_file(file) for file in files]
        return tuple(self.toolbox.as_result(file, account) for file in read)

    async def _ask_model(self, assignment: Assignment, files: dict[int, tuple[File, ...]]) -> Reply:
        state = assignment.checkpoint
        files = files | {0: tuple(assignment.files)}  # An erasure may have changed the question's.
        current = [replace(m, files=files.get(n, ())) for n, m in enumerate(state.messages)]
        request = await self._request(assignment, current)
        try:
            reply = await self.chain.reply(request, assignment.writer, assignment.health)
        except (asyncio.CancelledError, LimitExceeded):  # The figures would have come at its end.
            begun = assignment.writer.open_segment
            add_estimate(state, request, ModelMessage("assistant", begun.reasoning + begun.text))
            raise
        if not (reply.usage.input or reply.usage.output):
            add_estimate(state, request, reply.message)
        if request.may_be_empty and not (reply.message.text or reply.message.calls):
            # Without an answer in the history, the question would be joined to the chat's next one.
            reply = replace(reply, message=ModelMessage("assistant", NO_REPLY))
        state.messages.append(reply.message)
        state.provider = reply.provider
        state.input_tokens += reply.usage.input
        state.output_tokens += reply.usage.output
        state.cached_tokens += reply.usage.cached
        return reply

    async def _request(self, assignment: Assignment, messages: list[ModelMessage]) -> ModelRequest:
        turn, instructions = assignment.turn, await self.toolbox.instructions()
        scheduled = SCHEDULED if turn.may_stay_silent else ""
        return ModelRequest(
            paragraphs(self.settings.system_prompt, _about(assignment), instructions, scheduled),
            messages,
            await self.toolbox.specs(),
            assignment.history,
            may_be_empty=turn.may_stay_silent,
            conversation=_keep_conversation(assignment) if self.chain.names_conversations else "",
            turn=f"{turn.id} {turn.accepted_at}",  # A program's key may name a turn again later.
        )

    async def _prompts_for(
        self, calls: Sequence[ToolCall], approvals: Approvals
    ) -> tuple[Prompt, ...]:
        """If the next call needs approval, it is asked for together with that of the later ones."""
        prompts: dict[str, Prompt] = {}
        guarded = approvals.assignment.terms.guarded_tools
        for call in calls:
            ref = approvals.ref_of(call)
            if ref not in prompts and (prompt := await self.toolbox.prompt_for(call, ref, guarded)):
                prompts[ref] = prompt
            if len(prompts) in (0, MOST_PROMPTS):
                break
        return tuple(prompts.values())

    async def _run_approved(
        self, assignment: Assignment, call: ToolCall, prompt: Prompt
    ) -> tuple[File, ...]:
        """Runs the very text that was shown. The checkpoint first notes the call, so that a later
        attempt reports an unknown effect and does not run it again.
        """
        approvals, state = Approvals(assignment), assignment.checkpoint
        await approvals.spend([prompt])
        state.approved_call = prompt.ref
        await assignment.save_checkpoint()
        result = ToolResult("", effect="none")
        if not assignment.writer.interrupted.is_set():  # That save may have brought a stop.
            result = await self._run_tool(assignment, replace(call, arguments=prompt.detail), True)
        state.approved_call = ""
        if result.effect == "none":
            await approvals.unspend(prompt)
        elif result.effect == "unknown":
            _tell_effect_unknown(assignment, call)
        return result.for_model

    async def _run_tool(
        self, assignment: Assignment, call: ToolCall, is_approved: bool = False
    ) -> ToolResult:
        writer, turn, tool = assignment.writer, assignment.turn, Tool(call.id, call.name)
        writer.tool(tool)
        await writer.journal_calls()
        metadata = deepcopy(assignment.terms.metadata)  # A tool may change what it is given.
        question = Question(turn.chat, turn.message.sender, turn.id, metadata, assignment.language)
        with collecting_hand_overs() as wishes:
            result = await self.toolbox.run(
                call,
                question,
                partial(writer.progress, tool),
                is_approved,
                len(assignment.checkpoint.messages),
                assignment.terms.guarded_tools,
            )
        for wish in wishes:
            await assignment.hand_over(wish)
        if result.offers:
            state = assignment.checkpoint
            state.offers = with_what_fits(state.offers, result.offers, f"the tool {call.name}")
        text, failed = valid_text(result.text), result.is_error
        never_ran = [each for each in assignment.checkpoint.never_ran if each != call.id]
        assignment.checkpoint.never_ran = never_ran + [call.id] * (result.effect == "none")
        sent = {}
        try:
            for file in result.files:
                await writer.file(file)
                sent[file] = writer.media[-1]
        except LimitExceeded as error:
            text, failed = f"{text}\nNot every file could be sent: {error}.", True
        await _keep_for_a_resume(assignment, result.for_model, sent)
        assignment.checkpoint.messages.append(
            ModelMessage("tool", text, call_id=call.id, is_error=failed)
        )
        writer.tool(Tool(call.id, call.name, "failed" if failed else "done"))
        return result


def _about(assignment: Assignment) -> str:
    """The account's metadata as a paragraph of the system prompt, without its secrets."""
    if not (metadata := assignment.terms.metadata):
        return ""
    return f"{METADATA}\n{code_block(as_data(codec.dump(masked_values(metadata))))}"


def _keep_conversation(assignment: Assignment) -> str:
    """Returns the conversation's id, and leaves it to the chat's next turn."""
    state, name = assignment.checkpoint, assignment.conversation_id
    state.kept = assignment.turn.conversation.kept | state.kept | {"conversation": name}
    return name


def _tell_effect_unknown(assignment: Assignment, call: ToolCall) -> None:
    """Puts that into the answer, since a model may leave it unsaid."""
    line = Notice("approval.effect_unknown", tool=Notice.tool(call.name[:64]))
    assignment.writer.text(assignment.wording.say(line))
    assignment.writer.segment()


async def _keep_for_a_resume(
    assignment: Assignment, files: Sequence[File], sent: Mapping[File, Media]
) -> None:
    """Stores the files that the model sees of the next message, unless the chat gets them too.

    One that is past the bound is only named, so a resumed turn's model gets a note in its place.
    """
    kept, place = assignment.checkpoint.tool_files, str(len(assignment.checkpoint.messages))
    for number, file in enumerate(files):
        media = sent.get(file) or Media(f"tool{place}.{number}", file.name, file.mime)
        if file not in sent and sum(map(len, kept.values())) < KEPT_FILES:
            await assignment.writer.store_file(media.ref, file.data)
        kept.setdefault(place, []).append(media)
