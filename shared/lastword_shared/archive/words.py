"""Cuts text into the words that are indexed and searched for.

The databases' own ways differ, so neither is used, and a search finds the same in both.
"""

import hashlib
import unicodedata
from itertools import pairwise

import regex

LONGEST_WORD = 64
EXCERPT_CHARACTERS = 300

# Most text is ASCII, in which this finds the words ten times as fast as a pattern does.
_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
# Accents, the vowel points of Hebrew and Arabic, and soft hyphens and joiners.
_IGNORED = regex.compile(
    r"[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f\u00ad\u200c\u200d\ufe00-\ufe0f]+"
)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"(?V1)([{_UNSPACED}]+)|([[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+|\p{{So}})"
)


def words_of(text: str, is_query: bool = False) -> set[str]:
    """Its words, without case and accents. An emoji is a word.

    Of a script that has no spaces, each character and each pair of neighbours is one. A query
    needs only the pairs.
    """
    found: set[str] = set()
    for piece in set(text.encode().translate(_SPACES).lower().decode().split()):
        if piece.isascii():
            found.add(piece[:LONGEST_WORD])
            continue
        for unspaced, word in _WORD.findall(_folded(piece)):
            pairs = set(map("".join, pairwise(unspaced)))
            found |= {word[:LONGEST_WORD]} if word else pairs
            found.update(() if is_query and pairs else unspaced)
    return found


def word_for(place: str) -> str:
    """A word that stands for an account or a chat, which no text has. It makes filters fast."""
    return f"§{hashlib.sha256(place.encode()).hexdigest()[:24]}"


def excerpt(text: str, words: set[str]) -> str:
    """A part of the text on one line, from a little before the first of these words."""
    line = " ".join(text.split())
    if len(line) <= EXCERPT_CHARACTERS:
        return line
    folded = _folded(line)  # Its length is nearly that of the line.
    first = min((at for word in words if (at := folded.find(word)) >= 0), default=0)
    start = max(0, first * len(line) // max(len(folded), 1) - EXCERPT_CHARACTERS // 4)
    end = start + EXCERPT_CHARACTERS
    return f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"


def _folded(text: str) -> str:
    apart = unicodedata.normalize("NFKD", text).casefold()
    return unicodedata.normalize("NFC", _IGNORED.sub("", apart))
