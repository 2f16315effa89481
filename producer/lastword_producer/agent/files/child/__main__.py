"""Reads a file from standard input, and writes its `Extract` to standard output."""

import json
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from lastword_producer.agent.files import office
from lastword_producer.agent.files.extract import REQUEST_BYTES, Extract, NotRead
from . import Job


def read(data: bytes, job: Job) -> Extract:
    """Raises `NotRead`. Only the library that this file needs is imported."""
    try:
        if job.kind in office.KINDS:
            return Extract(office.read_document(data, job.kind, job.most_characters))
        if job.kind == "pdf":
            from .pdf import read_pdf

            return read_pdf(data, job.most_pages, job.most_characters)
        from .pictures import read_picture

        return read_picture(data, job.kind, job.most_pages)
    except office.Refused as refusal:
        raise NotRead(refusal.cause) from None
    except MemoryError:
        raise NotRead("too large") from None
    except NotRead:
        raise
    except Exception:  # A damaged file makes the libraries raise almost anything.
        raise NotRead("damage") from None


def output_for(data: bytes, job: Job) -> Iterator[bytes]:
    try:
        pieces = read(data, job).encode()
    except NotRead as problem:
        yield problem.encode()
        return
    yield next(pieces)
    room = REQUEST_BYTES
    for picture in islice(pieces, job.most_pictures):
        if (room := room - len(picture)) < 0:
            return
        yield picture


def main() -> None:
    job = Job(**json.loads(sys.argv[1]))
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_CPU: job.seconds,  # It ends this even if the agent has died.
        resource.RLIMIT_AS: job.memory_bytes,
    }
    for kind, most in limits.items():
        with suppress(ValueError, OSError):  # macOS has no limit on memory.
            resource.setrlimit(kind, (most, most))
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # A library may print.
    for piece in output_for(sys.stdin.buffer.read(), job):
        output.write(piece)
        output.flush()


if __name__ == "__main__":
    main()
