"""Email: out through SMTP, and in through IMAP for an account that names a mailbox."""

import re
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr, model_validator

from lastword_shared.platform.catalog import Platform
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import HttpUrl, Names

_DOMAIN = r"[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*"
# Without % and !, by which some servers relay to a mailbox in another domain.
MAILBOX = re.compile(rf"[A-Za-z0-9_+=#-]+(\.[A-Za-z0-9_+=#-]+)*@{_DOMAIN}")
ASKER = re.compile(rf"[A-Za-z0-9_+=#&'-]+(\.[A-Za-z0-9_+=#&'-]+)*@{_DOMAIN}")
"""The address of someone who may ask, which need not fit into a chat's name as it is."""
EXCHANGE_ONLINE = "mx.microsoft.com"

Encryption = Literal["starttls", "implicit", "off"]

_PORTS = {"auto": 587, "starttls": 587, "implicit": 465, "off": 25}
_IMAP_PORTS = {"auto": 993, "starttls": 143, "implicit": 993, "off": 143}
_AUTHSERV_IDS = {
    "imap.gmail.com": "mx.google.com",
    "imap.googlemail.com": "mx.google.com",
    "outlook.office365.com": EXCHANGE_ONLINE,
    "outlook.office.com": EXCHANGE_ONLINE,
}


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


def _askers(typed: tuple[str, ...]) -> tuple[str, ...]:
    """Addresses in lower case without their names, and domains as `*@example.com`."""
    entries = (re.sub(r"^[^<>@]*<([^<>]*)>$", r"\1", entry.lower()) for entry in typed)
    words = (word.removeprefix("mailto:") for entry in entries for word in entry.split())
    return tuple(map(_asker, words))


def _asker(word: str) -> str:
    if word == "*" or ASKER.fullmatch(word):
        return word
    if "." in word and (found := re.fullmatch(rf"(?:\*?@)?({_DOMAIN})", word)):
        return f"*@{found[1]}"
    raise ValueError("takes addresses such as ann@example.com, domains such as example.com, or *")


def _authserv_id(typed: str) -> str:
    if not (found := re.fullmatch(r"(?:authentication-results:\s*)?([\w.-]+);?", typed.lower())):
        raise ValueError("is the name that starts Authentication-Results, such as mx.google.com")
    return found[1]


def _url(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Line = Annotated[str, Field(min_length=1), AfterValidator(_header)]


class EmailSettings(Account):
    platform: Literal["email"] = "email"
    host: Host
    """The SMTP server."""
    port: Port | None = None
    """Its port. Unset, it is 587, or 465 with `implicit` TLS, or 25 with none."""
    tls: Literal["auto", "starttls", "implicit", "off"] = "auto"
    """SMTP's encryption: `starttls`, `implicit` or `off`. `auto` picks by the port."""
    ca_file: Path | None = None
    """A PEM file that replaces the system's authorities."""
    username: str | None = None
    """The SMTP login."""
    password: SecretStr | None = None
    """Its password."""
    sender: Annotated[str, AfterValidator(_sender)]
    """The `From` address."""
    recipients: Annotated[Names, AfterValidator(_recipients)] = ()
    """Whom programs may write to, such as `*@example.com`."""
    subject: Annotated[str, Field(max_length=200), AfterValidator(_header)] | None = None
    """The subject of a program's mail. Unset, it is "Your assistant"."""
    calls_per_second: PositiveFloat = 0.5
    """The rate of sending."""

    imap_host: Host | None = None
    """The IMAP server, from which questions are read."""
    imap_port: Port | None = None
    """Its port. Unset, it is 993, or 143 with `starttls` or `off`."""
    imap_tls: Literal["auto", "starttls", "implicit", "off"] = "auto"
    """IMAP's encryption, with the same choices as `tls`."""
    imap_username: str | None = None
    """The IMAP login, if it differs."""
    imap_password: SecretStr | None = None
    """Its password."""
    folder: Line = "INBOX"
    """The folder that is read."""
    authserv_id: Annotated[str, AfterValidator(_authserv_id)] | None = None
    """The first word of your server's `Authentication-Results` header. Gmail's and Microsoft's are
    known."""
    allowed_users: Annotated[Names, AfterValidator(_askers)] = ()
    """Addresses or domains."""
    mail_bytes: Annotated[int, Field(ge=1, le=100_000_000)] = 25_000_000
    """The largest mail that is read."""
    mails_per_day: Annotated[int, Field(ge=1, le=2000)] = 100
    """How many mails one sender gets answered daily."""
    poll_seconds: Annotated[float, Field(ge=1, le=600)] = 30
    """How often to look for mail, beside IDLE."""

    oauth_client_id: str | None = None
    """The OAuth client, in place of a password."""
    oauth_client_secret: SecretStr | None = None
    """Its secret."""
    oauth_refresh_token: SecretStr | None = None
    """The refresh token, for Gmail."""
    oauth_tenant: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9.-]*$")] | None = None
    """The tenant, for Microsoft 365."""
    oauth_token_url: HttpUrl | None = None
    """Another token endpoint."""

    @model_validator(mode="after")
    def _login_is_whole(self) -> Self:
        if not any(getattr(self, n) for n in type(self).model_fields if n.startswith("oauth_")):
            if (self.username is None) != (self.password is None):
                raise ValueError("needs both username and password, or neither")
        elif not (self.username and self.oauth_client_id and self.oauth_client_secret):
            raise ValueError("needs username, oauth_client_id and oauth_client_secret for OAuth")
        elif not (self.oauth_refresh_token or self.oauth_tenant):
            raise ValueError("needs oauth_refresh_token for Gmail, or oauth_tenant for Microsoft")
        elif self.password:
            raise ValueError("takes a password or OAuth, and not both")
        return self

    @model_validator(mode="after")
    def _mailbox_is_whole(self) -> Self:
        if not self.imap_host:
            if self.allowed_users or self.authserv_id or self.imap_username or self.imap_password:
                raise ValueError("needs imap_host to take questions")
        elif not (self.imap_login and (self.imap_secret or self.oauth_client_id)):
            raise ValueError("needs a username and a password, or OAuth, to read its mailbox")
        elif not self.trusted_authserv_id:
            raise ValueError(
                "needs authserv_id, since a From address proves nothing: it is the first word of "
                "the topmost Authentication-Results header of a mail in this mailbox"
            )
        return self

    @property
    def server_port(self) -> int:
        return self.port or _PORTS[self.tls]

    @property
    def encryption(self) -> Encryption:
        if self.tls != "auto":
            return self.tls
        return "implicit" if self.port == _PORTS["implicit"] else "starttls"

    @property
    def imap_server_port(self) -> int:
        return self.imap_port or _IMAP_PORTS[self.imap_tls]

    @property
    def imap_encryption(self) -> Encryption:
        if self.imap_tls != "auto":
            return self.imap_tls
        return "starttls" if self.imap_port == _IMAP_PORTS["starttls"] else "implicit"

    @property
    def imap_login(self) -> str:
        return self.imap_username or self.username or ""

    @property
    def imap_secret(self) -> SecretStr | None:
        return self.imap_password or self.password

    @property
    def own_addresses(self) -> set[str]:
        return {parseaddr(self.sender)[1].lower(), self.imap_login.lower()}

    @property
    def trusted_authserv_id(self) -> str:
        return self.authserv_id or _AUTHSERV_IDS.get(self.server, "")

    @property
    def token_url(self) -> str:
        if self.oauth_token_url:
            return self.oauth_token_url
        if self.oauth_tenant:
            return f"https://login.microsoftonline.com/{self.oauth_tenant}/oauth2/v2.0/token"
        return "https://oauth2.googleapis.com/token"

    @property
    def server(self) -> str:
        return (self.imap_host or "").lower()

    @property
    def servers(self) -> dict[str, str]:
        servers = {"host": _url("smtp", self.host, self.server_port)}
        if self.imap_host:
            servers["imap_host"] = _url("imap", self.imap_host, self.imap_server_port)
        if self.oauth_token_url:
            servers["oauth_token_url"] = self.oauth_token_url
        return servers

    @property
    def identity(self) -> str | None:
        """The folder that it reads. An account that only sends has none."""
        if not self.imap_host:
            return None
        login = self.imap_login if "@" in self.imap_login else f"{self.imap_login}@{self.server}"
        return f"{login}/{self.folder}".lower()

    def lists_recipient(self, mailbox: str) -> bool:
        mailbox = mailbox.lower()
        return bool({mailbox, f"*@{mailbox.partition('@')[2]}"} & set(self.recipients))


PLATFORM = Platform(
    EmailSettings,
    adapter="lastword_platforms.email.send:EmailAdapter",
    source="lastword_platforms.email.receive:EmailSource",
    takes_questions=lambda account: account.imap_host is not None,
    loggers=("aiosmtplib", "imapclient", "mailparser_reply"),
    heeds_guard=True,
    keeps_notes=True,
)
