import math

import pytest

from lastword_shared.address import Address
from tests.platforms.contract import CannotDedupe, Contract, Drafts, Edits, Files, Harness
from tests.support.telegram import TOKEN, USER, WRITES, Telegram


class TelegramHarness(Harness):
    chat = Address("telegram", str(USER))
    secrets = (TOKEN.partition(":")[2],)

    def __init__(self, telegram):
        self.telegram = telegram
        self.account = telegram.account(platform="telegram")

    @property
    def calls(self):
        return len(self.telegram.calls)

    def shown(self):
        return self.telegram.shown()

    def files(self):
        return [message.file for message in self.telegram.chats[USER].values() if message.file]

    def throttle(self, seconds):
        self.telegram.refuse(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)

    def fail(self):
        self.telegram.answer_with(502, f"<html>No upstream for /bot{TOKEN}/</html>")

    def lose_response(self):
        self.telegram.lose_response()

    def refuse_credentials(self):
        self.telegram.refuse(401, "Unauthorized", methods=(*WRITES, "getMe"), times=math.inf)

    def remove_chat(self):
        self.telegram.refuse(403, "Forbidden: bot was blocked by the user", times=math.inf)

    async def stop(self):
        await self.telegram.stop()


class TestContract(Contract, Edits, Drafts, Files, CannotDedupe):
    @pytest.fixture
    async def harness(self):
        async with Telegram() as telegram:
            yield TelegramHarness(telegram)
