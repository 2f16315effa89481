"""One entry of the fallback chain, and the chain that the vendors' own variables imply."""

import re
import shlex
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from lastword_shared.errors import SettingsError, describe_invalid
from .fields import BaseUrl, Section

OPENAI_MODEL = "gpt-6.2-sol"
ANTHROPIC_MODEL = "claude-sonnet-5-6"
TRANSCRIBER = "gpt-transcribe"

_OPENAI_URL = "https://api.openai.com/v1"
_ANTHROPIC_URL = "https://api.anthropic.com"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_PARAMS = ("model", "messages", "input", "tools", "stream")
_OWN_HEADERS = ("authorization", "x-api-key", "host", "content-type", "content-length")
_PARAMS_OF_RESPONSES = {"temperature", "top_p", "reasoning", "text", "service_tier", "user"}


def _header_value(value: Any) -> Any:
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if isinstance(value, str | int):
        value = str(value).strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError("must be one line of ASCII text")
    return value


def _header_names(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    if not all(_HEADER_NAME.fullmatch(name) for name in headers):
        raise ValueError("a header's name cannot hold spaces or a colon")
    return headers


def _free_header(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("must be only a header's name, with no spaces or colon")
    if name.lower() in _OWN_HEADERS:
        raise ValueError("cannot be a header that lastword sends itself")
    return name


def _free_param(name: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise ValueError("must be the name of a field at the top of the body, such as user")
    if name in _OWN_PARAMS:
        raise ValueError("cannot be a field that lastword sends itself")
    return name


_HeaderValue = Annotated[SecretStr, BeforeValidator(_header_value)]
Headers = Annotated[dict[str, _HeaderValue], AfterValidator(_header_names)]


class ProviderSettings(Section):
    api: Literal["openai-chat", "openai-responses", "anthropic", "echo"] = "openai-chat"
    """The protocol: `openai-chat`, `openai-responses`, `anthropic` or `echo`. OpenAI's own server
    defaults to `openai-responses`."""
    base_url: BaseUrl | None = None
    """The server. Unset, it is the vendor's."""
    api_key: _HeaderValue | None = None
    """Its key. Unset, the vendor's variable serves, but only for that variable's server."""
    model: str = ""
    """The model, which only `echo` can do without."""
    stream: bool = True
    """Whether replies are streamed."""
    max_tokens: PositiveInt | None = None
    """The length of a reply. Unset, it is 16,000 for `anthropic`."""
    params: dict[str, JsonValue] = {}
    """Fields to add to each request. `null` removes one."""
    headers: Headers = {}
    """Headers to add to each request."""
    require_end_marker: bool = True
    """With `false`, a reply that was cut off can pass as whole.

    It is for a server that never says that a reply is complete.
    """
    conversation_header: Annotated[str, AfterValidator(_free_header)] | None = None
    """The header that carries the conversation's id.

    This and the next two are for an agent with a memory of its own. No other server learns anything
    of a chat.
    """
    conversation_param: Annotated[str, AfterValidator(_free_param)] | None = None
    """The body field that carries that id."""
    idempotency_header: Annotated[str, AfterValidator(_free_header)] | None = None
    """The header that carries a request's idempotency key."""

    @property
    def name(self) -> str:
        """Names the provider in logs, in metrics and on its native data. It holds no secret."""
        if self.api == "echo":
            return "echo"
        url = urlsplit(self.url)
        server = url.netloc.rpartition("@")[2] + url.path.removesuffix("/v1")
        return f"{self.api}:{self.model}@{server}"

    @property
    def url(self) -> str:
        """What the API's paths are appended to, however much of them `base_url` includes."""
        if self.api == "anthropic":
            return (self.base_url or _ANTHROPIC_URL).removesuffix("/messages").removesuffix("/v1")
        url = self.base_url or _OPENAI_URL
        return url.removesuffix("/chat/completions").removesuffix("/responses")

    @property
    def is_vendor(self) -> bool:
        """Whether this is OpenAI's or Anthropic's own server, and not a compatible one."""
        return self.url == (_ANTHROPIC_URL if self.api == "anthropic" else _OPENAI_URL)

    def with_key_from(self, environ: Mapping[str, str]) -> Self:
        """Fills in a missing key from the vendor's variable, and a missing URL along with it.

        That key is for the server in the vendor's BASE_URL variable, or else for the vendor's own,
        and no other gets it.
        """
        if self.api_key or self.api == "echo":
            return self
        if self.base_url:
            url = environ.get(f"{_vendor(self.api)}_BASE_URL", "").strip().rstrip("/") or None
            if self.url != self.model_copy(update={"base_url": url}).url:
                return self
        implied = _implied(self.api, self.model, environ)
        return self.model_copy(update={"api_key": implied.api_key, "base_url": implied.base_url})

    def with_default_api(self) -> Self:
        """OpenAI's newest models take tools only over Responses, so its own server gets that.

        An entry that names an API, by `api`, its URL or its `params`, keeps the one that it names.
        """
        names_an_api = (
            "api" in self.model_fields_set
            or (self.base_url or "").endswith("/chat/completions")
            or not self.params.keys() <= _PARAMS_OF_RESPONSES
        )
        if names_an_api or not self.is_vendor:
            return self
        return self.model_copy(update={"api": "openai-responses"})

    @field_validator("params")
    @classmethod
    def _leaves_ours_alone(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in _OWN_PARAMS:
            if name in params:
                raise ValueError(f"cannot set {name!r}, which lastword sends itself")
        return params

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if self.api != "echo" and not self.model.strip():
            example = ANTHROPIC_MODEL if self.api == "anthropic" else OPENAI_MODEL
            raise ValueError(f'model is missing: name one, as in "model": "{example}"')
        return self


def from_environment(environ: Mapping[str, str]) -> tuple[ProviderSettings, ...]:
    """The chain implied by OPENAI_API_KEY and ANTHROPIC_API_KEY, in that order."""
    # Most servers that stand in for OpenAI speak only Chat Completions.
    url = environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
    openai_api = "openai-responses" if url in ("", _OPENAI_URL) else "openai-chat"
    return tuple(
        _implied(api, model, environ)
        for api, model in ((openai_api, OPENAI_MODEL), ("anthropic", ANTHROPIC_MODEL))
        if environ.get(f"{_vendor(api)}_API_KEY", "").strip()
    )


def _vendor(api: str) -> str:
    return "ANTHROPIC" if api == "anthropic" else "OPENAI"


def _implied(api: str, model: str, environ: Mapping[str, str]) -> ProviderSettings:
    """An entry with the key and the URL that are in the vendor's variables."""
    variables = {name: f"{_vendor(api)}_{name.upper()}" for name in ("api_key", "base_url")}
    given = {name: environ.get(each, "").strip() or None for name, each in variables.items()}
    try:
        return ProviderSettings.model_validate({"api": api, "model": model, **given})
    except ValidationError as error:
        name, _, reason = describe_invalid(error).partition(": ")
        raise SettingsError(f"{variables[name]}: {reason}") from None


def _is_openais(url: str | None) -> bool:
    """Whether a URL is OpenAI's, at any of its hosts, such as eu.api.openai.com."""
    return f".{urlsplit(url or '').hostname}".endswith(".api.openai.com")


class TranscriptionSettings(Section):
    """An OpenAI-compatible endpoint. With no `base_url`, no recording is sent anywhere."""

    base_url: BaseUrl | None = None
    """A server with OpenAI's transcription API. Unset, voice notes are refused."""
    api_key: SecretStr | None = None
    """Its key."""
    model: str | None = None
    """Its model. Unset, it is `gpt-transcribe` at OpenAI and `whisper-1` elsewhere."""
    language: str | None = None
    """The spoken language. Unset, the server detects it."""
    seconds: PositiveFloat = 120
    """How long one recording may take."""

    @property
    def model_in_use(self) -> str:
        """Compatible servers know `whisper-1`, which OpenAI itself retires."""
        return self.model or (TRANSCRIBER if _is_openais(self.base_url) else "whisper-1")

    @property
    def retirement(self) -> str:
        """What to tell an operator whose model has an end date at OpenAI, or nothing."""
        if _is_openais(self.base_url) and self.model_in_use.startswith(("whisper-", "gpt-4o-")):
            return f"OpenAI's shutdown date for {self.model} is 2027-02-26: use {TRANSCRIBER}"
        return ""

    @model_validator(mode="after")
    def _names_a_server(self) -> Self:
        if self.api_key and not self.base_url:
            raise ValueError("api_key needs a base_url, such as https://api.openai.com/v1")
        return self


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


class SpeechSettings(Section):
    """A `command` that reads text on its standard input, or the `base_url` of an endpoint."""

    command: _CommandLine | None = None
    """A program that speaks its input. Unset, `espeak-ng`, `espeak` or `say` does."""
    base_url: BaseUrl | None = None
    """A server with OpenAI's speech API, instead."""
    api_key: SecretStr | None = None
    """Its key. Unset, a provider with that URL lends one."""
    model: str = "tts-1"
    """Its model."""
    voice: str = "alloy"
    """Its voice."""
    player: _CommandLine | None = None
    """The program that plays its audio. Unset, lastword looks for one."""

    @property
    def retirement(self) -> str:
        """What to tell an operator whose model has an end date at OpenAI, or nothing."""
        if _is_openais(self.base_url) and self.model.startswith(("tts-1", "gpt-4o-")):
            advice = "use speech.command or another server"
            return f"OpenAI's shutdown date for {self.model} is 2027-01-06: {advice}"
        return ""

    @model_validator(mode="after")
    def _one_voice(self) -> Self:
        if self.command and self.base_url:
            raise ValueError("takes a command or a base_url, not both")
        if self.api_key and not self.base_url:
            raise ValueError("api_key needs a base_url, such as https://api.openai.com/v1")
        return self
