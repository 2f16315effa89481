"""Settings: their schema, and how they are read."""

from .masking import masked, secrets_of
from .schema import Limits, Settings

__all__ = ["Limits", "Settings", "masked", "secrets_of"]
