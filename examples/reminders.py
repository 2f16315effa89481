"""Tools with which people set, list and cancel their own reminders in the chat.

    LASTWORD_AGENT__TOOLS=examples/reminders.py lastword up

The chat and the person come from the platform and never from the model, so nobody can reach another
person's reminders, also in a group. `lastword forget --person` erases them with their owner.
"""

from zoneinfo import ZoneInfo

import lastword

MOST_FOR_A_PERSON = 10
"""A chat's schedule has a limit, which one member of a group must not use up."""


async def set_reminder(text: str, at: str = "", cron: str = "", time_zone: str = "") -> str:
    """Remind the person who asks, in this chat: once with `at`, or again and again with `cron`.

    Args:
        text: What the reminder is to say.
        at: A time such as 2030-01-31T09:00+01:00. Beside `time_zone`, leave its offset out.
        cron: Five fields, such as "0 9 * * mon-fri" for nine o'clock on weekdays.
        time_zone: Only if the person has named a place or a zone, such as Europe/Berlin.
    """
    question = _question()
    if not (text.strip() and (at or cron)):
        raise ValueError("a reminder needs a text, and `at` or `cron`")
    async with lastword.connect() as client:
        if len(await _own_reminders(client)) >= MOST_FOR_A_PERSON:
            raise ValueError(f"a person may have {MOST_FOR_A_PERSON} reminders in a chat")
        turn = await client.deliver(
            question.chat,
            f"⏰ {text}",
            # A call that runs again after a crash has the same key, and so sets no second one.
            key=f"{question.turn} {lastword.current_call_id()}",
            at=at or None,
            cron=cron or None,
            time_zone=time_zone or None,
            owner=question.sender.id,
        )
        waiting = [each for each in await _own_reminders(client) if each.turn == turn.id]
    return _described(waiting[0]) if waiting else "Its time has come, so it is sent now."


async def list_reminders() -> str:
    """List the reminders that the person who asks has in this chat."""
    async with lastword.connect() as client:
        return "\n".join(map(_described, await _own_reminders(client))) or "There are none."


async def cancel_reminder(reminder: str) -> str:
    """Cancel a reminder of the person who asks.

    Args:
        reminder: Its id, as list_reminders shows it.
    """
    async with lastword.connect() as client:
        is_theirs = any(each.turn == reminder for each in await _own_reminders(client))
        if is_theirs and await client.cancel(reminder):
            return "It is cancelled."
    raise ValueError("this person has no such reminder in this chat")


def _question() -> lastword.Question:
    question = lastword.current_question()
    if not (question and question.sender.id):
        raise ValueError("only a person in a chat has reminders")
    return question


async def _own_reminders(client: lastword.Client) -> list[lastword.Scheduled]:
    question = _question()
    waiting = await client.scheduled(question.chat, limit=1000)
    return [each for each in waiting if each.owner == question.sender.id]


def _described(reminder: lastword.Scheduled) -> str:
    next_time = reminder.at.astimezone(ZoneInfo(reminder.time_zone or "UTC"))
    recurs = f", and then by {reminder.cron} in {reminder.time_zone}" if reminder.cron else ""
    return f"{reminder.turn}: {reminder.preview!r} on {next_time:%A %Y-%m-%d %H:%M %Z}{recurs}"
