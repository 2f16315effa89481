"""Reads every source, merges them, and turns whatever is wrong into one line."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError, model_validator
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from lastword_shared.errors import SettingsError
from lastword_shared.settings import entries, variables
from lastword_shared.settings.documents import read_yaml
from lastword_shared.settings.entries import Entry
from lastword_shared.settings.origin import PREFIX, as_in_a_variable
from lastword_shared.settings.problems import explain
from lastword_shared.settings.providers import from_environment
from lastword_shared.settings.schema import Settings
from lastword_shared.settings.shape import Keys

DEFAULT_SECRETS_DIR = Path("/run/secrets")
_DOTENV = Path(".env")
_CONFIG = "LASTWORD_CONFIG"
_SECRETS_DIR = "LASTWORD_SECRETS_DIR"


def load(schema: type[Settings]) -> Settings:
    """The environment wins over `.env`, that over the secrets folder, and that over YAML."""
    sources: dict[str, Mapping[str, str]] = {
        "": variables.environment(),
        str(_DOTENV): variables.dotenv(_DOTENV),
    }
    if folder := _secrets_folder(variables.Lookup(*sources.values())):
        sources[str(folder)] = variables.SecretsFolder(folder)
    named = variables.Lookup(*sources.values())
    try:
        found = [
            entry
            for file, source in sources.items()
            for entry in _of_variables(schema, source, file)
        ]
        found += _of_yaml(schema, named)
    except RecursionError:
        raise SettingsError("a setting is nested too deeply") from None
    settings = _validate(
        schema, _without_empty_accounts(_with_typed_names(_without_replaced_lists(found)))
    )
    chain = tuple(provider.with_key_from(named) for provider in settings.providers)
    return settings.model_copy(update={"providers": chain or from_environment(named)})


def _secrets_folder(named: Mapping[str, str]) -> Path | None:
    if folder := named.get(_SECRETS_DIR):
        return Path(folder)
    return DEFAULT_SECRETS_DIR if os.access(DEFAULT_SECRETS_DIR, os.R_OK | os.X_OK) else None


def _of_variables(schema: Any, source: Mapping[str, str], file: str) -> list[Entry]:
    names = [n for n in source if n.startswith(PREFIX) and n not in (_CONFIG, _SECRETS_DIR)]
    # LASTWORD_STREAMING__ENABLED is more exact than LASTWORD_STREAMING, so it comes first.
    names.sort(key=lambda name: (-name.count("__"), name))
    return [
        entry
        for name in names
        for entry in entries.of_variable(schema, name.removeprefix(PREFIX), source[name], file)
    ]


def _of_yaml(schema: Any, named: Mapping[str, str]) -> list[Entry]:
    file = Path(named.get(_CONFIG, "lastword.yaml"))
    if os.path.lexists(file):
        return entries.of_document(schema, read_yaml(file), str(file))
    if _CONFIG in named:
        raise SettingsError(f"{_CONFIG}: there is no file {str(file)!r}")
    if os.path.lexists(near_miss := file.with_suffix(".yml")):
        raise SettingsError(f"{near_miss} is not read: rename it {file}, or name it in {_CONFIG}")
    return []


def _without_replaced_lists(found: list[Entry]) -> list[Entry]:
    """Two whole lists never mix: one provider's key would go to another's URL."""
    winners = {entry.within: entry.origin for entry in reversed(found)}
    return [e for e in found if e.within is None or e.origin == winners[e.within]]


def _with_typed_names(found: list[Entry]) -> list[Entry]:
    """A variable's MY_TICKETS means the `my-tickets` or `My_Tickets` that YAML or JSON names."""
    typed: dict[Keys, list[str | int]] = {}
    for entry in found:
        for depth in range(len(entry.origin.variable), len(entry.keys)):
            typed.setdefault(as_in_a_variable(entry.keys[: depth + 1]), []).append(
                entry.keys[depth]
            )

    def respelt(entry: Entry) -> Entry:
        keys = list(entry.keys)
        for depth in range(len(entry.origin.variable)):
            names = typed.get(as_in_a_variable(entry.keys[: depth + 1]))
            if names and keys[depth] not in names:
                keys[depth] = names[0]
        return replace(entry, keys=tuple(keys))

    return list(map(respelt, found))


def _without_empty_accounts(found: list[Entry]) -> list[Entry]:
    """An empty list overrides a lower source's list, but does not by itself make an account."""
    used = {entry.keys[0] for entry in found if entry.value != []}
    return [entry for entry in found if entry.keys[0] in used]


def _validate(schema: type[Settings], found: list[Entry]) -> Settings:
    _refuse_gaps(found)

    class Merged(BaseSettings, schema):  # type: ignore[misc, valid-type]
        model_config = SettingsConfigDict(case_sensitive=True)

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return tuple(InitSettingsSource(cls, _nested(e.keys, e.value)) for e in found)

        @model_validator(mode="before")
        @classmethod
        def _lists(cls, merged: Any) -> Any:
            return _with_lists(merged)

    try:
        merged = Merged()
    except ValidationError as error:
        raise explain(error, found) from None
    return schema.model_construct(merged.model_fields_set, **dict(merged))


def _refuse_gaps(found: list[Entry]) -> None:
    taken = {entry.keys[:depth] for entry in found for depth in range(len(entry.keys))}
    for entry in found:
        for depth, key in enumerate(entry.keys):
            if isinstance(key, int) and key and (*entry.keys[:depth], key - 1) not in taken:
                raise entry.origin.error(
                    entry.keys, f"there is no number {key - 1} before it; they count from 0"
                )


def _nested(keys: Keys, value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value


def _with_lists(value: Any) -> Any:
    """A list of sections is merged as a mapping from its indexes."""
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(key, int) for key in value):
        return [_with_lists(value[index]) for index in sorted(value)]
    return {key: _with_lists(item) for key, item in value.items()}
