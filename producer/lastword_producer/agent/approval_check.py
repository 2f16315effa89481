"""Holds any agent to its approval rules: as it asks, as it resumes, and while prompts wait."""

import asyncio
import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lastword_producer.backends.approvals import ANSWERED_BEFORE, APPROVED_BEFORE, call_of
from lastword_producer.backends.responder import Assignment, Ending, PassingFault, Responder
from lastword_producer.backends.rules import ApprovalRules, Asker
from lastword_shared import clock
from lastword_shared.errors import NotFound, Unavailable
from lastword_shared.model.address import API, TERMINAL, Address
from lastword_shared.model.composing import introduced, sentences
from lastword_shared.model.prompts import DENY, Decision, Prompt, as_asked_in
from lastword_shared.model.turn import TurnRecord
from lastword_shared.notices import Notice
from lastword_shared.platform.hosted import HostedAccount
from lastword_shared.redis.link import Link
from lastword_shared.redis.outage import retry_redis
from lastword_shared.redis.shards import FactAway
from lastword_shared.runtime.registry import FOLLOW_SECONDS
from lastword_shared.settings import Settings
from lastword_shared.settings.terms import NO_TERMS, Terms
from lastword_shared.store import Store
from lastword_shared.store.prompts.prompts import WITHDRAWN, AskedPrompt
from lastword_shared.tasks import first_of, wait_for
from lastword_shared.text.fences import literal
from .access import terms_of

log = logging.getLogger(__name__)

ASKING_AGAIN = Notice("approval.asking_again")

_MOST_NAMED = 5
_OPERATORS_MEANS = ("api", "command", "terminal")


@dataclass(frozen=True)
class ApprovalCheck:
    """Stands around a responder. It says who decides that one's prompts, and lets it see only
    the decisions that hold."""

    rules: ApprovalRules
    store: Store
    settings: Settings
    terms: Terms = NO_TERMS

    async def respond(self, responder: Responder, assignment: Assignment) -> Ending | PassingFault:
        """Judges the decisions that the turn resumes with, and then lets the responder answer.

        A decision that today's rules no longer accept is asked for again. But if the person has
        cancelled another of its batch, they have moved on, so it counts as cancelled too.
        """
        turn = assignment.turn
        unused = [
            prompt for prompt in turn.resumed_prompts if prompt.id not in turn.prompting.spent
        ]
        invalid = [prompt for prompt in unused if not await self._is_still_valid(prompt, turn)]
        cancelled_by = {d.means for _, d in turn.prompting.decided if d.outcome == "cancelled"}
        if invalid and cancelled_by <= {"rule"}:
            again = tuple([await self._prepare_again(prompt, turn) for prompt in invalid])
            return _saying_who_decides(Ending("done", ASKING_AGAIN, prompts=again), turn)
        if "stop" in cancelled_by:
            invalid += [
                prompt for prompt in unused if prompt.lets_it_go_on and prompt not in invalid
            ]
        if invalid:
            assignment = replace(assignment, turn=_with_cancelled(turn, invalid))
        ending = await responder.respond(assignment)
        if isinstance(ending, PassingFault):
            return ending
        if ending.status == "done" and not ending.notice:
            ending = replace(ending, notice=_what_did_not_run(invalid))
        # An outside agent counts the approvals that it has used with no break and no retry since.
        used = sum(assignment.checkpoint.exchange.approved.values())
        is_one_go = used >= len(turn.prompting.spent)
        prompts = [await self._prepare(each, turn, is_one_go) for each in ending.prompts]
        return _saying_who_decides(replace(ending, prompts=tuple(prompts)), turn)

    async def apply_todays_rules(self, prompt: Prompt, chat: str, asker: str) -> Prompt:
        """A stored prompt as it would be asked today."""
        ruled = await self._apply_rules(prompt, chat, asker)
        return prompt if ruled is prompt else as_asked_in(ruled, chat, asker)

    async def _is_still_valid(self, prompt: Prompt, turn: TurnRecord) -> bool:
        made = prompt.decision
        assert made
        if made.outcome != "answered" or made.means in _OPERATORS_MEANS:
            return made.means != "rule"
        if prompt.chosen == DENY and turn.progress.attempt > 1:
            return True  # The agent may have acted on it by now.
        today = await self.apply_todays_rules(prompt, turn.chat, turn.request.sender)
        # An id means one person only on one account, and "anyone there" only in one chat.
        is_the_place = today.ask_in == prompt.ask_in or (
            bool(today.approvers) and _account(today, turn) == _account(prompt, turn)
        )
        return is_the_place and today.allows(made.by.id)

    async def _prepare(self, prompt: Prompt, turn: TurnRecord, is_one_go: bool) -> Prompt:
        """Gives a new prompt its approvers, its expiry, and a warning if its call ran before."""
        latest = clock.now() + self.rules.seconds
        ruled = await self._apply_rules(prompt, turn.chat, turn.request.sender)
        return replace(
            introduced(ruled, _warning(prompt, turn, is_one_go)),
            expires_at=min(prompt.expires_at or latest, latest),
        )

    async def _prepare_again(self, prompt: Prompt, turn: TurnRecord) -> Prompt:
        ruled = await self._apply_rules(prompt, turn.chat, turn.request.sender)
        return replace(ruled, decision=None, replaces=prompt.id)

    async def _apply_rules(self, prompt: Prompt, chat: str, sender: str) -> Prompt:
        address = Address.parse(chat)
        if not self.rules.names_anyone:
            return self.rules.apply(prompt, Asker(sender, address.account), self.terms)
        accounts = {address.account, *self.rules.accounts_asked}
        added = [name for name in accounts if await self._is_added(name)]
        is_hosted = await self._is_hosted(address)
        return self.rules.apply(
            prompt, Asker(sender, address.account, added, is_hosted), self.terms
        )

    async def _is_added(self, account: str) -> bool:
        """Whether it was added at run time. This role may lack its settings, so Redis tells."""
        if account in (API, TERMINAL, *self.settings.all_accounts()):
            return False
        identity = await retry_redis(lambda: self.store.identities.get(account))
        return identity is None or identity.origin != "settings"

    async def _is_hosted(self, chat: Address) -> bool:
        """Whether an app chooses the chat's ids, which another account could then have too."""
        accounts = self.settings.all_accounts()
        if account := accounts.get(chat.account):
            return isinstance(account, HostedAccount) and len(accounts) > 1
        return await retry_redis(lambda: self.store.prompts.is_hosted(chat))


def _with_cancelled(turn: TurnRecord, invalid: Sequence[Prompt]) -> TurnRecord:
    ids, cancelled = {prompt.id for prompt in invalid}, Decision("cancelled", "stop")
    decided = tuple((p, cancelled if p.id in ids else made) for p, made in turn.prompting.decided)
    prompting = turn.prompting.model_copy(update={"decided": decided})
    return turn.model_copy(update={"prompting": prompting})


def _what_did_not_run(invalid: Sequence[Prompt]) -> Notice | None:
    tools = [Notice.tool(p.tools[0][:64]) for p in invalid if p.tools and p.lets_it_go_on]
    return Notice("approval.rest_cancelled", tools=tools) if tools else None


def _warning(prompt: Prompt, turn: TurnRecord, is_one_go: bool) -> Notice | None:
    """Says that the call or its tool ran before. A job may use one tool many times in one go."""
    call, spent = call_of(prompt), turn.prompting.spent.values()
    if call not in spent:
        has_run = prompt.tools and any(tool == call[0] for tool, _ in spent)
        return Notice("approval.ran_otherwise") if has_run and not is_one_go else None
    if prompt.tools:
        return Notice("approval.already_ran")
    return APPROVED_BEFORE if DENY in prompt.choices else ANSWERED_BEFORE


def _saying_who_decides(ending: Ending, turn: TurnRecord) -> Ending:
    """Tells the asker in a direct chat that others must decide, who will hardly see the prompt."""
    asker, place = turn.request.sender, turn.message.place
    shown = (as_asked_in(prompt, turn.chat, asker) for prompt in ending.prompts)
    others = [p for p in shown if not (p.ask_in or p.is_for_the_operator or p.allows(asker))]
    if not (others and place and place.kind == "direct"):
        return ending
    named = [literal(approver) for approver in others[0].approvers[:_MOST_NAMED]]
    told = Notice("approval.others_decide", who=named or Notice("approval.someone_else"))
    return replace(ending, notice=sentences(ending.notice, told))


def _account(prompt: Prompt, turn: TurnRecord) -> str:
    return (prompt.ask_in or turn.chat).partition(":")[0]


FIRST_PAUSE_SECONDS = 5
LONGEST_PAUSE_SECONDS = 3600


@dataclass(frozen=True)
class Reviewer:
    """Holds the prompts that wait to the rules as they are now."""

    store: Store
    settings: Settings
    check_for: Callable[[str, Terms], ApprovalCheck | None]
    """Finds the check of the agent with that name, under an account's terms."""

    async def run(self) -> None:
        due = {link: asyncio.Event() for link in self.store.shards}
        work = [self._keep_reviewing(link, event) for link, event in due.items()]
        if self.settings.secret_key:
            work.append(self._keep_noticing_changes(due.values()))
        await first_of(*work)

    async def _keep_reviewing(self, link: Link, due: asyncio.Event) -> None:
        """Reviews a shard's prompts at once, then after pauses that double, and when they are due.

        While changed settings roll out, the other workers still ask by the old rules. A new one
        looks more often than they do, so its rules prevail.
        """
        pause = FIRST_PAUSE_SECONDS
        while True:
            due.clear()
            try:
                await self._review_all(link)
            except Unavailable:
                pause = FIRST_PAUSE_SECONDS
            except Exception:
                log.exception("could not review the open prompts")
            has_changed = await wait_for(due, pause)
            pause = FIRST_PAUSE_SECONDS if has_changed else min(2 * pause, LONGEST_PAUSE_SECONDS)

    async def _keep_noticing_changes(self, reviews: Collection[asyncio.Event]) -> None:
        """Makes the reviews due after a change to any account, whose rules may now be others."""
        seen = ""
        while True:
            with suppress(Unavailable):
                if seen != (seen := await self.store.accounts.revision()):
                    for due in reviews:
                        due.set()
            await asyncio.sleep(FOLLOW_SECONDS)

    async def _review_all(self, link: Link) -> None:
        """An account that cannot be read holds up no other. Its decisions wait to be judged."""
        away = None
        async for asked in self.store.prompts.all_open(link):
            if asked.agent is None:
                continue
            try:
                terms = await terms_of(self.store, self.settings, Address.parse(asked.chat))
            except FactAway as error:
                away = error
                continue
            if check := self.check_for(asked.agent, terms):
                await _review(self.store, check, asked)
        if away:
            raise away


async def _review(store: Store, check: ApprovalCheck, asked: AskedPrompt) -> None:
    """A prompt that is now to be shown elsewhere is withdrawn, and its agent then asks anew."""
    old, new = asked.prompt, await check.apply_todays_rules(asked.prompt, asked.chat, asked.asker)
    if (new.ask_in, new.is_for_the_operator) != (old.ask_in, old.is_for_the_operator):
        with suppress(NotFound):
            await store.prompts.decide(old.id, WITHDRAWN)
    elif new != old:
        await store.prompts.reassign(asked, new)
