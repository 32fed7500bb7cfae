"""Stored history, end detection, memory and an agent, for many users at once."""
