"""What is shown beside the answer, and how it is spoken."""

import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from lastword_shared.settings.fields import BaseUrl, Section


def _command_line(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("has a quote that is not closed") from None
    if not words:
        raise ValueError("must name a program")
    return text


_CommandLine = Annotated[str, AfterValidator(_command_line)]
"""A program and its arguments, quoted as for a shell. No shell runs it."""


class DisplaySettings(Section):
    show_reasoning: bool = False
    tool_status: Literal["transient", "kept", "off"] = "transient"
    label: Annotated[str, Field(max_length=64)] = "lastword"
    streaming: bool = True


class SpeechSettings(Section):
    """A `command` that reads text on its standard input, or the `base_url` of an endpoint."""

    command: _CommandLine | None = None
    base_url: BaseUrl | None = None
    api_key: SecretStr | None = None
    model: str = "tts-1"
    voice: str = "alloy"
    player: _CommandLine | None = None

    @model_validator(mode="after")
    def _one_voice(self) -> Self:
        if self.command and self.base_url:
            raise ValueError("takes a command or a base_url, not both")
        if self.api_key and not self.base_url:
            raise ValueError("api_key needs a base_url, such as https://api.openai.com/v1")
        return self
