"""One entry of the fallback chain."""

from typing import Any, Literal

from pydantic import SecretStr

from lastword_shared.settings.fields import BaseUrl, Section


class ProviderSettings(Section):
    api: Literal["openai-chat", "openai-responses", "anthropic", "echo"] = "openai-chat"
    base_url: BaseUrl | None = None
    api_key: SecretStr | None = None
    model: str = ""
    stream: bool = True
