"""Where a chat is shown: on a terminal as Markdown, or down a pipe as plain text."""

from __future__ import annotations

import asyncio
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from longthread.cli.chat.markdown import MarkdownStream
from longthread.cli.console import replace_unencodable
from longthread.errors import ContextWarning
from longthread.messages import StreamEvent, ToolCallEvent, ToolResultEvent
from longthread.text import one_line, printable
from longthread.thread import Thread

_FRAME_SECONDS = 1 / 15  # Redrawing at this rate looks smooth, and costs less than at each token.
_TOOL_LINE_CHARS = 160  # A tool's call or result should take up two terminal lines at most.
_GAUGE_CELLS = 10  # Each cell is a tenth of the budget.


def open_screen() -> Screen:
    replace_unencodable()
    console = Console()
    if sys.stdout.isatty() and console.is_interactive:
        return TerminalScreen(console)
    return PlainScreen()


class Screen(ABC):
    def __init__(self) -> None:
        self._stderr = Console(stderr=True)

    @abstractmethod
    def reply(self) -> AbstractContextManager[None]:
        """Surrounds the display of one reply. Enter it inside the event loop."""

    def show(self, event: StreamEvent) -> None:
        if isinstance(event, ToolCallEvent):
            self.note(one_line(f"→ {event.call.name} {event.call.arguments}", _TOOL_LINE_CHARS))
        elif isinstance(event, ToolResultEvent):
            self.note(
                one_line(f"{'✗' if event.result.is_error else '←'} {event.text}", _TOOL_LINE_CHARS)
            )
        else:
            self._write(event.text, thinking=event.kind == "thinking")

    def note(self, text: str) -> None:
        self._print_styled(text, "dim")

    def quote(self, text: str) -> None:
        """Show text whole, with invisible characters escaped."""
        self._end_text()
        shown = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
        self._print_status(Text("".join(shown)))

    def warn(self, text: str) -> None:
        self._print_styled(f"Warning: {text}", "yellow")

    def error(self, error: Exception) -> None:
        self._print_styled(f"Error: {error}", "red")

    def _print_styled(self, text: str, style: str) -> None:
        self._end_text()
        self._print_status(Text(" ".join(printable(text).split()), style))

    def _print_status(self, line: Text) -> None:
        self._stderr.print(line, soft_wrap=True)

    @abstractmethod
    def _write(self, text: str, *, thinking: bool) -> None:
        """Show the next piece of the answer, or of the thinking."""

    @abstractmethod
    def _end_text(self) -> None:
        """Finish the text that is being written, if there is any."""


class PlainScreen(Screen):
    """The answer on stdout, and all else on stderr."""

    def __init__(self) -> None:
        super().__init__()
        self._mid_line: TextIO | None = None

    @contextmanager
    def reply(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._end_text()

    def _write(self, text: str, *, thinking: bool) -> None:
        file = sys.stderr if thinking else sys.stdout
        if self._mid_line is sys.stderr and not thinking:
            self._end_text()
        if text := printable(text):
            print(text, end="", file=file, flush=True)
            self._mid_line = None if text.endswith("\n") else file

    def _end_text(self) -> None:
        file, self._mid_line = self._mid_line, None
        if file:
            print(file=file, flush=True)


class TerminalScreen(Screen):
    """Finished blocks scroll away; under them a preview and a spinner are redrawn each frame."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._spinner = Spinner("dots", style="dim")
        self._text = MarkdownStream(console)
        self._thinking = False

    @contextmanager
    def reply(self) -> Iterator[None]:
        self._console.line()
        with self._live:
            self._draw_frames()
            try:
                yield
            finally:
                self._next_frame.cancel()
                self._end_text()

    def _write(self, text: str, *, thinking: bool) -> None:
        if thinking != self._thinking:
            self._end_text()
            self._thinking = thinking
            self._text = MarkdownStream(self._console, "dim italic" if thinking else "none")
        self._text.add(text)

    def _end_text(self) -> None:
        self._draw(self._text.take_rest())

    def _print_status(self, line: Text) -> None:
        if self._live.is_started:  # Only its own console can print above the preview.
            self._console.print(line)
        else:
            super()._print_status(line)

    def _draw_frames(self) -> None:
        self._draw(self._text.take_finished())
        self._next_frame = asyncio.get_running_loop().call_later(_FRAME_SECONDS, self._draw_frames)

    def _draw(self, finished: list[Text]) -> None:
        if not self._live.is_started:
            return
        preview = self._text.preview(max(self._console.height - 2, 1))
        with self._console:  # A single write does not flicker.
            self._live.update(Group(*preview, self._spinner), refresh=True)
            if finished:
                self._console.print(Group(*finished))


def gauge(thread: Thread) -> str:
    """One line that says how full the context is, and what the conversation has cost."""
    with warnings.catch_warnings(action="ignore", category=ContextWarning):
        view = thread.view()
    used, budget = round(view.tokens * view.budget.scale), view.budget.tokens
    full = min(round(_GAUGE_CELLS * used / budget), _GAUGE_CELLS)
    parts = [f"{'█' * full}{'░' * (_GAUGE_CELLS - full)} {used:,} / {budget:,} tokens"]
    if (usage := thread.usage).total_tokens:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        parts.append(f"{usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out")
        parts.append(_price(thread.cost))
    return " · ".join(parts)


def _price(dollars: float | None) -> str:
    if dollars is None:
        return "price unknown"
    if dollars == 0:
        return "free"
    return f"${dollars:,.2f}" if dollars >= 1 else f"${max(dollars, 0.0001):.4f}"
