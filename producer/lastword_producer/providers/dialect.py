"""What differs between one provider API and another."""

from collections.abc import Callable
from dataclasses import dataclass

from lastword_producer.providers.base import ModelRequest
from lastword_producer.providers.loose import Json
from lastword_producer.providers.parser import Parser
from lastword_shared.settings.providers import ProviderSettings


@dataclass(frozen=True, slots=True)
class Dialect:
    path: str
    body: Callable[[ModelRequest, ProviderSettings], Json]
    parser: type[Parser]
    extras: Json
    """Parameters that are worth sending, and that some servers reject."""
    takes_earlier_reasoning: bool = True
    """Whether native data goes back after the end of its turn."""
    takes_pdfs: Callable[[ProviderSettings], bool] = lambda _: True
