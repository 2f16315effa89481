"""The load: people who come, play a few scenes and leave, and some who stay for the whole run."""

import asyncio

from . import chats, scenes
from .api import Broken
from .erasure import erase

NEWCOMERS = 8
"""How many are there at a time. Each has a new chat, so whatever is kept for a chat adds up."""
PLACES = {
    chats.TelegramChat: 4,
    chats.SlackThread: 2,
    chats.WebChat: 2,
    chats.FollowedChat: 2,
    chats.WhatsAppChat: 1,
    chats.TeamsChat: 1,
    chats.MatrixRoom: 1,
    chats.MailChat: 1,
    chats.PlainAgentsChat: 1,
    chats.RejoiningAgentsChat: 1,
    chats.CustomersChat: 1,
}
"""Discord has only regulars, since a direct chat's first message is lost while nobody listens."""
REGULARS = chats.TelegramChat, chats.DiscordChat, chats.DiscordChat, chats.MatrixRoom


class Visitors:
    def __init__(self, world):
        self._world, self._regulars = world, []
        self.is_over = False
        self.erased = []

    async def greet_regulars(self):
        for kind in REGULARS:
            self._regulars.append(chat := await self._open(kind))
            await self._play(chat, self._world.dice(chat), scenes.question)

    async def run(self):
        """Returns once `is_over` is set and the last scene has ended."""
        stays = [self._stay(chat) for chat in self._regulars]
        stays.append(self._stay(await self._open(chats.TelegramChat), scenes.recurring))
        await asyncio.gather(*stays, *map(self._come_and_go, range(NEWCOMERS)))

    async def _open(self, kind):
        self._world.chats.append(chat := kind(self._world, len(self._world.chats)))
        await chat.open()
        return chat

    async def _stay(self, chat, scene=None):
        dice = self._world.dice(f"regular {chat}")
        while not self.is_over:
            try:
                await self._play(chat, dice, scene)
            except Broken as error:
                self._world.fail(f"{chat}: {error}")
            await asyncio.sleep(dice.uniform(2, 10))

    async def _come_and_go(self, number):
        dice = self._world.dice(f"newcomer {number}")
        while not self.is_over:
            (kind,) = dice.choices(list(PLACES), list(PLACES.values()))
            chat = kind.__name__
            try:
                await self._visit(chat := await self._open(kind), dice)
            except Broken as error:
                self._world.fail(f"{chat}: {error}")

    async def _visit(self, chat, dice):
        try:
            for scene in [scenes.question, *[None] * dice.randrange(1, 5)]:
                await self._play(chat, dice, scene)
                await asyncio.sleep(dice.uniform(0, 3))
        finally:
            await chat.close()
        if chat.has_person and (chat.keeps_notes or dice.random() < 0.1):
            await erase(chat)
            self.erased.append(chat)
        if isinstance(chat, chats.CustomersChat):
            await chat.remove_account()
            self._world.counts["accounts and tokens"] += 1

    async def _play(self, chat, dice, scene=None):
        if not scene:
            weights = {play: weight for play, weight, suits in scenes.SCENES if suits(chat)}
            (scene,) = dice.choices(list(weights), list(weights.values()))
        stage = scenes.Stage(chat, dice)
        try:
            await scene(stage)
            await stage.settle()
        except Broken as error:
            raise Broken(f"in {scene.__name__}, {error}. It shows: {chat.text[-400:]!r}") from None
        self._world.counts[f"scene {scene.__name__}"] += 1
