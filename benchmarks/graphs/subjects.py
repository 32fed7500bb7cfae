"""The same graphs in each library."""

import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypedDict

NODES = {"chain": 50, "parallel": 20}


class Subject(NamedTuple):
    runner: Any
    input: Any
    output: Any


def longthread(shape: str, is_async: bool) -> Subject:
    from longthread import Graph, Parallel

    count = NODES[shape]
    nodes = [_node(lambda number: number + 1, is_async) for _ in range(count)]
    if shape == "chain":
        return Subject(Graph(*nodes).compile(), 0, count)
    return Subject(Parallel(*nodes).compile(), 0, [1] * count)


class _Chain(TypedDict):
    number: int


class _Parallel(_Chain):
    outputs: Annotated[list[int], operator.add]


def langgraph(shape: str, is_async: bool) -> Subject:
    from langgraph.graph import START, StateGraph

    count = NODES[shape]
    names = [f"n{index}" for index in range(count)]
    if shape == "chain":
        graph, sources, output = StateGraph(_Chain), [START, *names[:-1]], {"number": count}
        node = _node(lambda state: {"number": state["number"] + 1}, is_async)
    else:
        graph, sources = StateGraph(_Parallel), [START] * count
        output = {"number": 0, "outputs": [1] * count}
        node = _node(lambda state: {"outputs": [state["number"] + 1]}, is_async)
    for source, name in zip(sources, names, strict=True):
        graph.add_node(name, node).add_edge(source, name)
    return Subject(graph.compile().with_config(recursion_limit=2 * count), {"number": 0}, output)


def _node(function: Callable[[Any], Any], is_async: bool) -> Callable[[Any], Any]:
    async def awaitable(value: Any) -> Any:
        return function(value)

    return awaitable if is_async else function
