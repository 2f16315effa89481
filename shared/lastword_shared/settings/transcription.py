"""The service that turns voice notes into text."""

from typing import Self

from pydantic import PositiveFloat, SecretStr, model_validator

from lastword_shared.settings.fields import BaseUrl, Section


class TranscriptionSettings(Section):
    """An OpenAI-compatible endpoint. With no `base_url`, no recording is sent anywhere."""

    base_url: BaseUrl | None = None
    api_key: SecretStr | None = None
    model: str = "whisper-1"
    language: str | None = None
    seconds: PositiveFloat = 120

    @model_validator(mode="after")
    def _names_a_server(self) -> Self:
        if self.api_key and not self.base_url:
            raise ValueError("api_key needs a base_url, such as https://api.openai.com/v1")
        return self
