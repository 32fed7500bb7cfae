"""The model to chat with when none is named."""

from __future__ import annotations

from longthread import config
from longthread.models.providers import PROVIDERS

DEFAULT_MODELS = {
    "openai": "gpt-6.1-terra",
    "anthropic": "claude-sonnet-5-6",
    "openrouter": "openai/gpt-6.1-terra",
    "deepseek": "deepseek-flash",
    "groq": "openai/gpt-oss-120b",
    "mistral": "mistral-medium-latest",
    "gemini": "gemini-3.8-flash",
    "xai": "grok-4.7",
}


def keyed_model() -> str | None:
    """That of the first provider whose key is set."""
    for name in PROVIDERS:
        if name in DEFAULT_MODELS and config.settings(f"{name.upper()}_API_KEY")[0]:
            return f"{name}/{DEFAULT_MODELS[name]}"
    return None
