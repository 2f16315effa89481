"""The terminal itself: rows scroll away above a live area, which ends in the prompt."""

import io
import os
import string
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, TextIO

from prompt_toolkit.application import Application
from prompt_toolkit.application.current import set_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar
from rich.console import Console
from rich.text import Text

from lastword.local.data_folders import data_folder
from .view import PROMPT

_FRAME_SECONDS = 0.1


class Listener(Protocol):
    def live_rows(self, width: int) -> list[Text]: ...

    def on_enter(self, text: str) -> None: ...

    def on_key(self, key: str) -> None:
        """Hears of a letter or a digit that is typed on an empty line."""

    def on_interrupt(self) -> bool:
        """Returns whether there was anything to stop."""


class _Output(Vt100_Output):
    """Can hold its writes back, so that erasing, printing and redrawing do not flicker."""

    held = False

    def flush(self) -> None:
        if not self.held:
            super().flush()


class TerminalScreen:
    def __init__(self, out: TextIO, listener: Listener) -> None:
        self._out, self._listener = out, listener
        self._console = Console(file=io.StringIO(), force_terminal=True, color_system="standard")
        # Asking for the cursor's position would only let the layout grow to the screen's foot.
        self._output = _Output(out, self._size, os.environ.get("TERM"), enable_cpr=False)
        self._input = Buffer(history=_history(), multiline=True, accept_handler=self._accept)
        live = Window(FormattedTextControl(self._live), dont_extend_height=True)
        search = SearchToolbar()
        prompt = Window(
            BufferControl(self._input, search_buffer_control=search.control, preview_search=True),
            get_line_prefix=_line_prefix,
            wrap_lines=True,
            dont_extend_height=True,
        )
        self._app: Application[None] = Application(
            Layout(HSplit([live, prompt, search]), prompt),
            key_bindings=ConditionalKeyBindings(self._keys(), has_focus(self._input)),
            output=self._output,
            color_depth=ColorDepth.from_env(),
            refresh_interval=_FRAME_SECONDS,
            erase_when_done=True,
        )

    @property
    def width(self) -> int:
        """Terminals disagree on what a character in the last column does, so it stays empty."""
        return max(self._size().columns - 1, 10)

    async def run(self, on_start: Callable[[], None]) -> None:
        """Returns when the user leaves."""
        with suppress(EOFError):
            await self._app.run_async(on_start, set_exception_handler=False, handle_sigint=False)

    def print(self, rows: Sequence[Text]) -> None:
        """The rows have reached the terminal when it returns. It raises if they could not."""
        app, output = self._app, self._output
        output.held = True
        try:
            if rows:
                app.renderer.erase()
                output.write_raw(self._ansi(rows) + "\n")
            if app.is_running:
                app.render_counter += 1  # or the live area would come from its cache
                with set_app(app):
                    app.renderer.render(app, app.layout)
        finally:
            output.held = False
        output.flush()

    def take_line(self, text: str) -> bool:
        """Empties the line that is being typed if it is this text, and tells whether it was."""
        if is_it := self._input.text == text:
            self._input.reset()
        return is_it

    def _size(self) -> Size:
        columns, lines = os.get_terminal_size(self._out.fileno())
        return Size(lines or 24, columns or 80)

    def _ansi(self, rows: Sequence[Text]) -> str:
        with self._console.capture() as capture:
            self._console.print(Text("\n").join(rows), end="", soft_wrap=True)
        return capture.get()

    def _live(self) -> ANSI:
        # Whatever scrolled off the top could not be erased again.
        room = max(self._size().rows - 2, 1)
        return ANSI(self._ansi(self._listener.live_rows(self.width)[-room:]))

    def _accept(self, buffer: Buffer) -> bool:
        if buffer.text.strip():
            self._listener.on_enter(buffer.text)
        return False

    def _keys(self) -> KeyBindings:
        keys, buffer = KeyBindings(), self._input
        keys.add("enter")(lambda _: buffer.validate_and_handle())
        keys.add("escape", "enter")(lambda _: buffer.insert_text("\n"))
        keys.add("c-z")(lambda event: event.app.suspend_to_background())

        def offer(event: KeyPressEvent) -> None:
            buffer.insert_text(event.data)
            self._listener.on_key(event.data)

        for key in string.ascii_letters + string.digits:
            keys.add(key, filter=Condition(lambda: not buffer.text))(offer)

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            if self._listener.on_interrupt():
                return
            if not buffer.text:
                self.print([Text("  Ctrl-D leaves.", "dim")])
            buffer.reset()

        @keys.add("c-d")
        def leave(event: KeyPressEvent) -> None:
            if buffer.text:
                buffer.delete()
            else:
                event.app.exit()

        return keys


def _line_prefix(line: int, wraps: int) -> StyleAndTextTuples:
    return [("", " " * len(PROMPT)) if line or wraps else ("bold ansicyan", PROMPT)]


def _history() -> History:
    path = data_folder() / "history"
    try:
        path.touch(mode=0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
