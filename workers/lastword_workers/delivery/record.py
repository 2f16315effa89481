"""receipts = record(receipts, outcome): what a call taught us. As pure as `plan`."""

from collections.abc import Iterable
from dataclasses import replace

from lastword_shared.protocol.address import Address
from lastword_shared.protocol.ledger import Intent, Ledger, Receipt
from lastword_shared.seam.adapter import (
    BadContent,
    BadCredentials,
    Capabilities,
    Done,
    Gone,
    Moved,
    Outcome,
    Permanent,
    Throttled,
    Unknown,
    Unsupported,
)

FIRST_LOGIN_PAUSE_SECONDS = 15
LONGEST_LOGIN_PAUSE_SECONDS = 300
MAX_CRASHES = 4
LAST_TRIES = 2
"""Repeats of a page that is rejected in its plainest form, as the cause may pass."""


def intend(ledger: Ledger, intent: Intent) -> Ledger:
    """The ledger to store before the call is made."""
    if intent.call == "delete" and intent.page is not None:
        ledger = _cut_at(ledger, intent.page)  # No page may count on the message any longer.
    return ledger.but(intent=intent)


def record(ledger: Ledger, outcome: Outcome, can: Capabilities, now: float) -> Ledger:
    """Takes in the outcome of `ledger.intent`."""
    intent = ledger.intent
    if intent is None:
        return ledger
    ledger = ledger.but(intent=None)
    if intent.call == "typing":  # It is a courtesy, and nothing depends on it.
        pause = outcome.seconds if isinstance(outcome, Throttled) else 0
        ledger = ledger.but(typing_at=now + pause)
        return _refuse(ledger, "typing") if isinstance(outcome, Unsupported) else ledger
    match outcome:
        case Done(message_id):
            return _done(ledger, intent, message_id)
        case Throttled(seconds):  # The store parks the chat.
            return ledger.but(error=f"throttled for {seconds:g} s")
        case BadCredentials(reason):  # The store parks the account.
            return ledger.but(error=reason, refused_logins=ledger.refused_logins + 1)
        case Permanent(reason):
            return ledger.but(error=reason, dead=reason)
        case Moved(to, keeps_messages):
            return _moved(ledger, str(to), keeps_messages, now)
        case Gone():
            return _gone(ledger, intent, can, now)
        case BadContent(reason) if intent.page is not None and intent.call != "delete":
            return _rejected(ledger.but(error=reason), intent, can, now)
        case Unsupported(reason) | BadContent(reason):
            return _refused(ledger.but(error=reason), intent)
        case Unknown(reason):
            return _unknown(ledger, intent, can, reason, now)
        case _:
            return _back_off(ledger, outcome.reason, now)


def login_pause(ledger: Ledger) -> float:
    """How long to park an account whose credentials were refused.

    The pause doubles, because a platform may lock out an account that keeps trying.
    """
    doublings = min(ledger.refused_logins - 1, 10)
    return min(FIRST_LOGIN_PAUSE_SECONDS * 2.0**doublings, LONGEST_LOGIN_PAUSE_SECONDS)


def inherit(ledger: Ledger, can: Capabilities) -> Ledger:
    """The ledger as a new owner must read it: the last owner's call may have taken effect."""
    if ledger.intent is None:
        return ledger
    return record(ledger, Unknown("its worker was lost during a call"), can, ledger.intent.at)


def written_late(
    ledger: Ledger, reports: list[tuple[str, str]], chat: Address, can: Capabilities, now: float
) -> Ledger:
    """Takes in the messages that fenced workers sent or edited, each with its chat."""
    ledger = ledger.but(repaired=ledger.repaired + len(reports))
    for message_id in (message_id for where, message_id in reports if where == str(chat)):
        receipt = next((r for r in ledger.pages if r.message_id == message_id), None)
        if receipt is None:
            ledger = _strayed(ledger, [message_id])
        elif can.edits and receipt.kind != "file":
            ledger = _doubt(ledger, message_id, now + can.late_seconds)
    return ledger


def crashed(ledger: Ledger, error: str, now: float) -> Ledger:
    """Our own code raised. That must not hold up the chat's later turns for ever."""
    ledger = _back_off(ledger, error, now).but(crashes=ledger.crashes + 1)
    return ledger.but(dead=error) if ledger.crashes >= MAX_CRASHES else ledger


def _done(ledger: Ledger, intent: Intent, message_id: str | None) -> Ledger:
    if ledger.failures or ledger.refused_logins:
        ledger = ledger.but(failures=0, refused_logins=0)
    if intent.call == "find" and ledger.unsure:
        return _sent(ledger, ledger.unsure, message_id)
    if intent.call == "delete" or intent.page is None:
        return _cleared(ledger, intent.message_id)
    if intent.call == "send":
        return _sent(ledger, intent, message_id)
    receipt = _receipt(intent, intent.message_id, intent.digest)
    if intent.call == "draft":
        return ledger.but(draft=receipt, shown_at=intent.at)
    pages = (*ledger.pages[: intent.page], receipt, *ledger.pages[intent.page + 1 :])
    doubts = {m: at for m, at in ledger.doubts.items() if m != intent.message_id or at > intent.at}
    return ledger.but(pages=pages, doubts=doubts, shown_at=intent.at)


def _receipt(intent: Intent, message_id: str | None, digest: str) -> Receipt:
    return Receipt(
        message_id, digest, intent.kind, intent.prompt, intent.at if intent.prompt else 0
    )


def _sent(ledger: Ledger, intent: Intent, message_id: str | None) -> Ledger:
    # A repeated key may have brought back the first message, with what was said then.
    certain = ledger.unsure is None or ledger.unsure.digest == intent.digest
    receipt = _receipt(intent, message_id, intent.digest if certain else "")
    ledger = _cleared(_cut_at(ledger, intent.page or 0), message_id)
    return ledger.but(
        pages=(*ledger.pages, receipt),
        draft=None,
        unsure=None,
        sends=ledger.sends + 1,
        shown_at=intent.at,
    )


def _unknown(ledger: Ledger, intent: Intent, can: Capabilities, reason: str, now: float) -> Ledger:
    if intent.call == "edit" and intent.message_id:
        ledger = _doubt(ledger, intent.message_id, now + can.late_seconds)
    if intent.call != "send":
        return _back_off(ledger, reason, now)
    ledger = ledger.but(unknown_sends=ledger.unknown_sends + 1)
    if can.dedupe == "none" or "find" in ledger.refused:
        # Each repeat may leave a duplicate, so the wait grows further than for a failure.
        return _back_off(ledger, reason, now, min(600, 1.5 ** min(ledger.unknown_sends - 1, 16)))
    if ledger.unsure and ledger.unsure.digest != intent.digest:
        intent = replace(intent, digest="")
    return _back_off(ledger.but(unsure=replace(intent, at=now)), reason, now)


def _gone(ledger: Ledger, intent: Intent, can: Capabilities, now: float) -> Ledger:
    if intent.call == "find" and ledger.unsure:
        lands_by = ledger.unsure.at + can.late_seconds
        if intent.at < lands_by:
            return ledger.but(retry_at=lands_by)
        return ledger.but(unsure=None)
    if intent.message_id is None:
        return _back_off(ledger, f"the platform answered a {intent.call} with 'gone'", now)
    if intent.call == "edit" and intent.page is not None:
        ledger = _cut_at(ledger, intent.page)  # Later pages are sent again, to keep the order.
    return _cleared(ledger, intent.message_id)


def _rejected(ledger: Ledger, intent: Intent, can: Capabilities, now: float) -> Ledger:
    if intent.formatted and intent.page is not None:
        return ledger.but(plain=(*ledger.plain, intent.page))
    if intent.kind != "file" and ledger.layout + 1 < len(can.layouts):
        return ledger.but(layout=ledger.layout + 1)
    if intent.has_buttons:
        return _refuse(ledger, "buttons")
    if intent.live and intent.call != "draft":  # The whole text may fare better.
        return _refuse(ledger, "preview")
    if intent.kind != "file" and intent.call == "send" and ledger.failures < LAST_TRIES:
        return _back_off(ledger, ledger.error, now)
    return _refused(ledger, intent)


def _refused(ledger: Ledger, intent: Intent) -> Ledger:
    if intent.call == "find":
        return _refuse(ledger.but(unsure=None), "find")
    if intent.call == "delete" and intent.message_id:
        return _cleared(ledger, intent.message_id).but(stuck=(*ledger.stuck, intent.message_id))
    if intent.page is None:
        return _cleared(ledger, intent.message_id)
    if intent.kind == "file":
        return _refuse(ledger, f"file:{intent.ref}")
    if intent.call == "send":
        return ledger.but(dead=ledger.error)
    return _refuse(ledger, intent.call)


def _moved(ledger: Ledger, to: str, keeps_messages: bool, now: float) -> Ledger:
    if to == ledger.moved_to:
        return _back_off(ledger, "the chat moved to where it already is", now)
    # An id from the old chat could name another message in the new one.
    pages = tuple(replace(r, message_id=None) for r in ledger.pages) if keeps_messages else ()
    return ledger.but(
        moved_to=to, pages=pages, draft=None, unsure=None, doubts={}, strays=(), stuck=()
    )


def _back_off(ledger: Ledger, reason: str, now: float, seconds: float | None = None) -> Ledger:
    jitter = 1 - now * 1000 % 100 / 400  # The clock's last digits keep chats out of step.
    wait = (seconds or 0.5 * 2 ** min(ledger.failures, 4)) * jitter
    return ledger.but(error=reason, failures=ledger.failures + 1, retry_at=now + wait)


def _doubt(ledger: Ledger, message_id: str, until: float) -> Ledger:
    pages = tuple(replace(r, digest="") if r.message_id == message_id else r for r in ledger.pages)
    return ledger.but(pages=pages, doubts=ledger.doubts | {message_id: until})


def _cut_at(ledger: Ledger, index: int) -> Ledger:
    surplus = (receipt.message_id for receipt in ledger.pages[index:])
    return _strayed(ledger, filter(None, surplus)).but(pages=ledger.pages[:index])


def _strayed(ledger: Ledger, message_ids: Iterable[str]) -> Ledger:
    return ledger.but(strays=tuple(dict.fromkeys((*ledger.strays, *message_ids))))


def _cleared(ledger: Ledger, message_id: str | None) -> Ledger:
    return ledger.but(
        strays=tuple(other for other in ledger.strays if other != message_id),
        stuck=tuple(other for other in ledger.stuck if other != message_id),
    )


def _refuse(ledger: Ledger, what: str) -> Ledger:
    return ledger.but(refused=(*ledger.refused, what))
