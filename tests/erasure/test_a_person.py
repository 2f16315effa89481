"""After `forget --person`, no key and no later request holds the person, and the others stay."""

import asyncio
import json
from dataclasses import replace

import pytest

from lastword_shared.model.address import Address, Person
from lastword_shared.model.prompts import Decision
from lastword_shared.platform.inbound import Quote
from lastword_shared.redis.link import Link
from lastword_shared.store.people import erasure
from lastword_workers.watchdog import Watchdog
from tests.erasure.conftest import GROUP, NOOR, SECRET, her_file, her_words
from tests.support.agui import AgentServer, calls, event, interrupted, result, run, says
from tests.support.documents import PNG
from tests.support.models import Gate, Say
from tests.support.sweeping import sweep

BOSSES = Address("telegram", "77")
PAY = Say(calls=[("pay", {"to": "Bob"})])


def last_request(clinic):
    return json.dumps(clinic.model.requests[-1].body)


@pytest.mark.parametrize("was_shed", [False, True])
async def test_her_turns_their_events_and_quotations_of_her_go_and_the_others_stay(
    clinic, was_shed
):
    clinic.model.script(lambda request: f"You said {json.dumps(request.messages[-1])}")
    await clinic.start()
    await clinic.ask("The weather is mild")
    await clinic.ask(f"I have {SECRET}", "Noor", files=[her_file()])
    await clinic.ask("/usage", "Noor")
    await clinic.ask("Is that serious?", reply_to=her_words(files=[her_file()]))
    await clinic.say(f"It is {SECRET} again", "Noor", heard="NOT")
    await clinic.ask(f"Privately, {SECRET}", "Noor", chat=Address("telegram", "9"), heard=None)
    if was_shed:
        await clinic.shed()

    report = await clinic.forget()
    assert (report["chats"], report["still_open"]) == (["telegram:-5", "telegram:9"], 0)
    assert await clinic.index() == []
    assert was_shed or await clinic.keys_with("Is that serious?")
    await clinic.ask("And now?")
    assert "The weather is mild" in last_request(clinic)
    assert SECRET not in last_request(clinic)


async def test_a_turn_that_quotes_her_and_waits_for_a_decision_goes_on_without_her(clinic):
    clinic.model.script(replace(PAY, text=f"She has {SECRET}."), "Paid.")
    await clinic.start()
    await clinic.ask("Pay for it", reply_to=her_words(files=[her_file()]))
    await clinic.forget()
    assert await clinic.index() == []
    await clinic.press(*await clinic.prompts(chat=GROUP), by="Sam", chat=GROUP)
    await clinic.model_was_asked(2)
    await clinic.at_rest()
    assert "Pay for it" in last_request(clinic) and SECRET not in last_request(clinic)
    assert (clinic.runs, await clinic.index()) == ([["pay", "Bob"]], [])


@pytest.mark.parametrize("calls", [[], [("look", {})]], ids=["its final", "a checkpoint"])
async def test_a_running_turn_drops_her_before_it_stores_or_asks_again(clinic, calls, monkeypatch):
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)
    gate = Gate(after=1)
    clinic.model.script(
        "Noted.", Say(f"Let me see about {SECRET}.", gate=gate, calls=calls), "Seen."
    )
    await clinic.start()
    await clinic.ask(f"I have {SECRET}", "Noor")
    await clinic.say("Is that serious?", reply_to=her_words(files=[her_file()]))
    await gate.reached.wait()
    assert (await clinic.forget())["still_open"] == 1
    gate.open()
    await clinic.at_rest()
    await Watchdog(clinic.store, clinic.system.settings()).erase_answers()
    assert await clinic.index() == []
    assert len(clinic.runs) == len(calls)
    assert clinic.system.telegram.shown(int(GROUP.chat))[1] == f"Let me see about {SECRET}."
    await clinic.ask("And now?")
    assert not [asked for asked in clinic.model.requests[2:] if SECRET in json.dumps(asked.body)]


async def test_her_request_in_an_approvers_chat_goes_also_after_its_decision(clinic):
    clinic.model.script(Say(calls=[("refund", {"why": SECRET})]), "Done.")
    await clinic.start()
    await clinic.ask("Refund?", "Noor")
    await clinic.press(*await clinic.prompts(chat=BOSSES), by="Boss", chat=BOSSES)
    await clinic.model_was_asked(2)
    await clinic.at_rest()
    await clinic.forget()
    assert await clinic.index() == []


async def test_forgetting_a_chat_erases_what_it_asked_in_an_approvers_chat(clinic):
    clinic.model.script(Say(calls=[("refund", {"why": SECRET})]), "Hello.")
    await clinic.start()
    await clinic.say("Refund?", "Noor")
    await clinic.prompts(chat=BOSSES)
    await clinic.at_rest()
    await erasure.forget_chat(clinic.store, GROUP)
    assert await clinic.keys_with(SECRET, NOOR.name) == []
    assert "cancelled" in clinic.system.telegram.shown(77)[0]


async def test_her_decision_stays_without_her_name(clinic):
    clinic.model.script(PAY, "Paid.")
    await clinic.start(approvals=[{"tools": "pay", "chat": str(BOSSES)}])
    await clinic.say("Pay for it")
    (copy,) = await clinic.prompts(chat=BOSSES)
    await clinic.store.prompts.decide(
        copy.prompt.id, Decision("answered", "press", "approve", by=NOOR)
    )
    await clinic.model_was_asked(2)
    await clinic.at_rest()
    await clinic.forget()
    assert await clinic.index() == []
    assert (await clinic.store.prompts.get(copy.prompt.copy_of)).prompt.is_approved


async def test_a_turn_that_cannot_be_delivered_is_erased_all_the_same(clinic, monkeypatch):
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)
    clinic.model.script(f"You have {SECRET}.", "Hello.")
    await clinic.start("agent")
    await clinic.say(f"I have {SECRET}", "Noor")
    await clinic.say("Hi")
    await clinic.model_was_asked(2)
    assert (await clinic.forget())["turns"] == 1
    assert await clinic.index() == []
    await clinic.start("delivery")
    await clinic.at_rest()
    assert clinic.system.telegram.shown(int(GROUP.chat)) == ["Hello."]


async def test_a_message_whose_file_was_on_its_way_is_not_stored_but_a_later_one_is(clinic):
    gate = Gate()

    async def fetch(most):
        await gate.hold()
        return SECRET.encode()

    late = clinic.message("Read it", "Noor", files=[replace(her_file(), fetch=fetch)])
    storing = clinic.pipeline.hand_in(late)
    await gate.reached.wait()
    await clinic.forget()
    gate.open()
    assert await storing
    assert await clinic.index() == []
    await clinic.say("I am back", "Noor")
    assert await clinic.keys_with("I am back")


async def test_a_reply_does_not_bring_back_what_the_platform_still_has(clinic):
    await clinic.start()
    await clinic.forget()
    await clinic.ask("Is that serious?", reply_to=her_words(files=[her_file()]))
    assert "This was erased" in last_request(clinic)
    assert await clinic.index() == []


async def test_a_chat_with_her_id_for_a_name_stays_if_it_is_anothers_also_after_shedding(clinic):
    await clinic.start()
    await clinic.ask("My own words", chat=Address("telegram", NOOR.id), heard=None)
    await clinic.shed()
    assert (await clinic.forget())["chats"] == []
    assert await clinic.keys_with("My own words")


async def test_the_same_id_on_another_account_is_someone_else(clinic):
    await clinic.system.ask("My own words", Address("api", "7"), sender=NOOR.id)
    await clinic.say(f"I have {SECRET}", "Noor")
    await clinic.forget()
    assert await clinic.keys_with("My own words") and not await clinic.keys_with(SECRET)


async def test_a_turn_that_the_watchdog_closed_is_its_askers_alone(clinic):
    await clinic.say("The weather is mild")
    shard = clinic.store.shards.of_chat(GROUP).shard
    (attempt,), _ = await clinic.store.turns.claim(1, 5, shard=shard)
    await clinic.store.intake.stop(GROUP)
    await clinic.system.redis("HSET", "turn", attempt.turn, "lease_until", 1)
    await clinic.start("delivery")
    await sweep(clinic.system.settings())
    await clinic.start("agent")
    await clinic.ask(f"I have {SECRET}", "Noor")
    await clinic.forget()
    (entry,) = await clinic.system.redis("LRANGE", "history", GROUP, 0, -1)
    assert [json.loads(entry)[0][name] for name in ("people", "turn")] == [["Sam"], attempt.turn]


@pytest.mark.parametrize("is_running", [False, True])
async def test_an_outside_agent_gets_a_new_thread_and_no_state_that_held_her(clinic, is_running):
    gate, state = Gate(), event("STATE_SNAPSHOT", snapshot={"patient": SECRET})
    async with AgentServer() as agent:
        agent.script(run(state, *says("Noted.")), run(gate, *says("Hello.")), run(*says("Yes.")))
        account = clinic.system.telegram.account() | {"agent": "shop"}
        await clinic.system.start(agents={"shop": {"url": agent.url}}, telegram=account)
        await clinic.ask(f"I have {SECRET}", "Noor")
        await clinic.say("Hi")
        await gate.reached.wait()
        if not is_running:
            gate.open()
            await clinic.at_rest()
        await clinic.forget()
        gate.open()
        await clinic.at_rest()
        await clinic.ask("And now?")
    assert await clinic.index() == []
    assert SECRET not in json.dumps(agent.runs[-1])
    assert agent.runs[-1]["threadId"] != agent.runs[0]["threadId"]


@pytest.mark.parametrize("was_shed", [False, True])
async def test_a_shared_web_chat_loses_her_messages_and_the_answers_to_them(clinic, was_shed):
    room, hosted = Address("web", "room"), clinic.store.hosted
    clinic.model.script(lambda request: f"You said {request.question}")
    await clinic.system.start(web={"enabled": True})
    for person, text in ((Person("Sam"), "The weather is mild"), (NOOR, f"I have {SECRET}")):
        await hosted.add(room, person.id + "s", json.dumps({"text": text}), author=person.id)
        await clinic.system.ask(text, room, sender=person.id)
        await clinic.at_rest()
    if was_shed:
        await clinic.shed()
    await clinic.forget(account="web")
    assert await clinic.index() == []
    assert await clinic.system.redis("ZCARD", "hosted_order", room) == 2


async def test_forgetting_an_account_leaves_nothing_of_its_people_in_anothers_chat(clinic):
    clinic.model.script(Say(calls=[("refund", {"why": SECRET})]), "Hello.")
    await clinic.start()
    await clinic.system.ask(f"I have {SECRET}", Address("api", "7"), sender=NOOR.id)
    await clinic.prompts(chat=BOSSES)
    await clinic.system.ask("My own words")
    await clinic.at_rest()
    assert await erasure.forget_account(clinic.store, "api") == {"api:7": 1}
    assert await clinic.keys_with(SECRET, "chat:api:7") == []
    assert await clinic.keys_with("My own words")


async def test_two_erasures_at_once_bring_back_nothing_of_each_other(clinic):
    clinic.model.script(lambda request: Say([f"{request.question} " * 2000] * 8))
    await clinic.start()
    for text, by in ((SECRET, "Noor"), ("mumps", "815"), ("mild", "Sam")):
        await clinic.ask(text, by)
    await asyncio.gather(clinic.forget(), clinic.forget("815"))
    assert await clinic.keys_with(SECRET, "mumps") == []
    assert clinic.store.shards.of_chat(GROUP).key("events", str(GROUP)) in await clinic.keys_with(
        "mild"
    )


async def test_the_watchdog_takes_an_expired_chat_off_the_index(clinic):
    await clinic.say("Hello", "Noor")
    await clinic.store.index.add("telegram", NOOR.id, "telegram:-6")
    for link in clinic.store.shards:
        assert await clinic.store.index.prune_page(link, "") == ""
    assert await clinic.store.index.find("telegram") == {(NOOR.id, str(GROUP))}


async def test_her_stopped_turn_leaves_no_history_for_the_question_behind_it(clinic):
    gate = Gate(after=1)
    clinic.model.script(Say("Let me see.", gate=gate), "Nothing.")
    await clinic.start()
    await clinic.say(f"I have {SECRET}", "Noor")
    await gate.reached.wait()
    await clinic.say("What was said?")
    await clinic.forget()
    await clinic.at_rest()
    assert "What was said?" in last_request(clinic) and SECRET not in last_request(clinic)


@pytest.mark.parametrize("is_late", [False, True])
async def test_a_reply_to_the_bots_answer_to_her_does_not_keep_that_answer(clinic, is_late):
    answer = f"Noor, your {SECRET} needs a doctor."
    clinic.model.script(answer, "Yes.")
    await clinic.start()
    await clinic.ask(f"I have {SECRET}", "Noor")
    (message,) = clinic.system.telegram.chats[int(GROUP.chat)]
    quoted = Quote(text=answer, by_bot=True, id=str(message))
    if is_late:
        await clinic.forget()
    await clinic.ask("Really?", reply_to=quoted)
    if not is_late:
        await clinic.forget()
    await clinic.ask("And now?")
    assert (SECRET in last_request(clinic), await clinic.index()) == (False, [])


async def test_the_askers_own_file_stays_beside_her_photo(clinic):
    clinic.model.script(PAY, "Paid.")
    await clinic.start()
    photo = replace(her_file(PNG), name="a.png", mime="image/png")
    await clinic.ask("Pay it", reply_to=her_words(files=[photo]), files=[her_file(b"An invoice")])
    await clinic.forget()
    await clinic.press(*await clinic.prompts(chat=GROUP), by="Sam", chat=GROUP)
    await clinic.model_was_asked(2)
    assert "An invoice" in last_request(clinic) and "image/png" not in last_request(clinic)


async def test_the_answer_goes_that_heard_a_remark_which_quotes_her(clinic):
    gate = Gate(after=1)
    clinic.model.script(Say("Let me look.", gate=gate, calls=[("look", {})]), f"It is {SECRET}.")
    await clinic.start()
    clinic.store.routing.when_busy = "steer"
    await clinic.say("Look")
    await gate.reached.wait()
    await clinic.say("And at this", reply_to=her_words())
    gate.open()
    await clinic.at_rest()
    await clinic.forget()
    assert (len(clinic.model.requests), await clinic.index()) == (2, [])


async def test_an_interrupted_erasure_still_knows_her_direct_chat(clinic, monkeypatch):
    direct, script = Address("telegram", "9"), Link.script
    await clinic.say("Read it", "Noor", chat=direct, heard=None, files=[her_file()])
    await clinic.system.say(f"Your {SECRET} results are in.", direct)

    async def interrupted(link, name, /, *extra, **arguments):
        reply = await script(link, name, *extra, **arguments)
        if name == "erase_chat":
            raise InterruptedError
        return reply

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Link, "script", interrupted)
        await clinic.forget()
    assert await clinic.keys_with(SECRET)
    await clinic.forget()
    assert await clinic.index() == []


async def test_a_prompt_that_waited_in_her_direct_chat_is_cancelled_for_its_asker(clinic):
    direct = Address("telegram", NOOR.id)
    clinic.model.script(PAY)
    await clinic.start(approvals=[{"tools": "pay", "chat": str(direct)}])
    await clinic.say("Pay for it")
    await clinic.prompts(chat=direct)
    await clinic.forget()
    assert (await clinic.store.prompts.open_in(GROUP), clinic.runs) == ([], [])


@pytest.mark.parametrize("erased", ["person", "chat"])
async def test_a_turn_that_asks_during_an_erasure_leaves_no_copy(clinic, erased):
    gate, marks = Gate(), clinic.store.erasures
    clinic.model.script(Say(calls=[("refund", {"why": SECRET})], gate=gate))
    await clinic.start()
    await clinic.say("Refund?", "Noor")
    await gate.reached.wait()
    await (marks.mark_chat(GROUP) if erased == "chat" else marks.mark_person("telegram", NOOR.id))
    gate.open()
    (asked,) = await clinic.prompts(chat=GROUP)
    await clinic.store.prompts.relay(asked.prompt.id)
    assert await clinic.store.prompts.open_in(BOSSES) == []


async def test_an_outside_run_that_read_her_words_never_stores_them_again(clinic, monkeypatch):
    monkeypatch.setattr(erasure, "SETTLE_SECONDS", 0)
    gate, words = Gate(), says(f"She has {SECRET}.")
    state = event("STATE_SNAPSHOT", snapshot={"patient": SECRET})
    steps = *words, gate, *calls("c0"), result("c0"), state, *calls("c1", "pay")
    echo = {"id": "m", "role": "assistant", "content": f"She has {SECRET}."}
    async with AgentServer() as agent:
        agent.script(
            interrupted(*steps, at=[{"id": "i", "toolCallId": "c1"}]),
            run(result("c1"), event("MESSAGES_SNAPSHOT", messages=[echo])),
            run(*says("Yes.")),
        )
        account = clinic.system.telegram.account() | {"agent": "shop"}
        await clinic.system.start(agents={"shop": {"url": agent.url}}, telegram=account)
        await clinic.say("Pay for it", reply_to=her_words())
        await gate.reached.wait()
        await clinic.forget()
        gate.open()
        await clinic.press(*await clinic.prompts(chat=GROUP), by="Sam", chat=GROUP)
        await clinic.ask("And now?")
    assert len(agent.runs) == 3 and SECRET not in json.dumps(agent.runs[1:])
