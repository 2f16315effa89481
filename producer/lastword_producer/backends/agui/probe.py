"""The doctor's one short question to an outside agent."""

import secrets

from lastword_producer.backends.failures import Failure, FailureKind
from lastword_shared.codec import Json
from lastword_shared.model.model_text import one_line
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber
from .endpoint import AgentEndpoint
from .request import run_input

QUESTION = "This is a check of the connection. Use no tool, and answer with the one word OK."
_ADVICE = {
    FailureKind.DENIED: "check its headers",
    FailureKind.NOT_FOUND: "check the path of its url, and whether that needs a final slash",
    FailureKind.UNAVAILABLE: "check that it runs, and its url",
}


class _Ending:
    """It listens for the end of a run, and for nothing else."""

    has_ended = awaits_a_tool = False
    error = ""

    async def opened(self, can_rejoin: bool) -> None:
        pass

    async def hear(self, event: Json) -> None:
        self.has_ended = event["type"] in ("RUN_FINISHED", "RUN_ERROR")
        if event["type"] == "RUN_ERROR":
            self.error = f"its run failed ({event['message']}): see its log"


async def probe_agent(name: str, settings: Settings) -> str:
    """Returns what is wrong, or nothing. The question has a thread of its own."""
    agent = settings.of_agent(name).agent
    patience = agent.model_copy(update={"tool_seconds": agent.stall_seconds})
    endpoint = AgentEndpoint(settings.agents[name], patience, settings.limits.request_bytes)
    thread, ending = f"doctor-{secrets.token_hex(8)}", _Ending()
    about: Json = {"chat": "api:doctor", "conversation": thread, "turn": thread, "attempt": 1}
    about["sender"] = {"id": "", "name": ""}
    question = {"id": thread, "role": "user", "content": QUESTION}
    try:
        await endpoint.run(run_input(thread, thread, [question], {}, about), ending)
    except Failure as failure:
        return f"{failure.detail}: {_ADVICE.get(failure.kind, 'see its log')}"
    finally:
        if endpoint.has_offered_to_rejoin and not ending.has_ended:
            await endpoint.stop(thread)
        await endpoint.close()
    return one_line(Scrubber(secrets_of(settings))(ending.error))[:300]
