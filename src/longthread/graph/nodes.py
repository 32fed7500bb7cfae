"""The classes that users build graphs with: nodes, and the groups that the operators make."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, Literal, ParamSpec, Self, TypeVar, overload

from longthread.errors import ConfigError
from longthread.graph.events import BaseCallback, StdoutCallback
from longthread.graph.mermaid import flowchart
from longthread.graph.parts import BaseNode, Group, Part
from longthread.graph.runner import Runner
from longthread.validation import PositiveInt, checked

P = ParamSpec("P")
R = TypeVar("R")

_MAX_DEPTH = 64  # Graphs are walked recursively, and must stay within Python's recursion limit.


class Chainable(Part):
    """What the operators join: a node, or a group of nodes."""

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
        """Wrap this as a single operand, so that `&` and `/` do not merge its parts with others."""
        return Graph(self, name=name)

    def to_mermaid(self) -> str:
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
        observers = [*(callbacks or ()), *([StdoutCallback()] if verbose else [])]
        if use_ray:
            from longthread.graph.ray.deployments import application  # Ray is optional.

            return application(self, observers, single_deployment, runner_ray_options or {})
        if single_deployment or runner_ray_options:
            raise ConfigError("single_deployment and runner_ray_options need use_ray=True")
        return Runner(self, observers)


Operand = Chainable | Callable[[Any], Any]


class Node(BaseNode, Chainable):
    """One unit of work. Define `run`; it and the two hooks may each be blocking or async.

    Attributes:
        kind: The kind of its tracing spans.
        ray_options: Arguments for `serve.deployment`.
        metadata: Attached to its tracing spans.
    """


class FunctionNode(Node, Generic[P, R]):
    """A function as a node. Calling it calls the function."""

    _wraps_function = True

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.name = getattr(function, "__name__", type(function).__name__)
        vars(self)["run"] = self._function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return self.name


class ChainableGroup(Group, Chainable):
    """A group with the operators. `label` is the name that the user gave it, if any."""

    parts: tuple[Chainable, ...]
    depth: int
    label: str | None

    def __init__(self, *parts: Operand, name: str | None = None, **settings: Any) -> None:
        if not parts:
            raise ConfigError(f"{type(self).__name__} needs at least one node")
        made = tuple(map(as_part, parts))
        depth = 1 + max(part.depth if isinstance(part, ChainableGroup) else 0 for part in made)
        if depth > _MAX_DEPTH:
            raise ConfigError(f"a graph can be nested at most {_MAX_DEPTH} deep")
        vars(self).update(settings, parts=made, depth=depth, label=name)

    @classmethod
    def join(cls, *operands: Any) -> Self:
        if not all(isinstance(operand, Chainable) or callable(operand) for operand in operands):
            return NotImplemented  # type: ignore[no-any-return]
        merged = (o.parts if isinstance(o, cls) and o.merges else [o] for o in operands)
        return cls(*(part for parts in merged for part in parts))

    @property
    def merges(self) -> bool:
        """Whether its operator may add parts to it, which would lose any name or setting."""
        return self.label is None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.label or "_".join([type(self).__name__.lower(), *(p.name for p in self.parts)])

    def invoke(self, inputs: Any) -> Any:
        """Compile and run once."""
        return self.compile().invoke(inputs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(_shown, self.parts))})"


class Graph(ChainableGroup):
    """`a | b`: each part gets the output of the one before."""

    mode = "sequence"

    def __init__(self, *parts: Operand, name: str | None = None) -> None:
        super().__init__(*parts, name=name)

    def __repr__(self) -> str:
        return " -> ".join(map(_shown, self.parts))


class Parallel(ChainableGroup):
    """`a & b`: all parts get the input at once, and their outputs make a list in their order."""

    mode = "parallel"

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


class ConditionalBranch(ChainableGroup):
    """`a / b`: the input goes to the part that the router names, or else that the input names."""

    mode = "branch"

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


class Recursive(ChainableGroup):
    """Runs the parts in order, for `max_iter` rounds or until one returns `end_loop`."""

    mode = "loop"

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


def _shown(part: Part) -> str:
    return repr(part) if isinstance(part, ChainableGroup) and part.label is None else part.name
