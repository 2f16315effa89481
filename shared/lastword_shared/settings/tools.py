"""An MCP server."""

from pydantic import SecretStr

from lastword_shared.settings.fields import Section


class McpServerSettings(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, SecretStr] = {}
    url: str | None = None
    headers: dict[str, SecretStr] = {}
