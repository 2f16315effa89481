"""An entry of `schedules`: a question or a message that recurs."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, model_validator

from lastword_shared.model.address import TERMINAL, Address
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
    chat: Annotated[str, AfterValidator(_reachable_chat)]
    cron: Annotated[str, AfterValidator(read_cron)]
    time_zone: TimeZone | None = None
    question: str = ""
    message: str = ""

    @model_validator(mode="after")
    def _one_text(self) -> Self:
        if bool(self.question.strip()) == bool(self.message.strip()):
            raise ValueError("needs either a question for the agent or a message for the chat")
        return self
