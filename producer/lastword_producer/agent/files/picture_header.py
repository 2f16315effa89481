"""Whether a picture may go to a model as it is, told from its header and without decoding it.

This spares most pictures a child process. Pillow cannot do it in the agent's own, since
`Image.open` unpacks all of a picture's metadata, and a file can make that take many seconds.
"""

import re
import struct
from contextlib import suppress
from typing import NamedTuple

MOST_BYTES = 3_750_000
"""In base64 that is 5 MB, past which Anthropic refuses a picture."""
MOST_SIDE = 3200
"""A phone's screenshot is within this."""
_ICON_SIDE = 32

_METADATA = re.compile(
    rb"\x88\x25\0[\x04\x0d]\0\0\0\x01|\x25\x88[\x04\x0d]\0\x01\0\0\0"  # EXIF's location
    rb"|\x01\x12\0\x03\0\0\0\x01\0[\x02-\x08]|\x12\x01\x03\0\x01\0\0\0[\x02-\x08]"  # its rotation
    rb"|GPSLatitude|XML:com.adobe.xmp\0\x01|Raw profile type"  # XMP, and what a PNG may hide it in
)
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MOST_SEGMENTS = 1000


class Header(NamedTuple):
    width: int = 0
    height: int = 0
    is_plain: bool = True
    """Whether it is whole and still, in grey or RGB of at most 8 bits."""
    has_alpha: bool = False


def is_ready(data: bytes, is_opaque: bool = False) -> bool:
    """Whether a JPEG, PNG, GIF or WebP needs nothing done. Only its pixels tell if one with an
    alpha channel `is_opaque`. A header that makes no sense is left for the model to judge."""
    if len(data) > MOST_BYTES or _METADATA.search(data):
        return False
    header = header_of(data)
    side = max(header.width, header.height)
    needs_a_background = header.has_alpha and not is_opaque and side > _ICON_SIDE
    return header.is_plain and side <= MOST_SIDE and not needs_a_background


def header_of(data: bytes) -> Header:
    with suppress(struct.error, IndexError):
        if data.startswith(b"\xff\xd8"):
            return _jpeg(data)
        if data[12:16] == b"IHDR":
            return _png(data)
        if data.startswith((b"GIF87a", b"GIF89a")):
            return _gif(data)
        if data[8:12] == b"WEBP":
            return _webp(data)
    return Header()


def _jpeg(data: bytes) -> Header:
    at = 2
    for _ in range(_MOST_SEGMENTS):
        start, marker, length = struct.unpack_from(">BBH", data, at)
        if start != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            bits, height, width, channels = struct.unpack_from(">BHHB", data, at + 4)
            is_whole = data.rfind(b"\xff\xd9") > at
            return Header(width, height, is_whole and bits == 8 and channels <= 3)
        at += 1 if marker == 0xFF else 2 + length
    return Header()


def _png(data: bytes) -> Header:
    width, height, bits, colour = struct.unpack_from(">IIBB", data, 16)
    has_alpha = bool(colour & 4) or b"tRNS" in data[: data.find(b"IDAT")]
    return Header(width, height, bits <= 8 and b"IEND\xaeB`\x82" in data, has_alpha)


def _gif(data: bytes) -> Header:
    width, height = struct.unpack_from("<HH", data, 6)
    frames = re.findall(rb"\x21\xf9\x04(.)...\0[\x21\x2c]", data, re.DOTALL)
    has_alpha = any(flags[0] & 1 for flags in frames)
    return Header(width, height, len(frames) <= 1 and data.endswith(b";"), has_alpha)


def _webp(data: bytes) -> Header:
    is_whole = int.from_bytes(data[4:8], "little") + 8 <= len(data)
    match data[12:16]:
        case b"VP8 ":
            width, height = struct.unpack_from("<HH", data, 26)
            return Header(width & 0x3FFF, height & 0x3FFF, is_whole)
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            return Header(1 + (bits & 0x3FFF), 1 + (bits >> 14 & 0x3FFF), is_whole, bits >> 28 & 1)
        case b"VP8X":
            width, height = (1 + int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
            is_animated, has_alpha = data[20] & 0x02, data[20] & 0x10
            return Header(width, height, is_whole and not is_animated, bool(has_alpha))
    return Header()
