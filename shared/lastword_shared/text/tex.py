"""Everyday TeX as readable text, with the brackets that its meaning then needs."""

import re
import unicodedata
from collections import deque
from functools import lru_cache
from typing import Literal, NamedTuple


def _table(entries: str) -> dict[str, str]:
    words = entries.split()
    return dict(zip(words[::2], words[1::2], strict=True))


def _greek(name: str) -> str:
    case = "CAPITAL" if name[0].isupper() else "SMALL"
    return unicodedata.lookup(f"GREEK {case} LETTER {name.upper().replace('MBD', 'MD')}")


_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
OPERANDS = {name: _greek(name) for name in _GREEK.split()} | _table(r"""
    varepsilon ε  vartheta ϑ  varphi φ  varrho ϱ  varsigma ς  infty ∞  partial ∂  nabla ∇  hbar ℏ
    ell ℓ  emptyset ∅  varnothing ∅  aleph ℵ  Re ℜ  Im ℑ  angle ∠  triangle △  square □  top ⊤
    bot ⊥  forall ∀  exists ∃  nexists ∄  neg ¬  lnot ¬  checkmark ✓  blacksquare ■  euro €
    pounds £  $ $  # #  _ _  LaTeX LaTeX  TeX TeX
""")
OPERATORS = _table(r"""
    times ×  cdot ·  div ÷  pm ±  mp ∓  ast ∗  star ⋆  circ ∘  bullet •  oplus ⊕  otimes ⊗  odot ⊙
    cup ∪  cap ∩  setminus ∖  land ∧  wedge ∧  lor ∨  vee ∨  le ≤  leq ≤  leqslant ≤  ge ≥  geq ≥
    geqslant ≥  lt <  gt >  ne ≠  neq ≠  approx ≈  equiv ≡  sim ∼  simeq ≃  cong ≅  propto ∝  ll ≪
    gg ≫  in ∈  notin ∉  ni ∋  subset ⊂  subseteq ⊆  supset ⊃  supseteq ⊇  perp ⊥  parallel ∥
    mid |  nmid ∤  to →  rightarrow →  leftarrow ←  gets ←  leftrightarrow ↔  Rightarrow ⇒
    Leftarrow ⇐  Leftrightarrow ⇔  implies ⇒  iff ⇔  longrightarrow ⟶  longleftarrow ⟵
    Longrightarrow ⟹  Longleftrightarrow ⟺  mapsto ↦  uparrow ↑  downarrow ↓  rightleftharpoons ⇌
    therefore ∴  because ∵  vdash ⊢  models ⊨  coloneqq ≔  lesssim ≲  gtrsim ≳  bmod mod  mod mod
    colon :  & &  dots …  ldots …  cdots ⋯  vdots ⋮  ddots ⋱
""")
OPENING = _table(r"( (  [ [  \{ {  \lbrace {  \langle ⟨  \lfloor ⌊  \lceil ⌈  \lvert |  \lVert ‖")
CLOSING = _table(r") )  ] ]  \} }  \rbrace }  \rangle ⟩  \rfloor ⌋  \rceil ⌉  \rvert |  \rVert ‖")
SIGNS = _table(r"\| ‖  \Vert ‖  \vert |  \% %  \prime ′  \degree °  \dagger †")
"""These stand next to an operand without parting it from its neighbours."""

_NAMED = (
    "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh log ln lg exp lim limsup liminf "
    "max min sup inf arg det dim ker deg gcd Pr"
)
FUNCTIONS = {name: name for name in _NAMED.split()} | _table(
    "sum ∑  prod ∏  int ∫  iint ∬  iiint ∭  oint ∮  bigcup ⋃  bigcap ⋂"
)
ACCENTS = _table("""
    hat \u0302  widehat \u0302  tilde \u0303  widetilde \u0303  bar \u0304  overline \u0305
    dot \u0307  ddot \u0308  vec \u20d7  not \u0338
""")
ALPHABETS = {
    "mathbb": _table("R ℝ  N ℕ  Z ℤ  Q ℚ  C ℂ  P ℙ  E 𝔼  F 𝔽  1 𝟙"),
    "mathcal": _table("A 𝒜  B ℬ  C 𝒞  D 𝒟  F ℱ  H ℋ  L ℒ  M ℳ  N 𝒩  O 𝒪  P 𝒫  S 𝒮  X 𝒳"),
}
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᵀᵀ°°′†*"
_LOWERED = "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ"
SCRIPTS = {
    "^": dict(zip("0123456789+-=()abcdefghijklmnoprstuvwxyzT⊤∘°′†*", _RAISED, strict=True)),
    "_": dict(zip("0123456789+-=()aehijklmnoprstuvx", _LOWERED, strict=True)),
}


_TOKEN = re.compile(r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+|\\.|\s+|.", re.DOTALL)
_SPACING = re.compile(r"(?<=\\\\)\[[0-9.]+(?:pt|em|ex|mm|cm)\]|\\hspace\{[0-9.]+[a-z]{2}\}")
_DEEPEST = 24
_SPACES = re.compile(r"\s+|~|\\(?:[,;:\s]|q?quad)")
_UNSEEN = re.compile(
    r"\\(?:!|left|right|middle|[bB]igg?[lr]?|(?:display|text)style|(?:no)?limits|nonumber|notag"
    r"|rm|bf|it)"
)
_WORDS = re.compile(r"text(?:rm|bf|it|tt|sf)?|mbox")
_FONTS = re.compile(r"math(?:rm|bf|it|sf|tt)|boldsymbol|bm|boxed")
_LINES = re.compile(r"(?:align|aligned|equation|gather|gathered|split)\*?")
_GRIDS = {"cases": "{}", "pmatrix": "()", "bmatrix": "[]", "matrix": "[]", "vmatrix": "||"}
_ROOTS = {"": "√", "2": "√", "3": "∛", "4": "∜"}
_UNIT = re.compile(r"[0-9.]+|[∂Δ√]?[^\W\d]\W?|√[0-9]+")
_DERIVATIVE = re.compile(r"d[²³]?[^\W\d]?/d[^\W\d][²³]?")
_MIXED_NUMBER = re.compile(r"[0-9] [0-9]+/[0-9]+")
_BRACKETED = re.compile(r"\([^()]*\)|\|[^|]*\||‖[^‖]*‖")


class _CannotShow(Exception):
    """The formula has something that plain text could not show truly."""


class _Term(NamedTuple):
    text: str
    kind: Literal["operand", "open-ended", "function", "operator", "space", "opening", "closing"]
    """An open-ended term, such as `1/2` or `√2`, would seem to take in an operand after it."""
    script: str = ""


@lru_cache(maxsize=64)  # A streaming line is read again with each delta.
def readable(tex: str) -> str | None:
    """The formula as text, or None if it uses anything that is not known here."""
    try:
        text = _joined(_Reader(tex).terms(until=""))
    except _CannotShow:
        return None
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return "\n".join(filter(None, lines)) or None


class _Reader:
    def __init__(self, tex: str) -> None:
        self._tokens = deque[str](_TOKEN.findall(_SPACING.sub(" ", tex)))
        self._depth = 0

    def terms(self, until: str) -> list[_Term]:
        terms: list[_Term] = []
        while (token := self._tokens.popleft() if self._tokens else "") != until:
            if token in SCRIPTS:
                while terms and terms[-1].kind == "space":
                    terms.pop()
                base = terms.pop() if terms else _Term("", "operand")
                terms.append(_with_script(base, token, self._argument()))
            else:
                terms += self._read(token)
        return terms

    def _argument(self) -> list[_Term]:
        while self._tokens and self._tokens[0].isspace():
            self._tokens.popleft()
        token = self._tokens.popleft() if self._tokens else ""
        return self._nested(token, "}" if token == "{" else None)

    def _nested(self, token: str, until: str | None) -> list[_Term]:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise _CannotShow
        terms = self.terms(until) if until else self._read(token)
        self._depth -= 1
        return terms

    def _read(self, token: str) -> list[_Term]:
        if token in ("", "}", "^", "_", "\\"):
            raise _CannotShow
        if token == "{":
            return self._nested(token, "}")
        if _SPACES.fullmatch(token):
            return [_Term(" ", "space")]
        if _UNSEEN.fullmatch(token):
            if token in (r"\left", r"\right") and self._skip("."):
                return [_Term(" ", "space")]
            return []
        if token in OPENING:
            return [_Term(OPENING[token], "opening")]
        if token in CLOSING:
            return [_Term(CLOSING[token], "closing")]
        if token in SIGNS:
            return [_Term(SIGNS[token], "operand")]
        if token in ("\\\\", "&"):
            return [_Term("" if token == "&" else "\n", "operator")]
        if token.startswith("\\"):
            return self._command(token[1:])
        is_operand = token.isalnum() or token in ".!'|%"
        return [_Term(token, "operand" if is_operand else "operator")]

    def _command(self, name: str) -> list[_Term]:
        if name in OPERANDS:
            if len(self._tokens) > 1 and self._tokens[1].isalnum():
                self._skip(" ")  # It only ends the command's name.
            return [_Term(OPERANDS[name], "operand")]
        if name in OPERATORS:
            sign = OPERATORS[name]
            return [_Term(sign if sign in "±∓…:" else f" {sign} ", "operator")]
        if name in FUNCTIONS or name == "operatorname":
            return [_Term(FUNCTIONS.get(name) or _joined(self._argument()), "function")]
        if _FONTS.fullmatch(name):
            return self._argument()
        if name in ("color", "textcolor"):
            self._argument()  # This one names the colour, and what it colours follows.
            return []
        if _WORDS.fullmatch(name):
            return self._words()
        if name.startswith("begin{"):
            return self._environment(name[6:-1])
        return [self._construction(name)]

    def _construction(self, name: str) -> _Term:
        if name in ("frac", "dfrac", "tfrac", "cfrac"):
            above, below = self._argument(), self._argument()
            numerator = _joined(above) if _is_product(above) else _as_unit(above)
            is_derivative = _DERIVATIVE.fullmatch(text := f"{numerator}/{_joined(below)}")
            return _Term(text if is_derivative else f"{numerator}/{_as_unit(below)}", "open-ended")
        if name == "sqrt":
            index = _joined(self._nested("[", "]")) if self._skip("[") else ""
            sign = _ROOTS.get(index) or f"{_all_in(SCRIPTS['^'], index)}√"
            under = self._argument()
            has_power = any(term.script for term in under)
            return _Term(
                sign + (f"({_joined(under)})" if has_power else _as_unit(under)), "open-ended"
            )
        if name in ("binom", "dbinom"):
            return _Term(f"C({_joined(self._argument())}, {_joined(self._argument())})", "operand")
        if name == "tag":
            return _Term(f" ({_joined(self._argument())})", "operator")
        if name == "xrightarrow" and not self._skip("["):
            return _Term(f" —{_joined(self._argument())}→ ", "operator")
        if name == "pmod":
            return _Term(f" (mod {_joined(self._argument())})", "operator")
        if name in ALPHABETS:
            return _Term(_all_in(ALPHABETS[name], _joined(self._argument())), "operand")
        if name in ACCENTS:
            text = _joined(self._argument())
            if len(text) == 1 or (name == "overline" and text.isalnum()):
                return _Term("".join(char + ACCENTS[name] for char in text), "operand")
        raise _CannotShow

    def _words(self) -> list[_Term]:
        self._skip(" ")
        if not self._skip("{"):
            raise _CannotShow
        text = ""
        while not self._skip("}"):
            token = self._tokens.popleft() if self._tokens else "{"
            if token == "{" or token[1:].isalpha():
                raise _CannotShow
            text += " " if _SPACES.fullmatch(token) else token[-1]
        return [
            _Term(word, "space" if word == " " else "operand" if word.isalnum() else "operator")
            for word in re.split("( )", text)
            if word
        ]

    def _environment(self, name: str) -> list[_Term]:
        if name not in _GRIDS and not _LINES.fullmatch(name):
            raise _CannotShow
        terms = self._nested(name, f"\\end{{{name}}}")
        if name not in _GRIDS:
            return terms
        cells = [
            term._replace(text=",") if term == ("", "operator", "") else term for term in terms
        ]
        rows = (row.strip() for row in _joined(cells).split("\n"))
        text = re.sub(r" ?,[ ,]*", ", ", "; ".join(filter(None, rows)))
        return [_Term(_GRIDS[name][0] + text + _GRIDS[name][1], "operand")]

    def _skip(self, token: str) -> bool:
        if found := bool(self._tokens) and self._tokens[0] == token:
            self._tokens.popleft()
        return found


def _all_in(alphabet: dict[str, str], text: str) -> str:
    if not set(text) <= alphabet.keys():
        raise _CannotShow
    return "".join(alphabet[char] for char in text)


def _with_script(base: _Term, mark: str, script: list[_Term]) -> _Term:
    if base.kind == "open-ended":
        base = _Term(f"({base.text})", "operand")
    text, alphabet = _joined(script), SCRIPTS[mark]
    letters = text.replace(" ", "")
    is_word = len(letters) > 2 and letters.isalpha()  # Small letters are hard to read as a word.
    if set(letters) <= alphabet.keys() and not is_word:
        written = _all_in(alphabet, letters)
    else:
        written = mark + (text if len(text) == 1 or (is_word and mark == "_") else f"({text})")
    return base._replace(script=base.script + written)


def _is_product(terms: list[_Term]) -> bool:
    """Whether it has no operator outside brackets, and so needs none above a fraction's bar."""
    if " " in _joined(terms) and any(len(term.text) > 1 for term in terms):
        return False  # Several words would not be seen to belong together.
    depth = 0
    for term in terms:
        depth += (term.kind == "opening") - (term.kind == "closing")
        if depth <= 0 and term.kind in ("operator", "open-ended", "function"):
            return False
    return True


def _as_unit(terms: list[_Term]) -> str:
    """The text, in brackets unless it plainly is one thing."""
    text, seen = _joined(terms), [term for term in terms if term.kind != "space"]
    bare = "".join(term.text for term in seen)
    is_one = len(seen) == 1 and seen[0].kind == "operand"
    scripts_inside = any(term.script for term in seen[:-1])
    if is_one or _BRACKETED.fullmatch(bare) or (_UNIT.fullmatch(bare) and not scripts_inside):
        return text
    return f"({text})"


def _joined(terms: list[_Term]) -> str:
    seen = [index for index, term in enumerate(terms) if term.kind != "space"]
    edge = _Term("", "operator")
    beside = [edge, *(terms[index] for index in seen), edge]
    texts = [term.text for term in terms]
    for index, before, after in zip(seen, beside, beside[2:], strict=False):
        texts[index] = _between(before, terms[index], after)
    return re.sub(" +", " ", "".join(texts)).strip(" ")


def _between(before: _Term, term: _Term, after: _Term) -> str:
    """The term, with the brackets or spaces that keep it apart from its neighbours."""
    text = term.text + term.script
    operand_follows = after.kind in ("operand", "open-ended", "function", "opening")
    operand_follows = operand_follows and after.text != "."
    if term.kind == "open-ended":
        is_fraction = "/" in text
        is_word = after.kind == "operand" and len(after.text) > 1 and after.text.isalpha()
        if is_fraction and _MIXED_NUMBER.fullmatch(f"{before.text}{before.script} {text}"):
            return f"({text})" if operand_follows and not is_word else f" {text}"
        is_bound = before.text in ("/", " ÷ ") or before.kind not in ("operator", "opening")
        if (is_fraction and is_bound) or (operand_follows and not is_word):
            return f"({text})"
        # The index of a root must not be taken for a power of what stands before it.
        return text if is_fraction or text[0] in _ROOTS.values() else f"({text})"
    if term.kind == "function":
        lead = " " if before.kind in ("operand", "closing") else ""
        return lead + text + ("" if after.kind == "opening" and not term.script else " ")
    is_spelled_out = "^" in term.script or "_" in term.script
    return f"{text} " if is_spelled_out and operand_follows and after.kind != "opening" else text
