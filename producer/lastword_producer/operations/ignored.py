"""Why a person's messages became no question, for `lastword turns --sender`."""

from typing_extensions import TypedDict

from lastword_shared.model.address import API, Address
from lastword_shared.store.people.askers import PersonSearch
from lastword_shared.store.people.ignored import Reason
from lastword_shared.tasks import map_in_batches
from .reports import moment
from .table import Context

ACCOUNTS_AT_ONCE = 20

_WHY_IGNORED: dict[Reason, str] = {
    "not_addressed": "It did not call on the bot: in a group, mention it or reply to it.",
    "not_allowed": "The sender is not allowed: `lastword allow` lets them ask.",
    "denied": "The sender or the chat is denied: see `lastword access list`.",
    "chat_not_listed": "The account may not write to this chat: `lastword allow` lets it.",
    "unproven": "The mail server did not vouch for its sender. The log of ingress says more.",
    "automatic": "It was an automatic reply or a bounce, or came through a list.",
    "unreadable": "It was empty, too long, or not to be read or kept. They were told why.",
    "too_many": "Too many messages already waited. They were told to send it again.",
    "not_offered": "It was a command that is not among the account's `commands`.",
    "about_a_prompt": "It read as an answer to an open prompt, and decided nothing.",
    "late_edit": "It was an edit of a question whose answer had begun.",
    "error": "Reading it failed, as the log of ingress says. They were told to send it again.",
}


class IgnoredReport(TypedDict):
    chat: str
    sender: str
    sender_name: str | None
    at: str
    reason: Reason
    summary: str


async def list_ignored(
    context: Context, sender: str, chat: Address | None, limit: int
) -> list[IgnoredReport]:
    """The latest few, of which the oldest comes first."""
    await context.registry.refresh()
    accounts = [chat.account] if chat else [API, *context.registry.accounts]
    accounts = list(filter(context.caller.may_see, accounts))
    search, read = PersonSearch(sender), context.store.ignored.of_account
    found = [
        (at, each)
        async for account, rows in map_in_batches(read, accounts, ACCOUNTS_AT_ONCE)
        for each, at in rows
        if search.matches(account, each.sender.id, each.sender.name)
        and (chat is None or each.chat == str(chat))
    ]
    return [
        IgnoredReport(
            chat=each.chat,
            sender=each.sender.id,
            sender_name=each.sender.name or None,
            at=moment(at),
            reason=each.reason,
            summary=_WHY_IGNORED[each.reason],
        )
        for at, each in sorted(found, key=lambda row: row[0])[-limit:]
    ]
