"""Turns the options and the environment into an agent and a thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from longthread import config, runtime
from longthread.agent import Agent
from longthread.cli.console import has_terminal
from longthread.config.schema import current
from longthread.errors import ConfigError
from longthread.memory.prompts import Prompts
from longthread.messages import SystemMessage
from longthread.models import ModelSettings
from longthread.models.connections import LOOPBACK
from longthread.models.providers import PROVIDERS, keyed_model
from longthread.thread import Thread
from longthread.tools import Tool

LOCAL_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
_SWITCH = {"on": True, "off": False}


def open_agent(
    model: str | None,
    base_url: str | None,
    reasoning: str | None,
    note: Callable[[str], None],
    tools: Sequence[Tool] = (),
) -> Agent:
    role = current().role(has_tools=bool(tools))
    model, settings = model or role.model, ModelSettings(temperature=role.temperature)
    if reasoning:
        settings["reasoning"] = _SWITCH.get(reasoning, reasoning)
    if base_url is not None:
        if model is None:
            raise ConfigError("--base-url needs --model, with the name that the server knows")
        settings["base_url"] = base_url
        if key := config.own("api_key"):
            settings["api_key"] = key
    return Agent(model or keyed_model() or _local_model(note), tools=tools, **settings)


def configured_prompt(agent: Agent) -> str | None:
    """A chat has a system prompt only if the user has written one."""
    role = current().role(has_tools=bool(agent.tools)).name
    return Prompts().text(role) if getattr(current().prompt_values, role) else None


def open_tools(file: str, yes: bool, note: Callable[[str], None]) -> list[Tool]:
    from longthread.tools.mcp import MCPClient

    client = MCPClient(file, tool_name_prefix=True)
    if not yes and not has_terminal():
        raise ConfigError("with no terminal to ask on, --mcp needs --yes to run its tools")
    note(f"Starting the MCP servers in {file}.")
    if not (tools := runtime.run(client.load_tools())):
        raise ConfigError(f"no server that is switched on in {file} has any tools")
    return tools


def open_thread(
    agent: Agent, base_url: str | None, budget: int | None, system: str | None
) -> Thread:
    # A local model is slow to write a digest's note, and a small one writes it badly.
    return Thread(
        [SystemMessage(system)] if system else [],
        compression_max_tokens=budget,
        compression_prompt=not _is_local(agent.model.provider, base_url),
    )


def _local_model(note: Callable[[str], None]) -> str:
    variables = [f"{name.upper()}_API_{part}" for name in PROVIDERS for part in ("KEY", "BASE")]
    if unused := next(filter(_setting, ["BASE_URL", "API_KEY", *variables]), None):
        note(f"{unused} is set, but names no model: pass --model to use it. Using {LOCAL_MODEL}.")
    else:
        note(f"No provider's key is set (such as OPENAI_API_KEY). Using {LOCAL_MODEL}.")
    return LOCAL_MODEL


def _is_local(provider: str, base_url: str | None) -> bool:
    if provider:
        return provider == "local" or (provider in PROVIDERS and PROVIDERS[provider].self_hosted)
    return urlsplit(base_url or _setting("BASE_URL") or "").hostname in LOOPBACK


def _setting(name: str) -> str | None:
    return config.settings(name)[0]
