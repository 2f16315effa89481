"""The manual's generated tables are current and complete, and what the manual names exists."""

import re

import pytest

from lastword.settings import AllSettings
from lastword_shared.settings import entries
from lastword_shared.settings.fields import Section
from scripts import make_docs
from tests.support.deployment import ROOT, text

PAGES = [str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("docs/**/*.md"))]


class Kettle(Section):
    litres: int = 2
    """How much it holds.

    This is for developers.
    """
    colour: str = "red"


def test_the_generated_tables_are_up_to_date():
    pages = make_docs.read_pages()
    for name, current in make_docs.rewritten(pages, make_docs.all_groups()).items():
        assert pages[name].splitlines() == current.splitlines(), f"{name} is old: run `make docs`"


def test_a_row_has_the_default_and_the_first_paragraph():
    rows = make_docs.settings(Kettle, "kettle.")["Kettle"].rows
    assert rows[0] == ("`kettle.litres`", "2", "How much it holds.")


def test_a_setting_without_a_description_is_refused():
    page = {"page.md": "<!--generated:Kettle-->\n<!--end-->"}
    with pytest.raises(make_docs.Undocumented, match=r"in the code: `colour`$"):
        make_docs.rewritten(page, make_docs.settings(Kettle))


def test_a_section_that_is_on_no_page_is_refused():
    with pytest.raises(make_docs.Undocumented, match="no page has a region for Kettle"):
        make_docs.rewritten({"page.md": "Tea."}, make_docs.settings(Kettle))


@pytest.mark.parametrize(
    "name", [*PAGES, "README.md", "Dockerfile", "docker-compose.yml", ".env.example"]
)
def test_every_variable_that_is_named_exists(name):
    named = set(re.findall(r"\bLASTWORD_([A-Z0-9_]*[A-Z0-9])\b(?!.*no such setting)", text(name)))
    for variable in named - {"CONFIG", "SECRETS_DIR"}:
        entries.of_variable(AllSettings, variable, "", name)  # raises for one that is unknown


def test_all_that_the_image_lets_in_exists():
    names = re.findall(r"^!(.*)", text(".dockerignore"), re.MULTILINE)
    assert names
    assert [name for name in names if not (ROOT / name).exists()] == []
