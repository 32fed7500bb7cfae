"""`longthread chat`."""

from contextlib import ExitStack
from typing import Annotated

import typer

from longthread.cli.console import errors_as_one_line
from longthread.cli.options import ConfigFile, Folder, User, budget_option, configure, model_option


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
        model_option(
            "By default LONGTHREAD_CHAT_MODEL, else a provider with a key, else a local one."
        ),
    ] = None,
    budget: Annotated[int | None, budget_option("The most that one request may hold.")] = None,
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
    from longthread.cli.chat.agent_setup import (
        configured_prompt,
        open_agent,
        open_thread,
        open_tools,
    )
    from longthread.cli.chat.conversation import Conversation
    from longthread.cli.chat.keyboard import one_shot_prompt
    from longthread.cli.chat.screen import open_screen

    if incognito and (name or project):
        raise typer.BadParameter("--incognito stores nothing, so it takes no NAME or --project")
    screen = open_screen()
    with errors_as_one_line():
        settings = configure(config_file, folder, user)
        prompt = one_shot_prompt(prompt)
        project = project or settings.index_name
        tools = [] if mcp is None else open_tools(mcp, yes, screen.note)
        agent = open_agent(model, base_url, reasoning, screen.note, tools)
        agent.auto_tool_call = yes or not tools
        system = system or configured_prompt(agent)
        thread = open_thread(agent, base_url, budget, system)
        with ExitStack() as stack:
            session = None
            if name or (prompt is None and not incognito):
                from longthread.cli.chat.storage import chat_session

                stored = chat_session(name, project, thread, screen, interactive=prompt is None)
                session = stack.enter_context(stored)
                thread = session.thread
            remembered = None
            if (session or user) and not (no_memory or incognito):
                from longthread.cli.chat.storage import chat_memory

                agent.memory = remembered = stack.enter_context(chat_memory(screen.note))
            conversation = Conversation(agent, thread, screen, session, remembered)
            if prompt is None:
                conversation.run_interactively()
            else:
                conversation.answer_once(prompt)
