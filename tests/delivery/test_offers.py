"""What delivery adds to an answer: the bot's own words, buttons and mentions."""

from dataclasses import replace

import pytest

from lastword_shared.model.address import Person
from lastword_shared.model.events import Final, Media, Segment, Tool
from lastword_shared.model.offers import Link, Offers, Rated, Suggested, read_offer
from lastword_shared.model.prompts import Decision, approval_prompt
from lastword_shared.notices import Notice, Wording
from lastword_shared.platform.adapter import BadContent
from lastword_shared.text.body import Layout
from lastword_workers.delivery.plan import Ack, Act
from lastword_workers.delivery.render import Renderer
from tests.delivery.test_plan import EDITS, LONG, ONCE, Turn

BUTTONS = replace(EDITS, buttons=True, mentions=True)
OFFERS = Offers((Link("Track it", "https://shop.example/a_(b)."),), ("Cancel it", "*All* good?"))
ANN = (Person("7", "Ann"),)
PAY = replace(approval_prompt("pay", {}, ""), id="turn-0")


def bodies(turn):
    return [page.body for page in Renderer(turn.rules).render(turn.transcript, turn.receipts).pages]


def test_offers_stand_under_the_last_page_of_text_and_say_what_was_pressed():
    photo = Media("m", "a.png", "image/png")
    turn = Turn(BUTTONS, turn="t1", gives_thumbs=True).end(LONG * 5, offers=OFFERS, media=(photo,))
    first, last, file = bodies(turn)
    assert not (first.buttons or first.links or file.buttons)
    assert last.links == OFFERS.links
    assert [(each.label, each.kind, read_offer(each.value)) for each in last.buttons] == [
        ("Cancel it", "suggestion", Suggested("t1", 0)),
        ("*All* good?", "suggestion", Suggested("t1", 1)),
        ("👍", "feedback", Rated("t1", "up")),
        ("👎", "feedback", Rated("t1", "down")),
    ]


def test_a_page_that_is_shown_already_is_edited_for_its_links():
    turn = Turn(BUTTONS, cursor="").hear("delta", LONG)
    turn.calls()
    assert turn.end(LONG, offers=Offers(OFFERS.links)).step.body.links == OFFERS.links


def test_without_buttons_the_text_has_them_in_the_chats_language():
    can = replace(ONCE, layouts=(Layout("plain", 500),))
    turn = Turn(can, wording=Wording("de"), gives_thumbs=True).end("Unterwegs.", offers=OFFERS)
    assert [body.text for body in bodies(turn)] == [
        "Unterwegs.\n\n🔗 Track it: https://shop.example/a_%28b%29%2E\n\n"
        "Sie könnten antworten:\n- Cancel it\n- ` *All* good? `\n\n"
        "War das hilfreich? Antworten Sie mit 👍 oder 👎."
    ]


def test_a_link_that_the_platform_refuses_goes_into_the_text_which_keeps_its_formatting():
    turn = Turn(BUTTONS).end("**Here**", offers=Offers(OFFERS.links))
    turn.call(BadContent("wrong url"))
    body = turn.step.body
    assert (body.links, body.spans[0].style) == ((), "bold")
    assert "Track it: https://shop.example/" in body.text


def test_offers_without_any_text_are_not_lost():
    (body,) = bodies(Turn(BUTTONS).end(offers=Offers(OFFERS.links)))
    assert "https://shop.example/" in body.text


@pytest.mark.parametrize(
    ("fields", "by_default", "has_thumbs"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"status": "stopped"}, True, False),
        ({"prompts": (PAY,)}, True, False),
        ({"offers": Offers(feedback=False)}, True, False),
        ({"offers": Offers(feedback=True)}, False, True),
    ],
)
def test_which_answers_have_thumbs(fields, by_default, has_thumbs):
    answer = bodies(Turn(BUTTONS, gives_thumbs=by_default).end("Yes.", **fields))[0]
    assert bool(answer.buttons) is has_thumbs


def test_a_mention_comes_with_a_send_and_stays_through_every_edit():
    turn = Turn(BUTTONS, mentions=ANN).hear("tool", tool=Tool("1", "check"))
    assert turn.step.body.is_status
    assert not turn.step.body.mentions
    turn.calls()
    turn.hear("segment").hear("delta", LONG)
    seen = []
    for _ in range(2):
        while isinstance(act := turn.step, Act):
            seen.append((act.intent.call, act.intent.page, act.body.mentions))
            turn.call()
        turn.end(LONG * 5)
    assert turn.step == Ack()
    assert [each for each in seen if each[0] != "delete"] == [
        ("send", 0, ANN),
        ("edit", 0, ANN),
        ("send", 1, ()),
    ]


@pytest.mark.parametrize(
    ("can", "people"), [(EDITS, ANN), (BUTTONS, (*ANN, *[Person("8" * 40)] * 3))]
)
def test_people_are_named_in_the_text_where_they_cannot_be_alerted(can, people):
    prompt = replace(PAY, mentions=people)
    shown = bodies(Turn(can, mentions=people).end("Down!", prompts=(prompt,)))
    assert [body.text[:5] for body in shown].count("🔔 Ann") == 2
    assert not any(body.mentions for body in shown)


@pytest.mark.parametrize(("can", "text", "alerted"), [(BUTTONS, "🔔", ANN), (EDITS, "🔔 Ann", ())])
def test_files_that_come_without_text_still_mention_people(can, text, alerted):
    line, _ = bodies(Turn(can, mentions=ANN).end(media=(Media("m", "a.png", "image/png"),)))
    assert (line.text, line.mentions) == (text, alerted)


def test_a_prompt_alerts_only_where_it_is_asked():
    here, there = replace(PAY, mentions=ANN), replace(PAY, mentions=ANN, ask_in="slack:C1")
    assert [b.mentions for b in bodies(Turn(BUTTONS).end(prompts=(here, there)))] == [ANN, ()]


def test_a_prompt_and_its_verdict_are_in_the_chats_language_with_the_tools_friendly_name():
    wording = Wording("de", tool_names={"pay": "Zahlung"})
    (asked,) = bodies(Turn(BUTTONS, wording=wording).end(prompts=(PAY,)))
    assert asked.text.startswith("Darf ich Zahlung ausführen?")
    assert [button.label for button in asked.buttons] == ["Genehmigen", "Ablehnen"]
    denied = replace(PAY, decision=Decision("answered", "press", "deny", by=ANN[0]))
    (decided,) = bodies(Turn(BUTTONS, wording=wording).end(prompts=(denied,)))
    assert decided.text.endswith("🚫 Ann hat gewählt: Ablehnen")


def test_steps_endings_and_notices_are_in_the_accounts_own_words():
    wording = Wording("fr", {"answer.thanks": "Merci !"}, {"look_up": "Recherche"})
    running = Turn(wording=wording).hear("tool", tool=Tool("1", "look_up"))
    stopped = Turn(wording=wording).hear("final", final=Final((Segment("Bon"),), "stopped"))
    thanked = Turn(wording=wording).hear("final", final=Final.saying(Notice("answer.thanks")))
    shown = [bodies(turn)[0].text for turn in (running, stopped, thanked)]
    assert shown == ["⏳ Recherche", "Bon\n\n⏹ Arrêté.", "Merci !"]
