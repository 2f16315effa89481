"""Keeps a library that no role uses out of a role's memory."""

import sys
from importlib import import_module
from types import ModuleType


def import_redis_without_jwt() -> None:
    """redis-py imports PyJWT for logins by token, and that loads 9 MB of cryptography.

    So redis-py gets a stand-in, which imports the real module if a tool ever needs such a login.
    """
    if "jwt" in sys.modules:
        return
    stand_in = ModuleType("jwt")
    sys.modules["jwt"] = stand_in
    try:
        import_module("redis.asyncio")
    finally:
        del sys.modules["jwt"]
    vars(stand_in)["__getattr__"] = lambda name: getattr(import_module("jwt"), name)
