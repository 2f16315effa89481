"""A Redis client from a URL: redis://, rediss://, unix://, or Sentinel."""

import re
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis
from redis.asyncio.connection import DefaultParser, SSLConnection, parse_url
from redis.asyncio.sentinel import MasterNotFoundError, Sentinel
from redis.exceptions import RedisError, ResponseError

from lastword_shared.errors import SettingsError

SOCKET_SECONDS = 5
"""Every blocking read is shorter than this, so a silent peer is noticed."""

# As a command and as a script are refused, from Redis 6.2 on; without the place in the script.
_REFUSAL = re.compile(
    r"(?:NOPERM |ACL failure in script: |(?=The user executing the script can't))"
    r"(.*?)(?: script: .*)?$"
)


class Forbidden(SettingsError, ResponseError):
    """The ACL refused a command."""


class _Parser(DefaultParser):  # type: ignore[misc, valid-type]
    @classmethod
    def parse_error(cls, response: str) -> Any:
        if refusal := _REFUSAL.search(response.strip()):
            return Forbidden(
                f"the Redis user lacks a permission ({refusal[1]}): `lastword doctor` lists them"
            )
        return super().parse_error(response)


_OPTIONS: dict[str, Any] = {
    "decode_responses": True,
    "encoding_errors": "replace",
    "socket_timeout": SOCKET_SECONDS,
    "socket_connect_timeout": 2,
    "parser_class": _Parser,
}


def connect(url: str) -> Redis:
    """Connects on first use, but refuses at once a URL that could never work."""
    try:
        through_sentinel = url.partition("://")[0].endswith("+sentinel")
        client = _through_sentinel(url) if through_sentinel else _direct(url)
        connection = client.connection_pool.make_connection()  # type: ignore[no-untyped-call]
        if isinstance(connection, SSLConnection):
            connection.ssl_context.get()
    except OSError as error:
        raise SettingsError(
            "LASTWORD_REDIS_URL: cannot load ssl_ca_certs, ssl_certfile or ssl_keyfile "
            f"({error.strerror})"
        ) from None
    except (ValueError, TypeError, RedisError):  # their text may quote the password
        raise SettingsError(
            "LASTWORD_REDIS_URL is not a Redis URL: write redis://[user:password@]host:port[/db], "
            "with any special characters in the password percent-encoded, and check any ?options"
        ) from None
    return client


def _direct(url: str) -> Redis:
    client: Redis = Redis.from_url(url, **_options(url))
    return client


def _options(url: str) -> dict[str, Any]:
    options = _OPTIONS | parse_url(url)
    if options.pop("connection_class", None) is SSLConnection:
        # redis-py 5 checks the certificate's chain but, unless told to, not its name.
        options.setdefault("ssl_check_hostname", options.get("ssl_cert_reqs") != "none")
    return options


def _through_sentinel(url: str) -> Redis:
    """`redis+sentinel://[user:password@]host:port,host:port/name[/db][?sentinel_password=...]`"""
    scheme, _, rest = url.partition("+sentinel://")
    rest, _, query = rest.partition("?")
    authority, _, path = rest.partition("/")
    login, at, hosts = authority.rpartition("@")
    name, _, db = path.strip("/").partition("/")
    if not name:
        raise SettingsError("LASTWORD_REDIS_URL must end in the primary's name, as in /mymaster")
    options = _options(f"{scheme}://{login}{at}primary/{int(db or 0)}?{query}")
    del options["host"]
    if scheme == "rediss":
        options["ssl"] = True
    of_sentinels = {key: value for key, value in options.items() if key.startswith("ssl")} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": 1,
    }
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = _Sentinels(  # type: ignore[no-untyped-call]
        [(address.hostname, address.port or 26379) for address in addresses],
        sentinel_kwargs=of_sentinels,
    )
    client: Redis = sentinel.master_for(unquote(name), **options)
    return client


class _Sentinels(Sentinel):
    async def discover_master(self, service_name: str) -> Any:
        try:
            return await super().discover_master(service_name)
        except (MasterNotFoundError, ResponseError) as error:
            # The stock message wraps each sentinel's error in three levels of repr.
            causes = re.findall(r"Error\(['\"](.*?)['\"]\)(?:, <|$)", str(error))
            if isinstance(error, ResponseError):
                causes = [str(error)]
            why = "; ".join(causes) or "it is failing over, or has another name"
            raise MasterNotFoundError(
                f"no sentinel gives the address of {service_name!r}: {why}"
            ) from None
