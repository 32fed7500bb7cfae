"""The `@chainable` decorator, which turns functions and classes into nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from longthread.errors import ConfigError
from longthread.graph.nodes import FunctionNode, Node
from longthread.graph.parts import Group, NodeKind
from longthread.validation import check_options

P = ParamSpec("P")
R = TypeVar("R")


class NodeOptions(TypedDict, total=False):
    node_name: str | None
    kind: NodeKind | None
    ray_options: Mapping[str, Any] | None
    metadata: Mapping[str, Any] | None


class _Decorator(Protocol):
    @overload
    def __call__(self, target: type, /) -> Any: ...
    @overload
    def __call__(self, target: Callable[P, R], /) -> FunctionNode[P, R]: ...


@overload
def chainable(target: type, /, **options: Unpack[NodeOptions]) -> Any: ...
@overload
def chainable(target: Callable[P, R], /, **options: Unpack[NodeOptions]) -> FunctionNode[P, R]: ...
@overload
def chainable(target: Node, /, **options: Unpack[NodeOptions]) -> Node: ...
@overload
def chainable(**options: Unpack[NodeOptions]) -> _Decorator: ...
def chainable(target: Any = None, /, **options: Unpack[NodeOptions]) -> Any:
    """Turn a function into a node, or a class that has `run` into a subclass of `Node`.

    Given a node, such as an `Agent`, it returns another with these options.
    """
    check_options("chainable", options, NodeOptions)
    if target is None:
        return functools.partial(chainable, **options)
    given = {key.removeprefix("node_"): v for key, v in options.items() if v is not None}
    if isinstance(target, type):
        return _node_class(target, given)
    if isinstance(target, Node):
        node = FunctionNode(target.run)
        kept = ("name", "kind", "ray_options", "metadata", "prepare_input", "output_handler")
        given = {key: getattr(target, key) for key in kept} | given
    elif callable(target):
        node = FunctionNode(target)
    elif isinstance(target, Group):
        raise ConfigError("a graph is chainable already; to name it, use as_graph(name)")
    else:
        raise ConfigError(f"chainable takes a function, class or node, not {type(target).__name__}")
    vars(node).update(given)
    return node


def _node_class(cls: type, given: dict[str, object]) -> type:
    if not callable(getattr(cls, "run", None)):
        raise ConfigError(f"{cls.__name__} needs a run(self, inputs) method to be a node")
    identity = {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")}
    return type(cls.__name__, (cls,) if issubclass(cls, Node) else (cls, Node), identity | given)
