"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

_PEERS = ("agno", "langchain", "pydantic-ai-slim", "openai-agents")
_PACKAGES = ("longthread", *_PEERS, "openai", "httpx2", "msgspec")


def machine() -> str:
    installed = (found for name in _PACKAGES for found in metadata.distributions(name=name))
    versions = ", ".join(dict.fromkeys(f"{found.name} {found.version}" for found in installed))
    return (
        f"{_cpu_model()}, {os.cpu_count()} cores, {platform.system()}. "
        f"Python {platform.python_version()}, {versions}."
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (header, rule, *rows))


def verdict(target: float, *, met: bool) -> str:
    return f"{target:g}x, {'met' if met else '**missed**'}"


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:#.3g}"


def _cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return found[1] if found else platform.processor() or platform.machine()
