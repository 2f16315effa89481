"""Settings: their schema, and how they are read."""

from lastword_shared.settings.masking import masked, secrets_of
from lastword_shared.settings.schema import Limits, Settings

__all__ = ["Limits", "Settings", "masked", "secrets_of"]
