"""Choosing which lines of a text to show: for a digest, a long result, or `compress`."""
