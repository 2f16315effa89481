"""Makes a picture into JPEGs that any model takes: upright, opaque, small and without metadata.

A decoded photo takes most of the memory that this process has. So it is never copied whole, and is
converted and scaled a band at a time.
"""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import cast

from PIL import ExifTags, Image, ImageOps, ImageStat

from lastword_producer.agent.files.extract import Extract, NotRead
from lastword_producer.agent.files.picture_header import MOST_SIDE, header_of, is_ready

MOST_PIXELS = 52_000_000
"""So many may be decoded. A JPEG is decoded at down to an eighth of its width and height."""
SIDE = 2000
"""Providers scale a larger picture down, or refuse it in a request with many."""
FIRST_FRAME = "[This picture is the first frame of an animation.]"

_LONG = 2.5
"""A large picture that is so many times as long as it is wide is cut into parts."""
_PART_WIDTH, _PART_LENGTH, _OVERLAP = 1200, 1600, 100
_FEW_PIXELS = 16_000_000
"""Every decoder has room for so many."""
_BAND_PIXELS = 1_000_000
_FILTER_RADIUS = 3
_DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "I;16N", "F")
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "TIFF", "BMP", "AVIF")
_THUMBNAIL = 1

_Box = tuple[int, int, int, int]

Image.MAX_IMAGE_PIXELS = None  # Its check comes before a JPEG is reduced, and ours after.


@dataclass(frozen=True)
class _Source:
    """Decoded pixels, as they are stored."""

    size: tuple[int, int]
    crop: Callable[[_Box], Image.Image]
    orientation: int = 1
    stretch: float = 1
    """A fax's pixels are about twice as high as they are wide."""

    def bands(self) -> Iterator[Image.Image]:
        width, height = self.size
        rows = max(_BAND_PIXELS // width, 1)
        return (self.crop((0, y, width, min(y + rows, height))) for y in range(0, height, rows))

    @cached_property
    def background(self) -> str | None:
        """It is None for an opaque picture. Light writing would be lost on white."""
        opacity = light = 0.0
        for band in self.bands():
            if not band.has_transparency_data or band.mode in _DEEP_MODES:
                return None
            grey, alpha = band.convert("RGBA").convert("LA").convert("La").split()
            light += ImageStat.Stat(grey).sum[0]
            opacity += ImageStat.Stat(alpha).sum[0]
        if opacity == 255 * math.prod(self.size):
            return None
        return "black" if light > 0.9 * opacity else "white"

    @cached_property
    def white(self) -> float:
        """The highest value of a deep grey, which may use only 10 or 12 of its bits."""
        peak = max(cast(float, band.convert("F").getextrema()[1]) for band in self.bands())
        return 1 if peak <= 1 else max(2 ** int(peak).bit_length() - 1, 255)

    def rgb(self, box: _Box) -> Image.Image:
        band = self.crop(box)
        if band.mode in _DEEP_MODES:
            band = band.convert("F").point(lambda value: value * (255 / self.white))
        elif self.background:
            band = Image.alpha_composite(
                Image.new("RGBA", band.size, self.background), band.convert("RGBA")
            )
        return band.convert("RGB")


def read_picture(data: bytes, mime: str, most_pages: int) -> Extract:
    try:
        return _read(data, mime, most_pages)
    except (OSError, RuntimeError, MemoryError) as error:
        # Some decoders report a lack of memory as damage.
        width, height, is_plain, _ = header_of(data)
        is_large = is_plain and width * height > _FEW_PIXELS
        if is_large or "memory" in repr(error).lower():
            raise NotRead("pixels") from None
        raise


def as_jpeg(image: Image.Image) -> bytes:
    image.save(output := io.BytesIO(), "JPEG", quality=80)
    return output.getvalue()


def _read(data: bytes, mime: str, most_pages: int) -> Extract:
    note = ""
    if mime == "image/heic":
        source = _heic(data)
    else:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.format == "TIFF" and len(frames := _pages(image, most_pages)) > 1:
            names = [f"page {number + 1}" for number in range(len(frames))]
            return Extract(pages=names, pictures=_begun(_each_page(image, frames)))
        if image.format in ("GIF", "WEBP", "PNG") and getattr(image, "is_animated", False):
            note = FIRST_FRAME
        source = _decoded(image)
        is_taken = image.format in ("PNG", "GIF", "WEBP")
        if is_taken and is_ready(data, is_opaque=not source.background):
            return Extract(goes_whole=True)
    scale, boxes = _layout(source.size)
    # These orientations show the end of the stored picture first.
    if source.orientation in ((3, 4, 6, 7) if source.size[1] > source.size[0] else (2, 3, 7, 8)):
        boxes.reverse()
    names = [f"part {number + 1}" for number in range(len(boxes))] if len(boxes) > 1 else []
    pictures = (_part(source, box, scale) for box in boxes)
    return Extract(note=note, pages=names, pictures=_begun(pictures))


def _begun(pictures: Iterator[bytes]) -> Iterator[bytes]:
    """Makes the first at once, since without that one the file is refused."""
    return chain([next(pictures)], pictures)


def _pages(tiff: Image.Image, most: int) -> list[int]:
    """The numbers of its frames that are no thumbnails. It may have `most` frames in all."""
    frames = []
    for frame in range(most + 1):
        try:
            tiff.seek(frame)
        except EOFError:
            break
        tags = tiff.getexif()
        if ExifTags.Base.DNGVersion in tags:
            raise NotRead("raw")
        if not tags.get(ExifTags.Base.NewSubfileType, 0) & _THUMBNAIL:
            frames.append(frame)
    else:
        raise NotRead("too large")
    tiff.seek(frames[0] if frames else 0)
    return frames


def _each_page(tiff: Image.Image, frames: list[int]) -> Iterator[bytes]:
    for frame in frames:
        tiff.seek(frame)
        source = _decoded(tiff)
        yield _part(source, (0, 0, *source.size), min(SIDE / max(source.size), 1))


def _decoded(image: Image.Image) -> _Source:
    scale, _ = _layout(image.size)
    image.draft("RGB", (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    _check_pixels(image.size)
    image.load()  # This turns a TIFF upright, and may find a PNG's EXIF.
    across, down = map(float, image.info.get("dpi", (0, 0)) if image.format == "TIFF" else (0, 0))
    stretch = across / down if down and 1.5 < across / down < 2.5 else 1
    return _Source(image.size, image.crop, _orientation(image), stretch)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, TypeError, OSError):  # Its pixels are still good.
        return 1


def _heic(data: bytes) -> _Source:
    """The library's plugin for Pillow would copy the pixels. They come upright."""
    try:
        import pillow_heif
    except ImportError:
        raise NotRead("no heic") from None
    pillow_heif.options.DECODE_THREADS = 0
    heif = pillow_heif.open_heif(data, remove_stride=False)
    _check_pixels(heif.size)
    pixels, mode, stride = heif.data, heif.mode, heif.stride

    def crop(box: _Box) -> Image.Image:
        left, top, right, bottom = box
        rows = pixels[top * stride : bottom * stride]
        band = Image.frombytes(mode, (right, bottom - top), rows, "raw", mode, stride)
        return band.crop((left, 0, *band.size))

    return _Source(heif.size, crop)


def _check_pixels(size: tuple[int, int]) -> None:
    if math.prod(size) > MOST_PIXELS:
        raise NotRead("pixels")


def _layout(size: tuple[int, int]) -> tuple[float, list[_Box]]:
    """The scale, and the parts. Scaled in one piece, a long screenshot would be illegible."""
    (width, height), (short, long) = size, sorted(size)
    if long <= MOST_SIDE or long < _LONG * short:
        return min(SIDE / long, 1), [(0, 0, width, height)]
    if long > MOST_PIXELS // 100:
        raise NotRead("pixels")
    scale = min(_PART_WIDTH / short, 1)
    overlap = _OVERLAP / scale
    count = math.ceil((long - overlap) * scale / (_PART_LENGTH - _OVERLAP))
    step = (long - overlap) / count
    spans = [(round(n * step), round((n + 1) * step + overlap)) for n in range(count)]
    return scale, [(0, a, width, b) if height > width else (a, 0, b, height) for a, b in spans]


def _part(source: _Source, box: _Box, scale: float) -> bytes:
    left, top, right, bottom = box
    scale = min(scale, SIDE / ((bottom - top) * source.stretch))
    width = max(round((right - left) * scale), 1)
    height = max(round((bottom - top) * scale * source.stretch), 1)
    part = Image.new("RGB", (width, height))
    ratio = (bottom - top) / height
    rows = max(int(_BAND_PIXELS / (right - left) / ratio), 1)
    margin = math.ceil(_FILTER_RADIUS * max(ratio, 1))  # With less, the bands would show seams.
    for row in range(0, height, rows):
        count = min(rows, height - row)
        start, end = top + row * ratio, min(top + (row + count) * ratio, bottom)
        first, last = max(int(start) - margin, top), min(math.ceil(end) + margin, bottom)
        band = source.rgb((left, first, right, last))
        within = 0, start - first, band.width, end - first
        part.paste(band.resize((width, count), Image.Resampling.LANCZOS, within), (0, row))
    part.getexif()[ExifTags.Base.Orientation] = source.orientation
    ImageOps.exif_transpose(part, in_place=True)
    return as_jpeg(part)
