"""The providers that are known by name, and how a model string finds its address and key."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from longthread import config
from longthread.errors import ConfigError
from longthread.wire.provider import Provider

_FOREIGN_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}

PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider(
            "openai",
            "https://api.openai.com/v1",
            api="responses",
            max_tokens_field="max_completion_tokens",
            cache_key_field="prompt_cache_key",
        ),
        Provider("anthropic", "https://api.anthropic.com/v1", api="messages"),
        Provider(
            "openrouter",
            "https://openrouter.ai/api/v1",
            reasoning="object",
            cache_key_field="session_id",
            cache_marks=True,
        ),
        Provider(
            "deepseek",
            "https://api.deepseek.com/v1",
            reasoning="thinking",
            call_turn_fields={"reasoning_content": ""},
        ),
        Provider(
            "groq", "https://api.groq.com/openai/v1", max_tokens_field="max_completion_tokens"
        ),
        Provider(
            "mistral",
            "https://api.mistral.ai/v1",
            call_id=r"[a-zA-Z0-9]{9}",
            default_effort="high",
            user_after_tool=False,
            stream_usage=False,
            cache_key_field="prompt_cache_key",
        ),
        Provider(
            "gemini",
            "https://generativelanguage.googleapis.com/v1beta/openai",
            first_call_fields={"extra_content": _FOREIGN_SIGNATURE},
        ),
        Provider("xai", "https://api.x.ai/v1", cache_key_header="x-grok-conv-id"),
        Provider("ollama", "http://127.0.0.1:11434/v1", self_hosted=True),
        Provider("lmstudio", "http://127.0.0.1:1234/v1", self_hosted=True),
        Provider("vllm", "http://127.0.0.1:8000/v1", self_hosted=True, reasoning="template"),
        Provider("llamacpp", "http://127.0.0.1:8080/v1", self_hosted=True, reasoning="template"),
    )
}
# The model to chat with when none is named.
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
_UNKNOWN = Provider()
_BY_ADDRESS = {p.base_url: p for p in PROVIDERS.values() if not p.self_hosted}


@dataclass(frozen=True)
class Endpoint:
    provider: Provider
    model: str
    base_url: str
    api_key: str | None = field(repr=False)

    @property
    def with_usual_path(self) -> Endpoint:
        """The endpoint with the provider's usual path, if its address is only a host."""
        address = self.base_url.strip().rstrip("/")
        if any(mark in address.partition("://")[2] for mark in "/?"):
            return self
        return replace(self, base_url=address + (urlsplit(self.provider.base_url).path or "/v1"))


def find_endpoint(
    model: str, provider: str | Provider | None, base_url: str | None, api_key: str | None
) -> Endpoint:
    """Where a model is served. An ambient key never goes to an explicit address."""
    if isinstance(provider, str):
        if provider not in (*PROVIDERS, "custom"):
            raise ConfigError(f"unknown provider {provider!r}; choose from {', '.join(PROVIDERS)}")
        provider = PROVIDERS.get(provider)
    if base_url is not None:
        return _endpoint(provider, model, base_url, api_key)
    prefix, _, name = model.partition("/")
    if provider is None and name:
        provider = PROVIDERS.get(prefix) or _configured(prefix)
    if provider is None:
        address, key = config.settings("BASE_URL", "API_KEY")
        if address is None:
            raise ConfigError(
                f"{model!r} names no provider: write it as provider/model ({', '.join(PROVIDERS)} "
                "or local), or give base_url="
            )
        return _endpoint(None, model, address, api_key or key)
    address, key = _ambient(provider.name)
    if not (api_key or key or address or provider.self_hosted):
        raise ConfigError(f"{model} needs a key: set {_variable(provider.name)}_API_KEY")
    name = name if name and prefix == provider.name else model
    return _endpoint(provider, name, address or provider.base_url, api_key or key)


def keyed_model() -> str | None:
    """The default model of the first provider whose key is set."""
    for name in PROVIDERS:
        if name in DEFAULT_MODELS and config.settings(f"{name.upper()}_API_KEY")[0]:
            return f"{name}/{DEFAULT_MODELS[name]}"
    return None


def _endpoint(provider: Provider | None, model: str, address: str, key: str | None) -> Endpoint:
    provider = provider or _BY_ADDRESS.get(address.rstrip("/"), _UNKNOWN)
    endpoint = Endpoint(provider, model, address, key)
    return endpoint.with_usual_path if provider.self_hosted else endpoint


def _configured(name: str) -> Provider | None:
    """Any name is a provider once its address is set."""
    return Provider(name) if _ambient(name)[0] else None


def _ambient(provider: str) -> tuple[str | None, str | None]:
    """The address and the key in a provider's variables. The SDKs use `_BASE_URL`."""
    names = (f"{_variable(provider)}_{end}" for end in ("API_BASE", "BASE_URL", "API_KEY"))
    api_base, base_url, key = config.settings(*names)
    return api_base or base_url, key


def _variable(provider: str) -> str:
    return provider.upper().replace("-", "_")
