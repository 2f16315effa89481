"""Who approves which tools."""

from typing import Annotated

from pydantic import AfterValidator, Field

from lastword_shared.protocol.address import Address
from lastword_shared.settings.fields import Names, Section


def _at_spaces(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for name in names for word in name.split())


ToolPatterns = Annotated[Names, AfterValidator(_at_spaces)]
"""Names of tools, in which `*` stands for any text and `?` for one character."""


class ApprovalRule(Section):
    tools: Annotated[ToolPatterns, Field(min_length=1)]
    approvers: Annotated[Names, Field(max_length=100)] = ()
    chat: Annotated[str, AfterValidator(lambda name: str(Address.parse(name)))] | None = None
