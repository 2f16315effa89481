"""Gathers an answer's offers from tools and outside agents. A bad one never costs the answer."""

import logging
from collections.abc import Iterator
from dataclasses import asdict

from lastword_shared.errors import InvalidInput, LimitExceeded
from lastword_shared.model.given_offers import read_offers
from lastword_shared.model.offers import Offers

log = logging.getLogger(__name__)

READ_ITEMS = 20
"""So many items of a list are looked at, which is more than a turn can have."""


def with_what_fits(offers: Offers, more: object, source: str) -> Offers:
    """Adds each valid one of `more` that there is room for, and logs why any other is left out.

    `more` is `Offers`, or what an outside agent has sent as such.
    """
    problem = None
    for one in _one_by_one(asdict(more) if isinstance(more, Offers) else more):
        try:
            offers = offers.adding(read_offers(one))
        except (InvalidInput, LimitExceeded) as error:
            problem = problem or error
    if problem:
        log.warning("left out an offer of %s: %s", source, problem)
    return offers


def _one_by_one(given: object) -> Iterator[object]:
    if not isinstance(given, dict):
        yield given
        return
    for name, value in list(given.items())[:READ_ITEMS]:
        if isinstance(value, list | tuple):
            yield from ({name: [item]} for item in value[:READ_ITEMS])
        else:
            yield {name: value}
