"""Who is served next by a `FairSemaphore`."""

import asyncio
from collections.abc import AsyncIterator

import pytest

from lastword_shared.runtime.fairness import FairSemaphore
from lastword_shared.tasks import cancel


class Crowd:
    """Each request is named `account person number`, and holds until it is told to leave."""

    def __init__(self) -> None:
        self.served: list[str] = []
        self.tasks: dict[str, asyncio.Task[None]] = {}

    async def ask(self, semaphore: FairSemaphore, *names: str, weight: int = 1) -> None:
        async def hold(name: str) -> None:
            account, person, _ = name.split()
            async with semaphore.hold(account, person, weight):
                self.served.append(name)
                await asyncio.Future()

        self.tasks |= {name: asyncio.create_task(hold(name)) for name in names}
        await asyncio.sleep(0)

    async def leave(self, *names: str) -> None:
        await cancel(*(self.tasks[name] for name in names))
        await asyncio.sleep(0)


@pytest.fixture
async def crowd() -> AsyncIterator[Crowd]:
    yield (crowd := Crowd())
    await cancel(*crowd.tasks.values())


async def test_one_person_never_holds_all_of_it(crowd):
    semaphore = FairSemaphore(2)
    await crowd.ask(semaphore, "shop ann 1", "shop ann 2", "shop ann 3", "shop bob 1")
    assert crowd.served == ["shop ann 1", "shop bob 1"]


async def test_accounts_take_turns_and_then_their_people(crowd):
    semaphore = FairSemaphore(1)
    await crowd.ask(semaphore, "big ann 1", "big ann 2", "big ann 3", "big bob 1", "big cy 1")
    await crowd.ask(semaphore, "small dee 1", "small dee 2")
    for _ in range(6):
        await crowd.leave(crowd.served[-1])
    assert [name for name in crowd.served if "big" in name] == [
        "big ann 1",
        "big ann 2",
        "big bob 1",
        "big cy 1",
        "big ann 3",
    ]
    assert [crowd.served.index(name) for name in ("small dee 1", "small dee 2")] == [2, 4]


async def test_the_account_that_holds_least_goes_first(crowd):
    semaphore = FairSemaphore(2)
    await crowd.ask(semaphore, "big ann 1", "big bob 1", "big cy 1", "small dee 1")
    await crowd.leave("big ann 1")
    assert crowd.served[2:] == ["small dee 1"]


async def test_light_requests_do_not_starve_a_heavy_one(crowd):
    semaphore = FairSemaphore(10)
    await crowd.ask(semaphore, "shop ann 1", "shop bob 1", weight=4)
    await crowd.ask(semaphore, "shop cy 1", weight=5)
    await crowd.ask(semaphore, "shop dee 1")
    assert crowd.served[2:] == []
    await crowd.leave("shop ann 1")
    assert crowd.served[2:] == ["shop cy 1", "shop dee 1"]


async def test_a_request_above_the_share_is_served_and_leaves_room(crowd):
    semaphore = FairSemaphore(10)
    await crowd.ask(semaphore, "shop ann 1", "shop ann 2", "shop bob 1", weight=99)
    assert crowd.served == ["shop ann 1", "shop bob 1"]


async def test_a_wait_that_is_given_up_takes_nothing_with_it(crowd):
    semaphore = FairSemaphore(1)
    await crowd.ask(semaphore, "shop ann 1", "shop bob 1", "shop cy 1", "shop dee 1")
    await crowd.leave("shop cy 1")
    await crowd.leave("shop ann 1", "shop bob 1")  # Bob leaves just as he is given the unit.
    assert crowd.served == ["shop ann 1", "shop dee 1"]
