"""A small MCP server for mcp_assistant.py: a to-do list, kept in todo.txt."""

from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("todo")
FILE = Path("todo.txt")


@server.tool()
def tasks() -> list[str]:
    """List the open tasks."""
    return FILE.read_text("utf-8").splitlines() if FILE.exists() else []


@server.tool()
def add(task: str) -> str:
    """Add a task."""
    with FILE.open("a", encoding="utf-8") as file:
        print(*task.split(), file=file)
    return "Added."


server.run()
