"""Who approves which tools."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from lastword_shared.protocol.address import ACCOUNT_PATTERN, Address
from lastword_shared.settings.fields import Names, Section


def _at_spaces(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(word for name in names for word in name.split())


def _account_names(names: tuple[str, ...]) -> tuple[str, ...]:
    if not all(name == "*" or re.fullmatch(ACCOUNT_PATTERN, name) for name in names):
        raise ValueError("must be names of accounts, such as telegram or acme, or * for all")
    return names


ToolPatterns = Annotated[Names, AfterValidator(_at_spaces)]
"""Names of tools, in which `*` stands for any text and `?` for one character."""


class ApprovalRule(Section):
    tools: Annotated[ToolPatterns, Field(min_length=1)]
    approvers: Annotated[Names, Field(max_length=100)] = ()
    chat: Annotated[str, AfterValidator(lambda name: str(Address.parse(name)))] | None = None
    accounts: Annotated[Names, AfterValidator(_account_names)] = ()
    self_approval: bool | None = None
