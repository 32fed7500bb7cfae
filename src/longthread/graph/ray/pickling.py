"""Pickles a graph's parts for the replicas."""

from __future__ import annotations

import io
import sys
from typing import Any

from ray import cloudpickle

from longthread.errors import ConfigError
from longthread.graph.parts import BaseNode


def pack(value: object, name: str) -> bytes:
    file = io.BytesIO()
    try:
        _Packer(file).dump(value)
    except Exception as error:  # Pickling runs the object's own code.
        raise ConfigError(
            f"{name} cannot be sent to Ray ({error}): make what cannot be pickled in the "
            "__init__ of a node class"
        ) from error
    return file.getvalue()


class _Packer(cloudpickle.CloudPickler):
    """Pickles a node as its constructor call, so that its connections and keys are not sent."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, BaseNode) and value._wraps_function:
            return vars(value)["__qualname__"] if _is_importable(value) else NotImplemented
        if isinstance(value, BaseNode) and "_built_from" in vars(value):
            return _build, (type(value), *vars(value)["_built_from"])
        return super().reducer_override(value)


def _is_importable(node: BaseNode) -> bool:
    module, name = node.__module__, vars(node).get("__qualname__", "")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is node


def _build(cls: type[BaseNode], args: tuple[Any, ...], kwargs: dict[str, Any]) -> BaseNode:
    return cls(*args, **kwargs)
