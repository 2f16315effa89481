"""What an owner changes and reads while the fleet runs: accounts, access and usage.

The commands and the HTTP API both call this, so they give the same reports.
"""

from datetime import UTC, datetime
from typing import Any

Report = dict[str, Any]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
