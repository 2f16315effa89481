"""The numbers of list items and clauses, which files do not save but a text may refer to."""

LEVELS = 10

_ROMAN = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}


def numeral(number: int, style: str) -> str:
    """The number in the style whose first numeral is `style`: 1, 01, a, A, i or I."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return f"{number:02}" if style == "01" else str(number)
    if style in "aA":
        repeats, letter = divmod(number - 1, 26)
        return chr(ord(style) + letter) * (repeats + 1)
    text = ""
    for sign, worth in _ROMAN.items():
        times, number = divmod(number, worth)
        text += sign * times
    return text if style == "I" else text.lower()


class Counter:
    """Where one list has got to on each of its levels, which count from 0."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def advance(self, level: int, start: int) -> None:
        """Counts an item, after which the levels below it start again."""
        self._numbers = {at: number for at, number in self._numbers.items() if at <= level}
        self._numbers[level] = self._numbers.get(level, start - 1) + 1

    def restart(self, level: int) -> None:
        self._numbers.pop(level, None)

    def at(self, level: int, start: int) -> int:
        """A level that was skipped counts as having had its first item."""
        return self._numbers.setdefault(level, start)
