"""Characters of the fonts Symbol and Wingdings, whose codes stand for other signs than usual."""

from string import ascii_letters

UNKNOWN_SYMBOL = "[symbol]"
_FONTS = {
    "symbol": {
        **dict(
            zip(ascii_letters, "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", strict=True)
        ),
        **dict(zip("£¥«¬®°±³´·¸¹»ÒÓÔÖå", "≤∞↔←→°±≥×•÷≠≈®©™√∑", strict=True)),
        **{same: same for same in " !#%&()+,-./0123456789:;<=>?[]_{|}"},
    },
    "wingdings": dict(zip(" JLo¨§ßàèûüýþ", " ☺☹☐☐▪←→→✗✓☒☑", strict=True)),
}


def is_symbol_font(font: str) -> bool:
    return font.lower() in _FONTS


def symbols(text: str, font: str) -> str:
    """What the text shows in that font. Word saves a code either as it is, or plus F000."""
    known = _FONTS.get(font.lower(), {})
    return "".join(
        known.get(chr(ord(sign) & 0xFF), UNKNOWN_SYMBOL) if ord(sign) >> 8 in (0, 0xF0) else sign
        for sign in text
    )
