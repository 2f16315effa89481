"""A tool that needs approval, from the model's call to the answer in the chat."""

import asyncio
import sys

import pytest

from lastword.platform.testing.waiting import until
from lastword.settings import CATALOG
from lastword_producer.agent import attempt
from lastword_producer.backends import approvals
from lastword_producer.backends.builtin import loop
from lastword_producer.ingress import decisions
from lastword_producer.operations.whereabouts import whereabouts
from lastword_shared.model.address import Address
from lastword_shared.model.events import Finished
from lastword_shared.model.messages import File
from lastword_shared.model.prompts import code_of
from lastword_shared.runtime.registry import Registry
from lastword_shared.store.people.erasure import forget_chat
from lastword_shared.store.prompts.prompts import Prompts
from lastword_shared.store.turns.follow import Followers
from lastword_shared.tasks import cancel
from tests.support.documents import PNG
from tests.support.models import Gate, Say
from tests.support.operations import forget_person
from tests.support.pipeline import CHAT

PAY = Say("One moment.", calls=[("pay", {"to": "Eve"})])
BOSSES = Address("telegram", "77")
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop", log_level="CRITICAL")
server.tool(name="orders.cancel")(lambda: "cancelled")
server.run()
"""


def results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def call_once_offered(request):
    is_offered = "shop__orders_cancel" in str(request.body.get("tools"))
    return Say(calls=[("shop__orders_cancel" if is_offered else "look", {})])


def roles(request):
    return [message["role"] for message in request.messages]


async def test_a_call_waits_with_no_worker_and_runs_once_for_many_presses(office):
    (asked,) = await office.ask(PAY, "Paid.")
    await office.system.state(asked.turn, "delivered")
    assert '"to": "Eve"' in office.system.telegram.shown()[-1]
    assert office.runs == []
    assert not await office.system.redis("ZCARD", "jobs")
    assert await office.system.redis("PTTL", "turn", asked.turn) == -1

    assert await office.press(asked) == ""
    told = await asyncio.gather(office.press(asked), office.press(asked, 1))
    assert told == ["", str(decisions.TOO_LATE)]
    await office.at_rest()
    assert office.runs == [["pay", "Eve"]]
    first, prompt, last = office.system.telegram.shown()
    assert (first, last) == ("One moment.", "Paid.")
    assert prompt.endswith("✅ Ann chose: Approve")
    assert await office.system.redis("PTTL", "turn", asked.turn) > 0

    await office.say("Thanks")
    await office.at_rest()
    assert roles(office.model.requests[-1]) == ["user", "assistant", "tool", "assistant", "user"]
    turns = await office.store.inspector.latest_turns(CHAT, 9)
    assert len(turns) == 3
    assert (
        len({each.turn.request.id for each in turns}) == 2
    )  # The one that resumes copies nothing.
    assert sum("goes on in turn" in whereabouts(each) for each in turns) == 1


async def test_a_follower_gets_the_final_in_the_first_format(office):
    (asked,) = await office.ask(PAY, "Paid.")
    followers = Followers(office.store.shards)
    events, _ = await followers.read(CHAT, (0, 0))
    await followers.close()
    assert {event.v for event in events} == {1}
    assert isinstance(events[-1], Finished)
    assert events[-1].final.prompts == (asked.prompt,)


async def test_nobody_elses_press_counts(office):
    (asked,) = await office.ask(PAY, "Hello, Bob.")
    assert await office.press(asked, by="Bob") == str(decisions.NOT_YOURS)
    assert await office.press(asked, by="Stranger") == str(decisions.NOT_YOURS)
    assert await office.press(asked, chat=BOSSES) == str(decisions.GONE)
    assert await office.press(asked, 2) == str(decisions.GONE)
    for forged in ("", "x", "0" * 20 + "-0:0", f"{asked.turn}-1:0", "\ud800"):
        assert await office.press(asked, value=forged) == str(decisions.GONE)
    await office.say("yes", by="Bob")
    await office.system.shows("Hello, Bob.")
    assert roles(office.model.requests[-1]) == ["user"]
    assert await office.prompts() == [asked]
    assert office.runs == []


async def test_several_calls_are_asked_together_and_run_in_order(office):
    calls = [("look", {}), ("pay", {"to": "A"}), ("look", {}), ("pay", {"to": "B"})]
    first, second = await office.ask(Say(calls=calls), "Done.", count=2)
    await office.say("yes")
    await office.system.shows("Several questions wait")
    reply = await office.say(f"Yes {code_of(second.prompt)}")
    assert await office.pipeline.hand_in(reply)  # A replay must not decide the other one.
    assert await office.prompts() == [first]
    assert office.runs == [["look"]]
    await office.say("2")
    await office.system.shows("Done.")
    assert office.runs == [["look"], ["look"], ["pay", "B"]]
    assert results(office.model.requests[-1]) == ["seen", approvals.DENIED, "seen", "paid"]


async def test_an_approval_does_not_cover_the_same_call_again(office):
    written = '<tool_call>{"name": "pay", "arguments": {"to": "Eve"}}</tool_call>'
    (first,) = await office.ask(written, written, "Paid twice.")
    await office.press(first)
    (second,) = await office.prompts()
    assert (office.runs, second.turn != first.turn) == ([["pay", "Eve"]], True)
    await office.press(second)
    await office.system.shows("Paid twice.")
    assert len(office.runs) == 2


@pytest.mark.parametrize("text", ["Never mind", "/stop", "/new"])
async def test_moving_on_cancels_and_leaves_a_history_that_strict_servers_take(office, text):
    (asked,) = await office.ask(Say(calls=[("pay", {"to": "Eve"}), ("look", {})]), "Fine.")
    await office.say(text)
    await office.system.shows("This was cancelled.")
    assert await office.press(asked) == str(decisions.GONE)
    if text.startswith("/"):
        await office.say("Hello")
    await office.at_rest()
    _, request = office.model.requests
    before = [] if text == "/new" else ["user", "assistant", "tool", "tool", "assistant"]
    assert roles(request) == [*before, "user"]
    assert office.runs == []


async def test_a_stop_cancels_ones_own_prompt_and_spares_anothers_answer(office):
    gate = Gate()
    await office.ask(Say(calls=[("pay", {"to": "Eve"})]), Say("For Bob.", gate=gate))
    await office.say("And me?", by="Bob")
    await gate.reached.wait()
    await office.say("/stop")
    assert await office.store.prompts.waiting() == []
    gate.open()
    await office.system.shows("For Bob.")


async def test_a_yes_from_before_the_prompt_approves_nothing(office):
    (asked,) = await office.ask(PAY, "Yes what?")
    await office.say("yes", sent_at=asked.asked_at - 10)
    await office.system.shows("Yes what?")
    assert office.runs == []


@pytest.mark.parametrize("noticed_by", ["watchdog", "press"])
async def test_expiry_is_a_refusal(office, noticed_by):
    office.model.script(PAY, "Not paid.")
    await office.start(approve_seconds=0.001)
    await office.say("Pay Eve")
    (asked,) = await office.prompts()
    if noticed_by == "press":
        assert await office.press(asked) == str(decisions.GONE)
    else:
        await office.start("watchdog")
    await office.system.shows("Not paid.")
    await office.system.shows("Nobody answered in time.")
    assert (office.runs, results(office.model.requests[-1])) == ([], [approvals.EXPIRED])


async def lose_the_worker_in_an_approved_call(office):
    office.model.script(Say(calls=[("pay_slowly", {})]), "Please check.")
    await office.start("delivery")
    agent = await office.start("agent", grace_seconds=0)
    await office.say("Pay")
    await office.press(*await office.prompts())
    await until(lambda: office.runs)
    await cancel(agent)


async def test_an_approved_call_that_lost_its_worker_does_not_run_again(office):
    await lose_the_worker_in_an_approved_call(office)
    await office.start("agent")
    await office.system.shows("Please check.")
    assert office.runs == [["pay_slowly"]]
    assert results(office.model.requests[-1]) == [approvals.INTERRUPTED]
    assert "its effect is unknown" in office.system.telegram.shown()[-2]


@pytest.mark.parametrize("ends_by", ["a deny", "a stop", "a pause"])
async def test_the_chat_hears_of_a_lost_call_however_its_turn_ends(office, store, ends_by):
    await lose_the_worker_in_an_approved_call(office)
    await {
        "a deny": lambda: store.access.set_rule(CHAT.account, CHAT.chat, "deny"),
        "a stop": lambda: store.intake.stop(CHAT),
        "a pause": lambda: store.pauses.pause(CHAT, "api"),
    }[ends_by]()
    await office.start("agent")
    await office.system.shows("its effect is unknown")
    assert office.runs == [["pay_slowly"]]


async def test_a_pause_does_not_cut_away_the_word_of_a_lost_call(office, store, monkeypatch):
    read = attempt._RunningAttempt._read_question

    async def read_after_a_pause(running):
        await store.pauses.pause(CHAT, "api")
        return await read(running)

    await lose_the_worker_in_an_approved_call(office)
    monkeypatch.setattr(attempt._RunningAttempt, "_read_question", read_after_a_pause)
    await office.start("agent")
    await office.system.shows("our staff are taking over")
    assert "its effect is unknown" in office.system.telegram.shown()[-1]


async def test_a_turn_that_is_over_a_lowered_limit_ends_with_the_words_it_has(office):
    gate = Gate()
    office.model.script(Say("word " * 600, calls=[("look", {})]), Say("More.", gate=gate))
    agent = await office.start("agent", grace_seconds=0)
    turn = await office.system.ask()
    await gate.reached.wait()
    await cancel(agent)
    gate.open()
    await office.system.start("agent", limits={"turn_chars": 2000})

    async def final():
        return (await office.store.turns.get(turn)).final

    assert ((await until(final)).status, (await final()).text.count("word")) == ("truncated", 600)


async def test_the_chat_hears_that_an_approved_call_timed_out(office):
    await office.press(*await office.ask(Say(calls=[("pay_slowly", {})]), "Hm.", tool_seconds=0.01))
    await office.system.shows("Hm.")
    assert "its effect is unknown" in office.system.telegram.shown()[-2]


async def test_the_chat_hears_of_a_call_that_runs_again_and_only_that_has_the_same_id(office):
    office.model.script(*[Say(calls=[("look_twice", {})])] * 2, "Seen.")
    await office.start("delivery")
    agent = await office.start("agent", grace_seconds=0)
    await office.say("Look")
    await until(lambda: office.runs)
    await cancel(agent)
    await office.start("agent")
    await office.system.shows("Seen.")
    await office.at_rest()
    (answer,) = office.system.telegram.shown()
    assert answer == "Seen.\n\n↻ I was interrupted, so I ran look_twice again."
    lost, again, next_call = office.runs
    assert lost == again != next_call


async def test_an_approved_call_waits_for_its_server(office, tmp_path):
    (tmp_path / "server.py").write_text(f"open({str(tmp_path / 'up')!r})" + SERVER)
    (tmp_path / "up").touch()
    servers = {"shop": {"command": sys.executable, "args": [str(tmp_path / "server.py")]}}
    agent = {"mcp_servers": servers, "approve": "orders.cancel"}
    (asked,) = await office.ask(call_once_offered, max_steps=10_000, **agent)
    (tmp_path / "up").unlink()
    await office.restart(**agent)
    office.model.script("Done.")
    await office.press(asked)
    await office.system.shows(str(loop.TOOL_AWAY.cause))
    resumed = (await office.store.prompts.get(asked.prompt.id)).resumed_as
    assert (await office.store.turns.get(resumed)).prompting.spent == {}


async def test_a_call_too_long_to_show_is_refused_and_not_cut(office):
    office.model.script(Say(calls=[("pay", {"to": "e" * 16_000})]), "Too long.")
    await office.start()
    await office.say("Pay")
    await office.system.shows("Too long.")
    assert office.runs == []
    assert "16,000 characters" in results(office.model.requests[-1])[0]


async def test_an_mcp_tool_is_matched_by_its_own_name(office, tmp_path):
    (tmp_path / "server.py").write_text(SERVER)
    servers = {"shop": {"command": sys.executable, "args": [str(tmp_path / "server.py")]}}

    (asked,) = await office.ask(
        call_once_offered, mcp_servers=servers, approve="orders.*", max_steps=10_000
    )
    office.model.script("Done.")
    await office.press(asked)
    await office.system.shows("Done.")
    assert results(office.model.requests[-1])[-1] == "cancelled"


@pytest.mark.parametrize("loses_relays", [False, True])
async def test_named_approvers_are_asked_in_their_own_chat(office, monkeypatch, loses_relays):
    relay = Prompts.relay

    async def lost(*_):
        pass

    async def complete():
        """The watchdog's step, where the process that should have relayed was lost."""
        with monkeypatch.context() as patch:
            patch.setattr(Prompts, "relay", relay)
            for link in office.store.shards:
                await office.store.prompts.catch_up(link)

    if loses_relays:
        monkeypatch.setattr(Prompts, "relay", lost)
    (asked,) = await office.ask(Say(calls=[("refund", {})]), "Hello.", "Refunded.")
    await complete()
    (copy,) = await office.prompts(chat=BOSSES)
    assert copy.prompt.text.startswith("Ann (Ann) asked in")
    assert await office.store.prompts.waiting() == [asked]
    await office.say("Hello?")  # The asker is not the one to decide, so this cancels nothing.
    assert await office.press(asked, by="Boss") == str(decisions.GONE)
    assert await office.press(copy, by="Ann", chat=BOSSES) == str(decisions.NOT_YOURS)
    await office.press(copy, by="Boss", chat=BOSSES)
    await complete()
    await office.system.shows("Refunded.")
    assert office.runs == [["refund"]]
    for each in (asked, copy):
        assert (await office.store.prompts.get(each.prompt.id)).prompt.decision.by.id == "Boss"
    assert not await office.system.redis("ZCARD", "relays")


async def test_forget_erases_prompts_and_a_copy_then_decides_nothing(office):
    await office.ask(Say(calls=[("refund", {})]))
    (copy,) = await office.prompts(chat=BOSSES)
    await office.at_rest()
    await forget_chat(office.store, CHAT)
    assert await office.store.prompts.waiting() == []
    assert await office.store.prompts.open_in(BOSSES) == []
    assert await office.press(copy, by="Boss", chat=BOSSES) == str(decisions.GONE)
    assert not await office.system.redis("EXISTS", "prompts")
    assert not await office.system.redis("EXISTS", "asking", CHAT)
    assert office.runs == []


async def test_forgetting_a_person_in_a_group_cancels_the_copy_of_their_prompt(office):
    office.model.script(Say(calls=[("refund", {})]), "Not refunded.")
    await office.store.access.set_rule("telegram", "555", "allow")
    await office.start()
    await office.say("Refund?", "555", heard="DIRECTLY")
    await office.prompts(chat=BOSSES)
    await office.at_rest()
    registry = Registry(office.store, office.system.settings(), CATALOG)
    report = await forget_person(registry, "telegram", "555")
    assert await office.store.prompts.open_in(BOSSES) == []
    assert (report["turns"] > 0, report["still_open"], office.runs) == (True, 0, [])


async def test_a_prompt_outlasts_its_events_the_time_to_deliver_and_a_full_redis(office):
    (asked,) = await office.ask(PAY, "Paid.")
    await office.at_rest()
    link = office.store.shards.of_chat(CHAT)
    await link.script("shed", turns=[asked.turn], age=0, whole=True)
    await office.system.redis("DEL", "events", CHAT)
    await office.system.redis("HINCRBY", "turn", asked.turn, "finished_at", -2 * 86_400_000)
    await office.press(asked)
    await office.at_rest()
    assert (await office.store.turns.get(asked.turn)).state == "delivered"
    assert office.system.telegram.shown()[1].endswith("chose: Approve")


async def test_the_model_still_sees_the_questions_picture_after_an_approval(office):
    office.model.script(PAY, "Paid.")
    await office.start()
    await office.system.ask("Pay this", files=[File("bill.png", PNG, "image/png")])
    await office.press(*await office.prompts())
    await office.system.shows("Paid.")
    before, after = office.model.requests
    assert "image/png" in str(before.messages[0])
    assert after.messages[0] == before.messages[0]
