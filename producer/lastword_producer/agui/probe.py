"""Asks an outside agent one question, for the doctor."""

import secrets

from lastword_producer.agui.endpoint import Endpoint
from lastword_producer.agui.request import run_input
from lastword_producer.providers.failure import Failure, Kind
from lastword_producer.providers.loose import Json
from lastword_shared.protocol.wording import one_line
from lastword_shared.settings import Settings, secrets_of
from lastword_shared.settings.masking import Scrubber

QUESTION = "This is a check of the connection. Use no tool, and answer with the one word OK."
_ADVICE = {
    Kind.DENIED: "check its headers",
    Kind.NOT_FOUND: "check the path of its url, and whether that needs a final slash",
    Kind.UNAVAILABLE: "check that it runs, and its url",
}


class _Ending:
    """It listens for the end of a run, and for nothing else."""

    has_ended = awaits_a_tool = False
    error = ""

    async def hear(self, event: Json) -> None:
        self.has_ended = event["type"] in ("RUN_FINISHED", "RUN_ERROR")
        if event["type"] == "RUN_ERROR":
            self.error = f"its run failed ({event['message']}): see its log"


async def probe_agent(name: str, settings: Settings) -> str:
    """Returns what is wrong, or nothing. The question has a thread of its own."""
    stall_seconds = settings.of_agent(name).agent.stall_seconds
    endpoint = Endpoint(settings.agents[name], stall_seconds, settings.limits.request_bytes)
    thread, ending = f"doctor-{secrets.token_hex(8)}", _Ending()
    about = {
        "chat": "api:doctor",
        "conversation": thread,
        "turn": thread,
        "attempt": 1,
        "sender": {"id": "", "name": ""},
    }
    question = {"id": thread, "role": "user", "content": QUESTION}
    try:
        await endpoint.run(run_input(thread, [question], {}, about), ending)
    except Failure as failure:
        return f"{failure.detail}: {_ADVICE.get(failure.kind, 'see its log')}"
    finally:
        await endpoint.close()
    return one_line(Scrubber(secrets_of(settings))(ending.error))[:300]
