"""The secrets of accounts that were added at run time, as far as this process has read them.

A customer could call any word a secret. So what a narrow token has given is masked in the log and
in what belongs to its own account, and changes nothing that another account reads.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Container

from lastword_shared.settings.masking import Scrubber
from lastword_shared.telemetry import logs

MOST_AT_ONCE = 16
MOST_OF_AN_ACCOUNT = 128
"""Each secret slows every line of the log. The account's own clients mask any beyond these."""
_CREDENTIAL = re.compile(r"\S{12,}")

_operators = Scrubber(())
_customers: dict[str, Scrubber] = {}
_counted = defaultdict[str, set[str]](set)


def learn(secrets: Collection[str], customer: str | None) -> None:
    """`customer` is the account for which a narrow token gave them, or None for the operator."""
    scrubber = _operators
    if customer is not None:
        counted, scrubber = _counted[customer], _customers.setdefault(customer, Scrubber(()))
        credentials = sorted(filter(_CREDENTIAL.fullmatch, secrets), key=len)[:MOST_AT_ONCE]
        new = [each for each in credentials if each not in counted]
        secrets = new[: MOST_OF_AN_ACCOUNT - len(counted)]
        counted.update(secrets)
    scrubber.learn(secrets)
    logs.hide(secrets)


def mask(text: str, account: str, but: Container[str] = ()) -> str:
    """Masks them in a text that belongs to this account."""
    text = _operators(text, but)
    return own(text, but) if (own := _customers.get(account)) else text
