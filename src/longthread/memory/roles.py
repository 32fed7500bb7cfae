"""Which model does a job that is not the reply."""

from __future__ import annotations

from typing import Literal

from longthread import config
from longthread.errors import ConfigError
from longthread.models import ModelSource

Role = Literal["short_memory_model", "long_memory_model", "end_detector_model"]


def model_for(role: Role, given: ModelSource | None, replying: ModelSource | None) -> ModelSource:
    """Always one that the user has named: a key that happens to be set is no consent."""
    if model := given or config.own(role) or replying or config.own("chat_model"):
        return model
    raise ConfigError(f"this needs a model: name one, or set {config.variable('chat_model')}")
