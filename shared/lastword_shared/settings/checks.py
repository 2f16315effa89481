"""Checks that several platforms' settings share."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from lastword_shared.settings.fields import Names


def secret(pattern: str, complaint: str, prefix: str = "Bearer ") -> AfterValidator:
    """People copy a secret out of a header or a URL, with the `prefix` that it has there."""

    def check(value: SecretStr) -> SecretStr:
        bare = re.sub(f"^(?:{prefix})", "", value.get_secret_value().strip())
        if not re.fullmatch(pattern, bare):
            raise ValueError(complaint)
        return SecretStr(bare)

    return AfterValidator(check)


def _numeric_ids(users: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(r"\*|[1-9][0-9]*", user) for user in users):
        raise ValueError(
            "takes the numeric ids of people, or *, and no @names, groups or roles; "
            "the bot tells anyone who writes to it their id"
        )
    return users


NumericIds = Annotated[Names, AfterValidator(_numeric_ids)]
