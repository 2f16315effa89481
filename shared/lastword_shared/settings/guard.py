"""Keeps what a narrow token has set from any private address that the operator has not listed.

The check is made on the numeric address that a socket is about to connect to. So it holds for
redirects and links, for any way to write an address, and for a name whose answer changes.
"""

import asyncio
import errno
import re
import socket
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Any

from pydantic import AfterValidator

from .fields import Names

AddressInfo = tuple[int, int, int, str, tuple[Any, ...]]
"""One result of `getaddrinfo`."""

_INTERNET_6, _NAT64 = IPv6Network("2000::/3"), IPv6Network("64:ff9b::/96")
# Not every Python knows the first to be private, and the second is the host of Azure's machines.
_ALSO_PRIVATE = IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32")
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?")


class PrivateAddress(PermissionError):
    """It does not say which address that is, since a name may have led there."""

    def __init__(self) -> None:
        super().__init__(errno.EACCES, "it is a private address that is not in private_addresses")


def is_private(address: IPv4Address | IPv6Address) -> bool:
    """Whether it is anything but one machine on the public internet."""
    if isinstance(address, IPv4Address):
        is_special = address.is_multicast or any(address in each for each in _ALSO_PRIVATE)
        return is_special or not address.is_global
    translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
    if inner := address.ipv4_mapped or address.sixtofour or translated:
        return is_private(inner)
    return not (address in _INTERNET_6 and address.is_global)


@dataclass(frozen=True, slots=True)
class Guard:
    listed: tuple[str, ...] = ()
    """The setting `private_addresses`."""

    def allows(self, host: str, port: int) -> bool:
        """`host` is a numeric address. Anything else is not allowed."""
        try:
            address = ip_address(host.partition("%")[0])
        except ValueError:
            return False
        address = getattr(address, "ipv4_mapped", None) or address
        return not is_private(address) or any(
            address in network and only in (None, port) for network, only in map(_read, self.listed)
        )

    def open_socket(self, found: AddressInfo) -> socket.socket:
        """Makes the socket for one address, or raises. It is a `socket_factory` for aiohttp."""
        family, kind, protocol, _, (host, port, *_) = found
        if not self.allows(host, port):
            raise PrivateAddress
        return socket.socket(family, kind, protocol)

    async def connect(self, host: str, port: int) -> socket.socket:
        """Returns a connected socket, for a library that takes one and no factory."""
        from aiohappyeyeballs import start_connection

        return await start_connection(await _look_up(host, port), socket_factory=self.open_socket)

    async def refuses(self, host: str, port: int) -> bool:
        """Whether the host has addresses now, and none is allowed. It connects to nothing."""
        try:
            found = await _look_up(host, port)
        except OSError:
            return False
        return not any(self.allows(address[0], port) for *_, address in found)


async def _look_up(host: str, port: int) -> list[AddressInfo]:
    try:
        loop = asyncio.get_running_loop()
        return list(await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except UnicodeError:
        raise socket.gaierror("it is no host name") from None


def _read(entry: str) -> tuple[IPv4Network | IPv6Network, int | None]:
    """An entry of the list as its network, and its port if it names one."""
    found = _WITH_PORT.fullmatch(entry)
    network, port = (found[1] or found[2], found[3]) if found else (entry, None)
    return ip_network(network, strict=False), int(port) if port else None


def _entries(typed: tuple[str, ...]) -> tuple[str, ...]:
    # A list's brackets are stripped from each name, and with them the first of [::1]:8081.
    words = (word for name in typed for word in name.split())
    entries = tuple(f"[{word}" if "]" in word and word[0] != "[" else word for word in words)
    try:
        if all((port or 0) <= 65535 for _, port in map(_read, entries)):
            return entries
    except ValueError:
        pass
    raise ValueError(
        "takes numeric addresses and networks, each perhaps with a port, such as 10.0.5.7:8081, "
        "10.1.0.0/16 or [::1]:8081, and no names or URLs"
    )


PrivateAddresses = Annotated[Names, AfterValidator(_entries)]
