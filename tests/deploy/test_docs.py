import re
from functools import reduce

import pytest

from lastword.settings import CATALOG, AllSettings
from lastword_shared.errors import InvalidInput
from lastword_shared.model.address import Address
from lastword_shared.model.turn import KEY_CHARACTERS
from lastword_shared.runtime.traffic import MOST_STREAMS
from lastword_shared.settings import Limits, Settings, entries
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.entries import fields_of, settings_under
from lastword_shared.settings.sources import MAX_FILE_BYTES
from tests.support.deployment import DEFAULTS, ROOT, rows, text

PAGES = [str(page.relative_to(ROOT)) for page in sorted(ROOT.glob("docs/**/*.md"))]
TABLES = rows("docs/settings.md")


def core_settings():
    for name, kind in fields_of(Settings).items():
        yield from [f"{name}.{field}" for field in fields_of(kind)] or [name]


@pytest.mark.parametrize("name", list(core_settings()))
def test_a_core_setting_is_listed_with_its_real_default(name):
    default = reduce(getattr, name.split("."), DEFAULTS)
    match default:
        case bool():
            shown = f"`{str(default).lower()}`"
        case int() | float():
            shown = f"{default:,}"
        case str():
            shown = f'`"{default}"`' if " " in default else f"`{default}`"
        case _:
            assert not default
            shown = "none"
    assert TABLES[name][0] == shown


def test_no_table_lists_a_setting_that_does_not_exist():
    sections = fields_of(AllSettings)
    listed = {name for name in TABLES if name.partition(".")[0] in sections and "." in name}
    assert listed <= set(core_settings())


@pytest.mark.parametrize("section", [*CATALOG.settings, "providers"])
def test_each_setting_of_a_section_is_on_the_page_that_it_links_to(section):
    (page,) = re.findall(r"\]\(([^)#]*)", " ".join(TABLES[section]))
    words = text(f"docs/{page}").lower()
    names = {keys[-1] for keys in settings_under(fields_of(AllSettings)[section])}
    of_any_account = {keys[-1] for keys in settings_under(Account)}
    assert {name for name in names if name not in words} <= {"platform", *of_any_account}


def test_the_table_of_limits_has_them_all():
    table = text("docs/settings.md").partition("## Limits")[2]
    for name in Limits.model_fields:
        assert f"| `limits.{name}` |" in table
    assert f"| {MAX_FILE_BYTES:,} bytes |" in table
    assert f"ingress | {MOST_STREAMS:,} |" in table
    assert f"key | {KEY_CHARACTERS} characters |" in table
    (longest,) = map(int, re.findall(r"chat's name \| (\d+) characters", table))
    Address.parse("api:" + "x" * longest)
    with pytest.raises(InvalidInput):
        Address.parse("api:" + "x" * (longest + 1))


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
