"""The terminal's own work on an answer, with no Redis and no screen."""

import statistics
import time

from benchmarks.growth import NOISE
from lastword.terminal.conversation import ShownTurn
from lastword.terminal.view import TurnView
from lastword_shared.model.turn import TurnRecord
from lastword_shared.settings import Settings
from tests.support.events import event_of

_SECTION = (
    "## A heading\n\n" + "Some **bold** words, `code` and $x^2$ in a sentence. " * 12 + "\n\n"
    "- an item\n- another\n\n```python\n" + "total = add(total, 1)\n" * 8 + "```\n\n"
    "| a | b |\n|---|---|\n| 1 | 2 |\n\n"
)


def _step_costs(characters=400_000, delta=80):
    """The median microseconds of CPU for a step, in the first and in the last tenth."""
    text = _SECTION * (characters // len(_SECTION) + 1)
    turn = ShownTurn(TurnRecord.of("t", {"state": "queued"}))
    view, costs = TurnView(turn, Settings.model_validate({})), []
    turn.add_event(event_of("1-0", 0, "start"))
    for seq, at in enumerate(range(0, characters, delta), 1):
        event = event_of(f"1-{seq}", seq, "delta", text[at : at + delta])
        began = time.process_time()
        turn.add_event(event)
        view.advance(80)
        view.preview(80)
        costs.append((time.process_time() - began) * 1e6)
    tenth = len(costs) // 10
    return statistics.median(costs[:tenth]), statistics.median(costs[-tenth:])


async def terminal():
    """The first tenth of an answer of 400,000 characters in the terminal, then the last."""
    early, late = _step_costs()
    print(f"  CPU per delta: {early:.0f} us, then {late:.0f} us")
    return late <= early * NOISE
