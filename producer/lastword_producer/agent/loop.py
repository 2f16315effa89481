"""The tool-calling loop of one turn."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lastword_producer.providers.base import ModelRequest, Reply
from lastword_producer.providers.chain import Chain
from lastword_producer.tools import Toolbox
from lastword_producer.writer import Writer
from lastword_shared import codec
from lastword_shared.errors import LimitExceeded
from lastword_shared.protocol.events import Media, Segment, Tool, valid_text
from lastword_shared.protocol.history import unanswered
from lastword_shared.protocol.messages import File, Message, ToolCall
from lastword_shared.settings.schema import AgentSettings


@dataclass(slots=True)
class Checkpoint:
    """All that a later attempt needs to go on from the last reply or tool result."""

    messages: list[Message] = field(default_factory=list)
    """The question, and everything since."""
    segments: list[Segment] = field(default_factory=list)
    media: list[Media] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    """Those that have run since the last segment."""
    provider: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0


class CutShort(Exception):
    """The turn ends with what it has. The message, if any, is for the user."""


@dataclass
class Loop:
    settings: AgentSettings
    chain: Chain
    toolbox: Toolbox
    writer: Writer
    state: Checkpoint
    history: list[list[Message]]
    images: Sequence[File] = ()
    tool_files: dict[int, tuple[File, ...]] = field(default_factory=dict)
    """What tools returned for the model to see, by the place of their message in the turn."""

    async def run(self) -> None:
        """Returns when the model has answered, or the writer was interrupted."""
        messages = self.state.messages
        while not self.writer.interrupted.is_set():
            if waiting := unanswered(messages):
                await self._run_tool(waiting[0])
                continue
            if sum(message.role == "assistant" for message in messages) >= self.settings.max_steps:
                raise CutShort(f"✂️ I stopped at my limit of {self.settings.max_steps} steps.")
            reply = await self._ask()
            messages.append(reply.message)
            self.state.provider = reply.provider
            self.state.input_tokens += reply.usage.input
            self.state.output_tokens += reply.usage.output
            self.state.cached_tokens += reply.usage.cached
            if reply.truncated:
                raise CutShort
            if not reply.message.calls:
                return
            self.writer.segment()
            await self._checkpoint()

    async def _ask(self) -> Reply:
        files = {0: tuple(self.images), **self.tool_files}
        current = [replace(m, files=files.get(n, ())) for n, m in enumerate(self.state.messages)]
        tools = await self.toolbox.specs()
        request = ModelRequest(self.settings.system_prompt, current, tools, self.history)
        return await self.chain.reply(request, self.writer)

    async def _run_tool(self, call: ToolCall) -> None:
        self.writer.tool(Tool(call.id, call.name))
        result = await self.toolbox.run(call)
        text, failed = valid_text(result.text), result.is_error
        try:
            for file in result.files:
                await self.writer.file(file)
        except LimitExceeded as error:
            text, failed = f"{text}\nNot every file could be sent: {error}.", True
        self.tool_files[len(self.state.messages)] = result.for_model
        self.state.messages.append(Message("tool", text, call_id=call.id, is_error=failed))
        self.writer.tool(Tool(call.id, call.name, "failed" if failed else "done"))
        await self._checkpoint()

    async def _checkpoint(self) -> None:
        writer = self.writer
        self.state.segments, self.state.media = writer.closed_segments, writer.media
        self.state.tools = list(writer.open_segment.tools)
        await writer.save({"checkpoint": codec.dump(self.state)})
