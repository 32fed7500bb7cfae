"""Finds the adapter for another framework's object, without importing that framework.

The adapters are in `integrations/`, the top layer, so the layers below reach them by name.
"""

from __future__ import annotations

import pkgutil
import sys
from typing import Any, Literal

# For each role: a foreign class, and the function or class that makes one of ours from it.
_ADAPTERS = {
    "model": {
        "langchain_core.language_models.chat_models:BaseChatModel": "langchain.model:LangChainModel"
    },
    "tool": {"langchain_core.tools.base:BaseTool": "langchain.tool:from_langchain"},
}


def adapted(role: Literal["model", "tool"], value: Any) -> Any:
    """One of ours for a foreign object. Any other value comes back as it is."""
    for foreign, adapter in _ADAPTERS[role].items():
        module, _, name = foreign.partition(":")
        if module in sys.modules and isinstance(value, getattr(sys.modules[module], name, ())):
            return integration(adapter)(value)
    return value


def integration(name: str) -> Any:
    """What "module:name" stands for within `integrations/`."""
    return pkgutil.resolve_name(f"longthread.integrations.{name}")
