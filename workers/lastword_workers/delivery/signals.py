"""What delivery tells its operator: metrics and log lines."""

import logging

from lastword_shared.runtime import metrics
from lastword_shared.seam.adapter import BadCredentials, Done, Outcome, Unknown
from lastword_workers.delivery.ledger import Intent
from lastword_workers.delivery.turn import Turn

log = logging.getLogger("lastword_workers.delivery")


def loaded(turn: Turn) -> None:
    if turn.ledger.unknown_sends > turn.saved.unknown_sends:
        metrics.UNKNOWN_SENDS.labels(turn.address.account).inc()
        log.warning("the last owner was lost during a send", extra={"turn": turn.id})


def called(turn: Turn, intent: Intent, outcome: Outcome, first_text: bool, now: float) -> None:
    account, name = turn.address.account, type(outcome).__name__.lower()
    metrics.PLATFORM_CALLS.labels(account, intent.call, name).inc()
    if first_text:
        metrics.FIRST_TEXT.labels(account).observe(now - (turn.stored.time("accepted_at") or now))
    if isinstance(outcome, Unknown) and intent.call == "send":
        metrics.UNKNOWN_SENDS.labels(account).inc()
    if isinstance(outcome, BadCredentials):
        message = "the platform refuses the credentials of account %s, so it is parked: %s"
        log.error(message, account, outcome.reason, extra={"turn": turn.id})
    elif not isinstance(outcome, Done) and intent.call != "typing":
        log.warning("%s: %s", intent.call, outcome, extra={"turn": turn.id})


def settled(turn: Turn, dead: str | None, now: float) -> None:
    account = turn.address.account
    if dead:
        metrics.DEAD_LETTERS.labels(account).inc()
        log.error("dead letter: %s", dead, extra={"turn": turn.id})
    elif not turn.stored.get("acked_at"):  # a reopened turn was counted the first time
        metrics.FINAL_TO_ACK.labels(account).observe(max(0, now - (turn.finished_at or now)))
        log.info("delivered", extra={"turn": turn.id, "pages": len(turn.ledger.pages)})
