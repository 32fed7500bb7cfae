"""Reads the user's input, typed or piped."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from longthread.cli.console import has_terminal
from longthread.errors import MessageError


def one_shot_prompt(prompt: str | None) -> str | None:
    """The prompt followed by any piped input; None if the user is there to type."""
    if has_terminal():
        if prompt is None:
            return None
        piped = ""
    else:
        data = sys.stdin.buffer.read() if sys.stdin else b""
        # JSON's rule tells UTF-8, -16 and -32 apart, with or without a byte order mark.
        piped = data.decode(json.detect_encoding(data), errors="replace")
    if parts := [part for part in (prompt, piped) if part and not part.isspace()]:
        return "\n\n".join(parts)
    raise MessageError("there is nothing to answer: give --prompt some text, or pipe some in")


def typed_messages(earlier: Sequence[str]) -> Iterator[str]:
    """Each message that the user enters, until Ctrl-D or /exit. Up brings back `earlier`."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.output import create_output

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    session: PromptSession[str] = PromptSession(
        [("bold ansicyan", "> ")],
        prompt_continuation="  ",
        key_bindings=keys,
        history=InMemoryHistory(earlier),
        output=create_output(always_prefer_tty=True),
    )
    with _without_echo():
        while True:
            try:
                text = session.prompt()
            except KeyboardInterrupt:
                continue
            except EOFError:
                return
            if text.strip() == "/exit":
                return
            if text.strip():
                yield text


def read_answer(question: str) -> str:
    """One typed line. Keys pressed before the question was shown cannot answer it."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(
        [("bold ansiyellow", question)], output=create_output(always_prefer_tty=True)
    )
    clear_typeahead(session.input)
    with session.input.raw_mode():
        while session.input.read_keys() and not session.input.closed:
            pass
        session.input.flush_keys()
    try:
        return session.prompt().strip()
    except EOFError:
        raise KeyboardInterrupt from None


@contextmanager
def _without_echo() -> Iterator[None]:
    """Keys typed during a reply wait for the next prompt, instead of breaking into the reply."""
    if sys.platform == "win32":  # Windows echoes only while a program reads.
        yield
        return
    import termios

    before, quiet = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    quiet[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
