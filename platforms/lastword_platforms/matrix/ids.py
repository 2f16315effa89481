"""Matrix's ids as the parts of a chat's name, which cannot hold `!`, `$` or `:`.

The room `!abc:example.org` is the chat `abc@example.org`. Any other character that a name cannot
hold is written as `=` and its bytes in hexadecimal.
"""

from urllib.parse import quote, unquote

from lastword_shared.protocol.address import Address


def chat_of(account: str, room: str, thread_root: str = "") -> Address:
    """Raises `InvalidInput` for an id that is too long for a name."""
    parts = [_as_part(matrix_id) for matrix_id in (room, thread_root) if matrix_id]
    return Address.parse(":".join([account, *parts]))


def room_id(chat: Address) -> str:
    return "!" + _from_part(chat.chat)


def thread_root_id(chat: Address) -> str:
    return "$" + _from_part(chat.thread) if chat.thread else ""


def _as_part(matrix_id: str) -> str:
    escaped = quote(matrix_id[1:], safe=":+").replace("~", "%7E")
    return escaped.replace("%", "=").replace(":", "@")


def _from_part(part: str) -> str:
    return unquote(part.replace("@", ":").replace("=", "%"))
