"""What an operator sees of a turn whose prompt was decided later."""

from tests.support.models import Say
from tests.support.operations import operate
from tests.support.pipeline import CHAT

PAY = Say(calls=[("pay", {"to": "Eve"})])


async def test_a_decision_is_a_step_and_moves_neither_the_ack_nor_the_turn(office):
    (asked,) = await office.ask(PAY, "Paid.")
    before = await operate(office.store, "get_timeline", turn=asked.turn)
    newer = await office.system.say("Meanwhile.")
    await office.system.state(newer, "delivered")
    await office.press(asked)
    await office.at_rest()

    first, second, resumed = (await operate(office.store, "find_turns", chat=str(CHAT)))["turns"]
    assert (first["id"], second["id"]) == (asked.turn, newer)
    *earlier, step = first["timeline"]
    assert (earlier, earlier[-1]["event"]) == (before["timeline"], "ack")
    told = [step[name] for name in ("event", "by", "choice", "resumed_as")]
    assert told == ["decision", "Ann", "Approve", resumed["id"]]
