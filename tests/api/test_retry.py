from lastword_shared.model.address import Address
from lastword_shared.model.events import Final
from lastword_shared.store.intake.questions import PlainQuestion
from lastword_shared.store.turns.attempts import Batch, Closing


async def test_a_failed_turn_is_asked_again_once_and_no_other_is(http, store):
    async def retry(turn):
        async with http.post(f"/v1/turns/{turn}/retry") as response:
            return response.status, await response.json()

    turn = await store.intake.accept(Address("api", "alice"), PlainQuestion("Why?"))
    assert (await retry(turn))[0] == 400
    assert (await retry("0"))[0] == 404
    (attempt,), _ = await store.turns.claim(1, max_tries=5)
    await store.turns.publish([Batch(attempt, closing=Closing(Final(status="failed")))])

    (_, first), (_, second) = await retry(turn), await retry(turn)
    assert (first["repeated"], second) == (False, {"turn": first["turn"], "repeated": True})
    again = await store.turns.get(first["turn"])
    assert (again.question, again.state, again.retry_of) == ("Why?", "queued", turn)
