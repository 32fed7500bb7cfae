"""Models: behind an HTTP API, embedded, or scripted."""

from longthread.errors import ConfigError
from longthread.models.base import Model, Request, ToolSpec
from longthread.models.embedded import EmbeddedModel
from longthread.models.providers import find_endpoint
from longthread.models.remote import RemoteModel
from longthread.models.settings import ModelSettings, checked

__all__ = ["Model", "ModelSettings", "Request", "ToolSpec", "open_model"]


def open_model(model: str | Model, settings: ModelSettings) -> Model:
    settings = checked(settings)
    if isinstance(model, Model):
        if settings:
            raise ConfigError(f"{min(settings)} is for a model string; set it on the model itself")
        return model
    if not isinstance(model, str) or not model.strip():
        raise ConfigError("model must be a string such as 'openai/gpt-4.1', or a Model")
    if model.startswith("local/") and "base_url" not in settings:
        return EmbeddedModel(model.removeprefix("local/"), settings)
    where = settings.get("provider"), settings.get("base_url"), settings.get("api_key")
    return RemoteModel(find_endpoint(model, *where), settings)
