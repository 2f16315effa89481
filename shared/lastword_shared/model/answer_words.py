"""The words with which people say yes and no, in the catalogue's languages. They are all folded."""

import re
import unicodedata
from collections.abc import Iterable

YES_WORDS = frozenset("yes y ja sí si oui sim да はい 是 是的 好的 同意".split())  # noqa: SIM905
NO_WORDS = frozenset("no n nein non não nao нет いいえ 不 不是 否 不要 不行 不同意".split())  # noqa: SIM905
"""As a whole reply, one of these two sets is clear enough to decide."""

_HINT_CHARACTERS = 80
_HINT_WORDS = """
    yeah yea yep yup ya ok okay okey k kk sure fine good great cool perfect right alright all
    agreed agree approved confirm confirmed correct absolutely definitely certainly of course lgtm
    go ahead on for do it that this run proceed continue sounds looks is its thats you can may lets
    nope nah not dont denied reject rejected now just i please pls plz thanks thank thx

    j jo jep jawohl klar gern gerne gut passt genau einverstanden in ordnung mach machen sie das es
    los weiter genehmigt abgelehnt nee ne nö nicht lieber doch natürlich bitte danke
    s vale claro bueno bien dale de acuerdo adelante hazlo perfecto listo supuesto que está
    aprobado apruebo rechazado mejor por favor gracias
    o ouais daccord sûr vas allez fais faites le parfait ça va cest bon approuvé refusé pas nan
    sil te vous plaît plait stp svp merci
    pode ser tá ta bom certo beleza isso com certeza faça faz aprovado recusado obrigado obrigada
    ок окей ага угу хорошо ладно конечно давай давайте можно согласен согласна одобряю подтверждаю
    делай не надо нельзя неа пожалуйста спасибо
    ええ うん いえ いや ううん いい です よ ね お願い おねがい します して しない で ください
    どうぞ 了解 承知 しました 大丈夫 オッケー だめ ダメ やめて 結構 ありがとう ございます
    好 行 对 對 嗯 可以 没问题 当然 确认 确定 继续 执行 别 不用 算了 请 谢谢 吧 啊 呀 的 了
    네 아니요 نعم لا
"""
_HINTS = frozenset(_HINT_WORDS.split()) | YES_WORDS | NO_WORDS
_EMOJI_CODE = re.compile(r":[\w+-]+:")
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


def folded(text: str) -> str:
    """A reply or a label without its case, its width and the punctuation around it.

    A question mark stays, since "yes?" is no answer.
    """
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return plain.strip("`*").lstrip("¡「« ").rstrip(".!)。」» ") or plain


def only_hints(reply: str, labels: Iterable[str]) -> bool:
    """Whether a reply has nothing but such words as "ok" and "please", labels and small numbers."""
    if len(reply) > _HINT_CHARACTERS:
        return False
    known = _HINTS | {word for label in labels for word in _words(label)}
    rest = " ".join(_words(_EMOJI_CODE.sub("", reply)))
    # Japanese and Chinese have no spaces, so their words are taken out, the longest first.
    for word in sorted(filter(_UNSPACED.search, known), key=lambda word: (-len(word), word)):
        rest = rest.replace(word, " ")
    return all(word in known or (word.isdecimal() and len(word) <= 2) for word in rest.split())


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub("['\u2019]", "", folded(text)))
