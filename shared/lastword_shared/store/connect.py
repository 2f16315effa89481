"""A Redis client from a URL: redis://, rediss://, unix://, or Sentinel."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis
from redis.asyncio.connection import parse_url
from redis.asyncio.sentinel import Sentinel

from lastword_shared.errors import SettingsError

SOCKET_SECONDS = 5
"""Every blocking read is shorter than this, so a silent peer is noticed."""

_OPTIONS: dict[str, Any] = {
    "decode_responses": True,
    "encoding_errors": "replace",
    "socket_timeout": SOCKET_SECONDS,
    "socket_connect_timeout": 2,
}


def connect(url: str) -> Redis:
    """Connects on first use."""
    try:
        if urlsplit(url).scheme.endswith("+sentinel"):
            return _through_sentinel(url)
        client: Redis = Redis.from_url(url, **_options(url))
        client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):  # their text may quote the password
        raise SettingsError(
            "LASTWORD_REDIS_URL is not a Redis URL: write redis://[user:password@]host:port[/db], "
            "with any special characters in the password percent-encoded"
        ) from None
    return client


def _options(url: str) -> dict[str, Any]:
    # redis-py 5 checks the certificate's chain but, unless told to, not its name.
    return _OPTIONS | ({"ssl_check_hostname": True} if url.startswith("rediss") else {})


def _through_sentinel(url: str) -> Redis:
    """`redis+sentinel://[user:password@]host:port,host:port/name[/db][?sentinel_password=...]`"""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    name, _, db = parts.path.strip("/").partition("/")
    if not name:
        raise SettingsError("LASTWORD_REDIS_URL must end in the primary's name, as in /mymaster")
    tls = parts.scheme.startswith("rediss")
    plain = f"{'rediss' if tls else 'redis'}://{login}{at}primary/{db or 0}?{parts.query}"
    options: dict[str, Any] = {
        **_options(plain),
        **parse_url(plain),
        **({"ssl": True} if tls else {}),
    }
    options.pop("host")
    options.pop("connection_class", None)
    of_sentinels = {key: value for key, value in options.items() if key.startswith("ssl")} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": 1,
    }
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = Sentinel(  # type: ignore[no-untyped-call]
        [(address.hostname, address.port or 26379) for address in addresses],
        sentinel_kwargs=of_sentinels,
    )
    client: Redis = sentinel.master_for(unquote(name), **options)
    return client
