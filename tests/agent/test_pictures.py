"""What a picture becomes before a model sees it."""

import io
import sys

import pillow_heif
import pytest
from PIL import Image, ImageOps

from lastword_producer.agent.files.child import Job
from lastword_producer.agent.files.child.__main__ import output_for
from lastword_producer.agent.files.extract import Extract, NotRead
from lastword_producer.agent.files.picture_header import header_of, is_ready
from lastword_shared.platform.signatures import type_by_bytes
from tests.support.documents import photo, saved

RED = Image.new("RGB", (64, 48), "red")


def read(data, most_pictures=20, most_pages=300):
    job = Job(type_by_bytes(data), most_pages, most_pictures, 1000, 30, 0)
    return Extract.decode(b"".join(output_for(data, job)))


def seen(data):
    return [Image.open(io.BytesIO(picture)) for picture in read(data).pictures]


def colour(image, x=0.25, y=0.25):
    """Each channel is 0, 1 or 2, for none, half or full."""
    pixel = image.convert("RGB").getpixel((int(x * image.width), int(y * image.height)))
    return tuple(round(value / 127) for value in pixel)


def written_on_nothing(ink):
    image = Image.new("RGBA", (64, 48))
    image.paste(ink, (0, 0, 32, 24))
    return image


def heic():
    pillow_heif.from_pillow(RED).save(output := io.BytesIO())
    return output.getvalue()


@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("PNG", {}), ("GIF", {}), ("WEBP", {}), ("WEBP", {"lossless": True})],
)
def test_an_ordinary_picture_needs_nothing_unless_it_is_large_or_cut_off(kind, options):
    data = saved(RED, kind, **options)
    assert is_ready(data) and header_of(data)[:2] == (64, 48)
    assert not is_ready(data[:-3])
    assert not is_ready(saved(RED.resize((3300, 8)), kind, **options))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_pictures_place_never_reaches_the_model(kind):
    exif = Image.open(io.BytesIO(photo(orientation=1))).getexif()
    data = saved(RED, kind, exif=exif)
    assert not is_ready(data)
    assert not seen(data)[0].getexif()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright_and_a_long_one_is_cut_from_its_start(orientation):
    for size in (64, 48), (32, 3300), (3300, 32):
        data = photo(size, orientation)
        upright, parts = ImageOps.exif_transpose(Image.open(io.BytesIO(data))), seen(data)
        assert colour(parts[0]) == colour(upright)
        assert colour(parts[-1], 0.75, 0.75) == colour(upright, 0.75, 0.75)
        assert (parts[0].width > parts[0].height) == (upright.width > upright.height)
        assert not parts[0].getexif()


def test_a_large_photo_is_scaled():
    (image,) = seen(photo((4032, 2268)))
    assert image.size == (1125, 2000) and colour(image, 0.75, 0.25) == (2, 0, 0)


def test_a_long_screenshot_keeps_its_width_and_its_parts_overlap():
    data = saved(Image.new("L", (300, 6000)), "PNG")
    parts = seen(data)
    assert {part.width for part in parts} == {300} and len(parts) == 4
    assert sum(part.height for part in parts) == 6000 + 3 * 100
    extract = read(data, most_pictures=2)
    assert (len(extract.pictures), extract.pages[-1]) == (2, "part 4")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: saved(RED, "BMP"), (2, 0, 0)),
        (lambda: saved(RED, "AVIF"), (2, 0, 0)),
        (heic, (2, 0, 0)),
        (lambda: saved(RED.convert("CMYK"), "JPEG"), (2, 0, 0)),
        (lambda: saved(RED.convert("CMYK"), "TIFF"), (2, 0, 0)),
        (
            lambda: saved(
                Image.linear_gradient("L").convert("I;16").point(lambda v: v * 256), "PNG"
            ),
            (1, 1, 1),
        ),
        (
            lambda: saved(
                Image.linear_gradient("L").convert("I;16").point(lambda v: v * 16), "TIFF"
            ),
            (1, 1, 1),
        ),
        (
            lambda: saved(RED, "GIF", save_all=True, append_images=[RED.rotate(9)], duration=90),
            (2, 0, 0),
        ),
    ],
    ids=["BMP", "AVIF", "HEIC", "CMYK", "CMYK TIFF", "16 bits", "12 bits", "animation"],
)
def test_any_other_picture_becomes_a_jpeg_of_the_same_colour(make, expected):
    (image,) = seen(make())
    assert (image.format, colour(image, 0.5, 0.5)) == ("JPEG", expected)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF"])
@pytest.mark.parametrize(("ink", "paper"), [("black", (2, 2, 2)), ("white", (0, 0, 0))])
def test_writing_on_a_transparent_picture_stays_visible(kind, ink, paper):
    data = saved(written_on_nothing(ink), kind)
    assert not is_ready(data)
    (image,) = seen(data)
    assert colour(image, 0.9, 0.9) == paper != colour(image)


def test_a_screenshot_that_does_not_use_its_alpha_channel_goes_as_it_is():
    assert read(saved(RED.convert("RGBA"), "PNG")).goes_whole


def test_a_fax_has_its_pages_in_their_true_shape():
    white, black = (Image.new("1", (200, 100), shade) for shade in (1, 0))
    data = saved(white, "TIFF", save_all=True, append_images=[black], dpi=(200, 100))
    assert read(data).pages == ["page 1", "page 2"]
    assert [(page.size, colour(page)[0]) for page in seen(data)] == [
        ((200, 200), 2),
        ((200, 200), 0),
    ]


@pytest.mark.parametrize(("most", "pages"), [(1, []), (2, ["page 1", "page 2"])])
def test_a_tiff_may_have_as_many_pages_as_a_pdf(most, pages):
    def tiff(frames):
        return saved(RED, "TIFF", save_all=True, append_images=[RED.copy()] * (frames - 1))

    extract = read(tiff(most), most_pages=most)
    assert (extract.pages, len(list(extract.pictures))) == (pages, most)
    with pytest.raises(NotRead, match="too large"):
        read(tiff(most + 1), most_pages=most)


def test_a_picture_that_cannot_be_opened_says_why(monkeypatch):
    with pytest.raises(NotRead, match="damage"):
        read(photo((640, 480))[:-500])
    with pytest.raises(NotRead, match="pixels"):
        read(saved(RED, "GIF").replace(b"\x40\0\x30\0", b"\x30\x75\x30\x75"))
    data = heic()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(NotRead, match="no heic"):
        read(data)


def test_the_pages_that_came_before_a_reader_was_killed_are_kept():
    whole = b"".join(
        Extract("text", pages=["page 1", "page 2"], pictures=[b"one", b"two"]).encode()
    )
    assert Extract.decode(whole[:-1]).pictures == [b"one"]
    assert Extract.decode(b'{"text":"stored by format 2","goes_whole":true}').goes_whole
