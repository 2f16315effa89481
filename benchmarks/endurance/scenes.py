"""What happens in a chat. Each scene ends once the chat shows all that it is owed."""

import asyncio
from datetime import UTC, datetime, timedelta

from lastword_shared.model.messages import File
from tests.support import documents, office_files
from .agents import MCP_TOOL
from .api import Broken, eventually
from .sinks import Expected

SCENES = []
STOPPED = "⏹ Stopped."


def scene(weight, suits=lambda chat: True):
    """Adds a scene to those that are drawn, by their weights, for any chat that it suits."""

    def register(play):
        SCENES.append((play, weight, suits))
        return play

    return register


def _has_person(chat):
    return chat.has_person


class Stage:
    """The steps that scenes are made of, in one chat."""

    def __init__(self, chat, dice):
        self.chat, self.dice, self.expected = chat, dice, Expected(chat)
        self._questions = []

    def new_question(self, **more):
        """One answer in ten is too long for a message on most platforms."""
        words = self.dice.randrange(500, 900) if self.dice.random() < 0.1 else 0
        question = self.chat.world.questions.new(words or self.dice.randrange(20, 160), **more)
        self._questions.append(question)
        self.chat.questions.append(question)
        return question

    async def ask(self, question=None, **more):
        question = question or self.new_question(**more)
        question.is_a_programs = not self.chat.has_person
        self.expected.add("message.received", question.mark)
        await self.chat.say(f"What about {question.mark}?", question.file)
        return question

    async def answered(self, question):
        async def is_whole():
            question.find_in(self.chat.text)
            return question.whole_copies >= question.copies

        await eventually(is_whole, f"the whole answer to {question.mark}")
        self.expected.add("turn.delivered", question.last_word)

    async def shows(self, words, more_often_than=0):
        async def is_there():
            return self.chat.text.count(words) > more_often_than

        await eventually(is_there, f"the words {words!r}")

    async def command(self, name, reply):
        before = self.chat.text.count(reply)
        await self.chat.say(f"!{name}")
        await self.shows(reply, before)

    async def post(self, route, **options):
        return await self.chat.api.call("POST", f"/v1/chats/{self.chat}/{route}", **options)

    async def settle(self):
        """Once the sinks know of each delivery, what the chat shows is final."""
        await self.expected.arrive()
        self.chat.world.counts["events checked"] += self.expected.total
        await self.chat.catch_up()
        for question in self._questions:
            question.find_in(self.chat.text)


@scene(6)
async def question(stage):
    await stage.answered(await stage.ask())


@scene(4)
async def tool(stage):
    is_built_in = stage.chat.agent == "built-in"
    name = stage.dice.choice(["look_up", "write_note", MCP_TOOL]) if is_built_in else "look_up"
    await stage.answered(await stage.ask(tool=name))
    stage.expected.add("tool.called", name)


@scene(4)
async def approval(stage):
    asked = await stage.ask(tool="refund")

    async def is_prompted():
        """A web chat also shows the question itself."""
        return asked.mark in stage.chat.text.replace(f"What about {asked.mark}", "")

    await eventually(is_prompted, f"the prompt for {asked.mark}")
    asked.is_approved = stage.dice.random() < 0.7
    await stage.chat.choose("Approve" if asked.is_approved else "Deny")
    await stage.answered(asked)
    stage.expected.add("prompt.opened", asked.mark)
    stage.expected.add("prompt.decided", asked.mark)


def _file(mark, dice):
    word = office_files.docx(office_files.paragraph(mark))
    return dice.choice(
        [
            File("notes.txt", f"{mark}\n".encode() * 2000, "text/plain"),
            File("letter.pdf", documents.pdf(mark), "application/pdf"),
            File("letter.docx", word, "application/octet-stream"),
            File("photo.jpg", documents.photo() + mark.encode(), "image/jpeg"),
            File("voice.ogg", documents.OGG + mark.encode(), "audio/ogg"),
        ]
    )


@scene(2, _has_person)
async def file(stage):
    asked = stage.new_question()
    asked.file = _file(asked.file_mark, stage.dice)
    await stage.answered(await stage.ask(asked))


@scene(2)
async def steering(stage):
    first = await stage.ask(tool="look_up")
    await asyncio.sleep(stage.dice.uniform(0.5, 3))
    second = await stage.ask(steers=first)
    await stage.answered(first)
    await stage.answered(second)


@scene(1, _has_person)
async def stop(stage):
    before, asked = stage.chat.text.count(STOPPED), await stage.ask()
    await asyncio.sleep(stage.dice.uniform(0, 3))
    await stage.chat.say("!stop")
    await question(stage)
    asked.is_stopped = stage.chat.text.count(STOPPED) > before
    if not asked.is_stopped:
        await stage.answered(asked)


@scene(1, _has_person)
async def retry(stage):
    asked = await stage.ask()
    await stage.answered(asked)
    await stage.expected.arrive()
    asked.copies = 2
    await stage.chat.say("!retry")
    await stage.answered(asked)


@scene(1, _has_person)
async def new(stage):
    await stage.command("new", "This is a new conversation.")
    await question(stage)


@scene(1, lambda chat: chat.has_thumbs)
async def feedback(stage):
    await question(stage)
    await stage.expected.arrive()
    await stage.chat.catch_up()
    await stage.chat.choose(stage.dice.choice("👍👎"))
    stage.expected.add("feedback.given")


@scene(1)
async def message(stage, **query):
    """A program sends an answer that nobody asked for."""
    sent = stage.new_question()
    await stage.post("turns", data=sent.answer, params=query)
    await stage.answered(sent)


@scene(1)
async def scheduled(stage):
    at = (datetime.now(UTC) + timedelta(seconds=stage.dice.uniform(2, 10))).isoformat()
    if stage.dice.random() < 0.5:
        return await message(stage, at=at)
    asked = stage.new_question()
    await stage.post("messages", json={"text": f"What about {asked.mark}?", "at": at})
    await stage.answered(asked)


@scene(1)
async def hand_over(stage):
    """Staff write, the person replies, and the agent answers that once it has the chat back."""
    await stage.post("pause", json={"reason": "It is for the staff."})
    await message(stage, author="Dana")
    asked = await stage.ask()
    await asyncio.sleep(2)
    await stage.post("resume")
    await stage.answered(asked)
    stage.expected.add("chat.paused")
    stage.expected.add("chat.resumed")


async def recurring(stage):
    """A question recurs each minute, and is cancelled after its second answer."""
    asked, began = stage.new_question(copies=2), datetime.now(UTC)
    entry = {"text": f"What about {asked.mark}?", "cron": "* * * * *"}
    turn = (await stage.post("messages", json=entry))["turn"]
    await stage.answered(asked)
    # After a kill, the second answer may be acknowledged later than the one that follows it.
    stage.expected.add("turn.delivered", asked.last_word)
    await stage.chat.api.call("DELETE", f"/v1/scheduled/{turn}")
    most = (datetime.now(UTC) - began) // timedelta(minutes=1) + 1
    await question(stage)  # Any firing that was on its way comes before this answer.
    await stage.expected.arrive()
    asked.copies = stage.expected.at_the_hook("turn.delivered", asked.last_word)
    if not 2 <= asked.copies <= most:
        raise Broken(f"{asked.mark} fired {asked.copies} times in {most} minutes")
