"""Comments on GitHub's issues."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, SecretStr

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import BaseUrl, Names, secret

OWNER_PATTERN = r"[a-z0-9_-]+"
# A name made of dots would be a step up in a URL's path.
REPOSITORY_PATTERN = r"\.*[a-z0-9_-][a-z0-9_.-]*"
_TOKEN = secret(r"[!-~]+", "must be an access token, on one line")


def _repositories(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(re.sub(r"^https://[^/]+/|\.git$|/$", "", name.lower()) for name in typed)
    if not all(re.fullmatch(rf"{OWNER_PATTERN}/(\*|{REPOSITORY_PATTERN})", n) for n in names):
        raise ValueError("takes names such as acme/shop, or acme/* for all of one owner's")
    return names


class GitHubSettings(Account):
    platform: Literal["github"] = "github"
    token: Annotated[SecretStr, _TOKEN]
    """A token that may write to issues or pull requests."""
    repositories: Annotated[Names, AfterValidator(_repositories)] = ()
    """Where it may comment, such as `acme/shop` or `acme/*`."""
    login: Annotated[str, AfterValidator(lambda login: login.removeprefix("@"))] | None = None
    """Whose token it is. Unset, GitHub is asked."""
    api_url: BaseUrl = "https://api.github.com"
    """The API's address. For Enterprise Server, it is `https://HOST/api/v3`."""


PLATFORM = Platform(
    GitHubSettings,
    adapter="lastword_platforms.github.send:GitHubAdapter",
    heeds_guard=True,
)
