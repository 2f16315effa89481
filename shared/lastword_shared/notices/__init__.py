"""The bot's own sentences. See docs/languages.md."""

from .catalogue import LANGUAGES, check_sentence, spoken_language
from .wording import ENGLISH, Notice, Wording

__all__ = ["ENGLISH", "LANGUAGES", "Notice", "Wording", "check_sentence", "spoken_language"]
