"""All that may happen in a history.

A step is a function of the world and of dice of its own. It tells what it does in one sentence,
and notes on a question whatever may rightly change its answer. With nothing to act on, it returns.
"""

import asyncio
from contextlib import suppress

from lastword_producer.operations import OPERATIONS, Context
from lastword_producer.operations.callers import Caller
from lastword_producer.writing.programs import Programs, SendOptions
from lastword_shared.errors import Conflict, NotFound
from lastword_shared.model.events import Final, Segment
from lastword_shared.model.offers import THUMBS, Link, Offers
from lastword_shared.model.recurrence import Recurrence
from lastword_shared.platform.inbound import Addressed
from lastword_shared.redis.outage import retry_redis
from lastword_shared.store.intake.schedule import ScheduleOptions
from lastword_shared.store.people.erasure import forget_chat
from tests.proof.agents import now
from tests.proof.clockwork import EPOCH
from tests.proof.product.cast import IDS, MARK, Erasure, Pause, Reminder, Throttle
from tests.proof.product.deployment import FILE_BYTES, ROLES, configured
from tests.support.operating import listed
from tests.support.operations import forget_person, operate, set_rule

STEPS = {}
"""Each step, with how often it is drawn."""
TOOLS = (
    *[()] * 3,
    ("look_up",),
    ("send_mail",),
    ("send_mail",),
    ("refund",),
    ("wire_money",),
    ("refund", "wire_money"),
    ("send_mail", "refund"),
)
TEXT, PHOTO, ARCHIVE = b"These are notes.", b"\xff\xd8\xff\xe0\0", b"PK\x03\x04\0"
"""How each kind of file begins. An archive is refused."""
YES = ("yes", "はい")
THROTTLE_SECONDS = 15
SEND_SECONDS = 0.2
"""A send takes at most this long, with the round trips to Redis before it."""


def step(weight):
    def add(function):
        STEPS[function] = weight
        return function

    return add


def _someone_somewhere(world, dice):
    chat = dice.choice(world.busy_chats)
    return dice.choice([chat.members[0], *chat.members]), chat


def _ask(world, someone, chat, replies_to=None, **details):
    question = world.compose(chat, someone, **details)
    costly = [each for each in world.questions if each.by is someone and each.is_costly]
    is_capped = any(
        each.answered_at and not each.is_erased and world.is_idle(each.chat) for each in costly
    )
    question.is_barred = someone.is_denied or (is_capped and question.found_chat_idle)
    if costly or someone.is_denied or someone.is_flooding:
        question.excuse = "its asker has overdone it"
    world.send(chat, someone, question.word, question, replies_to=replies_to)
    return question


# Questions and talk


@step(weight=6)
async def someone_asks(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    quotable = [said for said in chat.said if said.by and not (said.is_erased or chat.is_hosted)]
    tools, file = dice.choice(TOOLS), dice.choice([None] * 5 + [TEXT, PHOTO])
    quotes = dice.choice(quotable[-3:]) if dice.random() < 0.5 and quotable else None
    question = _ask(world, someone, chat, tools=tools, file=file, quotes=quotes)
    extras = [*tools, *["a file"] * bool(file), *[f"a quotation of {quotes}"] * bool(quotes)]
    world.tell(f"{someone} asks {question} in {chat}, with {' and '.join(extras) or 'no more'}.")


@step(weight=1)
async def someone_replies_to_an_answer(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    messages = {message.turn: message for message in chat.shown.values()}
    asked = [each for each in chat.questions if each.by and not each.is_erased]
    if (answered := [each for each in asked if each.turn in messages]) and not chat.is_hosted:
        earlier = dice.choice(answered)
        question = _ask(
            world, someone, chat, messages[earlier.turn], quotes=earlier, is_a_reply=True
        )
        world.tell(f"{someone} asks {question} in {chat}, in reply to the answer to {earlier}.")


@step(weight=2)
async def someone_talks_to_the_others(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    if chat.is_group and not chat.is_hosted:
        said = world.compose(chat, someone, is_question=False, file=dice.choice([None, TEXT]))
        extra = ", with a file" if said.file else ""
        world.tell(f"{someone} says {said} to the others in {chat}{extra}.")
        world.send(chat, someone, said.word, said, addressed=Addressed.NOT)


@step(weight=1)
async def a_program_schedules_a_question(world, dice):
    chat, seconds = dice.choice(world.busy_chats), dice.choice([2, 8])
    question = world.compose(chat, None, tools=dice.choice(TOOLS), is_accepted=True)
    extras = " and ".join(question.tools) or "no more"
    world.tell(f"A program schedules {question} in {chat} for {seconds} s later, with {extras}.")
    add = world.deployment.store.schedule.add_question
    await add(chat.address, question.word, question.id, EPOCH + now() + seconds)


@step(weight=1)
async def someone_has_a_reminder_that_recurs(world, dice):
    """It first comes in a moment and then at the next full minute, after which it is cancelled."""
    asked = [each for each in world.questions_owed_an_answer if each.by and each.is_accepted]
    if not asked:
        return
    question, first = dice.choice(asked), now() + dice.choice([1, 5])
    said = world.compose(question.chat, question.by, is_question=False)
    world.reminders.append(reminder := Reminder(said, [first, 60 * ((first + 10) // 60 + 1)]))
    if first // 60 != (first + 10) // 60:
        reminder.times[0] = first = first + 10  # Or it could be late enough to stand for two.
    world.tell(f"{said.by} is to be reminded of {said} in {said.chat}, at {first:.0f} s and on.")
    schedule, final = world.deployment.store.schedule, Final((Segment(reminder.text),))
    scheduling = ScheduleOptions(Recurrence("* * * * *", "UTC"), said.by.id)
    await schedule.add_answer(
        said.chat.address, said.turn, EPOCH + first, final, {}, True, scheduling
    )

    async def cancel_it():
        await asyncio.sleep(reminder.times[-1] + 15 - now())
        await retry_redis(lambda: schedule.cancel(said.turn))

    world.start(cancel_it())


@step(weight=1)
async def someone_deletes_their_message(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    if (theirs := [said for said in chat.said if said.by is someone]) and not chat.is_hosted:
        world.tell(f"{someone} deletes {theirs[-1]} in {chat}.")
        theirs[-1].is_deleted, theirs[-1].excuse = True, "its deletion"
        world.send(chat, someone, deletes=theirs[-1].id)


# Buttons and mentions


@step(weight=2)
async def someone_presses_a_suggested_yes(world, dice):
    """A program suggests it, while a prompt may be open, in a message that mentions them."""
    someone, prompt = await _someone_at_a_prompt(world, dice)
    someone, chat = (someone, prompt.chat) if prompt else _someone_somewhere(world, dice)
    world.tell(f"A program mentions {someone} in {chat}, who presses its suggestion 'yes'.")
    programs = Programs(world.deployment.store, world.deployment.settings)
    async with programs.turn(chat.address, SendOptions(mentions=(someone.person,))) as turn:
        turn.text("Shall I go on?")
        turn.add_offers(Offers((Link("Help", "https://help.example"),), ("yes",)))

    def shown():
        return [each for each in chat.shown.values() if each.turn == turn.id and each.offers]

    if await world.wait_until(shown, 3):
        world.send(chat, someone, button=shown()[0].offers[0].value, entry=shown()[0].id)


@step(weight=1)
async def someone_rates_an_answer(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    if rated := [(m, b) for m in chat.shown.values() for b in m.offers if b.kind == "feedback"]:
        message, thumb = dice.choice(rated)
        world.tell(f"{someone} presses {thumb.label} in {chat}.")

        def on_answer(notice):
            if "Thank" in notice:
                world.ratings.add((message.turn, someone.id, THUMBS[thumb.label]))

        world.send(chat, someone, button=thumb.value, on_answer=on_answer)


# Commands


@step(weight=1)
async def someone_starts_afresh(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    if not someone.is_denied:
        _command(world, someone, chat, "/new")
        chat.fresh_starts.append(someone)


@step(weight=1)
async def someone_stops(world, dice):
    _command(world, *_someone_somewhere(world, dice), "/stop")


@step(weight=2)
async def someone_retries(world, dice):
    chat = dice.choice(world.busy_chats)
    if askers := [each.by for each in chat.questions if each.by in chat.members]:
        someone = dice.choice(askers)
        for question in (each for each in chat.questions if each.by is someone):
            question.retries, question.excuse = question.retries + 1, "/retry"
        _command(world, someone, chat, "/retry")


def _command(world, someone, chat, command):
    world.tell(f"{someone} sends {command} in {chat}.")
    world.excuse(chat.questions, command)
    world.send(chat, someone, command)


# Decisions


async def _someone_at_a_prompt(world, dice):
    """It is mostly an open one. Its screen may also be behind, and show one that is decided."""

    def prompts():
        chats = (chat for chat in world.chats if not chat.customer.is_removed)
        return [each for chat in chats for each in chat.shown.values() if each.first_buttons]

    if any(question.tools and not question.answered_at for question in world.questions):
        await world.wait_until(lambda: any(each.buttons for each in prompts()), 3)
    if not prompts():
        return None, None
    prompt = dice.choices(prompts(), [20 if each.buttons else 1 for each in prompts()])[0]
    likely = [each for each in prompt.chat.members if world.calls_decided_by(each, prompt)]
    return dice.choice([*prompt.chat.members, *likely * 3]), prompt


def _subject(prompt):
    return f"the prompt for {' and '.join(map(str, prompt.calls))} in {prompt.chat}"


@step(weight=6)
async def someone_presses(world, dice):
    someone, prompt = await _someone_at_a_prompt(world, dice)
    if not prompt:
        return
    approve, deny = prompt.first_buttons
    button = dice.choice([approve] * 3 + [deny])
    world.tell(f"{someone} presses {button.label} on {_subject(prompt)}.")
    if button is approve:
        world.approve(someone, prompt)

    def on_answer(notice):
        prompt.is_refused |= button is deny and notice == ""

    world.send(prompt.chat, someone, button=button.value, on_answer=on_answer)


@step(weight=2)
async def someone_types_a_decision(world, dice):
    someone, prompt = await _someone_at_a_prompt(world, dice)
    if not prompt:
        return
    chat, text = prompt.chat, dice.choice([*YES, "no", "ok"])
    if dice.random() < 0.5 and not chat.is_hosted:
        world.tell(f"{someone} replies {text!r} to {_subject(prompt)}.")
        meant, replies_to = [prompt], prompt
    else:
        world.tell(f"{someone} says {text!r} to the bot in {chat}.")
        meant, replies_to = chat.open_prompts, None
        if text in YES:
            world.start(_approve_what_is_on_its_way(world, someone, chat))
    for each in meant * (text in YES):
        world.approve(someone, each)
    world.send(chat, someone, text, replies_to=replies_to)


async def _approve_what_is_on_its_way(world, someone, chat):
    """It is a stated limit that a prompt counts as shown from when its send began."""
    earlier = list(chat.shown.values())
    await asyncio.sleep(SEND_SECONDS)
    for prompt in (each for each in chat.shown.values() if each.first_buttons):
        if prompt not in earlier:
            world.approve(someone, prompt)


@step(weight=2)
async def someone_says_yes_to_a_colleague(world, dice):
    someone, prompt = await _someone_at_a_prompt(world, dice)
    if prompt and prompt.chat.is_group and not prompt.chat.is_hosted:
        chat = prompt.chat
        world.tell(f"{someone} says 'yes' to a colleague in {chat}.")
        addressed = Addressed.AS_FOLLOW_UP if chat.address.thread else Addressed.NOT
        world.send(chat, someone, "yes", addressed=addressed)


@step(weight=1)
async def the_rule_for_refunds_changes(world, dice):
    await world.wait_until_heard()
    world.options["refunders"] = dice.choice([("mia",), ("max",)])
    world.tell(f"All roles restart, and only {world.options['refunders'][0]} may approve refunds.")
    world.deployment.settings = configured(**world.options)
    world.deployment.kill_all()


# Hand-over


@step(weight=2)
async def staff_take_over(world, dice):
    """They may write, and they hand the chat back or leave the pause to end by itself."""
    chat, seconds = dice.choice(world.busy_chats), dice.choice([2, 6])
    writes, hands_back, registry = (
        dice.random() < 0.5,
        dice.random() < 0.7,
        world.deployment.registry,
    )
    if any(each.until > now() for each in chat.pauses):
        return
    world.tell(f"Staff take {chat} for {seconds} s. Write: {writes}. Hand back: {hands_back}.")
    await operate(registry, "pause_chat", chat=str(chat), seconds=60 if hands_back else seconds)
    chat.pauses.append(pause := Pause(at_least_until=now() + seconds - 0.2))

    async def attend():
        await asyncio.sleep(seconds)
        if writes:
            await retry_redis(lambda: _write_as_staff(world, chat))
        if hands_back:
            await retry_redis(lambda: operate(registry, "resume_chat", chat=str(chat)))
        await world.wait_until(lambda: str(chat) not in world.deployment.listed("paused"), 60)
        pause.until = now()

    world.start(attend())


async def _write_as_staff(world, chat):
    programs = Programs(world.deployment.store, world.deployment.settings)
    sending = SendOptions(f"staff {len(chat.pauses)}", author="Support")
    async with programs.turn(chat.address, sending) as turn:
        if not turn.repeated:
            turn.text("A colleague is looking into it.")


# Access and caps


@step(weight=1)
async def a_customer_reads_all_that_its_token_may(world, dice):
    customer, registry = dice.choice(world.present_customers), world.deployment.registry
    world.tell(f"{customer} reads every list and turn with a token for its own account.")
    caller = Caller("customer", accounts=frozenset([customer.account]))
    context = Context(
        registry.store, registry, Programs(registry.store, registry.settings), caller=caller
    )
    lists = (
        "find_chats",
        "list_prompts",
        "list_paused",
        "list_failed",
        "list_dead",
        "list_scheduled",
        "get_usage",
        "get_status",
    )
    for operation, given in (
        *((name, {}) for name in lists),
        *(("find_turns", {"sender": person}) for person in IDS),
        *(("get_transcript", {"chat": str(chat)}) for chat in world.busy_chats),
        *(("get_timeline", {"turn": question.turn}) for question in world.questions[-3:]),
    ):
        with suppress(NotFound):
            report = await OPERATIONS[operation].run(context, **given)
            world.lookups.append((customer, set(MARK.findall(str(report)))))


@step(weight=1)
async def someone_is_denied_or_let_back(world, dice):
    await world.wait_until_heard()
    someone, chat = _someone_somewhere(world, dice)
    someone.is_denied = not someone.is_denied
    if not someone.is_denied:
        someone.let_back_at = now()
    world.tell(f"{someone} is {'denied' if someone.is_denied else 'let back'}.")
    world.excuse([each for each in world.questions if each.by is someone], "a deny")
    rule = "deny" if someone.is_denied else None
    await set_rule(world.deployment.registry, chat.address.account, someone.id, rule)


@step(weight=1)
async def someone_uses_up_their_cap(world, dice):
    someone, chat = _someone_somewhere(world, dice)
    if chat.customer.agent != "outside":
        world.excuse([each for each in world.questions if each.by is someone], "a cap")
        question = _ask(world, someone, chat, is_costly=True)
        world.tell(f"{someone} asks {question} in {chat}, whose answer uses up their cap.")


# Erasures


@step(weight=3)
async def someone_is_forgotten(world, dice):
    speakers = [said.by for said in world.said if said.by and not said.is_erased]
    if not speakers:
        return
    someone = dice.choice(speakers)
    customer, registry = someone.customer, world.deployment.registry
    if customer is not world.customer_named(customer.account):
        return
    theirs = [said for said in world.said if said.by is someone]
    for chat in (chat for chat in world.chats if chat.is_alone_with(someone)):
        for scheduled in (each for each in chat.questions if not each.by):
            scheduled.is_erased = True  # It may go with the chat, though it is none of their words.
    erasing = forget_person(registry, customer.account, someone.id)
    await _erase(world, f"{someone} of {customer}", erasing, theirs, [someone])
    world.add_someone(customer, someone.id).is_denied = someone.is_denied


@step(weight=1)
async def a_chat_is_forgotten(world, dice):
    chat = dice.choice(world.busy_chats)
    threads = [each for each in world.chats if f"{each}:".startswith(f"{chat}:")]
    for letter in world.letters:
        letter.is_withdrawn |= letter.chat in threads
    said = [said for each in threads for said in each.said]
    await _erase(world, chat, forget_chat(world.deployment.store, chat.address), said)


async def _erase(world, what, erasing, said, people=()):
    await world.pass_time(0.2)  # What is sent in the very moment may count as sent afterwards.
    world.tell(f"The operator erases {what}.")
    for each in said:
        each.is_erased = True
    for letter in world.letters:
        if letter.by in people or (letter.said and letter.said.quotes in said):
            letter.is_withdrawn = True
    marks = {mark for each in said for mark in each.marks} | {each.name for each in people}
    if world.has_shed:  # It is a stated limit that a reply to an answer which was shed stays.
        replied_to = (each.quotes for each in world.said if each.is_a_reply and not each.is_erased)
        marks -= {mark for each in replied_to for mark in (each.word, each.by.name)}
    redis, spared = world.deployment.redis, world.questions_owed_an_answer
    before = redis.keys_by_mark()
    is_complete = not (await erasing).get("still_open")
    world.erasures.append(Erasure(marks, spared, before, redis.keys_by_mark(), is_complete))


# Accounts


@step(weight=2)
async def an_account_is_removed_and_its_name_reused(world, dice):
    customer = world.customer_named("acme")
    if not (said := [each for each in world.said if each.chat.customer is customer]):
        return
    if not customer.is_removed:
        world.tell("The account acme is removed.")
        customer.is_removed = True
        await operate(world.deployment.registry, "remove_account", name="acme")
        await world.pass_time(dice.choice([0, 1, 5]))
    if dice.random() < 0.6:
        erasing = operate(world.deployment.store, "erase_account", name="acme")
        await _erase(world, "the account acme", erasing, said, customer.people.values())
    agent = "own" if customer.has_own_agent else customer.agent
    successor = world.add_customer("acme", f"token-{len(world.customers)}-of-acme", agent)
    try:
        await world.open_account(successor)
        world.tell("Another customer is given the name acme.")
    except Conflict:
        del world.customers[successor.token]
        world.tell("Another customer is refused the name acme.")


# Neighbours


@step(weight=1)
async def an_account_or_a_person_is_throttled(world, dice):
    customer = world.customer_named(dice.choice(["hq", "shop", "acme"]))
    if customer.is_removed:
        return
    ann, bob, _, manager = customer.people.values()
    server, who, askers = dice.choice(
        [
            ("platform", customer, [ann]),
            ("agent", customer, [ann, bob, manager]),
            ("agent", ann, [ann] * 3),
        ]
    )
    world.throttles.append(Throttle(server, who, now() + THROTTLE_SECONDS))
    world.tell(f"The {server} throttles {who}, and {customer} asks in {len(askers)} new threads.")
    for thread, someone in enumerate(askers):
        _ask(world, someone, world.chat_named(f"{customer}:team:{thread}"))
    await world.pass_time(2)
    others = [each for each in world.present_customers if each is not who]
    with_the_same_agent = [each for each in others if each.agent == customer.agent]
    _a_neighbour_asks(world, dice, with_the_same_agent or others)


@step(weight=1)
async def someone_floods_with_files(world, dice):
    account = dice.choice(["hq", "web"])
    someone = world.customer_named(account).people["bob"]
    if someone.is_flooding:
        return
    someone.is_flooding = True
    world.excuse([each for each in world.questions if each.by is someone], "a flood")
    world.tell(f"{someone} sends 20 files of the largest size, to as many chats of {account}.")
    file = dice.choice([PHOTO, ARCHIVE]).ljust(FILE_BYTES - 20, b"\0")
    for number in range(20):
        _ask(world, someone, world.chat_named(f"{account}:flood{number}"), file=file)
    await world.pass_time(dice.choice([0.1, 3]))
    _a_neighbour_asks(world, dice, world.present_customers, file=TEXT)


def _a_neighbour_asks(world, dice, customers, **details):
    chat = world.chat_named(f"{dice.choice(customers)}:next-door")
    question = _ask(world, chat.customer.people["mia"], chat, **details)
    world.tell(f"{question.by} asks {question} in {chat}.")


# Faults


@step(weight=3)
async def a_process_dies(world, dice):
    role, moments = dice.choice([*ROLES, "agent", "agent"]), dice.choice([0, *range(20)])
    world.tell(f"The {role} process is to die within {moments // 2 + 1} round trips to Redis.")
    world.deployment.processes[role].dies_in = moments


@step(weight=1)
async def a_process_freezes(world, dice):
    role = dice.choice(["agent", "delivery"])
    world.tell(f"The {role} process freezes for 8 s, and another is started.")
    await world.deployment.freeze(role, 8)


@step(weight=1)
async def redis_is_away(world, dice):
    seconds = dice.choice([1, 6])
    world.tell(f"Redis is away for {seconds} s.")
    world.deployment.redis.away_until = now() + seconds
    world.deployment.disturbances += [now(), now() + seconds]
    await world.pass_time(seconds)


@step(weight=1)
async def the_platform_accepts_a_message_and_loses_it(world, dice):
    world.messenger.loses_next = seconds = dice.choice([0, 0.5, 4])
    world.tell(f"The platform is to lose the next message, and to say so {seconds} s later.")


@step(weight=1)
async def a_sink_is_down(world, dice):
    name, seconds = dice.choice(["backend", "archive"]), dice.choice([3, 20])
    world.tell(f"The {name} is down for {seconds} s.")
    getattr(world, name).down_until = now() + seconds


@step(weight=1)
async def the_outside_agent_breaks_off(world, dice):
    world.outside_agent.breaks_off_in = events = dice.choice([0, 1, 1, 2, 5, 9])
    world.tell(f"The outside agent is to drop its connection after {events} more events.")


@step(weight=1)
async def the_model_fails_after_a_tool(world, dice):
    world.tell("The model is to fail when it next gets a tool's result.")
    world.model.fails_after_a_tool = True


@step(weight=1)
async def the_operator_retries_what_failed(world, dice):
    store = world.deployment.store
    for turn in (await listed(store, "failed"))[-1:]:
        world.tell("The operator retries the latest turn that failed.")
        for question in (each for each in world.questions if each.excuse):
            question.retries += 1
        with suppress(NotFound):
            await store.retries.retry_failed(await store.turns.get(turn))


@step(weight=1)
async def redis_sheds(world, dice):
    await world.pass_time(30)
    world.tell("Redis is nearly full for 5 s, and sheds what is over 30 s old.")
    world.deployment.redis.is_nearly_full = world.has_shed = True
    await world.pass_time(5)
    world.deployment.redis.is_nearly_full = False
