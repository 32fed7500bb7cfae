"""Separates the `<think>` block that some open models put at the start of their text."""

from __future__ import annotations

_OPEN, _CLOSE = "<think>", "</think>"
_MOST_HELD = 1_000  # characters; a model can get stuck writing blanks


class ThinkTags:
    """Splits streamed text into answer and thinking. Tags later in the answer are just text."""

    def __init__(self, starts_in_thinking: bool) -> None:
        self.watching = True
        self._at_start = True
        self._thinking = starts_in_thinking
        self._held = ""

    def split(self, text: str) -> tuple[str, str]:
        text, self._held = self._held + text, ""
        if self._at_start:
            start = text.lstrip()
            if start != _OPEN and _OPEN.startswith(start) and len(text) < _MOST_HELD:
                self._held = text
                return "", ""
            self._at_start = False
            if start.startswith(_OPEN):
                self._thinking, text = True, start.removeprefix(_OPEN)
            elif not self._thinking:
                self.watching = False
                return text, ""
        thinking = ""
        if self._thinking:
            thinking, closed, text = text.partition(_CLOSE)
            self._thinking = not closed
            tag = thinking.rfind("<")
            if not closed and tag >= 0 and _CLOSE.startswith(thinking[tag:]):
                thinking, self._held = thinking[:tag], thinking[tag:]
        text = text.lstrip()  # the blank lines between thinking and answer
        self.watching = not text
        return text, thinking

    def flush(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        return ("", held) if self._thinking else (held, "")
