"""Rewrites the manual's tables of settings, limits, commands, routes and keys from the code.

A page has `<!--generated:A,B-->`, and further down `<!--end-->`. What lies between them becomes one
table, with the rows of the groups A and B. A group is a class of settings, a table of keys.py, or
one of `fixed_limits`, `commands` and `routes`. `make docs` runs this.
"""

import ast
import asyncio
import inspect
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from lastword import cli
from lastword.settings import CATALOG
from lastword_producer.http.api import Api
from lastword_shared.redis import keys
from lastword_shared.runtime.registry import Registry
from lastword_shared.settings import Settings
from lastword_shared.settings.accounts import Account
from lastword_shared.settings.fields import Section
from lastword_shared.store import Store
from scripts.fixed_limits import FIXED_LIMITS

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGES = ("settings.md", "commands.md", "http-api.md", "redis-cli.md")
REGION = re.compile(r"<!--generated:(\S+)-->\n.*?<!--end-->", re.DOTALL)
KEY = re.compile(r'(?:# ([a-z ]+?)(?: for each (\w+))?: (.+)\n +)?"\w+": "(.+)",')

Row = tuple[str, ...]
"""Its first cell is a name, and its last a description."""


class Group(NamedTuple):
    head: Row
    rows: list[Row]


class Undocumented(Exception):
    """Something in the code has no description, or no place in the manual."""


def first_paragraph(text: str | None) -> str:
    return " ".join((text or "").split("\n\n")[0].split())


def parts_of(annotation: Any) -> Iterator[Any]:
    """Yields a type and all that is nested in it, such as its items' type and its constraints."""
    yield annotation
    inner = annotation.metadata if isinstance(annotation, FieldInfo) else get_args(annotation)
    for each in inner:
        yield from parts_of(each)


def docstrings_of(section: type[Section]) -> dict[str, str]:
    """Reads the docstring below each field from the source, since Python keeps none of them."""
    found = {}
    for base in reversed(section.__mro__[: section.__mro__.index(Section)]):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = first_paragraph(text)
    return found


def shown(value: object) -> str:
    match value:
        case bool():
            return f"`{json.dumps(value)}`"
        case int() | float():
            return f"{value:,}" if value >= 10_000 else str(value)
        case None:
            return "unset"
        case _ if not value:
            return "none"
        case tuple():
            return ", ".join(map(shown, value))
    return f'`"{value}"`' if " " in str(value) else f"`{value}`"


def default_of(field: FieldInfo) -> str:
    """The default, and the highest value or length that is accepted."""
    default = "required" if field.is_required() else shown(field.default)
    parts = list(parts_of(field.rebuild_annotation()))
    for part in parts:
        if most := getattr(part, "le", None):
            return f"{default} (up to {shown(most)})"
        if most := getattr(part, "max_length", None):
            unit = "entries" if tuple in map(get_origin, parts) else "characters"
            return f"{default} (up to {shown(most)} {unit})"
    return default


def settings(section: type[Section], prefix: str = "") -> dict[str, Group]:
    """The group of a section, and those of the sections inside it."""
    groups, rows, docstrings = {}, [], docstrings_of(section)
    is_a_platform = issubclass(section, Account) and section is not Account
    for name, field in section.model_fields.items():
        if name == "platform" or (is_a_platform and name in Account.model_fields):
            continue
        if isinstance(field.default, Section):
            groups |= settings(type(field.default), f"{name}.")
            continue
        rows.append((f"`{prefix}{name}`", default_of(field), docstrings.get(name, "")))
        for part in parts_of(field.annotation):
            if inspect.isclass(part) and issubclass(part, Section):
                is_an_entry = get_origin(field.annotation) in (tuple, dict)
                groups |= settings(part, "" if is_an_entry else f"{name}.")
    return groups | {section.__name__: Group(("Setting", "Default", "Meaning"), rows)}


def commands(group: Any, *words: str) -> Iterator[Row]:
    """Each command, with its arguments and the options that it cannot do without."""
    for name in sorted(group.list_commands(None)):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from commands(command, *words, name)
            continue
        usage = [*words, name]
        for parameter in command.params:
            value = parameter.metavar or parameter.name.upper()
            if parameter.param_type_name == "argument":
                usage.append(value if parameter.required else f"[{value}]")
            elif parameter.required:
                usage += [parameter.opts[0], value]
        yield f"`{' '.join(usage)}`", first_paragraph(command.help)


def routes() -> Iterator[Row]:
    """Reads the OpenAPI description, which needs no connection to Redis."""
    given = Settings(redis_url="redis://localhost")
    store = Store(given)
    api = Api(store, given, asyncio.Event(), Registry(store, given, CATALOG))
    for path, methods in sorted(json.loads(api.description)["paths"].items()):
        for method, entry in sorted(methods.items()):
            scopes = ", ".join(entry["security"][0]["token"]) or "any"
            yield f"`{method.upper()} {path}`", scopes, first_paragraph(entry["summary"])


def key_groups() -> Iterator[tuple[str, Group]]:
    """Each table of keys.py, with the comment above each of its keys."""
    for name, body in re.findall(r"(?ms)^(\w+) = \{\n(.*?)^\}", inspect.getsource(keys)):
        rows = [
            (f"`{pattern.format(f'<{hole}>', prefix='lastword')}`", kind, meaning)
            for kind, hole, meaning, pattern in KEY.findall(body)
        ]
        if rows:
            yield name, Group(("Key", "Type", "It holds"), rows)


def all_groups() -> dict[str, Group]:
    groups = settings(Settings) | settings(Account)
    for name, section in CATALOG.settings.items():
        if section.__module__.startswith("lastword_platforms."):  # A plugin has its own manual.
            groups |= settings(section, f"{name}.")
    return groups | {
        "fixed_limits": Group(("Of", "Limit"), list(FIXED_LIMITS.items())),
        "commands": Group(("Command", "Purpose"), list(commands(typer.main.get_group(cli.app)))),
        "routes": Group(("Route", "Scope", "Purpose"), list(routes())),
        **dict(key_groups()),
    }


def table(groups: list[Group]) -> str:
    head, rows = groups[0].head, [row for group in groups for row in group.rows]
    if bare := [row[0] for row in rows if not row[-1]]:
        raise Undocumented(f"these have no description in the code: {', '.join(bare)}")
    first, *others = (" | ".join(cell.replace("|", r"\|") for cell in row) for row in (head, *rows))
    return "\n".join([first, "|".join(["---"] * len(head)), *others])


def rewritten(pages: dict[str, str], groups: dict[str, Group]) -> dict[str, str]:
    """Returns the text of each page with its regions filled. Every group must have a place."""
    unplaced = dict(groups)

    def fill(region: re.Match[str]) -> str:
        filled = table([unplaced.pop(name) for name in region[1].split(",")])
        return f"<!--generated:{region[1]}-->\n\n{filled}\n\n<!--end-->"

    texts = {name: REGION.sub(fill, text) for name, text in pages.items()}
    if unplaced:
        raise Undocumented(f"no page has a region for {', '.join(unplaced)}")
    return texts


def read_pages() -> dict[str, str]:
    return {name: (DOCS / name).read_text() for name in PAGES}


if __name__ == "__main__":
    for page, text in rewritten(read_pages(), all_groups()).items():
        (DOCS / page).write_text(text)
