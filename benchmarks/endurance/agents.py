"""What answers the questions: the model behind the built-in agent, and the outside agents."""

import asyncio
import json
from collections import Counter

from tests.support import model_wire
from tests.support.models import Say
from . import tools

PACE_SECONDS = 0.25
MCP_TOOL = "notes__math_add"
_FAULTS = {0: {"status": 503}, 1: {"breaks": "reset"}}
"""Of 100 replies from the first provider, one is refused and one breaks off."""


def _paced(deltas):
    """No answer takes much more than five seconds."""
    return min(PACE_SECONDS, 5 / len(deltas))


def _has_file(question, given):
    """A picture or a PDF may come as it is. Any other file's mark must be among the words."""
    signs = {"image/jpeg": ["image/"], "application/pdf": ["application/pdf"]}
    return not question.file or any(
        sign in given for sign in [question.file_mark, *signs.get(question.file.mime, ())]
    )


class Model:
    def __init__(self, questions, dice):
        self._questions, self._dice = questions, dice

    def reply(self, request):
        messages = request.messages
        place, question = next(
            (place, question)
            for place, message in reversed(list(enumerate(messages)))
            if message["role"] == "user"
            and (question := self._questions.last_in(model_wire.text_of(message)))
        )
        if not _has_file(question, json.dumps(messages[place:])):
            return "I was given no file."
        if question.tool and not any(each["role"] == "assistant" for each in messages[place:]):
            arguments = {"a": 1, "b": 2} if question.tool == MCP_TOOL else {"about": question.mark}
            return Say("Let me see.", calls=[(question.tool, arguments)])
        deltas = question.deltas
        if question.steers and question.steers.last_word not in json.dumps(messages):
            deltas = question.steers.deltas + deltas
        fault = _FAULTS.get(self._dice.randrange(100), {}) if request.api == "openai-chat" else {}
        return Say(deltas, reasoning="Let me think.", pace=_paced(deltas), **fault)


class OutsideAgent:
    """The function of an `agent_app`."""

    def __init__(self, questions):
        self._questions = questions
        self.starts = Counter()
        """How often it began the work for each question's mark."""

    async def answer(self, asked, turn):
        question = self._questions.last_in(asked.text)
        if not _has_file(question, asked.text + str([(f.mime, f.data) for f in asked.files])):
            return "I was given no file."
        if question.tool == "refund":
            if question.is_approved is None:
                return await turn.ask(f"May I refund {question.mark}?")
            if asked.decisions.get("approval"):
                await self._call(turn, tools.refund, question)
        elif question.tool:
            self.starts[question.mark] += 1
            await turn.plan([("Look it up", "running"), ("Answer", "pending")])
            await self._call(turn, tools.look_up, question)
        owed = [question]
        if question.steers and question.steers.last_word not in json.dumps(asked.history):
            owed.insert(0, question.steers)
        while turn.has_remark:
            owed.append(self._questions.last_in(await turn.remark()))
        deltas = [delta for each in owed for delta in each.deltas]
        for delta in deltas:
            await turn.text(delta)
            await asyncio.sleep(_paced(deltas))

    async def _call(self, turn, tool, question):
        await turn.tool(tool.__name__)
        await turn.tool(tool.__name__, "done", detail=await tool(question.mark))
