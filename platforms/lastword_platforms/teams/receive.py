"""One bot's way in: the activities that Teams posts to its webhook."""

import asyncio
import logging
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import TTLCache

from lastword_shared import clock
from lastword_shared.codec import Json, dig
from lastword_shared.errors import Unavailable
from lastword_shared.notices import Notice
from lastword_shared.platform.inbound import Inbound, Press
from lastword_shared.platform.source import Inlet, NotSigned, Post, Reply, Source, unavailable_after
from lastword_shared.text.body import Body
from . import TeamsSettings
from .connector import Connector, conversation_path
from .format import VALUE, activity_of
from .messages import TeamsReader, chat_of, place_of, sender_of, service_of
from .notes import TeamsNotes
from .verify import SigningKeys, verified_activity

log = logging.getLogger(__name__)

REDIS_SECONDS = 3
"""How long a post waits for its notes. Teams gives it 15 s in all."""
MOST_TOLD, TOLD_SECONDS = 1000, 60
"""Someone who keeps pressing is told the same thing once in this time."""

_THUMBS = {"like": "👍", "dislike": "👎"}

Stored = list[asyncio.Future[bool]]


class TeamsSource(Source):
    def __init__(self, name: str, account: TeamsSettings) -> None:
        self._name, self._account = name, account
        self._keys, self._connector = SigningKeys(name, account), Connector(account)
        self._reader = TeamsReader(name, self._connector)
        self._refusals: set[str] = set()
        self._told: TTLCache[tuple[str, str, str], bool] = TTLCache(MOST_TOLD, TOLD_SECONDS)

    async def run(self, inlet: Inlet) -> None:
        try:
            with inlet.serving(partial(self._posted, inlet)), inlet.parsing(self._parse):
                await asyncio.Future()
        finally:
            await self._keys.close()
            await self._connector.close()

    async def _parse(self, activity: Json) -> Inbound | None:
        return self._reader.read(activity)

    async def _posted(self, inlet: Inlet, post: Post) -> Stored | Reply:
        activity = await self._verify(post)
        if activity.get("type") == "invoke" and activity.get("name") == "adaptiveCard/action":
            return await self._press(inlet, activity)
        async with unavailable_after(REDIS_SECONDS):
            if activity.get("type") == "invoke":
                return await self._vote(inlet, activity)
            # This comes first, so that the message waits in memory if Redis is away.
            inbound = self._reader.read(activity)
            if isinstance(inbound, Press):
                inbound = replace(inbound, answer=partial(self._tell, activity))
            stored = [inlet.hand_in(inbound)] if inbound else []
            await self._keep_service(inlet, activity)
            return stored

    async def _verify(self, post: Post) -> Json:
        """Teams shows nobody the response, so each kind of refusal is logged, once."""
        try:
            return await verified_activity(post, self._account, self._keys)
        except NotSigned as refusal:
            if str(refusal) not in self._refusals:
                self._refusals.add(str(refusal))
                log.warning("%s: refused a post: %s", self._name, refusal)
            raise

    async def _keep_service(self, inlet: Inlet, activity: Json) -> None:
        """Only someone who may ask gives a chat a note of its own, which bounds their number."""
        notes, heard_at = TeamsNotes(inlet.notes, self._account), clock.now()
        url, sender = service_of(activity), sender_of(activity)
        chat = chat_of(self._name, activity)
        if sender and await inlet.allows(sender.id, chat):
            owner = sender.id if place_of(activity).kind == "direct" else ""
            await notes.keep_service_of(chat, url, owner, heard_at)
        else:
            await notes.keep_service(url)

    async def _press(self, inlet: Inlet, activity: Json) -> Reply:
        """Answers an `Action.Execute` with words that only its presser sees."""
        told: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        async def answer(text: str) -> None:
            told.set_result(text)

        press = self._reader.press(activity, dig(activity, str, "value", "action", "data", VALUE))
        stored = inlet.hand_in(replace(press, answer=answer))
        either: list[asyncio.Future[Any]] = [told, stored]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not told.done():
            raise Unavailable("ingress has too much to store, or is shutting down")
        text = told.result() or self._account.wording(press.language).say(Notice("teams.pressed"))
        kind = "application/vnd.microsoft.activity.message"
        return Reply({"statusCode": 200, "type": kind, "value": text})

    async def _tell(self, activity: Json, text: str) -> None:
        """Answers an `Action.Submit`, which older clients send, in the only way: by a message."""
        conversation, sender = dig(activity, str, "conversation", "id"), sender_of(activity)
        if not (text and sender) or (told := (conversation, sender.id, text)) in self._told:
            return
        self._told[told] = True
        named = (sender,) if place_of(activity).kind == "group" else ()
        url = service_of(activity) + conversation_path(conversation, "activities")
        await self._connector.request("POST", url, activity_of(Body(text, mentions=named)))

    async def _vote(self, inlet: Inlet, activity: Json) -> Stored:
        """Hands in a vote as the press of a thumb. Teams wants an empty response to it."""
        thumb = _THUMBS.get(dig(activity, str, "value", "actionValue", "reaction"))
        if activity.get("name") != "message/submitAction" or not thumb:
            return []
        notes, chat = TeamsNotes(inlet.notes, self._account), chat_of(self._name, activity)
        value = (await notes.thumbs_of(chat, dig(activity, str, "replyToId"))).get(thumb)
        return [inlet.hand_in(self._reader.press(activity, value))] if value else []
