"""An entry of `schedules`: a question or a message that recurs."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, model_validator

from lastword_shared.errors import LimitExceeded
from lastword_shared.model.address import TERMINAL, Address
from lastword_shared.model.given_offers import GivenOffers, Links, Mentions, Suggestions
from lastword_shared.model.offers import Offers
from lastword_shared.model.recurrence import read_cron, read_zone
from .fields import Section


def _schedule_name(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise ValueError("a schedule's name has up to 64 letters, digits, _ or -")
    return name


def _reachable_chat(name: str) -> str:
    if Address.parse(name).account == TERMINAL:
        raise ValueError("nothing can be scheduled in a terminal's chat")
    return name


ScheduleName = Annotated[str, AfterValidator(_schedule_name)]
TimeZone = Annotated[str, AfterValidator(read_zone)]


class ScheduleSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    chat: Annotated[str, AfterValidator(_reachable_chat)]
    """Where it goes."""
    cron: Annotated[str, AfterValidator(read_cron)]
    """When it recurs."""
    time_zone: TimeZone | None = None
    """It replaces the general `time_zone`."""
    question: str = ""
    """A question for the chat's agent."""
    message: str = ""
    """A message for the chat, instead."""
    links: Links = ()
    """The message's link buttons."""
    suggestions: Suggestions = ()
    """Its suggested replies."""
    feedback: bool | None = None
    """Whether it has thumbs."""
    mentions: Mentions = ()
    """The people whom it alerts."""

    @property
    def offers(self) -> Offers:
        given = GivenOffers(links=self.links, suggestions=self.suggestions, feedback=self.feedback)
        return given.offers

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        if bool(self.question.strip()) == bool(self.message.strip()):
            raise ValueError("needs either a question for the agent or a message for the chat")
        try:
            has_more_than_text = self.offers or self.mentions
        except LimitExceeded as limit:
            raise ValueError(str(limit)) from None
        if has_more_than_text and self.question.strip():
            raise ValueError("links, suggestions, feedback and mentions go with a message")
        return self
