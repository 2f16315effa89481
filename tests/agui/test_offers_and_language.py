"""What an outside agent offers, and the language in which it is asked and spoken of."""

from dataclasses import replace

from lastword_producer.backends.agui.interrupts import asks_for, further_prompt
from lastword_shared.model.offers import Link, Offers
from lastword_shared.model.prompts import Decision
from lastword_shared.notices import Wording
from tests.support.agui import CUT, STARTED, calls, event, result, run, says

URL = "https://example.com/7"


def offers(value):
    return event("CUSTOM", name="lastword.offers", value=value)


async def test_a_bad_offer_is_left_out_and_costs_neither_words_nor_the_others(shop, caplog):
    links = [{"label": "Run", "url": "javascript:x"}, {"label": "Track", "url": URL}, None]
    mixed = {"links": links, "suggestions": list("abcdefg"), "mentions": ["1"], "feedback": False}
    await shop.start(run(offers(mixed), offers("x"), offers(None), *says("Hi.")), roles=["agent"])
    turn = await shop.answer()
    assert (turn.final.status, turn.final.text, turn.delivery.mentions) == ("done", "Hi.", ())
    assert turn.final.offers == Offers((Link("Track", URL),), tuple("abcde"), False)
    assert "left out an offer of agent:shop: a link's url starts with" in caplog.text


async def test_a_broken_run_leaves_the_offers_of_its_checkpoint_and_is_told_of_in_german(
    shop, pipeline
):
    kept, lost = offers({"suggestions": ["Kept"]}), offers({"suggestions": ["Lost"]})
    shop.script([STARTED, *calls("1"), kept, result("1"), lost, CUT], run(*says("Gut.")))
    sections = shop.sections()
    sections["telegram"] |= {"language": "de-AT", "tool_names": {"find": "Suche"}}
    await pipeline.start("agent", **sections)
    final = (await shop.answer()).final
    assert final.offers.suggestions == ("Kept",)
    assert final.text.endswith("ein zweites Mal: Suche.\n\nGut.")
    assert shop.runs[0]["forwardedProps"]["lastword"]["language"] == "de-AT"


async def test_a_served_function_offers_and_learns_the_language(stage, pipeline):
    async def answer(question, turn):
        await turn.add_offers(links=[("Track", URL)], feedback=True)
        await turn.text(f"{question.text} in {question.language}")

    await stage.serve(answer)
    await stage.start("agent")
    await pipeline.redis("HSET", "state", "telegram:1001", "language", "ja")
    final = (await pipeline.state(await pipeline.ask("Hi"), "finished")).final
    assert (final.text, final.offers) == ("Hi in ja", Offers((Link("Track", URL),), (), True))


def test_a_form_is_asked_in_the_chats_language_around_the_agents_own_words():
    fields = {"age": {"type": "integer", "minimum": 18}, "town": {"type": "string"}}
    form = [{"id": "i", "message": "Tell {me}.", "responseSchema": {"properties": fields}}]
    (ask,) = asks_for(form, {})
    answered = replace(ask.prompt, decision=Decision("answered", "reply", text="7"))
    again = further_prompt(form, {}, [answered])
    assert again.text == str(again.says)
    assert Wording("es").say(again.says) == (
        "⚠️ Debe ser como mínimo 18. Responde de nuevo o envía /stop para dejarlo.\n\n"
        "Tell {me}.\n\n(1/2) Age (opcional)\nEscribe un número entero."
    )
