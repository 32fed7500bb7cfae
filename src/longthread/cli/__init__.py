"""The command line. Each command imports what it needs when it runs, to keep `--help` quick."""

from typing import Annotated

import typer

from longthread.cli import compress, inspect, memory, serve, sessions
from longthread.cli.chat.command import chat

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(chat)
app.command()(compress.compress)
app.command()(inspect.inspect)
app.command()(serve.serve)
app.add_typer(sessions.app, name="sessions")
app.add_typer(memory.app, name="memory")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"longthread {version('longthread')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", "-v", callback=_show_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """LLM conversations that never overflow the window and never lose a message."""
