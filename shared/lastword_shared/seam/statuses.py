"""What an HTTP error means where a platform gives it no meaning of its own."""

from lastword_shared.seam.adapter import (
    BadContent,
    BadCredentials,
    Failed,
    Outcome,
    Throttled,
    Unknown,
)
from lastword_shared.seam.http import Response


def by_status(response: Response, *, check: str, wait: float) -> Outcome:
    """`check` names the account's credentials. `wait` is for a server that throttles, and does
    not say for how long."""
    status = response.status
    if status == 429 or (status == 503 and "Retry-After" in response.headers):
        return Throttled(response.retry_after(wait), whole_account=True)
    if status in (401, 403):
        return BadCredentials(f"HTTP {status}; check the account's {check}")
    if status == 413:
        return BadContent("HTTP 413: too large for the server")
    if 300 <= status < 400:
        return Failed(f"HTTP {status}: a redirect is not followed; check the account's URL")
    if 400 <= status < 500 or status == 503:
        return Failed(f"HTTP {status}")
    return Unknown(f"HTTP {status}")
