"""Email, through SMTP."""

import re
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr, model_validator

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import Names

_DOMAIN = r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
# Without % and !, by which some servers relay to a mailbox in another domain.
MAILBOX = re.compile(rf"[A-Za-z0-9_+=#-]+(\.[A-Za-z0-9_+=#-]+)*@{_DOMAIN}")
_PORTS = {"auto": 587, "starttls": 587, "implicit": 465, "off": 25}


def _host(host: str) -> str:
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-fA-F]*(:[0-9a-fA-F]*){2,7}", host):
        raise ValueError("must be a host alone, such as smtp.example.com; the port has a setting")
    return host


def _header(text: str) -> str:
    # A mail library decodes =?...?=, which can spell a line break.
    if re.search(r"[\x00-\x1f\x7f\x85\u2028\u2029]|=\?", text):
        raise ValueError("must be one line of plain text")
    return text


def _sender(sender: str) -> str:
    if not MAILBOX.fullmatch(parseaddr(_header(sender))[1]):
        raise ValueError("must be an address, such as bot@example.com or Bot <bot@example.com>")
    return sender


def _recipients(typed: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(re.sub(r"^@", "*@", name.lower()) for name in typed)
    if not all(MAILBOX.fullmatch(name) or re.fullmatch(rf"\*@{_DOMAIN}", name) for name in names):
        raise ValueError("takes addresses such as ann@example.com, or *@example.com for a domain")
    return names


class EmailSettings(Account):
    platform: Literal["email"] = "email"
    host: Annotated[str, AfterValidator(_host)]
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    tls: Literal["auto", "starttls", "implicit", "off"] = "auto"
    ca_file: Path | None = None
    username: str | None = None
    password: SecretStr | None = None
    sender: Annotated[str, AfterValidator(_sender)]
    recipients: Annotated[Names, AfterValidator(_recipients)] = ()
    subject: Annotated[str, Field(max_length=200), AfterValidator(_header)] | None = None
    calls_per_second: PositiveFloat = 0.5

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("needs both username and password, or neither")
        return self

    @property
    def server_port(self) -> int:
        return self.port or _PORTS[self.tls]

    @property
    def servers(self) -> dict[str, str]:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return {"host": f"smtp://{host}:{self.server_port}"}

    @property
    def encryption(self) -> Literal["starttls", "implicit", "off"]:
        if self.tls != "auto":
            return self.tls
        return "implicit" if self.port == _PORTS["implicit"] else "starttls"


PLATFORM = Platform(
    EmailSettings,
    adapter="lastword_platforms.email.send:EmailAdapter",
    loggers=("aiosmtplib",),
    heeds_guard=True,
)
