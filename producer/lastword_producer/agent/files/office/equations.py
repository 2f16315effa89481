"""Equations of Word and PowerPoint, on one line. Their bare text would turn a half into 12."""

from .package import Element, attribute, child, children, name_of

_AROUND = {
    "num": "({})",
    "den": "/({})",
    "sup": "^({})",
    "sub": "_({})",
    "lim": "_({})",
    "deg": "[{}]",
    "fName": "{} ",
}
_DELETED = ("del", "moveFrom")


def linear(element: Element) -> str:
    kind = name_of(element)
    if kind == "t":
        return element.text or ""
    if kind.endswith("Pr") or kind in _DELETED:
        return ""
    if kind == "d":
        opening, between, closing = (
            attribute(child(element, "dPr", name), "val", usual)
            for name, usual in (("begChr", "("), ("sepChr", "|"), ("endChr", ")"))
        )
        return opening + between.join(map(linear, children(element, "e"))) + closing
    if kind == "rad":
        degree = "".join(map(linear, children(element, "deg")))
        return f"√{degree}({''.join(map(linear, children(element, 'e')))})"
    if kind in ("m", "mr", "eqArr"):
        return (", " if kind == "mr" else "; ").join(filter(None, map(linear, element)))
    text = "".join(map(linear, element))
    if kind == "nary":
        return attribute(child(element, "naryPr", "chr"), "val", "∫") + text
    if kind == "acc":
        return text + attribute(child(element, "accPr", "chr"), "val", "\u0302")
    return _AROUND.get(kind, "{}").format(text) if text else ""
