"""`python -m longthread`."""

from longthread.cli import app

app(prog_name="longthread")
