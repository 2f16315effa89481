"""Serves the files of a page that ships in the wheel, under a strict content security policy."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.resources.abc import Traversable
from pathlib import PurePath

from aiohttp import web

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
# Trusted types make the browser refuse `innerHTML` and its like, so text cannot become markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_BLANK = re.compile(rb"__([A-Z][A-Z_]*[A-Z])__")


class StaticFiles:
    """The files of one folder. They are read once, so no request can name any other file."""

    def __init__(self, folder: Traversable, frame_ancestors: Sequence[str] = ()) -> None:
        self._files = {
            file.name: (file.read_bytes(), kind)
            for file in folder.iterdir()
            if (kind := _TYPES.get(PurePath(file.name).suffix))
        }
        ancestors = " ".join(frame_ancestors) or "'none'"
        self._headers = {
            "Content-Security-Policy": f"{_POLICY}; frame-ancestors {ancestors}",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-DNS-Prefetch-Control": "off",  # Or a browser may look up the host of any link.
            "Cache-Control": "no-cache",
        }

    def response(
        self, request: web.Request, name: str, blanks: Mapping[str, str] | None = None
    ) -> web.Response:
        """An empty name stands for `index.html`. With `blanks`, each `__NAME__` in the file becomes
        their `name`, which the caller has escaped."""
        if not (found := self._files.get(name or "index.html")):
            raise web.HTTPNotFound
        data, kind = found
        if blanks:
            data = _BLANK.sub(lambda blank: blanks[blank[1].decode().lower()].encode(), data)
        tag = f'"{hashlib.sha256(data).hexdigest()[:20]}"'
        headers = self._headers | {"ETag": tag}
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304, headers=headers)
        return web.Response(body=data, content_type=kind, charset="utf-8", headers=headers)
