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
from longthread.graph.interpreter import PreparedNode
from longthread.graph.parts import BaseNode, Part, map_nodes
from longthread.graph.runner import Runner

with needs_extra("ray"):
    from ray import serve
    from ray.exceptions import RayTaskError
    from ray.serve.handle import DeploymentHandle
    from starlette.requests import Request
    from starlette.responses import Response

    from longthread.graph.ray import http
    from longthread.graph.ray.pickling import pack

_RUNNER = "runner"
# Nodes mostly wait for I/O, so Ray's default of five requests at a time is far too few.
_MAX_ONGOING_REQUESTS = 100
# These are passed to the replicas. The collector's headers are not, because they hold its key.
_TRACING_VARIABLES = (
    "LONGTHREAD_ENABLE_TRACING",
    "LONGTHREAD_TRACE_CONTENT",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_SERVICE_NAME",
    "PHOENIX_PROJECT_NAME",
)


def application(
    graph: Part,
    callbacks: Sequence[BaseCallback],
    single_deployment: bool,
    runner_options: Mapping[str, Any],
) -> serve.Application:
    Runner(graph, callbacks)  # Check it now, since an error in a replica's log is easily missed.
    deployments: dict[str, serve.Application] = {}
    remote_nodes: dict[int, _RemoteNode] = {}

    def deploy(node: BaseNode) -> _RemoteNode:
        if id(node) not in remote_nodes:
            name = re.sub(r"[^\w-]", "_", node.name, flags=re.ASCII)
            while name in deployments or name == _RUNNER:
                name += f"_{len(deployments)}"
            deployments[name] = _bind(
                _NodeReplica, name, node.ray_options or {}, pack(node, node.name)
            )
            remote_nodes[id(node)] = _RemoteNode(name, node.name, node.kind, node.metadata)
        return remote_nodes[id(node)]

    plan = graph if single_deployment else map_nodes(graph, deploy)
    return _bind(
        _Ingress, _RUNNER, runner_options, pack((plan, callbacks), "the graph"), deployments
    )


def _bind(cls: type, name: str, options: Mapping[str, Any], *arguments: Any) -> serve.Application:
    # With Ray's default of one CPU a replica, a graph of more nodes than cores would never start.
    actor = {"num_cpus": 0, **options.get("ray_actor_options", {})}
    defaults = {"name": name, "max_ongoing_requests": _MAX_ONGOING_REQUESTS}
    settings = {**defaults, **options, "ray_actor_options": actor}
    variables = {key: os.environ[key] for key in _TRACING_VARIABLES if key in os.environ}
    try:
        deployment = serve.deployment(**settings)(cls)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"the Ray options of {name} are wrong: {error}") from None
    bound: serve.Application = deployment.bind(variables, *arguments)
    return bound


class _NodeReplica:
    """A replica of one node."""

    def __init__(self, variables: dict[str, str], packed: bytes) -> None:
        os.environ.update(variables)
        self._node = PreparedNode(pickle.loads(packed))

    async def apply(self, value: Any, headers: dict[str, str]) -> Any:
        with tracing.resumed(headers):
            return await self._node.apply(value)

    async def stream(self, value: Any, headers: dict[str, str]) -> AsyncGenerator[Any, None]:
        """Yields (False, event) for each of the node's events, then (True, output)."""

        async def work(send: Listener) -> None:
            with listening(lambda event: send((False, event))):
                send((True, await self.apply(value, headers)))

        async with aclosing(streamed(work)) as items:
            async for item in items:
                yield item


class _RemoteNode(BaseNode):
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
    """The application's entry point: the methods of its handle, and its HTTP endpoint."""

    def __init__(
        self, variables: dict[str, str], packed: bytes, handles: dict[str, DeploymentHandle[Any]]
    ) -> None:
        def connect(node: BaseNode) -> BaseNode:
            if isinstance(node, _RemoteNode):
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
