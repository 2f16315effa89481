"""Keeps turns that may be killing their agent apart. `claim_jobs.lua` says how they are found."""

import logging

from lastword_shared.store.turns.attempts import Attempt, Occupancy

log = logging.getLogger(__name__)


class Quarantine:
    """The running attempts of turns that keep losing their agent. Each such suspect has a cell,
    which says what it is suspected of, and a process runs suspects of one cell only."""

    def __init__(self) -> None:
        self._attempts: set[Attempt] = set()

    def admit(self, attempt: Attempt) -> None:
        if attempt.cell:
            self._attempts.add(attempt)
            log.warning(
                "a turn keeps losing its agent, so it is kept apart from other suspects",
                extra={"turn": attempt.turn, "cell": attempt.cell},
            )

    def release(self, attempt: Attempt) -> None:
        """The attempt has ended, or has come through the step in which earlier ones were lost."""
        self._attempts.discard(attempt)

    def is_compatible(self, attempt: Attempt, claimed_beside: Occupancy) -> bool:
        """Whether the attempt's claim knew of the suspects that other shards have brought."""
        others = sum(each.shard != attempt.shard for each in self._attempts)
        is_same_cell = all(each.cell == attempt.cell for each in self._attempts)
        return not attempt.cell or (is_same_cell and others <= claimed_beside.suspects)

    @property
    def one_runs_alone(self) -> bool:
        return any(attempt.runs_alone for attempt in self._attempts)

    def occupancy(self, turns: int) -> Occupancy:
        cell = next((attempt.cell for attempt in self._attempts), "")
        return Occupancy(turns, len(self._attempts), cell)
