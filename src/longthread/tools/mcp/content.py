"""A server's tools and content, in Longthread's terms."""

from __future__ import annotations

import hashlib
import re
from typing import TYPE_CHECKING

from longthread.errors import MCPError
from longthread.messages import AIMessage, HumanMessage, Json, Message, ToolMessage, to_json
from longthread.text import well_formed_data
from longthread.tools.base import Tool, ToolError
from longthread.tools.mcp.connection import Connection

if TYPE_CHECKING:
    from mcp import types

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # what providers take


def as_tool(connection: Connection, remote: types.Tool, prefix: str) -> Tool:
    async def run(arguments: Json) -> Message:
        arguments = well_formed_data(arguments)
        try:
            result = await connection.ask(
                lambda client: client.call_tool(remote.name, arguments), timed=False
            )
        except MCPError as error:
            raise ToolError(str(error)) from None
        parts = [_part(block) for block in result.content]
        # Servers are meant to repeat structured content as text, and it should be paid for once.
        if result.structured_content is not None and all(b.type != "text" for b in result.content):
            parts.append(_text(to_json(result.structured_content).decode()))
        message = _message(ToolMessage, parts)
        if result.is_error:
            raise ToolError(connection.server.redact(message.content) or "the tool gave no reason")
        return message

    schema = {"type": "object", "properties": {}, **remote.input_schema}
    return Tool(_legal(prefix + remote.name), remote.description or "", schema, run)


def as_message(message: types.PromptMessage) -> Message:
    return _message(HumanMessage if message.role == "user" else AIMessage, [_part(message.content)])


def _legal(name: str) -> str:
    """A name that providers take. A changed one ends in a hash, to stay distinct and stable."""
    legal = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if legal == name and 0 < len(name) <= 64:
        return name
    return f"{legal[:55]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _message(kind: type[Message], parts: list[Json]) -> Message:
    texts = [part["text"] for part in parts if part["type"] == "text"]
    return kind("\n".join(texts), parts=() if len(texts) == len(parts) else tuple(parts))


def _part(block: types.ContentBlock) -> Json:
    from mcp.types import TextResourceContents

    if block.type == "text":
        return _text(block.text)
    if block.type == "resource_link":
        return _text(f"[{block.name}]({block.uri}) {block.description or ''}".rstrip())
    if block.type != "resource":
        return _binary(block.mime_type, block.data)
    if isinstance(block.resource, TextResourceContents):
        return _text(block.resource.text)
    return _binary(block.resource.mime_type, block.resource.blob)


def _binary(mime_type: str | None, base64: str) -> Json:
    if mime_type in _IMAGE_TYPES:
        return {"type": "image_url", "image_url": {"url": f"data:{mime_type};base64,{base64}"}}
    size = len(base64.rstrip("=")) * 3 // 4
    return _text(f"[{size:,} bytes of {mime_type or 'binary data'}, which cannot be shown]")


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
