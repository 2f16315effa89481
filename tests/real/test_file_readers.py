"""The child process within its real limits, and an agent that stays free of its libraries."""

import io
import subprocess
import sys

import pytest
from PIL import Image

from lastword_producer.agent.files.reading import FileReader
from lastword_shared.settings import Limits
from tests.support.documents import saved

LIBRARIES = {"PIL", "pypdf", "pypdfium2", "pillow_heif", "lxml", "openpyxl", "xlrd"}


def test_the_agent_imports_no_library_that_opens_files():
    code = "import sys, lastword_producer.agent.attempt; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not LIBRARIES & {*modules}


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {}), ("PNG", {"compress_level": 1})])
async def test_a_photo_of_48_megapixels_fits_the_readers_memory(kind, options):
    data = saved(Image.new("RGB", (8064, 6048), "red"), kind, **options)
    extract = await FileReader(Limits()).read(data, f"image/{kind.lower()}", "shop", "ann")
    assert [Image.open(io.BytesIO(each)).size for each in extract.pictures] == [(2000, 1500)]
