"""WhatsApp, through Meta's Cloud API."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret
from .ids import read_people

_GRAPH = "https://graph.facebook.com"
_GRAPH_WITH_VERSION = f"{_GRAPH}/v25.0"


def _matching(pattern: str, complaint: str) -> BeforeValidator:
    def check(typed: object) -> str:
        if not re.fullmatch(pattern, text := str(typed).strip()):
            raise ValueError(complaint)
        return text

    return BeforeValidator(check)


def _with_version(url: str) -> str:
    """Without a version, Meta would take the oldest that it still serves."""
    return _GRAPH_WITH_VERSION if url == _GRAPH else url


def _language_code(typed: str) -> str:
    language, *region = re.split("[_-]", typed)
    return "_".join([language.lower(), *map(str.upper, region)])


_TOKEN = secret(r"[!-~]+", "must be a system user's access token, with no spaces")
_APP_SECRET = secret(r"[!-~]+", "must be the App secret under App settings, Basic")
_VERIFY_TOKEN = secret(r".+", "must be the line that you give Meta as the webhook's Verify token")
_NUMBER_ID = _matching(
    r"[0-9]{1,32}", "must be the digits of the Phone number ID under API Setup, not the number"
)
_NAME = _matching(r"[a-z0-9_]{1,512}", "must be its name at Meta: lower-case letters, digits and _")
_LANGUAGE = _matching(
    r"[A-Za-z]{2,3}([_-][A-Za-z]{2,3})?", "must be the template's language code, such as en_US"
)


class WhatsAppSettings(Account):
    platform: Literal["whatsapp"] = "whatsapp"
    token: Annotated[SecretStr, _TOKEN]
    """The access token."""
    phone_number_id: Annotated[str, _NUMBER_ID]
    """Meta's id of the bot's number."""
    app_secret: Annotated[SecretStr, _APP_SECRET]
    """It checks the signature of Meta's posts."""
    verify_token: Annotated[SecretStr, _VERIFY_TOKEN]
    """Any text that you also give Meta."""
    api_url: Annotated[BaseUrl, AfterValidator(_with_version)] = _GRAPH_WITH_VERSION
    """The API's address."""
    allowed_users: Annotated[Names, BeforeValidator(read_people)] = ()
    """Numbers with their country code, or user ids."""
    template: Annotated[str, _NAME] | None = None
    """The approved template for messages outside the 24-hour window."""
    template_language: Annotated[str, _LANGUAGE, AfterValidator(_language_code)] | None = None
    """Its language, such as `en_US`."""
    template_parameter: Annotated[str, _NAME] | None = None
    """Its parameter's name, if that is not `{{1}}`."""

    @model_validator(mode="after")
    def _check_template(self) -> Self:
        if self.template and not self.template_language:
            raise ValueError("template needs template_language, the code that it is approved in")
        if not self.template and (self.template_language or self.template_parameter):
            raise ValueError("template must name the template that these settings describe")
        return self

    @property
    def identity(self) -> str:
        return self.phone_number_id

    @property
    def server(self) -> str:
        return re.sub(r"/v[0-9]+\.[0-9]+$", "", self.api_url)

    def chat_named(self, typed: str) -> str:
        return typed.removeprefix("+")

    def findings(self) -> list[tuple[Literal["ok", "warning"], str]]:
        advice = "with no template, a turn for someone who has not written for 24 hours is dead"
        return [] if self.template else [("ok", advice)]


PLATFORM = Platform(
    WhatsAppSettings,
    adapter="lastword_platforms.whatsapp.send:WhatsAppAdapter",
    source="lastword_platforms.whatsapp.receive:WhatsAppSource",
    heeds_guard=True,
    keeps_notes=True,
)
