"""What TeX's commands look like in Unicode."""

import unicodedata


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
