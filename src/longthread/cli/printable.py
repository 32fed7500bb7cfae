"""Keeps a model's or a server's text from driving the terminal."""

import re

from longthread.text import well_formed, without_colour

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """The text with no control characters but newline and tab."""
    return _CONTROL.sub("", without_colour(well_formed(text)))
