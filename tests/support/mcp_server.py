"""A real MCP server: `mcp_server.py stdio|pages CURSORS|http PORT|legacy PORT|sse PORT`."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import uvicorn
from mcp import types
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import AssistantMessage, Audio, Image, UserMessage
from mcp.server.stdio import stdio_server
from starlette.responses import Response

KEY = "Bearer right-key"
server = MCPServer("test", instructions="Add before you note.")


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(annotations=types.ToolAnnotations(idempotent_hint=True))
def pid() -> int:
    print("noise on stderr", file=sys.stderr)
    return os.getpid()


@server.tool()
def note(text: str, die: bool = False) -> str:
    with Path("notes").open("a") as file:
        file.write(text)
    if die:
        os._exit(1)
    return "noted"


@server.tool()
async def hang() -> None:
    await asyncio.sleep(60)


@server.tool()
def setting(name: str, fail: bool = False) -> types.CallToolResult:
    text = types.TextContent(type="text", text=os.environ.get(name, "unset"))
    return types.CallToolResult(content=[text], is_error=fail)


@server.tool(structured_output=False)
def media(size: int = 3):
    return ["Look:", Image(data=b"x" * size, format="png"), Audio(data=b"abcd", format="wav")]


@server.tool()
def structured() -> types.CallToolResult:
    return types.CallToolResult(content=[], structured_content={"a": 1})


@server.tool()
def reply(result: dict) -> types.CallToolResult:
    return types.CallToolResult.model_validate(result)


@server.tool()
def rows(ids: list[str], limit: int = 9) -> list[dict[str, str]]:
    return [{"id": id} for id in ids[:limit]]


@server.prompt()
def review(code: str):
    """Review some code."""
    return [UserMessage(f"Review {code}"), AssistantMessage("Gladly.")]


server.resource("memo://text", name="text")(lambda: "héllo")
server.resource("memo://bytes", name="bytes")(lambda: b"\0\1")


async def serve_pages(cursors):
    """Awkward names, one to a page. The last page's cursor ends, repeats, or is always new."""
    names = ["files.read", "files/read", "x" * 70 + "1", "x" * 70 + "2"]

    async def list_tools(context, params):
        page = int((params and params.cursor) or 0)
        last = {"end": None, "repeat": str(page), "endless": str(page + 1)}[cursors]
        tool = types.Tool(name=names[page % 4], input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page < 3 else last)

    async def call_tool(context, params):
        return types.CallToolResult(content=[types.TextContent(type="text", text=params.name)])

    pages = Server("pages", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await pages.run(*streams, pages.create_initialization_options())


def serve_http(mode, port):
    inner = server.sse_app() if mode == "sse" else server.streamable_http_app()

    async def app(scope, receive, send):
        headers, answer = dict(scope.get("headers", ())), inner
        if scope["type"] == "http" and headers.get(b"authorization") != KEY.encode():
            answer = Response(status_code=401)
        elif mode == "legacy" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            answer = Response(status_code=400)
        await answer(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", int(port)))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


match sys.argv[1:]:
    case ["stdio"]:
        print("A banner, which is not JSON", flush=True)
        server.run()
    case ["pages", cursors]:
        asyncio.run(serve_pages(cursors))
    case [mode, port]:
        serve_http(mode, port)
