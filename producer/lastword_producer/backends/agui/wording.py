"""Tells from its words whether a message asks for information, and whether a reply declines.

A graph that tests `if interrupt("Shall I?")` takes any typed words for a yes. So a message counts
as an approval unless it is plainly something else.
"""

import re

LONGEST_QUESTION = 500

_VERB = "is|are|was|were|do|does|did|has|have|should|shall|would|will|can|may"
_OPEN_QUESTIONS = rf"""
    ((to|for|from|in|on|at|by|with|under|until)\ )?
    ( what('s|(?!\ (about|if|an?|i|we|you|it|they)\b)) | which | whose
    | how\ (many|much|long|old|often) | (who|whom|where|when|why|how)('s|\ ({_VERB})) )
    | ((an|für|in|mit|um|zu)\ )?(welche[mnrs]?|wie\ (lautet|ist|hei(ß|ss)\w+|viele?|alt|lange)
    | was\ (ist|sind|soll|möchte\w+)|wer|wo|wohin|woher|wann|warum)
    | ((a|de|en|para|con)\ )?(cuál(es)?|qué(?!\ tal)|cómo|dónde|cuándo|quién|cuánt[oa]s?)
    | ((à|de|pour|dans)\ )?(quel(le)?s?|où|combien|pourquoi|comment\ (vous|tu|t'|s')\w*)
    | qual[ei]?|quais|onde|quem|quant[aeio]s?|dove|come\ (ti|si)\ chiam[ai]
    | wat\ is|welke?|hoeveel|hoe\ heet|waar | jak(a|i|ie)|gdzie|ile
    | как(ой|ая|ое|ие|ую|ов|\ вас|\ тебя)|где|куда|сколько|кто|почему | ما\ (هو|هي|اسمك)|أين|كم
"""
_GIVE = "enter|type|provide|specify|describe|paste|input|share|give|tell"
_POLITE_QUESTIONS = rf"""
    (could|can|would|will)\ you\ (please\ )?({_GIVE}) | (may|can|could)\ i\ (have|get|ask)\ your
    | your(\ [\w-]+){{1,3}}[?:]$
"""
_REQUESTS = rf"""
    (please|kindly)\ ({_GIVE}|choose|select|pick) | (enter|type|specify|describe)\ (an?|the|your)
    | (provide|paste|input)\ your | (give|tell)\ me | i\ need\ your | your(\ [\w-]+){{1,3}}:$
    | (bitte\ )?(gib|geben\ sie|nenne|nennen\ sie) | introduce|introduzca|ingres[ae]|escrib[ae]
    | (veuillez\ )?(saisi(r|ssez)|entre[rz]|indique[rz]) | digite|informe|inserisci
    | введи(те)?|укажи(те)?|напиши(те)?
"""
# After a colon or a quotation mark, the words may be those of a draft that waits for approval.
_LEAD_IN = r"""^([^:"“„«`\n]*[.!,]\ )?¿?"""
_QUESTION = re.compile(rf"{_LEAD_IN}({_OPEN_QUESTIONS}|{_POLITE_QUESTIONS})(\b|$)", re.VERBOSE)
_REQUEST = re.compile(rf"{_LEAD_IN}({_REQUESTS})(\b|$)", re.VERBOSE)
_WITHOUT_SPACES = re.compile(
    r'^[^:"“「\n]*(什么|什麼|哪|多少|[请請][输輸]入'
    r"|何で|どこ|どの|誰|入力して|教えて|무엇|어디|입력해)"
)
_APPROVAL = re.compile(
    rf"""
    (^|[.!,;:—-]\ )(({_VERB})\ (i|we)\b(?!\ (have|get|ask)\ your)|(do|would)\ you\ (want|like))
    | \b(yes|y/n|ok|okay|sure|agree|accept|allow|deny|reject|whether|if|go.ahead|go.on|sign.off
    | approv\w*|confirm(ed)?|confirmation(?!\ (code|number))|consent|permission|authori[sz]\w*
    | decision|verdict|say|think
    | ja|bestätig\w*|genehmig\w*|zustimm\w*|freigabe|sí|sim|oui|accord|confirm[ae][rz]?
    | aprob\w*|aprov\w*|approuv\w*|conferm\w*|bevestig\w*|potwierd\w*|да|подтвер\w*|نعم)\b
    | 吗|嗎|是否|[确確][认認]|批准|同意|承認|よろしい|いいですか|확인|승인
    """,
    re.VERBOSE,
)
_STARTS_AS_A_QUESTION = re.compile(rf"({_OPEN_QUESTIONS}|({_VERB})\ (i|you))\ ", re.VERBOSE)
_INVITATION = re.compile(r"\b(help|know|ask|question|search)\b")
_NO = r"""
    no|n|nope|nah|not|never(\ ?mind)?|nvm|cancel|stop|abort|quit|deny|decline|reject|refuse|forget
    | don't|dont|do\ not|leave\ it|skip|wait|hold\ on|i('d|\ would)\ rather\ not|i\ (don't|won't)
    | nein|abbrechen|stopp|egal|vergiss\ es|non|annuler?|laisse\ tomber|não|nao|cancelar|olvídalo
    | annulla|nee|nie|нет|не\ надо|отмена|стоп|لا
    | 不要?|不用了?|取消|算了|いいえ|キャンセル|아니요|취소|👎\S?|❌|🚫
"""
_COURTESY = "thanks?|thx|you|please|sorry|it|that|this|now|yet|do|way|danke|merci|gracias|спасибо"
_STARTS_WITH_NO = re.compile(rf"((actually|oh|please|sorry),?\ )?({_NO})[,.!]*(\ |$)", re.VERBOSE)
_ONLY_NO = re.compile(rf"(({_NO}|{_COURTESY})[,.!]*(\ |$))*", re.VERBOSE)
_LONGEST_NO = 40


def asks_for_information(message: str) -> bool:
    """Whether each of its questions is an open one, or it is a request to enter something."""
    text = _plain(message)
    if len(text) > LONGEST_QUESTION or _APPROVAL.search(text):
        return False
    questions = [each.strip() for each in re.findall(r"[^?]*\?", text)]
    pattern = _QUESTION if questions else _REQUEST
    return all(pattern.match(each) or _WITHOUT_SPACES.match(each) for each in questions or [text])


def declines(reply: str) -> bool:
    """Whether it says no and nothing else, as "no thanks" and "never mind" do."""
    text = _plain(reply)
    start = len(text) <= _LONGEST_NO and _STARTS_WITH_NO.match(text)
    return bool(start and _ONLY_NO.fullmatch(text, start.end()))


def may_be_no_answer(reply: str, message: str) -> bool:
    """Whether it starts with a no, or is a question which the message did not invite."""
    text = _plain(reply)
    is_a_question = text.endswith("?") or _STARTS_AS_A_QUESTION.match(text)
    is_invited = _INVITATION.search(_plain(message))
    return bool(_STARTS_WITH_NO.match(text) or (is_a_question and not is_invited))


def _plain(text: str) -> str:
    return text.strip().lower().translate(str.maketrans("\u2019\uff1f\u061f\uff1a", "'??:", "*"))
