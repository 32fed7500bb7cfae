"""Nodes, and the immutable shapes that the operators build of them."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, ParamSpec, Self, TypeVar, overload

from longthread.errors import ConfigError
from longthread.validation import PositiveInt, checked

if TYPE_CHECKING:
    from longthread.graph.events import BaseCallback
    from longthread.graph.runner import Runner

P = ParamSpec("P")
R = TypeVar("R")
NodeKind = Literal["tool", "llm", "retriever", "agent", "other"]

_MOST_DEPTH = 64


class Chainable:
    """What the operators join: a node, or a shape made of nodes."""

    name: str

    def __or__(self, other: Operand) -> Graph:
        return Graph.join(self, other)

    def __ror__(self, other: Callable[[Any], Any]) -> Graph:
        return Graph.join(other, self)

    def __and__(self, other: Operand) -> Parallel:
        return Parallel.join(self, other)

    def __rand__(self, other: Callable[[Any], Any]) -> Parallel:
        return Parallel.join(other, self)

    def __truediv__(self, other: Operand) -> ConditionalBranch:
        return ConditionalBranch.join(self, other)

    def __rtruediv__(self, other: Callable[[Any], Any]) -> ConditionalBranch:
        return ConditionalBranch.join(other, self)

    def as_graph(self, name: str | None = None) -> Graph:
        """This as one operand, which `&` and `/` do not merge with their others."""
        return Graph(self, name=name)

    def to_mermaid(self) -> str:
        from longthread.graph.mermaid import flowchart

        return flowchart(self)

    @overload
    def compile(
        self,
        use_ray: Literal[False] = False,
        *,
        callbacks: Iterable[BaseCallback] | None = None,
        verbose: bool = False,
    ) -> Runner: ...
    @overload
    def compile(
        self,
        use_ray: bool,
        single_deployment: bool = False,
        runner_ray_options: Mapping[str, Any] | None = None,
        callbacks: Iterable[BaseCallback] | None = None,
        verbose: bool = False,
    ) -> Any: ...
    def compile(
        self,
        use_ray: bool = False,
        single_deployment: bool = False,
        runner_ray_options: Mapping[str, Any] | None = None,
        callbacks: Iterable[BaseCallback] | None = None,
        verbose: bool = False,
    ) -> Any:
        """A `Runner`, or with `use_ray` an application for `serve.run`."""
        from longthread.graph.events import StdoutCallback
        from longthread.graph.runner import Runner

        observers = [*(callbacks or ()), *([StdoutCallback()] if verbose else [])]
        if use_ray:
            from longthread.graph.ray.deployments import application

            return application(self, observers, single_deployment, runner_ray_options or {})
        if single_deployment or runner_ray_options:
            raise ConfigError("single_deployment and runner_ray_options need use_ray=True")
        return Runner(self, observers)


Operand = Chainable | Callable[[Any], Any]


class _ClassName:
    """A node's name until it is given one."""

    def __get__(self, node: object, owner: type) -> str:
        return owner.__name__


class Node(Chainable):
    """One step. Define `run`; it and the two hooks may each be blocking or async.

    Attributes:
        kind: What its spans are shown as.
        ray_options: For `serve.deployment`.
        metadata: For its spans.
    """

    name: str = _ClassName()  # type: ignore[assignment]
    kind: NodeKind = "other"
    ray_options: Mapping[str, Any] | None = None
    metadata: Mapping[str, Any] | None = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        node = super().__new__(cls)
        vars(node)["_built_from"] = args, kwargs  # so that a replica can build its own
        return node

    def prepare_input(self, inputs: Any, /) -> Any:
        """Turn the previous node's output into what `run` takes."""
        return inputs

    def run(self, inputs: Any, /) -> Any:
        raise NotImplementedError

    def output_handler(self, outputs: Any, /) -> Any:
        """Turn what `run` returned into the output, or into `respond(…)` or `end_loop(…)`."""
        return outputs


class FunctionNode(Node, Generic[P, R]):
    """A function as a node. Calling it calls the function."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.name = getattr(function, "__name__", type(function).__name__)
        vars(self)["run"] = self._function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.name


class Shape(Chainable):
    """Parts, and a way of running them."""

    parts: tuple[Chainable, ...]
    depth: int
    label: str | None

    def __init__(self, *parts: Operand, name: str | None = None, **settings: Any) -> None:
        if not parts:
            raise ConfigError(f"{type(self).__name__} needs at least one node")
        made = tuple(map(as_part, parts))
        depth = 1 + max(part.depth if isinstance(part, Shape) else 0 for part in made)
        if depth > _MOST_DEPTH:
            raise ConfigError(f"a graph can be nested at most {_MOST_DEPTH} deep")
        vars(self).update(settings, parts=made, depth=depth, label=name)

    @classmethod
    def join(cls, *operands: Any) -> Self:
        if not all(isinstance(operand, Chainable) or callable(operand) for operand in operands):
            return NotImplemented  # type: ignore[no-any-return]
        merged = (o.parts if isinstance(o, cls) and o.merges else [o] for o in operands)
        return cls(*(part for parts in merged for part in parts))

    @property
    def merges(self) -> bool:
        """Whether its own operator extends it: it has no name or setting that would be lost."""
        return self.label is None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.label or "_".join([type(self).__name__.lower(), *(p.name for p in self.parts)])

    def invoke(self, inputs: Any) -> Any:
        """Compile and run once."""
        return self.compile().invoke(inputs)

    def map(self, change: Callable[[Chainable], Chainable]) -> Self:
        return self._but(parts=tuple(map(change, self.parts)))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a graph cannot be changed: build a new one")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_shown, self.parts))})"

    def _but(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


class Graph(Shape):
    """`a | b`: each part gets the output of the one before."""

    def __init__(self, *parts: Operand, name: str | None = None) -> None:
        super().__init__(*parts, name=name)

    def __repr__(self) -> str:
        return " -> ".join(map(_shown, self.parts))


class Parallel(Shape):
    """`a & b`: all parts get the input at once, and their outputs make a list in their order."""

    num_workers: int | None

    @checked()
    def __init__(
        self, *parts: Operand, name: str | None = None, num_workers: PositiveInt | None = None
    ) -> None:
        super().__init__(*parts, name=name, num_workers=num_workers)

    @property
    def merges(self) -> bool:
        return super().merges and self.num_workers is None

    def set_max_workers(self, count: int) -> Parallel:
        """A copy that runs at most this many of its parts at a time."""
        return Parallel(*self.parts, name=self.label, num_workers=count)


class ConditionalBranch(Shape):
    """`a / b`: the input goes to the part that the router names, or else that the input names."""

    router: Chainable | None

    def __init__(
        self, *parts: Operand, router: Operand | None = None, name: str | None = None
    ) -> None:
        super().__init__(*parts, name=name, router=None if router is None else as_part(router))
        names = [part.name for part in self.parts]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ConfigError(
                f"two branches are called {min(repeated)!r}: use chainable(node, node_name=...)"
            )

    @property
    def merges(self) -> bool:
        return super().merges and self.router is None

    def bind_router(self, router: Operand) -> ConditionalBranch:
        """A copy with a router: a function or node from the input to a part's name."""
        return ConditionalBranch(*self.parts, router=router, name=self.label)

    def map(self, change: Callable[[Chainable], Chainable]) -> Self:
        return super().map(change)._but(router=None if self.router is None else change(self.router))


class Recursive(Shape):
    """The parts in turn, for `max_iter` rounds or until one gives `end_loop`."""

    max_iter: int

    @checked()
    def __init__(self, *parts: Operand, max_iter: PositiveInt = 3, name: str | None = None) -> None:
        super().__init__(*parts, name=name, max_iter=max_iter)


loop = Recursive


def as_part(operand: object) -> Chainable:
    if isinstance(operand, type) and hasattr(operand, "run"):
        raise ConfigError(f"{operand.__name__} is a class: a graph needs an instance of it")
    if isinstance(operand, Chainable):
        return operand
    if callable(operand):
        return FunctionNode(operand)
    raise ConfigError(f"a graph is made of nodes and functions, not {type(operand).__name__}")


def map_nodes(part: Chainable, change: Callable[[Node], Node]) -> Chainable:
    """The same shapes around other nodes."""
    if isinstance(part, Shape):
        return part.map(lambda inner: map_nodes(inner, change))
    assert isinstance(part, Node)
    return change(part)


def _shown(part: Chainable) -> str:
    return repr(part) if isinstance(part, Shape) and part.label is None else part.name
