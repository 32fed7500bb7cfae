"""Converts a server's tools, results and prompts into Longthread's tools and messages."""

from __future__ import annotations

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from longthread.encoding import to_json, well_formed_data
from longthread.errors import MCPError
from longthread.messages import AIMessage, HumanMessage, Json, Message, ToolMessage
from longthread.tools.base import MAX_NAME_CHARS, Tool, ToolError
from longthread.tools.mcp.connection import Connection
from longthread.tools.mcp.servers import Server

if TYPE_CHECKING:
    from mcp import types

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # Providers accept these.
_TEXT_TYPE = re.compile(r"text/|.*[/+](?:json|xml|yaml)\b")
# Structured content once had to be an object, so SDKs and servers put other values under a key.
_WRAPPERS = ({"result"}, {"content"})
_HASH_CHARS = 8  # This is enough to keep one agent's tools distinct.


def as_tool(connection: Connection, remote: types.Tool, prefix: str) -> Tool:
    async def run(arguments: Json) -> Message:
        arguments = well_formed_data(arguments)
        try:
            result = await connection.request(
                lambda client: client.call_tool(remote.name, arguments), timed=False
            )
        except MCPError as error:
            raise ToolError(str(error)) from None
        return _as_result(result, connection.server)

    hints = remote.annotations
    return Tool(
        _valid_name(prefix + remote.name),
        remote.description or remote.title or "",
        {"type": "object", "properties": {}, **remote.input_schema},
        run,
        read_only=bool(hints and hints.read_only_hint),
        idempotent=bool(hints and hints.idempotent_hint),
        instructions=_instructions(connection, prefix),
    )


def as_message(message: types.PromptMessage) -> Message:
    return _message(HumanMessage if message.role == "user" else AIMessage, _parts(message.content))


def _instructions(connection: Connection, prefix: str) -> str:
    if not connection.instructions:
        return ""
    renamed = f", whose tools' names start with {prefix!r} here" if prefix else ""
    source = f"the MCP server {connection.server.name!r}{renamed}"
    return f"Instructions from {source}:\n{connection.instructions}"


def _as_result(result: types.CallToolResult, server: Server) -> Message:
    parts = [part for block in result.content for part in _parts(block)]
    # Servers are meant to repeat structured content as text, and it should be paid for once.
    data = result.structured_content
    structured = data is not None and not _is_repeated(data, result.content)
    if structured:
        parts.append(_text(to_json(data).decode()))
    if result.is_error:
        parts = [_text(server.redact(p["text"])) if "text" in p else p for p in parts]
        has_reason = parts and parts[0].get("text") and not (structured and len(parts) == 1)
        reason = parts.pop(0)["text"] if has_reason else "the tool failed"
        parts.insert(0, _text(f"Error: {reason}"))
    return _message(ToolMessage, parts, is_error=result.is_error, structured=structured)


def _valid_name(name: str) -> str:
    """A name that providers take. A changed one ends in a hash, to stay distinct and stable."""
    valid = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if valid == name and 0 < len(name) <= MAX_NAME_CHARS:
        return name
    suffix = "_" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:_HASH_CHARS]
    return valid[: MAX_NAME_CHARS - len(suffix)] + suffix


def _message(kind: type[Message], parts: list[Json], **fields: Any) -> Message:
    texts = [part["text"] for part in parts if part["type"] == "text"]
    return kind("\n".join(texts), parts=() if len(texts) == len(parts) else tuple(parts), **fields)


def _parts(block: types.ContentBlock) -> list[Json]:
    from mcp.types import TextResourceContents

    if block.type == "text":
        return [_text(block.text)]
    if block.type == "resource_link":
        size = None if block.size is None else f"{block.size:,} bytes"
        about = ", ".join(filter(None, [block.title, block.description, block.mime_type, size]))
        return [_text(f"[{block.name}]({block.uri}) {about}".rstrip())]
    if block.type != "resource":
        return [_binary(block.mime_type, block.data)]
    resource = block.resource
    label = _text(f"[Resource {resource.uri}]")
    if isinstance(resource, TextResourceContents):
        return [label, _text(resource.text)]
    return [label, _binary(resource.mime_type, resource.blob)]


def _binary(mime_type: str | None, encoded: str) -> Json:
    if mime_type in _IMAGE_TYPES:
        return {"type": "image_url", "image_url": {"url": f"data:{mime_type};base64,{encoded}"}}
    if _TEXT_TYPE.match(mime_type or ""):
        with suppress(ValueError):
            return _text(base64.b64decode(encoded).decode())
    size = len(encoded.rstrip("=")) * 3 // 4
    return _text(f"[{size:,} bytes of {mime_type or 'binary data'}, which cannot be shown]")


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


if TYPE_CHECKING:
    from mcp import types


def _is_repeated(data: Any, blocks: Sequence[types.ContentBlock]) -> bool:
    """Whether one block holds all the data or, for a list, each block holds one item."""
    is_wrapped = isinstance(data, dict) and set(data) in _WRAPPERS
    for value in [data, *data.values()] if is_wrapped else [data]:
        if any(_holds(block, value) for block in blocks):
            return True
        is_spread = blocks and isinstance(value, list) and len(value) == len(blocks)
        if is_spread and all(map(_holds, blocks, value)):
            return True
    return False


def _holds(block: types.ContentBlock, value: Any) -> bool:
    if _equal(value, block.model_dump(mode="json", by_alias=True, exclude_none=True)):
        return True
    text = getattr(block.resource if block.type == "resource" else block, "text", None)
    try:
        return text is not None and (text == value or _equal(json.loads(text), value))
    except (ValueError, RecursionError):
        return False


def _equal(first: Any, second: Any) -> bool:
    """Compare as JSON does, where true is not 1."""
    if first != second:
        return False
    if isinstance(first, dict):
        return all(_equal(item, second[key]) for key, item in first.items())
    if isinstance(first, list):
        return all(map(_equal, first, second))
    return isinstance(first, bool) == isinstance(second, bool)
