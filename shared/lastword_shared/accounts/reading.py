"""Reads an account's settings as someone gives them at run time. No error quotes a value."""

import re
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from lastword_shared.errors import InvalidInput
from lastword_shared.protocol.address import ACCOUNT_PATTERN, API, TERMINAL
from lastword_shared.runtime import logs
from lastword_shared.seam.platform import Catalog
from lastword_shared.settings import secrets_of
from lastword_shared.settings.accounts import Account

SETTINGS_BYTES = 32_000


def check_name(name: str) -> None:
    if not re.fullmatch(ACCOUNT_PATTERN, name):
        raise InvalidInput(
            "an account's name is a lower-case letter, then up to 31 more, digits, _ or -"
        )
    if name in (TERMINAL, API):
        raise InvalidInput(f"the name {name} is reserved; give the account another")


def read_account(catalog: Catalog, name: str, given: object) -> Account:
    """From here on, this process keeps the account's secrets out of its log."""
    if not isinstance(given, Mapping):
        raise InvalidInput(
            'the settings must be an object, such as {"platform": ..., "token": ...}'
        )
    platform = given.get("platform", name)
    if not (isinstance(platform, str) and platform in catalog.settings):
        raise InvalidInput(f"platform: must be one of {', '.join(catalog.settings)}")
    try:
        account = catalog.settings[platform].model_validate(given)
    except ValidationError as error:
        raise InvalidInput(first_problem(error)) from None
    logs.hide(secrets_of(account))
    for setting, value in account:
        if isinstance(value, Path):
            raise InvalidInput(
                f"{setting}: names a file on the workers' machines, so only an account in the "
                "settings may have it"
            )
    return account


def first_problem(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    setting = str(first["loc"][0])[:24] if first["loc"] else "the account"
    if first["type"] == "extra_forbidden":
        return f"{setting}: there is no such setting"
    return f"{setting}: {first['msg'].removeprefix('Value error, ')}"
