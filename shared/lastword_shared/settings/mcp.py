"""The entry of one MCP server, which may be pasted from the settings of another client."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, PositiveFloat, SecretStr, model_validator

from lastword_shared.codec import as_object
from .fields import SECRET_PATH, HttpUrl, Names, Section

# Other clients' keys are spelt here in lower case, and without `_` or `-`.
_SYNONYMS = {
    "type": ("transport", "transporttype"),
    "url": ("httpurl", "serverurl"),
    "env": ("environment",),
    "headers": ("httpheaders",),
    "tool_seconds": ("timeout", "tooltimeoutsec"),
    "include_tools": ("includetools", "enabledtools", "tools"),
    "exclude_tools": ("excludetools", "disabledtools"),
}
_IGNORED = (
    *("autoapprove", "alwaysallow", "trust"),  # Only lastword's own rules say what needs approval.
    *("name", "description", "source", "version", "gallery", "dev", "watchpaths", "required"),
    *("startuptimeoutsec", "startuptimeoutms"),
)
_REFUSED = {
    "lastword reads no file or variable for a server: put the values in env or headers": (
        *("envfile", "envvars", "envhttpheaders", "bearertokenenvvar", "headershelper"),
    ),
    "lastword cannot log in to a server: put a token in headers": ("oauth", "auth"),
    "name the tools that need approval in `approve`": (
        *("requireapproval", "defaulttoolsapprovalmode"),
    ),
}
_TRANSPORTS = {"local": "stdio", "remote": "http", "streamablehttp": "http"}
_LONGEST_TIMEOUT = 3600
"""Clients differ on the unit of `timeout`, and a higher one is in milliseconds."""
_OF_AN_EDITOR = r"\$\{(?:env:|input:|workspaceFolder|userHome)|\{(?:env|file):"
_OF_A_SHELL = r"^(?:\w+ )?\$\{\w+(?::-.*)?\}$"


def _plain(name: str) -> str:
    return re.sub("[-_]", "", name.strip().lower())


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _transport(value: Any) -> Any:
    return _TRANSPORTS.get(_plain(value), value) if isinstance(value, str) else value


def _seconds(timeout: Any) -> Any:
    is_milliseconds = str(timeout).isdecimal() and int(timeout) > _LONGEST_TIMEOUT
    return int(timeout) / 1000 if is_milliseconds else timeout


class McpServerSettings(Section):
    """A `command` to start and speak to over stdio, or the `url` of an HTTP server."""

    type: Annotated[Literal["stdio", "http", "sse"] | None, BeforeValidator(_transport)] = None
    """It forces the transport `stdio`, `http` or `sse`."""
    command: str | None = None
    """The program to start, without a shell."""
    args: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    """Its arguments."""
    env: dict[str, SecretStr] = {}
    """Its environment variables."""
    cwd: str | None = None
    """Its working folder."""
    url: Annotated[HttpUrl | None, SECRET_PATH] = None
    """The endpoint of an HTTP server."""
    headers: dict[str, SecretStr] = {}
    """The headers that are sent there."""
    tool_seconds: PositiveFloat | None = None
    """It replaces `agent.tool_seconds`."""
    include_tools: Names | None = None
    """Only these tools are offered."""
    exclude_tools: Names = ()
    """These tools are never offered."""
    enabled: bool = True
    """Whether the server is used."""
    disabled: bool = False
    """The opposite of `enabled`."""

    @property
    def is_on(self) -> bool:
        return self.enabled and not self.disabled

    @classmethod
    def in_our_words(cls, typed: dict[str, Any]) -> dict[str, Any]:
        ours: dict[str, Any] = {}
        for key, value in typed.items():
            plain = _plain(key)
            why = next((why for why, keys in _REFUSED.items() if plain in keys), "")
            if why and value and str(value).lower() != "false":
                raise ValueError(f"cannot take {key}; {why}")
            if why or plain in _IGNORED:
                continue
            name = next((name for name, keys in _SYNONYMS.items() if plain in keys), key)
            if name not in cls.model_fields and as_object(value).keys() & {"command", "url"}:
                raise ValueError("holds servers: leave out that level, and name each directly")
            if name in ours:
                raise ValueError(f"has {name} twice, under two names")
            ours[name] = _seconds(value) if plain == "timeout" else value
        if isinstance(words := ours.get("command"), list):
            ours["command"] = shlex.join(map(str, words))
        return ours

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with a command, not with a url")
        if self.command and self.headers:
            raise ValueError("headers go with a url, not with a command")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"the type {self.type} needs a {'url' if self.command else 'command'}")
        return self

    @model_validator(mode="after")
    def _no_placeholder(self) -> Self:
        """In a command, `${NAME}` may be meant for the program itself, such as a shell."""
        secrets = {
            f"{part}.{name}": value.get_secret_value()
            for part, values in (("env", self.env), ("headers", self.headers))
            for name, value in values.items()
        }
        plain = {"command": self.command, "args": " ".join(self.args), "url": self.url}
        for name, value in (secrets | plain | {"cwd": self.cwd}).items():
            pattern = _OF_AN_EDITOR if name in plain else f"{_OF_AN_EDITOR}|{_OF_A_SHELL}"
            if self.is_on and re.search(pattern, value or ""):
                raise ValueError(
                    f"{name} holds a placeholder, which lastword does not fill in: write the "
                    "value, or set it with a LASTWORD_ variable"
                )
        return self
