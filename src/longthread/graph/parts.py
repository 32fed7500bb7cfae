"""What a graph is made of: nodes, groups of them, and the outputs that steer a run."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, Self

from msgspec import Struct

NodeKind = Literal["tool", "llm", "retriever", "agent", "other"]


class Part:
    """A node, or a group of parts."""

    name: str


class _ClassName:
    """Gives a node the name of its class until it has one of its own."""

    def __get__(self, node: object, owner: type) -> str:
        return owner.__name__


class BaseNode(Part):
    """A `Node` without the operators."""

    name: str = _ClassName()  # type: ignore[assignment]
    kind: NodeKind = "other"
    ray_options: Mapping[str, Any] | None = None
    metadata: Mapping[str, Any] | None = None
    _wraps_function: ClassVar[bool] = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        node = super().__new__(cls)
        vars(node)["_built_from"] = args, kwargs  # A Ray replica builds its own node from these.
        return node

    def prepare_input(self, inputs: Any, /) -> Any:
        """Turn the previous node's output into what `run` takes."""
        return inputs

    def run(self, inputs: Any, /) -> Any:
        raise NotImplementedError

    def output_handler(self, outputs: Any, /) -> Any:
        """Turn what `run` returned into the output, or into `respond(…)` or `end_loop(…)`."""
        return outputs


class Group(Part):
    """Immutable parts, and the way in which they are run.

    Attributes:
        num_workers: In a parallel group, how many parts may run at once.
        router: In a branch, the part whose output names the part to run.
        max_iter: In a loop, the most rounds.
    """

    mode: ClassVar[Literal["sequence", "parallel", "branch", "loop"]]
    parts: tuple[Part, ...]
    num_workers: int | None = None
    router: Part | None = None
    max_iter: int = 1

    def map(self, change: Callable[[Part], Part]) -> Self:
        """A copy in which `change` has replaced each part, and the router."""
        changed, parts = copy.copy(self), tuple(map(change, self.parts))
        router = None if self.router is None else change(self.router)
        vars(changed).update(parts=parts, router=router)
        return changed

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a graph cannot be changed: build a new one")


def map_nodes(part: Part, change: Callable[[BaseNode], BaseNode]) -> Part:
    """A copy of a graph in which `change` has replaced each node, at any depth."""
    if isinstance(part, Group):
        return part.map(lambda inner: map_nodes(inner, change))
    assert isinstance(part, BaseNode)
    return change(part)


class NodeOutput(Struct, frozen=True):
    """A node's output, with what is to happen next."""

    content: Any
    action: Literal["passthrough", "end_loop", "respond"] = "passthrough"


def passthrough(content: Any) -> NodeOutput:
    """Go on to the next node, as a plain return value does."""
    return NodeOutput(content)


def end_loop(content: Any) -> NodeOutput:
    """Leave the innermost loop, with this as its output. Outside a loop, go on."""
    return NodeOutput(content, "end_loop")


def respond(content: Any) -> NodeOutput:
    """End the whole run, with this as its output."""
    return NodeOutput(content, "respond")


def content_of(output: Any) -> Any:
    return output.content if type(output) is NodeOutput else output
