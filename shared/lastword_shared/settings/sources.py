"""Reads what was typed: settings files in YAML or JSON, the environment, `.env` and secrets.

The last three each map upper-case names to text. They leave out a variable with no value, since
Compose passes an empty string for one that is not set.
"""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream

from lastword_shared.decoding import NotText, decode
from lastword_shared.errors import SettingsError

MAX_FILE_BYTES = 256_000


def read_text(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"{file} cannot be read: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise SettingsError(f"{file} is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        # A settings file may be UTF-16 with no byte order mark. It opens in ASCII, as JSON does.
        text = decode(data, str(file), json.detect_encoding(data))
    except NotText as error:
        raise SettingsError(str(error)) from None
    if "\0" in text:
        raise SettingsError(f"{file} is not text; save it as UTF-8")
    return text


MAX_VALUES = 10_000

# Text copied from a web page has no-break spaces. These find the ones that are not in a value.
_YAML_LAYOUT = re.compile(r"^[ \xa0-]*([\w-]+:\xa0+)?", re.MULTILINE)
_JSON_LAYOUT = re.compile(r'("(?:\\.|[^"\\])*"?)|\xa0')


class Bare(str):
    """Text that was typed without quotes, so that the setting decides what it means.

    Left to YAML, `off` would be False, the phone number `+15550100` would lose its plus, and the
    password `0123` would be 83.
    """


class _Loader(yaml.SafeLoader):
    def fetch_alias(self) -> None:
        if self.peek(1) in "\0 \t\n,]}/":
            self.fetch_plain()  # a bare * means everyone, and a cron expression may start with */
        else:
            super().fetch_alias()

    def check_plain(self) -> bool:
        return self.peek() == "@" or bool(super().check_plain())

    def construct_text(self, node: yaml.ScalarNode) -> str:
        text = self.construct_scalar(node)
        return text if node.style else Bare(text)


for _tag in ("str", "bool", "int", "float", "timestamp", "value", "yaml"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)


def shown(key: object) -> str:
    """A key, fit for an error. With a space left out, `token:123` is one key with a secret."""
    text = str(key)
    word = re.split(r"[^\w.-]", text)[0][:64]
    return word if word == text else f"{word}..."


def read_yaml(file: Path) -> Any:
    text = _YAML_LAYOUT.sub(lambda found: found[0].replace("\xa0", " "), read_text(file))
    try:
        loader = _Loader(text)
        if (root := loader.get_single_node()) is None:
            return None
        _check(root, file)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        # The parser's own words are left out, since they quote the file.
        advice = "check the indentation and the space after each colon, or put the value in quotes"
        if mark and text.startswith("\t", mark.index):
            advice = "write spaces in place of the tab"
        raise SettingsError(f"{file}{place}: not valid YAML; {advice}") from None
    except yaml.YAMLError:
        raise SettingsError(f"{file} holds a control character") from None
    except RecursionError:
        raise SettingsError(f"{file} is nested too deeply") from None


def _check(root: yaml.Node, file: Path) -> None:
    """Refuses a repeated key, and aliases that multiply or loop."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > MAX_VALUES:
            raise SettingsError(f"{file} holds more than {MAX_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                name = key.value if isinstance(key, yaml.ScalarNode) else key.id
                if name in seen:
                    line = key.start_mark.line + 1
                    raise SettingsError(f"{shown(name)} in {file} is set again on line {line}")
                seen.add(name)
                nodes += key, value


def parse_json(text: str) -> Any:
    """Raises ValueError, with a message that is safe to show."""
    text = _JSON_LAYOUT.sub(lambda found: found[1] or " ", text)
    try:
        return json.loads(text, parse_int=Bare, parse_float=Bare, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"not valid JSON at character {error.pos + 1}: {error.msg}") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{shown(key)} is set twice")
        found[key] = value
    return found


def guess_types(value: Any) -> Any:
    """For values that pass through to someone else's API, where no setting gives the type."""
    if isinstance(value, dict):
        return {str(key): guess_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [guess_types(item) for item in value]
    if not isinstance(value, Bare):
        return value
    text = value.strip()
    try:
        return json.loads(text.lower() if text.isalpha() else text, parse_constant=str)
    except ValueError:
        return text


# Kubernetes describes every Service to every pod, so one named lastword-redis lands in our prefix.
_SERVICE_LINK = re.compile(
    r"LASTWORD_([A-Z0-9]+_)*"
    r"(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)\w*=)"
)
# `docker run --env-file` passes on the quotes that a shell would have removed.
_QUOTED = re.compile(r"""^\s*(?:"([^"]*)"|'([^']*)')\s*\Z""")
# Other programs keep their secrets in the same folder.
_OURS = re.compile(r"LASTWORD_.*|(OPENAI|ANTHROPIC)_(API_KEY|BASE_URL)", re.IGNORECASE)


def environment() -> dict[str, str]:
    return {
        name.upper(): _QUOTED.sub(r"\1\2", value)
        for name, value in os.environ.items()
        if value and not _SERVICE_LINK.match(f"{name}={value}")
    }


def dotenv(file: Path) -> dict[str, str]:
    """Reads a `.env` file. Nothing is expanded, so a `$` in a secret stays."""
    if not file.exists() or file.is_dir():  # .env is also a common name for a virtual environment
        return {}
    variables = {}
    for name, value, (typed, first_line), malformed in parse_stream(io.StringIO(read_text(file))):
        if malformed or (value is None and ":" in (name or "")):
            line = first_line + typed.removesuffix(typed.lstrip()).count("\n")
            raise SettingsError(f"{file}, line {line}: write NAME=value, and close any quotes")
        if name and value:
            # The parser drops the space in `CURSOR= ▉`, where it is part of the value.
            variables[name.upper()] = f" {value}" if f"{name}= {value}" in typed else value
        elif name and re.search(r"""=\s*["']""", typed.partition("#")[0]):
            variables[name.upper()] = ""
    return variables


def secrets(folder: Path) -> dict[str, str]:
    """Reads a folder with a file for each variable, or with a link, as Kubernetes makes them."""
    try:
        files = [file for file in sorted(folder.iterdir()) if _OURS.fullmatch(file.name)]
        filled = [file for file in files if file.is_file() and file.stat().st_size]
    except OSError as error:
        raise SettingsError(
            f"LASTWORD_SECRETS_DIR: {folder} cannot be read: {error.strerror}"
        ) from None
    return {file.name.upper(): read_text(file).rstrip("\n") for file in filled}
