"""Commands out and replies back, on one of redis-py's connections."""

import asyncio
from collections.abc import Sequence
from typing import Any

from hiredis import pack_command
from redis import exceptions
from redis.asyncio.connection import AbstractConnection

Command = Sequence[Any]

_SLACK_SECONDS = 0.05


async def exchange(connection: AbstractConnection, commands: Sequence[Command]) -> list[Any]:
    """Returns each command's reply, or the error that Redis answered it with.

    redis-py's pipeline would quote a failed command, message text and all, in its error.
    """
    encode, replies = connection.encoder.encode, []
    packed = b"".join([pack_command(tuple(map(encode, command))) for command in commands])
    # redis-py would spend a task on the write and a timer on each reply, which cost more than the
    # replies do. One timer gives each of them the same time, and is moved only if they are slow.
    seconds, connection.socket_timeout = connection.socket_timeout, None
    clock = asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(seconds) as deadline:
            move_at = clock() + _SLACK_SECONDS
            await connection.send_packed_command(packed)
            for _ in commands:
                if seconds and (now := clock()) > move_at and not deadline.expired():
                    move_at = now + _SLACK_SECONDS
                    deadline.reschedule(now + seconds)
                try:
                    replies.append(await connection.read_response())
                except exceptions.ResponseError as error:
                    replies.append(error)
    except TimeoutError:
        raise exceptions.TimeoutError(f"Timeout after {seconds:g} s without a reply") from None
    finally:
        connection.socket_timeout = seconds
    return replies


async def run_command(connection: AbstractConnection, *words: Any) -> Any:
    """Returns one command's reply, or raises the error that Redis answered it with."""
    (reply,) = await exchange(connection, [words])
    if isinstance(reply, Exception):
        raise reply
    return reply
