"""Which approvers a prompt can mention. Importing this is cheap."""

from collections.abc import Sequence

from .address import Person
from .offers import MOST_MENTIONS, check_mentions


def check_approvers_to_mention(approvers: Sequence[str]) -> None:
    """Raises ValueError, with the cause, unless a prompt can mention all of these."""
    if not 0 < len(approvers) <= MOST_MENTIONS:
        raise ValueError(f"mention needs 1 to {MOST_MENTIONS} approvers")
    check_mentions([Person(approver) for approver in approvers])
