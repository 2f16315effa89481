"""A workbook's numbers, as text that keeps their meaning.

A number format says what a number is: a date, a share, a price or an id. It never rounds a value
here, and it adds no separator of thousands, whose sign differs from country to country.
"""

import math
import operator
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

DAY_SECONDS = 86_400
_LONGEST_FORMAT = 255
LONGEST_DURATION_DAYS = 1000
"""A cell that shows only a time of day holds a date as well if it is larger than this."""
_REGIONAL_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 75), 77, 81], "yyyy-mm-dd"),
    **dict.fromkeys([32, 33, 75, 76, 78, 80], "h:mm"),
    **dict.fromkeys([67, 68], "0%"),
    79: "[h]:mm",
}
"""The built-in formats of East Asia and Thailand, which a file names only by number."""

_TOKEN = re.compile(r'"[^"]*"?|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|e[+-]|.', re.I | re.S)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)\]")
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]", re.I)
_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "<>": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_NOISE = re.compile(r"\.\d*?(0{6,}|9{6,})\d{1,5}$")
"""What a subtraction leaves behind, as in 0.0599999999999454 for 1234.56 - 1234.5."""
_DIGITS = ("0", "#", "?", "general")


def built_in_format(number: int) -> str:
    return BUILTIN_FORMATS.get(number) or _REGIONAL_FORMATS.get(number, "General")


def exact(saved: str | float) -> Decimal:
    """A whole number as it was saved, or any other to the 15 digits that a spreadsheet keeps."""
    if isinstance(saved, str) and saved.removeprefix("-").isdecimal():
        return Decimal(saved)
    number = float(saved)
    if number.is_integer() and abs(number) <= 2**53:
        return Decimal(int(number))
    digits = f"{number:.15g}"
    if len(Decimal(digits).as_tuple().digits) >= 14 and (noise := _NOISE.search(digits)):
        digits = f"{number:.{noise.start(1) - digits.index('.') + 4}f}"
    return Decimal(digits)


def plain(number: Decimal) -> str:
    if number and not -10 < number.adjusted() < 30 and number.as_tuple().exponent != 0:
        return str(number)
    text = f"{number:f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def duration(seconds: float) -> str:
    """Hours, minutes and seconds, as in 36:00:00."""
    whole, milliseconds = divmod(round(abs(seconds) * 1000), 1000)
    fraction = f".{milliseconds:03}".rstrip("0") if milliseconds else ""
    sign = "-" if seconds < 0 else ""
    return f"{sign}{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{fraction}"


def moment(when: datetime, shows_time: bool = False) -> str:
    """A date in ISO 8601, with its time if it has one."""
    seconds = when - when.replace(hour=0, minute=0, second=0, microsecond=0)
    day = when.date().isoformat()
    return f"{day} {duration(seconds.total_seconds())}" if seconds or shows_time else day


def show_number(saved: str | float, code: str, is_1904: bool = False) -> str:
    """A cell's number as its format `code` means it."""
    if not math.isfinite(float(saved)):
        return str(saved)
    number = exact(saved)
    if code == "General" or len(code) > _LONGEST_FORMAT:
        return plain(number)
    section = _section_for(number, _sections(code))
    if section.has_date or section.has_time:
        return _show_time(float(saved), section, is_1904)
    return section.show(number)


@dataclass(frozen=True, slots=True)
class _Section:
    """One of the up to four parts of a format: for positive, negative, zero and text."""

    condition: tuple[str, Decimal] | None
    has_date: bool
    has_time: bool
    is_elapsed: bool
    is_percentage: bool
    prefix: str
    suffix: str
    template: tuple[str, ...]
    """The places for digits before the point, with what stands between them."""
    decimals: int

    def show(self, number: Decimal) -> str:
        if not self.template:  # Such as "Yes";;"No", or the dash for zero in accounts.
            words = self.prefix.strip()
            is_word = any(map(str.isalpha, words))
            return f"{plain(number)} (shown as {words})" if is_word else plain(number)
        digits = plain(abs(number).scaleb(2) if self.is_percentage else number.copy_abs())
        if "E" not in digits:
            whole, _, fraction = digits.partition(".")
            fraction = fraction.ljust(self.decimals, "0")
            digits = self._filled(whole) + (f".{fraction}" if fraction else "")
        text = f"{self.prefix}{digits}{self.suffix}".strip()
        if number >= 0:
            return text
        # A format shows that a number is negative by a sign, by brackets or only by a colour.
        prefix, suffix = (re.sub(r"[-−()]", "", side) for side in (self.prefix, self.suffix))
        return "-" + f"{prefix}{digits}{suffix}".strip()

    def _filled(self, whole: str) -> str:
        digits, pieces = list(whole), []
        for place in reversed(self.template):
            if place not in _DIGITS:
                pieces.append(_literal(place) if digits or "0" in self.template else "")
            elif digits:
                pieces.append(digits.pop())
            elif place == "0":
                pieces.append("0")
        return "".join(digits + pieces[::-1])


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[_Section]:
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append("general" if token.lower() == "general" else token)
    return [_parse(tokens) for tokens in parts[:3] if "@" not in tokens] or [_parse(["general"])]


def _parse(tokens: list[str]) -> _Section:
    tokens = _without_parts_of_seconds(tokens)
    letters = {token.lower() for token in tokens}
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    first, end = (places[0], places[-1] + 1) if places else (len(tokens), len(tokens))
    if places and tokens[first - 1 : first] == ["."]:
        first -= 1
    middle, after = tokens[first:end], tokens[end:]
    point = middle.index(".") if "." in middle else len(middle)
    whole, fraction = middle[:point], middle[point:]
    if places and ("/" in letters or "," in whole[-1:] + after[:1]):
        # It is shown as a fraction or in thousands, and what follows would be wrong here.
        whole, fraction, after = ["0"], [], []
    elif letters & {"e+", "e-"}:
        whole, fraction = ["0"], []
    elif "," in whole or (places and not whole):
        whole = ["0"]
    is_elapsed = any(map(_ELAPSED.fullmatch, tokens))
    has_time = is_elapsed or bool(letters & {"h", "s"})
    has_date = bool(letters & {"y", "d", "e"}) or ("m" in letters and not has_time)
    condition = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
    return _Section(
        condition=(condition[1], Decimal(condition[2])) if condition else None,
        has_date=has_date and not places,
        has_time=has_time and not places,
        is_elapsed=is_elapsed,
        is_percentage="%" in tokens,
        prefix="".join(map(_literal, tokens[:first])),
        suffix="".join(_literal(token) for token in after if token != "."),
        template=tuple(whole),
        decimals=fraction.count("0"),
    )


def _without_parts_of_seconds(tokens: list[str]) -> list[str]:
    """Cuts mm:ss.00 short, so that only a number's format has places for digits."""
    for at, token in enumerate(tokens):
        if token.lower() in ("s", "[s]", "[ss]") and tokens[at + 1 : at + 3] == [".", "0"]:
            return tokens[: at + 1] + [later for later in tokens[at + 2 :] if later != "0"]
    return tokens


def _literal(token: str) -> str:
    """What a token that is no place for a digit prints. Padding prints nothing here."""
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')


def _section_for(number: Decimal, sections: list[_Section]) -> _Section:
    if any(section.condition for section in sections):
        for section in sections:
            if not section.condition:
                return section
            comparison, bound = section.condition
            if _COMPARISONS[comparison](number, bound):
                return section
        return _parse(["general"])
    if number < 0 and len(sections) > 1:
        return sections[1]
    is_dash = "?" in sections[-1].template  # Accounts show a zero as "-"??.
    return sections[2] if number == 0 and len(sections) > 2 and not is_dash else sections[0]


def _show_time(days: float, section: _Section, is_1904: bool) -> str:
    if section.is_elapsed or (not section.has_date and abs(days) < LONGEST_DURATION_DAYS):
        return duration(days * DAY_SECONDS)
    try:
        when = from_excel(days, MAC_EPOCH if is_1904 else WINDOWS_EPOCH)
    except (OverflowError, ValueError):
        when = None
    if is_1904 and 0 <= days < 1:
        when = MAC_EPOCH + timedelta(days)
    if not isinstance(when, datetime):
        return f"{plain(exact(days))} [formatted as a date, but not one]"
    return moment(when, section.has_time)
