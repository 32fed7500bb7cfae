"""A deployment for each node, and one that runs the interpreter over their handles."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from longthread import tracing
from longthread.errors import ConfigError, needs_extra
from longthread.graph.events import (
    BaseCallback,
    GraphEvent,
    Listener,
    listener,
    listening,
    streamed,
)
from longthread.graph.nodes import Chainable, Node, map_nodes
from longthread.graph.runner import Runner
from longthread.graph.steps import Step

with needs_extra("ray"):
    from ray import serve
    from ray.exceptions import RayTaskError
    from ray.serve.handle import DeploymentHandle
    from starlette.requests import Request
    from starlette.responses import Response

    from longthread.graph.ray import http
    from longthread.graph.ray.shipping import pack

_RUNNER = "runner"
# Not the collector's headers, which hold its key.
_TRACING_VARIABLES = (
    "LONGTHREAD_ENABLE_TRACING",
    "LONGTHREAD_TRACE_CONTENT",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_SERVICE_NAME",
    "PHOENIX_PROJECT_NAME",
)


def application(
    graph: Chainable,
    callbacks: Sequence[BaseCallback],
    single_deployment: bool,
    runner_options: Mapping[str, Any],
) -> serve.Application:
    Runner(graph, callbacks)  # a mistake is clearer here than in a replica's log
    hosts: dict[str, serve.Application] = {}
    stand_ins: dict[int, _StandIn] = {}

    def deploy(node: Node) -> _StandIn:
        if id(node) not in stand_ins:
            name = re.sub(r"[^\w-]", "_", node.name, flags=re.ASCII)
            while name in hosts or name == _RUNNER:
                name += f"_{len(hosts)}"
            hosts[name] = _bind(_Host, name, node.ray_options or {}, pack(node, node.name))
            stand_ins[id(node)] = _StandIn(name, node.name, node.kind, node.metadata)
        return stand_ins[id(node)]

    plan = graph if single_deployment else map_nodes(graph, deploy)
    return _bind(_Ingress, _RUNNER, runner_options, pack((plan, callbacks), "the graph"), hosts)


def _bind(cls: type, name: str, options: Mapping[str, Any], *arguments: Any) -> serve.Application:
    # Nodes mostly wait. With Ray's own defaults, a graph of more nodes than cores never starts,
    # and a replica takes five requests at a time.
    actor = {"num_cpus": 0, **options.get("ray_actor_options", {})}
    settings = {"name": name, "max_ongoing_requests": 100, **options, "ray_actor_options": actor}
    variables = {key: os.environ[key] for key in _TRACING_VARIABLES if key in os.environ}
    try:
        deployment = serve.deployment(**settings)(cls)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"the Ray options of {name} are wrong: {error}") from None
    bound: serve.Application = deployment.bind(variables, *arguments)
    return bound


class _Host:
    """A replica of one node."""

    def __init__(self, variables: dict[str, str], packed: bytes) -> None:
        os.environ.update(variables)
        self._step = Step(pickle.loads(packed))

    async def apply(self, value: Any, headers: dict[str, str]) -> Any:
        with tracing.resumed(headers):
            return await self._step.apply(value)

    async def stream(self, value: Any, headers: dict[str, str]) -> AsyncGenerator[Any, None]:
        """Yields (False, event) for each of the node's events, then (True, output)."""

        async def work(send: Listener) -> None:
            with listening(lambda event: send((False, event))):
                send((True, await self.apply(value, headers)))

        async with aclosing(streamed(work)) as items:
            async for item in items:
                yield item


class _StandIn(Node):
    """What the interpreter runs in place of a node that has a deployment."""

    def __init__(self, deployment: str, name: str, kind: Any, metadata: Any) -> None:
        self.deployment, self.name, self.kind, self.metadata = deployment, name, kind, metadata

    def connect(self, handles: Mapping[str, DeploymentHandle[Any]]) -> None:
        self._apply = handles[self.deployment].options(method_name="apply")
        self._stream = handles[self.deployment].options(method_name="stream", stream=True)

    async def run(self, inputs: Any, /) -> Any:
        relay = listener()
        response: Any = (self._stream if relay else self._apply).remote(inputs, tracing.carrier())
        try:
            if not relay:
                return await response
            async for is_output, item in response:
                if is_output:
                    return item
                relay(item)
        except RayTaskError as error:
            raise error.cause from error
        except BaseException:
            response.cancel()
            raise


class _Ingress:
    """The application's front: the methods of its handle, and its HTTP endpoint."""

    def __init__(
        self, variables: dict[str, str], packed: bytes, handles: dict[str, DeploymentHandle[Any]]
    ) -> None:
        def connect(node: Node) -> Node:
            if isinstance(node, _StandIn):
                node.connect(handles)
            return node

        os.environ.update(variables)
        graph, callbacks = pickle.loads(packed)
        self._runner = Runner(map_nodes(graph, connect), callbacks)

    async def ainvoke(self, inputs: Any, run_id: str | None = None) -> Any:
        return await self._runner.ainvoke(inputs, run_id)

    invoke = ainvoke

    async def astream(
        self, inputs: Any, run_id: str | None = None
    ) -> AsyncGenerator[GraphEvent, None]:
        async with aclosing(self._runner.astream(inputs, run_id)) as events:
            async for event in events:
                yield event

    stream = astream

    async def __call__(self, request: Request) -> Response:
        return await http.answer(self._runner, request)
