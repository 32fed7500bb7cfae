"""The command line. Each command imports what it needs when it runs, to keep `--help` quick."""

from typing import Annotated

import typer

from longthread.cli import compress, inspect, memory, serve, sessions
from longthread.cli.options import ConfigFile, Folder, User, configure

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(sessions.app, name="sessions")
app.add_typer(memory.app, name="memory")
app.command()(compress.compress)
app.command()(inspect.inspect)
app.command()(serve.serve)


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


@app.command()
def chat(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="The stored chat to resume or begin, or its id."),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option("--prompt", "-p", metavar="TEXT", help="Answer this and exit."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model",
            "-m",
            metavar="PROVIDER/MODEL",
            help="By default LONGTHREAD_CHAT_MODEL, else a provider with a key, else a local one.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=1, metavar="TOKENS", help="The most that one request may hold."),
    ] = None,
    base_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="An OpenAI-compatible server. Its key is LONGTHREAD_API_KEY."
        ),
    ] = None,
    system: Annotated[str | None, typer.Option(metavar="TEXT", help="The system prompt.")] = None,
    reasoning: Annotated[
        str | None,
        typer.Option(metavar="EFFORT", help="on, off, or an effort such as low or high."),
    ] = None,
    mcp: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Start the MCP servers in this JSON file, for tools."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run tools without asking.")] = False,
    project: Annotated[
        str | None,
        typer.Option("--project", metavar="NAME", help="The project to store it in [chat]."),
    ] = None,
    incognito: Annotated[bool, typer.Option("--incognito", help="Store nothing.")] = False,
    no_memory: Annotated[
        bool, typer.Option("--no-memory", help="Neither recall nor remember other chats.")
    ] = False,
    user: User = None,
    folder: Folder = None,
    config_file: ConfigFile = None,
) -> None:
    """Talk with a model.

    Piped input is answered once, like --prompt; given both, it follows the prompt. Such an answer
    is stored only with a NAME, and uses memory only with a NAME or --user.
    """
    from contextlib import ExitStack

    from longthread.cli.conversation import Conversation
    from longthread.cli.defaults import configured_prompt, open_agent, open_thread, open_tools
    from longthread.cli.keyboard import one_shot_prompt
    from longthread.cli.screen import open_screen
    from longthread.errors import LongthreadError

    if incognito and (name or project):
        raise typer.BadParameter("--incognito stores nothing, so it takes no NAME or --project")
    screen = open_screen()
    try:
        settings = configure(config_file, folder, user)
        prompt, project = one_shot_prompt(prompt), project or settings.index_name
        tools = [] if mcp is None else open_tools(mcp, yes, screen.note)
        agent = open_agent(model, base_url, reasoning, screen.note, tools)
        agent.auto_tool_call = yes or not tools
        system = system or configured_prompt(agent)
        thread, session = open_thread(agent, base_url, budget, system), None
        with ExitStack() as stack:
            if name or (prompt is None and not incognito):
                from longthread.cli.stored import chat_session

                stored = chat_session(name, project, thread, screen, interactive=prompt is None)
                session = stack.enter_context(stored)
                thread = session.thread
            remembered = None
            if (session or user) and not (no_memory or incognito):
                from longthread.cli.remembered import chat_memory

                agent.memory = remembered = stack.enter_context(chat_memory(screen.note))
            conversation = Conversation(agent, thread, screen, session, remembered)
            if prompt is None:
                conversation.hold()
            else:
                conversation.answer_once(prompt)
    except LongthreadError as error:
        screen.error(error)
        raise typer.Exit(1) from None
