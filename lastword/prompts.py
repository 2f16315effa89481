"""The part of the public API's client that offers choices and decides prompts."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from lastword_producer.operations.prompts import Answer, Offer, Offers
from lastword_shared.errors import InvalidInput, Unavailable
from lastword_shared.model.address import Address
from lastword_shared.model.prompts import DEFAULT_SECONDS, Decision, Prompt
from lastword_shared.store import Store

M = TypeVar("M", bound=BaseModel)


class Prompting:
    _store: Store

    async def offer(
        self,
        chat: str,
        text: str,
        choices: Sequence[str] | Mapping[str, str] = (),
        *,
        detail: str = "",
        takes_text: bool = False,
        approvers: Sequence[str] = (),
        expires_in: float = DEFAULT_SECONDS,
        key: str | None = None,
    ) -> Prompt:
        """Asks a chat to choose. `choices` are labels, or a mapping from ids to labels.

        The same key again asks nothing, and returns the same prompt as it now is.
        """
        offer = _checked(
            Offer,
            text=text,
            choices=choices,
            detail=detail,
            takes_text=takes_text,
            approvers=approvers,
            expires_in=expires_in,
        )
        await self._confirm_shards()
        offers = Offers(self._store)
        return (await offers.get(await offers.offer(Address.parse(str(chat)), offer, key))).prompt

    async def decision(self, prompt: str, timeout: float | None = None) -> Decision:
        """Waits for the decision of the prompt with this id. After a `TimeoutError` it is open."""
        try:
            async with asyncio.timeout(timeout):
                decision = (await self._store.prompts.wait(prompt)).prompt.decision
        except TimeoutError:
            raise TimeoutError(f"prompt {prompt} has no decision after {timeout:g} s") from None
        assert decision
        return decision

    async def prompts(self, chat: str | None = None, *, limit: int = 100) -> list[Prompt]:
        """The prompts that wait, in one chat or in all."""
        address = None if chat is None else Address.parse(str(chat))
        return [asked.prompt for asked in await Offers(self._store).waiting(address, 0, limit)]

    async def decide(
        self, prompt: str, choice: str = "", *, text: str = "", cancel: bool = False, by: str = ""
    ) -> bool:
        """Decides a prompt as the operator. False if it had been decided already."""
        answer = _checked(Answer, choice=choice, text=text, cancel=cancel, by=by)
        counts, _ = await Offers(self._store).decide(prompt, answer, "api")
        return counts

    async def _confirm_shards(self) -> None:
        """With a wrong count, no worker would ever see what is stored. `async with` has checked
        it, but a client may also be used without that. An outage is for the call itself to meet."""
        shards = self._store.shards
        if not shards.layout.is_confirmed:
            with suppress(Unavailable):
                await shards.layout.confirm(shards.count)


def _checked(kind: type[M], **given: object) -> M:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise InvalidInput(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
