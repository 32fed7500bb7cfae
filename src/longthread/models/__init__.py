"""Models: behind an HTTP API, embedded, or scripted."""

from typing import TYPE_CHECKING, TypeAlias

from longthread.adapters import adapted
from longthread.errors import ConfigError
from longthread.models.base import Model
from longthread.models.embedded import EmbeddedModel
from longthread.models.providers import find_endpoint
from longthread.models.remote import RemoteModel
from longthread.models.settings import ModelSettings, checked

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

__all__ = ["Model", "ModelSettings", "ModelSource", "open_model"]

ModelSource: TypeAlias = "str | Model | BaseChatModel"


def open_model(model: ModelSource, settings: ModelSettings) -> Model:
    settings = checked(settings)
    model = adapted("model", model)
    if isinstance(model, Model):
        if settings:
            raise ConfigError(f"{min(settings)} is for a model string; set it on the model itself")
        return model
    if not isinstance(model, str) or not model.strip():
        raise ConfigError(
            "model must be a string such as 'openai/gpt-4.1', a Model or a BaseChatModel"
        )
    if model.startswith("local/") and "base_url" not in settings:
        return EmbeddedModel(model.removeprefix("local/"), settings)
    where = settings.get("provider"), settings.get("base_url"), settings.get("api_key")
    return RemoteModel(find_endpoint(model, *where), settings)
