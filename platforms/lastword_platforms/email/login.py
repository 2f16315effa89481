"""What a login to either server needs: the authorities to trust, and OAuth's access tokens."""

import ssl
from functools import cache

from lastword_shared.errors import SettingsError
from lastword_shared.platform.adapter import BadCredentials, Throttled
from lastword_shared.platform.oauth import AccessTokens, NoToken
from . import EmailSettings

EXCHANGE_SCOPE = "https://outlook.office365.com/.default"
_THROTTLED = "no OAuth token: HTTP 429"


class NoAccess(Exception):
    """A server was not reached, or let nobody in. The reason holds no secret."""

    def __init__(self, outcome: NoToken) -> None:
        super().__init__(_THROTTLED if isinstance(outcome, Throttled) else outcome.reason)
        self.outcome = outcome


@cache
def _system_context() -> ssl.SSLContext:
    """Accounts share it, since loading the authorities is slow."""
    return ssl.create_default_context()


def tls_context(account: EmailSettings) -> ssl.SSLContext:
    if not account.ca_file:
        return _system_context()
    try:
        return ssl.create_default_context(cafile=account.ca_file)
    except OSError:
        raise SettingsError(
            f"ca_file: {account.ca_file} cannot be read as certificates in PEM"
        ) from None


def untrusted(error: ssl.SSLCertVerificationError, setting: str) -> BadCredentials:
    return BadCredentials(
        f"the server's certificate is not trusted ({error.verify_message}); "
        f"check the account's {setting} and ca_file"
    )


def access_tokens(account: EmailSettings) -> AccessTokens:
    """They are granted for the account's refresh token, or else for its client credentials."""
    secret = account.oauth_client_secret
    grant = {
        "client_id": account.oauth_client_id or "",
        "client_secret": secret.get_secret_value() if secret else "",
    }
    if refresh := account.oauth_refresh_token:
        grant |= {"grant_type": "refresh_token", "refresh_token": refresh.get_secret_value()}
    else:
        grant |= {"grant_type": "client_credentials", "scope": EXCHANGE_SCOPE}
    return AccessTokens(account.token_url, grant, guard=account.guard, check="oauth_ settings")


async def require_token(tokens: AccessTokens) -> str:
    """Returns the access token, or raises `NoAccess`."""
    if not isinstance(token := await tokens.get(), str):
        raise NoAccess(token)
    return token
