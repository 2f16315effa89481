"""One history's deployment, customers and chats, with the record that the promises judge."""

import asyncio
import itertools

from lastword_shared.model.address import Address
from lastword_shared.model.prompts import Decision
from tests.proof.agents import now
from tests.proof.product.cast import (
    IDS,
    MARK,
    PAUSE,
    Approval,
    Chat,
    Customer,
    Said,
    Shown,
    Someone,
)
from tests.proof.product.deployment import ROLES, STAFF_CHAT, Deployment, configured
from tests.proof.product.platforms import Browsers, Letter, Messenger
from tests.proof.product.responders import Model, OutsideAgent
from tests.proof.product.sinks import Backend, RecordedArchive
from tests.support.operations import put_account

MEMBERS = {"ann": ("ann",), "bob": ("bob",), "visit": ("ann",), "staff": ("mia", "max")}
"""By the name of their chat. Any other chat is a group of all four."""
CHATS = (
    *("hq:ann", "hq:bob", "hq:team", "hq:team:thread"),
    *("shop:ann", "shop:team", "shop:team:thread"),
    *("acme:ann", "acme:team"),
    *("web:visit", "web:room"),
)
SECONDS_TO_SETTLE = 120


class World:
    def __init__(self, server, dice, busy_chats):
        self.options = {
            "when_busy": dice.choice(["queue", "steer"]),
            "group_context": dice.choice([0, 5]),
            "approve_seconds": dice.choice([15, 86_400, 86_400]),
            "refunders": ("mia", "max"),
            "has_sinks": dice.random() < 0.5,
        }
        self.deployment = Deployment(server, dice, configured(**self.options))
        self.messenger, self.browsers = Messenger(self), Browsers(self)
        style = dice.choice(["call", "review", "plain"])
        can_be_rejoined = dice.random() < 0.5
        self.model, self.outside_agent = Model(self), OutsideAgent(self, style, can_be_rejoined)
        self.backend, self.archive = Backend(), RecordedArchive()
        self._numbers, self._tasks = itertools.count(1), []

        self.story = [f"The settings are {self.options}. The outside agent asks by {style}."]
        self.story += ["Its runs can be rejoined."] * can_be_rejoined
        self.owners = {}
        """Whom or what each mark stands for."""
        self.letters = []
        """Those that ingress has yet to confirm."""
        self.showings = []
        """The chat and the marks of each text that was ever shown."""
        self.readings, self.approvals, self.runs, self.erasures = [], [], [], []
        self.throttles, self.reminders, self.has_shed = [], [], False
        self.ratings = set()
        """The turn, the person's id and the rating of each press that was thanked for."""
        self.lookups = []
        """The customer and the marks of each report that a narrow token was given."""

        self.customers, self.chats = {}, []
        self.add_customer("hq", "token-of-hq", "default")
        self.add_customer("shop", "token-of-shop", "outside")
        self.add_customer("web", "web", "default")
        self.add_customer(
            "acme", "first-token-of-acme", dice.choice(["concierge", "outside", "own"])
        )
        self._busy = busy_chats
        self.staff_chat = self.chat_named(STAFF_CHAT)

    # Who is there

    def add_customer(self, account, token, agent):
        agent = token if agent == "own" else agent
        customer = self.customers[token] = Customer(account, token, agent)
        for person in IDS:
            self.add_someone(customer, person)
        return customer

    def add_someone(self, customer, person):
        name = f"{person.title()}{next(self._numbers):03}"
        someone = self.owners[name] = customer.people[person] = Someone(customer, person, name)
        return someone

    async def open_account(self, customer):
        given = {"platform": "messenger", "token": customer.token, "agent": customer.agent}
        if customer.has_own_agent:
            given |= {"agent": {"system_prompt": customer.agent}, "tools_from": "concierge"}
        await put_account(self.deployment.registry, customer.account, given)

    def customer_named(self, account):
        return [each for each in self.customers.values() if each.account == account][-1]

    @property
    def present_customers(self):
        return [each for each in self.customers.values() if not each.is_removed]

    def chat_at(self, customer, address):
        for chat in self.chats:
            if (chat.customer, chat.address) == (customer, address):
                return chat
        self.chats.append(Chat(customer, address, MEMBERS.get(address.chat, IDS)))
        return self.chats[-1]

    def chat_named(self, name):
        address = Address.parse(name)
        return self.chat_at(self.customer_named(address.account), address)

    def is_on_the_staff(self, owner):
        chat = self.staff_chat
        is_someone = isinstance(owner, Someone)
        return is_someone and owner.customer is chat.customer and owner.id in chat.member_ids

    @property
    def busy_chats(self):
        """Most steps keep to these few, so that they meet."""
        chats = [chat for chat in map(self.chat_named, self._busy) if not chat.customer.is_removed]
        return chats or [self.chat_named("hq:team")]

    @property
    def said(self):
        return [said for chat in self.chats for said in chat.said]

    @property
    def questions(self):
        return [said for said in self.said if said.is_question]

    @property
    def questions_owed_an_answer(self):
        kept = (q for q in self.questions if not (q.is_erased or q.is_deleted))
        return [q for q in kept if not q.chat.customer.is_removed]

    # What people do

    def tell(self, sentence):
        self.story.append(f"{now():6.1f} s  {sentence}")

    def compose(self, chat, someone, file=None, **details):
        said = Said(next(self._numbers), chat, someone, **details)
        said.file = file + f" {said.file_mark} ".encode() if file else b""
        said.found_chat_idle = self.is_idle(chat) and not self.deployment.has("asking", chat)
        said.conversation = len(chat.fresh_starts)
        chat.said.append(said)
        self.owners |= dict.fromkeys(said.marks, said)
        return said

    def send(self, chat, someone, text="", said=None, **details):
        message_id = said.id if said else f"m{next(self._numbers)}"
        self.letters.append(letter := Letter(chat, someone, message_id, text, said, **details))
        (self.browsers if chat.is_hosted else self.messenger).send(letter)

    def confirm(self, letter):
        if letter.said:
            letter.said.is_accepted = True
        self.drop(letter)

    def drop(self, letter):
        if letter in self.letters:
            self.letters.remove(letter)

    def approve(self, someone, prompt):
        """Notes what a person means. It is an approval of those calls that they may decide."""
        for call in self.calls_decided_by(someone, prompt):
            self.approvals.append(Approval(call, prompt, prompt.text, now()))

    def calls_decided_by(self, someone, prompt):
        return [call for call in prompt.calls if self._may_decide(someone, prompt.chat, call)]

    def _may_decide(self, someone, chat, call):
        question = self.owners[call.word]
        place, approvers = {
            "send_mail": (question.chat, [question.by.id] if question.by else IDS),
            "refund": (question.chat, self.options["refunders"]),
            "wire_money": (self.staff_chat, ["max"]),
        }[call.tool]
        if len(approvers) > 1 and someone is question.by:  # Then another of them must approve.
            return False
        return chat is place and someone.id in approvers and not someone.is_denied

    def excuse(self, questions, why):
        for question in questions:
            if not question.answered_at or not self.is_idle(question.chat):
                question.excuse = why

    # What the bot does

    def show(self, chat, message_id, body, turn):
        if body is None:
            chat.shown.pop(message_id, None)
            return
        message = chat.shown.setdefault(message_id, Shown(chat, message_id, turn))
        message.text = body.text
        message.buttons = tuple(each for each in body.buttons if each.kind == "choice")
        message.offers = tuple(each for each in body.buttons if each.kind != "choice")
        message.first_buttons = message.first_buttons or message.buttons
        self.showings.append((chat, set(MARK.findall(body.text))))
        for question in chat.questions:
            if question.answer[-1] in body.text:
                question.answered_at = question.answered_at or now()

    def pause_asked_by(self, server, *askers):
        """The seconds for which that server will go on refusing any of these."""
        ends = (
            each.until for each in self.throttles if each.server == server and each.of in askers
        )
        return max([now(), *ends]) - now()

    def is_idle(self, chat):
        is_writing = any(letter.chat is chat for letter in self.letters)
        return not (
            is_writing or self.deployment.has("open", chat) or self.deployment.has("spool", chat)
        )

    # How time passes

    def start(self, work):
        self._tasks.append(asyncio.create_task(work))

    async def begin(self):
        await self.open_account(self.customer_named("acme"))
        for role in ROLES:
            await self.deployment.start(role)
        self.start(self.deployment.supervise())
        await self.pass_time(1)

    async def pass_time(self, seconds):
        await asyncio.sleep(seconds)
        for task in self._tasks:
            if task.done():
                task.result()

    async def wait_until(self, is_so, seconds):
        end = now() + seconds
        while not is_so() and now() < end:
            await self.pass_time(0.25)
        return is_so()

    async def wait_until_heard(self):
        assert await self.wait_until(self._is_all_heard, SECONDS_TO_SETTLE), "ingress takes nothing"

    async def settle(self):
        """The faults stop, and all work must then end. The operator cancels what stays open."""
        for process in self.deployment.processes.values():
            process.dies_in = None
        await self._wait_for_the_end_of("unacked", "scheduled", "relays", "paused")
        prompts = self.deployment.store.prompts
        for _ in range(3):  # A turn that goes on with an approval may ask again.
            for asked in await prompts.waiting():
                await prompts.decide(asked.prompt.id, Decision("cancelled", "command"))
            await self._wait_for_the_end_of("unacked", "relays")
        await self._wait_for_the_end_of("unacked", "relays", "tainted")
        for question in (each for each in self.questions if each.has_met_a_pause):
            question.excuse = question.excuse or PAUSE
        journal = self.deployment.store.journal
        for sink in self.deployment.settings.sink_names:
            assert await journal.wait_for(sink, SECONDS_TO_SETTLE), f"a sink hangs: {sink}"

    async def _wait_for_the_end_of(self, *lists):
        def has_ended():
            return self._is_all_heard() and not any(map(self.deployment.listed, lists))

        assert await self.wait_until(has_ended, SECONDS_TO_SETTLE), "a turn hangs"

    def _is_all_heard(self):
        accounts = {row.partition(":")[0] for row in self.deployment.listed("spooled")}
        waiting = [
            *map(self.customer_named, accounts),
            *(each.chat.customer for each in self.letters),
        ]
        return all(customer.is_removed for customer in waiting)

    async def close(self):
        self.deployment.kill_all()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)
