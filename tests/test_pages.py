"""The pages have no build step to notice a broken import. `make test-real` runs them."""

import re
from importlib.resources import files

import pytest

PACKAGES = ["lastword_platforms.web", "lastword_producer.http.console"]


@pytest.fixture(params=PACKAGES)
def page(request):
    return {file.name: file.read_text() for file in (files(request.param) / "page").iterdir()}


def test_every_file_is_used_and_every_import_is_exported(page):
    used = {"index.html", *re.findall(r'(?:src|href)="([^"#]+)"', page["index.html"])}
    used |= {"bubble.js"} & set(page)  # A site's own page loads it.
    for names, module in re.findall(r'import \{([^}]+)\} from "\./(.+)"', "".join(page.values())):
        exported = re.findall(r"export (?:async )?(?:function|const|let|class) (\w+)", page[module])
        assert set(re.findall(r"\w+", names)) <= set(exported), module
        used.add(module)
    assert used == set(page)


def test_no_script_turns_text_into_markup_or_code(page):
    """Not every browser enforces the trusted types that forbid this."""
    sinks = r"(?:inner|outer|insertAdjacent)HTML|document\.write|srcdoc|\beval\(|new Function"
    assert [name for name, text in page.items() if re.search(sinks, text)] == []
