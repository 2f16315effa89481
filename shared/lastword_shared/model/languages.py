"""Language tags such as `pt-BR`, as platforms tell them and as people type them."""

import re

_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8}){0,3}")
_TAG_CHARACTERS = 64
_NAMES = {
    "en": ("english",),
    "de": ("german", "deutsch"),
    "es": ("spanish", "español", "espanol"),
    "fr": ("french", "français", "francais"),
    "pt": ("portuguese", "português", "portugues"),
    "ru": ("russian", "русский"),
    "ja": ("japanese", "日本語"),
    "zh": ("chinese", "中文", "简体中文"),
}


def language_tag(told: str) -> str:
    """The tag in its usual spelling, or empty if this is none. A model reads it, so nothing else
    may pass. A locale such as `de_DE.UTF-8` counts."""
    tag = re.split("[.@]", told[:_TAG_CHARACTERS].strip().lower())[0].replace("_", "-")
    if not _TAG.fullmatch(tag):
        return ""
    language, *rest = tag.split("-")
    return "-".join([language, *(p.upper() if len(p) == 2 else p.title() for p in rest)])


def typed_language(typed: str) -> str:
    """As `language_tag`, which also knows the names of the catalogue's languages."""
    named = (tag for tag, names in _NAMES.items() if typed.strip().lower() in names)
    return next(named, "") or language_tag(typed)
