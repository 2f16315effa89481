"""The forms that a page takes while its text is still coming."""

from lastword_shared.text.body import Body
from lastword_shared.text.cuts import first_grapheme, word_break
from lastword_shared.text.fences import close_fences, open_fence, without_last_opener
from lastword_shared.text.splice import clip, trim


def with_cursor(body: Body, cursor: str) -> Body:
    """`body` with the cursor after its text. Markdown that ends in code has it in the code."""
    text = body.text
    end = len(text)
    if body.markup == "markdown" and text.endswith(("```", "~~~")):
        above = text.rpartition("\n")[0]
        if open_fence(above):
            end = len(above)
    return Body(text[:end] + cursor + text[end:], body.spans, body.markup)


def opening(body: Body, characters: int) -> Body:
    """The first few words of a page, never blank."""
    # The same length with one kind of space, as a line break ends a word too.
    words = body.text.replace("\n", " ")
    most = max(characters, len(first_grapheme(words)))
    while most < len(words):
        start = trim(clip(body, 0, word_break(words, most)[0]))
        if body.markup == "markdown":
            source = trim(Body(without_last_opener(start.text))).text
            start = Body(close_fences(source), (), body.markup)
        if start.text:
            return start
        most *= 2
    return body
