"""`lastword config`."""

import json
from collections.abc import Iterator

from lastword.operate.printer import Table
from lastword_producer.operations.table import Report


def view(settings: Report) -> list[Table]:
    return [list(_leaves(settings))]


def _leaves(section: Report, within: str = "") -> Iterator[tuple[str, str]]:
    for name, value in section.items():
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            value = dict(enumerate(value))
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{within}{name}.")
        else:
            yield f"{within}{name}", json.dumps(value, ensure_ascii=False)
