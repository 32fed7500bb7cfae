"""What an agent or parser makes of a graph's values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from longthread.encoding import as_text
from longthread.graph.nodes import Node
from longthread.messages import HumanMessage, Message
from longthread.thread import Thread


class ModelNode(Node):
    """A node that answers a thread. Each run has its own, so that runs never meet."""

    kind = "agent"

    async def prepare_input(self, inputs: object, /) -> Thread:
        if isinstance(inputs, Thread):
            return inputs.copy()
        items: Sequence[Any] = inputs if isinstance(inputs, list | tuple) and inputs else [inputs]
        if all(isinstance(item, Message) for item in items):
            return Thread(items)
        if all(isinstance(item, str) for item in items):
            return Thread([HumanMessage("\n\n".join(items))])
        return Thread([HumanMessage(as_text(inputs))])
