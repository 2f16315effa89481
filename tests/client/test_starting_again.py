"""What a served function says when it is called again after a break."""

from itertools import count

import pytest

from tests.support.served import ASKED, events_of, of_type, text_of

STEPS = 6


class Chat:
    """Keeps what lastword does of a broken run: the messages and the state up to a tool result."""

    def __init__(self, http, most_calls=100):
        self._http, self._most_calls = http, most_calls
        self._pairs, self._state = [], None
        self.text, self.results = "", 0

    async def run(self, breaks_after=None):
        """The run breaks after so many results."""
        events = await events_of(self._http, **self._request())
        results = of_type("TOOL_CALL_RESULT", events)
        if breaks_after:
            events = events[: events.index(results[breaks_after - 1]) + 1]
        self.text += text_of(events)
        for event in events:
            self._take(event)

    def _take(self, event):
        match event["type"]:
            case "STATE_SNAPSHOT":
                self._state = event["snapshot"]
            case "TOOL_CALL_START":
                self._call = {
                    "id": event["toolCallId"],
                    "function": {"name": event["toolCallName"]},
                }
            case "TOOL_CALL_RESULT":
                self.results += 1
                made = {"role": "assistant", "toolCalls": [self._call]}
                self._pairs.append([made, event | {"role": "tool"}])

    def _request(self):
        if not self._pairs:
            return {}
        kept = [message for pair in self._pairs[-self._most_calls :] for message in pair]
        if self._pairs[self._most_calls :]:
            kept.insert(0, {"role": "assistant", "content": "Earlier calls are left out."})
        about = {"lastword": {"repeated": True}}
        return {"messages": [ASKED, *kept, ASKED], "state": self._state, "forwardedProps": about}


def job(order, words):
    """It goes on from its state, and makes each step of the same parts in this order."""

    async def answer(question, turn):
        for step in range(question.state or 0, STEPS):
            for part in order.split():
                if part == "say":
                    await turn.text(words.format(step))
                elif part == "keep":
                    await turn.keep(step + 1)
                else:
                    await turn.tool("step", part)
        return "End."

    return answer


@pytest.mark.parametrize("words", ["Step {}. ", "Next. ", ""])
@pytest.mark.parametrize(
    "order",
    [
        "say running keep done",
        "say running done keep",
        "running say keep done",
        "say keep done",
        "say running done",
    ],
)
async def test_every_word_and_step_is_shown_once_through_two_breaks(serve, order, words):
    http = await serve(job(order, words))
    for first, second in [(1, 1), (1, 4), (3, 1), (4, 2)]:
        chat = Chat(http, most_calls=2)
        for breaks_after in (first, second, None):
            await chat.run(breaks_after)
        assert chat.text == "".join(map(words.format, range(STEPS))) + "End."
        assert chat.results == STEPS


async def test_a_function_that_skips_a_step_it_had_only_begun_loses_no_words(serve):
    chat = Chat(await serve(job("keep say running done", "Step {}. ")))
    await chat.run(breaks_after=3)
    await chat.run()
    assert chat.text == "Step 0. Step 1. Step 2. Step 3. Step 4. Step 5. End."


async def test_what_followed_the_last_keep_is_not_said_twice(serve):
    async def answer(question, turn):
        await turn.keep({"topic": question.text})
        for name in ("search", "read", "write"):
            await turn.text(f"I {name}. ")
            await turn.tool(name)
            await turn.tool(name, "done")

    chat = Chat(await serve(answer))
    await chat.run(breaks_after=2)
    await chat.run()
    assert (chat.text, chat.results) == ("I search. I read. I write. ", 3)


async def test_one_that_keeps_nothing_may_start_over_in_other_words(serve):
    tries = count(1)

    async def answer(question, turn):
        this_try = next(tries)
        for name in ("clone", "build", "test", "test", "push"):
            await turn.text(f"{name}{this_try} ")
            await turn.tool(name, "done")

    chat = Chat(await serve(answer), most_calls=2)
    await chat.run(breaks_after=4)
    await chat.run()
    assert chat.text == "clone1 build1 test1 test1 push2 "
