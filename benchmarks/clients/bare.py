"""A loop written by hand on httpx2 and msgspec: no validation, retries or budget."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from functools import cached_property
from typing import Any

import httpx2
from msgspec import json

from benchmarks.clients import API_KEY, MODEL, SYSTEM_PROMPT, History, Tools

Json = dict[str, Any]

_HEADERS = {"authorization": f"Bearer {API_KEY}", "content-type": "application/json"}
_TYPES = {str: "string", int: "integer", bool: "boolean"}


class Client:
    def __init__(self, url: str, tools: Tools) -> None:
        self.url = httpx2.URL(f"{url}/chat/completions")
        self.tools = {tool.__name__: tool for tool in tools}
        self.schemas = list(map(_schema, tools))

    @cached_property
    def http(self) -> httpx2.Client:
        return httpx2.Client(headers=_HEADERS)

    @cached_property
    def ahttp(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(headers=_HEADERS, limits=httpx2.Limits(), timeout=60)

    def start(self, history: History = (), budget: int | None = None) -> "Conversation":
        return Conversation(self, history)


class Conversation:
    def __init__(self, client: Client, history: History) -> None:
        self._client = client
        self._messages: list[Json] = []
        self._add("system", SYSTEM_PROMPT)
        for question, reply in history:
            self._add("user", question)
            self._add("assistant", reply)

    def ask(self, text: str) -> str:
        self._add("user", text)
        while calls := self._keep(self._client.http.post(**self._request())):
            for call in calls:
                self._add("tool", self._run(call), tool_call_id=call["id"])
        return self._messages[-1]["content"]

    async def aask(self, text: str) -> str:
        self._add("user", text)
        while calls := self._keep(await self._client.ahttp.post(**self._request())):
            for call in calls:
                result = self._run(call)
                result = await result if inspect.isawaitable(result) else result
                self._add("tool", result, tool_call_id=call["id"])
        return self._messages[-1]["content"]

    def stream(self, text: str) -> Iterator[str]:
        self._add("user", text)
        pieces = []
        with self._client.http.stream("POST", **self._request(stream=True)) as response:
            for line in response.iter_lines():
                if piece := _text_of(line):
                    pieces.append(piece)
                    yield piece
        self._add("assistant", "".join(pieces))

    async def astream(self, text: str) -> AsyncIterator[str]:
        self._add("user", text)
        pieces = []
        async with self._client.ahttp.stream("POST", **self._request(stream=True)) as response:
            async for line in response.aiter_lines():
                if piece := _text_of(line):
                    pieces.append(piece)
                    yield piece
        self._add("assistant", "".join(pieces))

    def _add(self, role: str, content: str, **fields: str) -> None:
        self._messages.append({"role": role, "content": content, **fields})

    def _request(self, **options: bool) -> Json:
        body = {"model": MODEL, "messages": self._messages, "tools": self._client.schemas}
        return {"url": self._client.url, "content": json.encode(body | options)}

    def _keep(self, response: httpx2.Response) -> list[Json]:
        message = json.decode(response.content)["choices"][0]["message"]
        self._messages.append(message)
        return message.get("tool_calls", [])

    def _run(self, call: Json) -> Any:
        function = call["function"]
        return self._client.tools[function["name"]](**json.decode(function["arguments"]))


def _text_of(line: str) -> str | None:
    if line.startswith("data: {") and (choices := json.decode(line[6:])["choices"]):
        return choices[0]["delta"].get("content")
    return None


def _schema(tool: Callable[..., Any]) -> Json:
    parameters = inspect.signature(tool).parameters.values()
    properties = {p.name: {"type": _TYPES[p.annotation]} for p in parameters}
    schema = {"type": "object", "properties": properties}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}
    return {"type": "function", "function": function}
