"""An MCP server."""

import shlex
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, PositiveFloat, SecretStr, model_validator

from lastword_shared.settings.fields import HttpUrl, Section


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


class McpServerSettings(Section):
    """A `command` to start and speak to over stdio, or the `url` of a streamable HTTP server."""

    command: str | None = None
    args: Annotated[tuple[str, ...], BeforeValidator(_words)] = ()
    env: dict[str, SecretStr] = {}
    url: HttpUrl | None = None
    headers: dict[str, SecretStr] = {}
    tool_seconds: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a command or a url")
        if self.url and (self.args or self.env):
            raise ValueError("args and env go with a command, not with a url")
        if self.command and self.headers:
            raise ValueError("headers go with a url, not with a command")
        return self
