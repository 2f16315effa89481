"""Chooses a proxy once, where aiohttp's `trust_env` would start a thread for every call."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: str) -> str | None:
    """What HTTPS_PROXY or HTTP_PROXY names for this URL, unless NO_PROXY exempts it."""
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or parts.hostname in _THIS_MACHINE or proxy_bypass(parts.netloc.split("@")[-1]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
