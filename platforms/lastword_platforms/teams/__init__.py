"""Microsoft Teams, through the Bot Connector API."""

import re
from typing import Annotated, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, SecretStr

from lastword_shared.model.address import escaped
from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret

GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
"""The form of every id in Microsoft Entra: an app's, a tenant's and a person's."""


def _guid(typed: str) -> str:
    if not re.fullmatch(GUID, guid := typed.strip().strip("{}").lower()):
        raise ValueError(
            "must be the id from the app's Overview in Microsoft Entra, such as "
            "00001111-aaaa-2222-bbbb-3333cccc4444, and no name or domain"
        )
    return guid


def _object_ids(entries: tuple[str, ...]) -> tuple[str, ...]:
    users = tuple(word.strip("{}").lower() for entry in entries for word in entry.split())
    if not all(re.fullmatch(rf"\*|{GUID}", user) for user in users):
        raise ValueError(
            "takes the object ids that people have in Microsoft Entra, or *, and no names or "
            "email addresses; the bot tells anyone who writes to it their id"
        )
    return users


_CLIENT_SECRET = secret(
    rf"(?!(?i:{GUID})$)[!-~]+", "must be the Value of a client secret, and not its Secret ID"
)


class TeamsSettings(Account):
    platform: Literal["teams"] = "teams"
    app_id: Annotated[str, AfterValidator(_guid)]
    """The id of the bot's app in Entra."""
    tenant_id: Annotated[str, AfterValidator(_guid)]
    """The id of its tenant."""
    client_secret: Annotated[SecretStr, _CLIENT_SECRET]
    """Its secret."""
    allowed_users: Annotated[Names, AfterValidator(_object_ids)] = ()
    """Object ids in Entra."""
    service_url: BaseUrl = "https://smba.trafficmanager.net/teams"
    """The Bot Connector, until Teams names the tenant's own."""
    login_url: BaseUrl = "https://login.microsoftonline.com"
    """Where the bot signs in."""
    keys_url: BaseUrl = "https://login.botframework.com/v1/.well-known/keys"
    """The keys that sign Teams' posts."""
    issuer: BaseUrl = "https://api.botframework.com"
    """The issuer of those posts' tokens."""

    @property
    def identity(self) -> str:
        """An app's id is public, so it means only as much as the server that checks its secret."""
        return f"{self.app_id} {self.login_url}"

    @property
    def server(self) -> str:
        return self.login_url

    @property
    def schemes(self) -> tuple[str, str]:
        """Those that an address in an activity may have. Plain HTTP is only for a stand-in."""
        return "https", self.keys_url.partition(":")[0].lower()

    def group_named(self, typed: str) -> str | None:
        """It takes a conversation's id, also as a chat's name or a link from Teams has it."""
        found = re.search(r"19:[\w-]+@thread\.\w+", unquote(typed.replace("=3A", ":")), re.ASCII)
        return escaped(found[0]) if found else None


PLATFORM = Platform(
    TeamsSettings,
    adapter="lastword_platforms.teams.send:TeamsAdapter",
    source="lastword_platforms.teams.receive:TeamsSource",
    heeds_guard=True,
    keeps_notes=True,
)
