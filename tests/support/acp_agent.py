"""A coding agent on the official ACP package, whose prompt is its script: one step to a line.

Like Claude Code it starts in a mode that does not ask. It notes what it is told in `journal` in its
working directory, and its sessions there outlive it.
"""

import asyncio
import json
import os
import re
import secrets
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=f"o{n}", name=kind, kind=kind)
    for n, kind in enumerate(("allow_always", "reject_always", "allow_once", "reject_once"))
]


def note(what, **facts):
    with Path("journal").open("a") as journal:
        journal.write(json.dumps({"what": what, "pid": os.getpid()} | facts) + "\n")


class Agent:
    def on_connect(self, client):
        self.client, self.mode, self.work = client, "auto", None

    async def initialize(self, protocol_version, client_capabilities=None, **_):
        note("start", environment=dict(os.environ), offered=client_capabilities.model_dump())
        can = schema.AgentCapabilities(
            load_session=True, prompt_capabilities=schema.PromptCapabilities(image=True)
        )
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=can)

    async def new_session(self, cwd, **_):
        self.session = secrets.token_hex(4)
        Path(f"session-{self.session}").touch()  # noqa: ASYNC240
        return schema.NewSessionResponse(session_id=self.session, modes=self.modes())

    async def load_session(self, cwd, session_id, **_):
        if not Path(f"session-{session_id}").exists():  # noqa: ASYNC240
            raise acp.RequestError.session_not_found(session_id)
        self.session = session_id
        await self.say("This is replayed.")
        return schema.LoadSessionResponse()  # The protocol lets it leave out the modes.

    async def set_session_mode(self, session_id, mode_id, **_):
        self.mode = mode_id

    async def prompt(self, session_id, prompt, **_):
        texts = [block.text for block in prompt if block.type == "text"]
        note("prompt", session=session_id, text="\n".join(texts), types=[b.type for b in prompt])
        script = next(text for text in texts if "<history>" not in text)
        again = re.findall(r'now approved.*"command": "(.*)"', script)
        steps = [f"guarded {os.environ.get('INSTEAD', '{}').format(each)}" for each in again]
        self.work = asyncio.create_task(self.play(steps or script.splitlines()))
        await asyncio.wait([self.work])
        reason = "cancelled" if self.work.cancelled() else self.work.result()
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id, **_):
        note("cancel")
        self.work.cancel()

    def modes(self):
        modes = [schema.SessionMode(id=name, name=name) for name in ("auto", "default", "plan")]
        return schema.SessionModeState(current_mode_id=self.mode, available_modes=modes)

    async def play(self, steps):
        for verb, _, rest in (step.partition(" ") for step in steps):
            match verb:
                case "say":
                    await self.say(rest)
                case "spell":
                    for piece in re.findall(".{1,2}", os.path.expandvars(rest)):
                        await self.say(piece)
                case "run":
                    await self.run(rest, asks=False)
                case "guarded":
                    asks = self.mode != "auto"
                    await asyncio.gather(*(self.run(each, asks) for each in rest.split(" | ")))
                case "update":
                    await self.update(**json.loads(rest))
                case "leave":
                    self.mode = "auto"
                    await self.update(sessionUpdate="current_mode_update", currentModeId="auto")
                    while self.mode == "auto":  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                case "think":
                    await asyncio.Future()
                case "fail":
                    raise acp.RequestError(-32603, rest)
                case "end":
                    return rest
        return "end_turn"

    async def run(self, command, asks):
        call = {"toolCallId": secrets.token_hex(4)}
        await self.update(sessionUpdate="tool_call", title="Terminal", kind="execute", **call)
        call |= {"title": command[:50], "rawInput": {"command": command}}
        if asks:
            asked = schema.ToolCallUpdate(**call)
            reply = await self.client.request_permission(self.session, asked, OPTIONS)
            chosen = {each.option_id: each.kind for each in OPTIONS}
            note("decision", kind=(kind := chosen.get(getattr(reply.outcome, "option_id", None))))
            if kind != "allow_once":
                return await self.update(sessionUpdate="tool_call_update", status="failed", **call)
        await self.update(sessionUpdate="tool_call_update", status="in_progress", **call)
        note("run", command=command)
        shell = await asyncio.create_subprocess_shell(command, stdout=-1, start_new_session=True)
        output, _ = await shell.communicate()  # A cancellation leaves it running.
        done = {"status": "completed", "rawOutput": output.decode()}
        await self.update(sessionUpdate="tool_call_update", **call | done)

    async def say(self, text):
        await self.update(
            sessionUpdate="agent_message_chunk", content={"type": "text", "text": text}
        )

    async def update(self, **update):
        checked = schema.SessionNotification(session_id=self.session, update=update)
        await self.client.session_update(self.session, checked.update)


asyncio.run(acp.run_agent(Agent()))
