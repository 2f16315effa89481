"""Whoever a program has mentioned is erased from its turns, which stay."""

from dataclasses import replace

import lastword
from lastword_shared import codec
from lastword_shared.model.composing import saying
from lastword_shared.model.events import Final, Segment
from lastword_shared.model.offers import Offers
from lastword_shared.model.prompts import SOMEONE_ERASED, Decision, approval_prompt
from lastword_shared.model.request import ERASED
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Wording
from lastword_shared.store.people.index import StoredTurn
from lastword_shared.store.people.redaction import _without_answer
from lastword_workers.delivery.prompts import prompt_texts
from tests.erasure.conftest import GROUP, NOOR, SECRET


async def test_a_mentioned_person_is_erased_from_messages_schedules_and_prompts(clinic):
    people, chat = [NOOR, ("8", "Sam")], str(GROUP)
    async with lastword.Client(clinic.system.settings()) as client:
        sent = await client.deliver(chat, "Disk full.", mentions=people)
        recurring = await client.deliver("telegram:-6", "Up.", cron="0 9 29 2 *", mentions=people)
        asked = await client.offer("telegram:-7", "Restart?", ["Yes"], mentions=people)
    await clinic.forget()
    assert await clinic.index() == []
    for turn in (sent, recurring):
        assert [p.name for p in (await clinic.store.turns.get(turn.id)).delivery.mentions] == [
            "Sam"
        ]
    prompt = (await clinic.store.prompts.get(asked.id)).prompt
    assert ([person.name for person in prompt.mentions], prompt.decision) == (["Sam"], None)


def test_an_erased_answer_keeps_no_words_in_its_offers_or_its_prompts_sentences():
    prompt = approval_prompt("pay", {}, "")
    prompt = saying(prompt, f"For {SECRET}.", prompt.says)
    final = Final((Segment("Yes."),), prompts=(prompt,), offers=Offers(suggestions=(SECRET,)))
    fields = {"state": "delivered", "final": codec.dump(final.as_json())}
    fields |= {"prompts": "1", "prompt:0": codec.dump(prompt)}
    changes = _without_answer(StoredTurn(TurnRecord.of("t", fields), fields), keeps_prompts=False)
    assert changes.keys() == {"final", "prompt:0"} and SECRET not in str(changes)
    erased, german = codec.load(Final, changes["final"]), Wording("de")
    assert (erased.text, erased.in_words(german).text) == (ERASED, "[Das wurde gelöscht.]")
    decided = replace(erased.prompts[0], decision=Decision("answered", "reply", by=SOMEONE_ERASED))
    assert prompt_texts([decided], True, True, german)[0].source == (
        "[Das wurde gelöscht.]\n\n☑️ Eine Person, deren Daten gelöscht wurden, hat geantwortet."
    )
