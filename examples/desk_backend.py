"""A backend that hears from lastword when a chat needs a person, or an answer did not arrive.

    HOOK_SECRET=whsec_... python examples/desk_backend.py 8000

It prints a line where yours would open a ticket. See docs/support-desk.md.
"""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from lastword_client import BadSignature, hooks, verify_event

MOST_BYTES = 10_000_000
SECRET = os.environ["HOOK_SECRET"]
seen: set[str] = set()
"""An event can come twice. A real backend keeps these ids in its database."""


def handle(event: hooks.HookEvent) -> None:
    # !r keeps what people wrote from steering the terminal.
    match event:
        case hooks.ChatPaused():
            print(f"{event.chat} needs a person: {event.reason!r}", flush=True)
        case hooks.MessageReceived(is_paused=True):
            print(f"{event.chat} wrote to staff: {event.text!r}", flush=True)
        case hooks.TurnDead():
            print(f"{event.chat} did not get its answer: {event.reason!r}", flush=True)


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(min(int(self.headers["Content-Length"] or 0), MOST_BYTES))
        try:
            event = verify_event(body, self.headers, SECRET)
        except BadSignature:
            return self.send_error(401)
        if event.id not in seen:
            handle(event)
            seen.add(event.id)
        self.send_response_only(204)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
