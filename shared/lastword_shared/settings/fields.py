"""The base of every section, and field types that accept what people type."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def _split(value: Any) -> Any:
    if isinstance(value, str | int):
        value = str(value).split(",")
    return [text for item in value if (text := str(item).strip())]


def _base_url(value: str) -> str:
    if not value.startswith(("http://", "https://")):
        raise ValueError("must start with http:// or https://")
    return value.rstrip("/")


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
"""A list, or one string with commas."""
BaseUrl = Annotated[str, AfterValidator(_base_url)]
"""An http(s) URL, without its trailing slash."""
