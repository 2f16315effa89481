"""The built-in responder: a loop that asks a model and runs the tools that it calls."""

from dataclasses import dataclass, replace

from lastword_producer.agent.responder import Assignment, Ending, PassingFault
from lastword_producer.providers.base import ModelRequest, NoReply, Reply
from lastword_producer.providers.chain import Chain
from lastword_producer.tools import Toolbox
from lastword_shared.errors import LimitExceeded
from lastword_shared.protocol.events import Tool, valid_text
from lastword_shared.protocol.history import unanswered
from lastword_shared.protocol.messages import File, Message, ToolCall
from lastword_shared.settings.schema import AgentSettings


@dataclass(frozen=True)
class ToolLoop:
    settings: AgentSettings
    chain: Chain
    toolbox: Toolbox

    async def respond(self, assignment: Assignment) -> Ending | PassingFault:
        try:
            return await self._run(assignment)
        except NoReply as error:
            remembered = not error.kind.blames_the_request
            ending = Ending("failed", error.notice, str(error), remembered)
            if error.kind.passing:
                return PassingFault(error.kind.cause, ending, error.retry_after)
            return ending

    async def _run(self, assignment: Assignment) -> Ending:
        messages, writer = assignment.state.messages, assignment.writer
        # These are the files that the model sees, by the place of their message in the turn.
        files = {0: tuple(assignment.files)}
        while not writer.interrupted.is_set():
            if calls := unanswered(messages):
                place = len(messages)
                files[place] = await self._run_tool(assignment, calls[0])
            elif sum(m.role == "assistant" for m in messages) >= self.settings.max_steps:
                notice = f"✂️ I stopped at my limit of {self.settings.max_steps} steps."
                return Ending("truncated", notice)
            else:
                reply = await self._ask_model(assignment, files)
                if reply.truncated or not reply.message.calls:
                    return Ending("truncated" if reply.truncated else "done")
                writer.segment()
            await assignment.save_checkpoint()
        return Ending("stopped")

    async def _ask_model(self, assignment: Assignment, files: dict[int, tuple[File, ...]]) -> Reply:
        state = assignment.state
        current = [replace(m, files=files.get(n, ())) for n, m in enumerate(state.messages)]
        tools = await self.toolbox.specs()
        request = ModelRequest(self.settings.system_prompt, current, tools, assignment.history)
        reply = await self.chain.reply(request, assignment.writer, assignment.health)
        state.messages.append(reply.message)
        state.provider = reply.provider
        state.input_tokens += reply.usage.input
        state.output_tokens += reply.usage.output
        state.cached_tokens += reply.usage.cached
        return reply

    async def _run_tool(self, assignment: Assignment, call: ToolCall) -> tuple[File, ...]:
        """Returns the files of the result that the model is to see."""
        writer = assignment.writer
        writer.tool(Tool(call.id, call.name))
        result = await self.toolbox.run(call)
        text, failed = valid_text(result.text), result.is_error
        try:
            for file in result.files:
                await writer.file(file)
        except LimitExceeded as error:
            text, failed = f"{text}\nNot every file could be sent: {error}.", True
        assignment.state.messages.append(Message("tool", text, call_id=call.id, is_error=failed))
        writer.tool(Tool(call.id, call.name, "failed" if failed else "done"))
        return result.for_model
