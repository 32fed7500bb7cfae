"""How a node tells the graph what to do next."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct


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
