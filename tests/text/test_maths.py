"""What TeX looks like as text."""

import pytest

from lastword_shared.text.body import Layout
from lastword_shared.text.pager import Pager


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"So \( \frac{3}{4} \times 8 = 6 \).", "So 3/4 × 8 = 6."),
        (r"$\frac{a+b}{c}$, $\frac{a}{bc}$, $\frac{1}{\frac{a}{b}}$", "(a+b)/c, a/(bc), 1/(a/b)"),
        (r"$\frac12 mv^2$, $2\frac{1}{2}$, $6 \div \frac{1}{2}$", "(1/2) mv², 2 1/2, 6 ÷ (1/2)"),
        (r"$\frac{a}{b}^2$, $(a)\frac{1}{2}$, $\frac{dy}{dx}$", "(a/b)², (a)(1/2), dy/dx"),
        (r"$$x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}$$", "x = (-b ± √(b² - 4ac))/(2a)"),
        (r"$\sqrt{2}x$, $\sqrt{x^2}$, $\sqrt[3]{8}$, $2\sqrt[n]{x}$", "(√2)x, √(x²), ∛8, 2(ⁿ√x)"),
        (
            r"$e^{i\pi}$, $x_{n+1}$, $v_{max}$, $90^\circ$, $2^{10}$",
            "e^(iπ), xₙ₊₁, v_max, 90°, 2¹⁰",
        ),
        (r"$\frac{\text{all cost}}{\text{time}}$", "(all cost)/time"),
        (r"$\$1{,}200 \times 5\%$ $\rightarrow$ $O(n\log n)$", "$1,200 × 5% → O(n log n)"),
        (
            r"$\Delta x\in\mathbb{R}$, $\boxed{42}$, the $n$th, $ x = 2 $",
            "Δx ∈ ℝ, 42, the nth, x = 2",
        ),
        (r"$|x|$, $\|x\|$, $a*b*c$, \(a *b* c\)", "|x|, ‖x‖, a*b*c, a *b* c"),
        ("It costs $5, so $x$ is $6.", "It costs $5, so x is $6."),
        (r"\( $5 \times 3 \), \[ a \\[2pt] b \tag{1} \]", "$5 × 3, a\nb (1)"),
        (r"$A \xrightarrow{\text {heat}} B$", "A —heat→ B"),
        ("面积是$a^2$。", "面积是a²。"),
        ("$$\nprofit = 900\n- 250\n+ 40\n$$\n- item", "profit = 900 - 250 + 40\n• item"),
        ("$$\nx = 900\n\n- \\frac{1}{2}\n\n$$\n- item", "x = 900 - 1/2\n• item"),
        ("$$\nx = 1\n\nAnd then:\n\n$$\ny^2\n$$", "$$\nx = 1\n\nAnd then:\n\ny²"),
        ("1. Sum: \\[\n   120\n   - 17\n   \\]", "1. Sum: 120 - 17"),
        ("$$\n\\begin{aligned}\na &= b \\\\\n&= c\n\\end{aligned}\n$$", "a = b\n= c"),
        (r"$\begin{cases} 1 & x>0 \\ 0, & \text{else} \end{cases}$", "{1, x>0; 0, else}"),
        ("\\begin{align*}\na &= 4\n- b \\\\\n&= c\n\\end{align*}", "a = 4 - b\n= c"),
        (r"It is \boxed{\frac{1}{2}}.", "It is 1/2."),
        (r"\boxed{\frac{\sqrt{2}}{2}}", r"\boxed{\frac{\sqrt{2}}{2}}"),
        (r"$\textcolor{red}{5}\,{\rm kg} + {\color{blue} x}$", "5 kg + x"),
        (r"$\begin{bmatrix}1&2\\3&4\end{bmatrix}$", "[1, 2; 3, 4]"),
    ],
)
def test_a_formula_reads_as_text_and_holds_no_formatting(source, text):
    (page,) = Pager(Layout("spans", 4096)).pages(source)
    assert (page.text, page.spans) == (text, ())


@pytest.mark.parametrize("source", ["`$x^2$`", "```\n$x^2$\n```"])
def test_a_formula_in_code_stays(source):
    (page,) = Pager(Layout("spans", 4096)).pages(source)
    assert page.text == "$x^2$"


def test_a_formula_in_a_quote_sheds_the_marks_of_the_quote():
    (page,) = Pager(Layout("spans", 4096)).pages("> $$\n> a\n> - b\n> $$")
    assert page.text == "a - b"


def test_braces_nested_past_all_reason_stay_as_written():
    source = "\\(" + "{" * 900 + "x" + "}" * 900 + "\\)"
    (page,) = Pager(Layout("spans", 4096)).pages(source)
    assert page.text == source
