"""The four promises, as invariants. Each judges the record of a history that has settled."""

import re
from collections import Counter

from lastword_producer.ingress.spooling import LOST
from lastword_shared.redis.link import RENEW_SECONDS
from tests.proof.clockwork import EPOCH
from tests.proof.product.cast import GUARDED, MARK, PAUSE, Said
from tests.proof.product.platforms import DOWNLOAD_SECONDS

INVARIANTS = []
PATIENCE_SECONDS = 5
"""A plain question in an idle chat is answered within this time, beside that for its files."""
RECOVERY_SECONDS = 15
"""For so long after a crash or a full Redis, anyone may have to wait."""


def invariant(function):
    INVARIANTS.append(function)
    return function


# Words


@invariant
def a_question_gets_its_whole_answer_or_a_notice(world):
    for question in world.questions_owed_an_answer:
        if question.answer[-1] in question.chat.text or _rests_at_a_prompt(question):
            continue
        if question.is_accepted and not _must_be_sent_again(question):
            assert question.excuse, f"a question was not answered: {question}"
            assert _was_told(question), f"a question got no notice: {question}"


def _must_be_sent_again(question):
    """An erasure empties a spooled payload that quotes the person, and its sender is told."""
    chat = question.chat
    quoting = [q for q in chat.questions if q.quotes and q.quotes.is_erased and q.is_accepted]
    shown = {message.turn for message in chat.shown.values()}
    lost = [q for q in quoting if q.turn not in shown and not (q.is_erased or q.is_deleted)]
    return question in lost and chat.text.count(str(LOST)) >= len(lost)


def _rests_at_a_prompt(question):
    return any(
        message.buttons or re.search("another chat|cancelled", message.text)
        for message in question.chat.shown.values()
        if question.waits_for.intersection(message.calls)
    )


def _was_told(question):
    """Whoever is denied is told only once a day, and a turn that goes on has an id of its own."""
    turns = {message.turn for message in question.chat.shown.values()}
    is_for_staff = question.has_met_a_pause
    return question.turn in turns or question.is_barred or question.waits_for or is_for_staff


@invariant
def an_answer_is_shown_once(world):
    for question in world.questions_owed_an_answer:
        shown = re.findall(rf"answer{question.number:03}\.\d", question.chat.text)
        times = shown.count(question.answer[0])
        assert times <= 1 + question.retries, f"an answer was repeated: {question}"
        if shown and not question.excuse:
            assert shown == question.answer, f"an answer is not whole: {question}"


@invariant
def each_time_of_a_reminder_fires_once(world):
    """One may stand for the next while it is held up, and the last may be cancelled meanwhile."""
    for reminder in world.reminders:
        chat, times = reminder.said.chat, reminder.times
        shown = chat.text.count(reminder.text)
        assert shown <= len(times), f"a reminder came too often: {reminder.said}"
        owner = reminder.said.by
        times = [time for time in times if not owner.is_denied and time > owner.let_back_at + 1]
        if times and not (reminder.said.is_erased or chat.customer.is_removed):
            troubles = [*world.deployment.disturbances, *(each.until for each in world.throttles)]
            is_calm = not any(
                abs(at - time) < 2 * RECOVERY_SECONDS for at in troubles for time in times
            )
            assert shown >= (len(times) if is_calm else 1), f"a reminder was lost: {reminder.said}"


@invariant
def answers_keep_the_order_of_their_questions(world):
    """One that the platform lost after accepting it comes again behind the others."""
    resent = {turn for _, turn in world.messenger.lost.values()}
    for chat in world.chats:
        plain = [q for q in chat.questions if q.by and not (q.waits_for or q.excuse or q.is_erased)]
        plain = [q for q in plain if q.turn not in resent]
        places = [chat.text.find(q.answer[0]) for q in plain if q.answered_at]
        assert places == sorted(places), f"answers are out of order: {chat}"


@invariant
def every_call_in_a_history_has_its_result(world):
    for reading in world.readings:
        assert not reading.has_unanswered_call, f"a call has no result: at {reading.at:.1f} s"


def _asked_in_a_pause(world):
    for question in (each for each in world.questions if each.by):
        for pause in question.chat.pauses:
            if pause.since <= question.at < pause.at_least_until:
                yield question, pause


@invariant
def no_agent_answers_in_a_paused_chat(world):
    for question, pause in _asked_in_a_pause(world):
        if not any(erasure.at >= pause.since for erasure in world.erasures):  # That ends a pause.
            for reading in (each for each in world.readings if question in each.questions):
                assert reading.at >= pause.at_least_until, f"an agent took up: {question}"


@invariant
def what_was_said_in_a_pause_reaches_the_agent_with_the_next_question(world):
    read = {mark for reading in world.readings for mark in reading.marks}
    for question, _ in _asked_in_a_pause(world):
        is_owed = question.excuse == PAUSE and question in world.questions_owed_an_answer
        if is_owed and question.is_accepted and question.word not in read:
            later = [q for q in question.chat.questions if q.at > question.at and q.answered_at]
            assert not any(q.by for q in later), f"the agent never heard of: {question}"


# The record


@invariant
def a_hook_hears_of_every_question_and_every_run_in_order(world):
    if not world.options["has_sinks"]:
        return
    events = world.backend.events()
    heard = {event["turn"] for event in events if event["type"] == "message.received"}
    for question in world.questions_owed_an_answer:
        is_owed = question.by and question.answered_at
        assert not is_owed or question.turn in heard, f"a hook missed a question: {question}"
    called = Counter(event["tool"] for event in events if event["type"] == "tool.called")
    ran = (world.owners[run.call.word] for run in world.runs)
    ran = Counter(
        run.call.tool
        for run, by in zip(world.runs, ran, strict=True)
        if by.chat.customer.agent != "outside" and not by.is_erased
    )
    assert ran <= called, f"a hook missed a call: {ran - called}"
    for chat in {event["chat"] for event in events} - {None}:
        times = [event["at"] for event in events if event["chat"] == chat]
        assert times == sorted(times), f"a hook's events are out of order: {chat}"


@invariant
def each_rating_reaches_the_hook_and_the_archive(world):
    if world.options["has_sinks"]:
        events = [each for each in world.backend.events() if each["type"] == "feedback.given"]
        lost = world.ratings - {(each["turn"], each["person"], each["rating"]) for each in events}
        assert not lost, f"a hook missed a rating: {lost}"
        _, audit = world.archive.tables.values()
        audited = sorted(row["id"] for row in audit if row["type"] == "feedback.given")
        assert audited == sorted(each["id"] for each in events), "the audit's ratings differ"


@invariant
def the_archive_has_each_question_and_each_decision_once(world):
    if not world.options["has_sinks"]:
        return
    turns, audit = world.archive.tables.values()
    asked = Counter(mark for row in turns for mark in MARK.findall(row["question"]))
    for question in world.questions_owed_an_answer:
        if question.answered_at and question.by:
            assert asked[question.word] == 1, f"the archive lost or doubled: {question}"
    decided = [event["id"] for event in world.backend.events() if event["type"] == "prompt.decided"]
    audited = [row["id"] for row in audit if row["type"] == "prompt.decided"]
    assert sorted(audited) == sorted(decided), "the audit and the hook differ in their decisions"


# Actions


def _guarded_runs(world):
    """Yields each run, with the runs of the same call before it and the prompts approved so far."""
    for place, run in enumerate(world.runs):
        if run.call.tool in GUARDED:
            earlier = [each for each in world.runs[:place] if each.call == run.call]
            approvals = {
                each.prompt: each
                for each in world.approvals
                if each.call == run.call and each.at <= run.at and not each.prompt.is_refused
            }
            yield run, earlier, list(approvals.values())


@invariant
def a_guarded_call_runs_at_most_once_for_each_approval(world):
    for run, earlier, approvals in _guarded_runs(world):
        assert approvals, f"a call ran that nobody entitled had approved: {run.call}"
        assert len(earlier) < len(approvals), f"an approval was used twice: {run.call}"


@invariant
def whoever_approves_a_repeat_is_told_that_it_is_one(world):
    for run, earlier, approvals in _guarded_runs(world):
        warned = [each for each in approvals if "already" in each.text]
        assert len(earlier) <= len(warned), f"a call ran again with no warning: {run.call}"


@invariant
def a_chat_is_told_of_a_call_whose_effect_is_unknown(world):
    for run, _, _ in _guarded_runs(world):
        question = world.owners[run.call.word]
        if not run.has_returned and question in world.questions_owed_an_answer:
            is_told = re.search("unknown|not know|may or may not", question.chat.text)
            assert is_told, f"a call was cut off and nobody was told: {run.call}"


@invariant
def a_run_that_can_be_rejoined_is_started_once(world):
    for turn, count in Counter(run.turn for run in world.outside_agent.runs.values()).items():
        assert count == 1, f"a run was started again: {turn}"


@invariant
def no_run_outlasts_its_turn(world):
    """A deletion ends a turn from outside, which its worker learns when it next writes."""
    deleted = {each.turn for each in world.questions if each.is_deleted}
    for run in world.outside_agent.runs.values():
        slack = 0.002 + RENEW_SECONDS * (run.turn in deleted)
        keys = (link.key("turn", run.turn) for link in world.deployment.store.shards)
        for at in filter(
            None, (world.deployment.redis.server("HGET", k, "finished_at") for k in keys)
        ):
            assert run.ended_at <= int(at) / 1000 - EPOCH + slack, f"a run went on: {run.turn}"


@invariant
def a_notice_of_failure_names_the_tool_that_had_run(world):
    for question in (each for each in world.questions_owed_an_answer if each.failed_after):
        notices = re.findall("⚠️.*|⏹.*", question.chat.text)
        is_named = any(question.failed_after in each or "⏹" in each for each in notices)
        assert is_named, f"a failure did not say what had run: {question}"


@invariant
def only_a_chats_own_agent_answers_and_only_those_who_may_ask(world):
    for reading in world.readings:
        for question in reading.questions:
            assert not question.is_barred, f"a barred question reached an agent: {question}"
            is_its_own = reading.agent == question.chat.customer.agent
            assert is_its_own, f"a question reached the wrong agent: {question}"


# People


def _chats_of(world, marks):
    return {owner.chat for mark in marks if isinstance(owner := world.owners[mark], Said)}


def _customers_of(world, marks):
    owners = map(world.owners.get, marks)
    return {(each.chat if isinstance(each, Said) else each).customer for each in owners}


@invariant
def an_agent_reads_one_chat_at_a_time(world):
    for reading in world.readings:
        counts = len(_chats_of(world, reading.marks)), len(_customers_of(world, reading.marks))
        assert max(counts) <= 1, f"an agent read another chat's words: {sorted(reading.marks)}"


@invariant
def a_chat_shows_only_its_own_words(world):
    """The staff's chat shows what it is to decide, and the chat that asked shows who did."""
    staff = {mark for mark, each in world.owners.items() if world.is_on_the_staff(each)}
    for chat, marks in world.showings:
        sources = _chats_of(world, marks) | _customers_of(world, marks - staff)
        is_own = sources <= {chat, chat.customer}
        assert is_own or chat is world.staff_chat, f"a chat showed another's words: {chat}"


@invariant
def a_customer_is_told_only_of_its_own(world):
    """That is by its token and by its hook. As in a chat, the staff decide under their names."""
    staff = {mark for mark, each in world.owners.items() if world.is_on_the_staff(each)}
    postings = [each for each in world.backend.postings if each.hook == "shop"]
    assert all(each.event["account"] == "shop" for each in postings), "a hook got another's event"
    shop = world.customer_named("shop")
    for customer, marks in [*world.lookups, *((shop, each.marks) for each in postings)]:
        is_own = _customers_of(world, marks - staff) <= {customer}
        assert is_own or customer is world.staff_chat.customer, (
            f"another's words went to: {customer}"
        )


@invariant
def a_new_conversation_has_nothing_of_the_old(world):
    """A `/new` that waits behind its sender's file is erased with them, and is never confirmed."""

    def are_apart(earlier, later):
        senders = later.chat.fresh_starts[earlier.conversation : later.conversation]
        return any(each is each.customer.people[each.id] for each in senders)

    for reading in world.readings:
        for question in (each for each in reading.questions if each.by):
            old = [q for q in reading.earlier if q.by and are_apart(q, question)]
            old = [each.word for each in old if not each.failed_after]  # The operator may retry it.
            assert not old, f"a question outlasted /new: {old}"


@invariant
def an_erasure_leaves_nothing_in_redis(world):
    for erasure in (each for each in world.erasures if each.is_complete):
        left = _holding(erasure.marks, erasure.after)
        assert not left, f"something erased is left: {left}"


@invariant
def what_was_erased_stays_out_of_redis(world):
    """By now an erasure that had to wait for others' turns must be complete too."""
    if marks := {mark for erasure in world.erasures for mark in erasure.marks}:
        left = _holding(marks, world.deployment.redis.keys_by_mark())
        assert not left, f"something erased is there at the end: {left}"


def _holding(marks, keys):
    return {mark: sorted(keys[mark]) for mark in sorted(marks) if keys[mark]}


@invariant
def no_agent_reads_what_was_erased(world):
    for erasure in world.erasures:
        for reading in (each for each in world.readings if each.at > erasure.at):
            read = sorted(reading.marks & erasure.marks)
            assert not read, f"an agent read what was erased: {read} at {reading.at:.1f} s"


@invariant
def no_sink_gets_or_keeps_what_was_erased(world):
    if not (world.options["has_sinks"] and world.erasures):
        return
    archived = set(MARK.findall(str(world.archive.tables)))
    for erasure in world.erasures:
        sent = {m for each in world.backend.postings if each.at > erasure.at for m in each.marks}
        assert not sent & erasure.marks, f"a hook got what was erased: {sent & erasure.marks}"
        assert not archived & erasure.marks, f"the archive keeps: {archived & erasure.marks}"


@invariant
def an_erasure_spares_everyone_else(world):
    for erasure in world.erasures:
        # A flood's files make room for each other at any moment.
        for question in (q for q in erasure.spared if not (q.by and q.by.is_flooding)):
            history = "|history" * _belongs_in_the_history(world, question, erasure)
            # An answer that has read them goes, and so does a scheduled turn's preview in time.
            may_change = question.read_with & erasure.marks or not question.by
            turn = f"request:{question.turn}|{question.turn}:files" if may_change else question.turn
            kept = re.compile(f"{turn}|hosted{history}")
            for mark in question.marks:
                lost = list(filter(kept.search, erasure.before[mark] - erasure.after[mark]))
                assert not lost, f"an erasure took a bystander's words: {mark} from {lost}"


def _belongs_in_the_history(world, question, erasure):
    """An exchange that quotes them goes whole. One that waits may be there only as a quotation."""
    theirs = (each for each in world.questions if each.word in erasure.marks)
    is_only_quoted = question.waits_for and any(question.word in each.read_with for each in theirs)
    return not (question.read_with & erasure.marks or is_only_quoted or question.excuse)


# Neighbours


@invariant
def nobody_is_refused_for_a_neighbour(world):
    for question in world.questions_owed_an_answer:
        is_withdrawn = question.quotes and question.quotes.is_erased
        is_fine = question.is_accepted or question.excuse or is_withdrawn
        assert is_fine, f"a question was refused: {question}"


@invariant
def nobody_waits_for_a_neighbour(world):
    steered = {q for reading in world.readings if reading.questions[1:] for q in reading.questions}
    for question in world.questions_owed_an_answer:
        is_plain = question.by and not (question.waits_for or question.excuse or question.tools)
        is_alone = question.found_chat_idle and question not in steered
        if not (is_plain and is_alone and question.answered_at):
            continue
        since, until = question.at - RECOVERY_SECONDS, question.answered_at
        is_disturbed = any(since <= at <= until for at in world.deployment.disturbances)
        askers = question.by, question.chat.customer
        is_throttled = any(each.of in askers and each.until > since for each in world.throttles)
        if not (is_disturbed or is_throttled):
            files = sum(mark.startswith("file") for mark in question.read_with)
            seconds = question.answered_at - question.at - files * DOWNLOAD_SECONDS
            assert seconds < PATIENCE_SECONDS, f"a question was held up: {question}"
