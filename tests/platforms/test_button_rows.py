import pytest

from lastword_shared.model.offers import Link
from lastword_shared.platform.buttons import button_rows
from lastword_shared.text.body import Body, Button

THUMBS = (Button("👍", "up", "feedback"), Button("👎", "down", "feedback"))


def offering(links, suggestions):
    buttons = (*(Button(label, label, "suggestion") for label in suggestions), *THUMBS)
    return Body("", buttons=buttons, links=tuple(Link(x, "https://a.example") for x in links))


def labels(rows):
    return [[button.label for button in row] for row in rows]


def test_links_suggestions_and_thumbs_never_share_a_row():
    rows = button_rows(offering(["Docs"], ["Yes", "No"]), 30)
    assert labels(rows) == [["Docs"], ["Yes", "No"], ["👍", "👎"]]


@pytest.mark.parametrize("long", ["Show me the cheaper ones", "もっと安いものを"])
def test_one_long_suggestion_gives_each_a_row(long):
    assert labels(button_rows(offering([], [long, "No"]), 30)) == [[long], ["No"], ["👍", "👎"]]


@pytest.mark.parametrize(
    ("links", "suggestions", "sizes"),
    [(1, 3, [1, 1, 1, 1, 2]), (0, 5, [2, 2, 1, 2]), (5, 5, [3, 2, 3, 2, 2])],
)
def test_long_labels_share_a_row_only_as_far_as_they_must(links, suggestions, sizes):
    body = offering(["a" * 64] * links, ["b" * 64] * suggestions)
    assert [len(row) for row in button_rows(body, 60, most_rows=5)] == sizes
