"""The program that reads one PDF from its standard input, and prints what it found as JSON.

A PDF can make its reader loop or fill the memory, so this runs as a process of its own. Its
arguments are its limits: pages, characters, seconds and bytes of memory.
"""

import io
import json
import resource
import sys
from contextlib import suppress

from pypdf import PdfReader
from pypdf.errors import FileNotDecryptedError, LimitReachedError


def read(data: bytes, most_pages: int, most_characters: int) -> dict[str, object]:
    try:
        reader = PdfReader(io.BytesIO(data))
        if len(reader.pages) > most_pages:
            return {"problem": "pages"}
        pages = []
        for page in reader.pages:
            pages.append(text := page.extract_text().strip())
            if (most_characters := most_characters - len(text)) < 0:
                return {"problem": "characters"}
    except FileNotDecryptedError:
        return {"problem": "password"}
    except (MemoryError, LimitReachedError):
        return {"problem": "effort"}
    except Exception:  # A damaged file makes the library raise almost anything.
        return {"problem": "damage"}
    return {"pages": pages, "is_encrypted": reader.is_encrypted}


def main() -> None:
    pages, characters, seconds, memory = map(int, sys.argv[1:])
    # The limit on processor time ends this process even if the agent that started it has died.
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_CPU: seconds, resource.RLIMIT_AS: memory}
    for kind, most in limits.items():
        with suppress(ValueError, OSError):  # macOS has no limit on memory.
            resource.setrlimit(kind, (most, most))
    json.dump(read(sys.stdin.buffer.read(), pages, characters), sys.stdout)


if __name__ == "__main__":
    main()
