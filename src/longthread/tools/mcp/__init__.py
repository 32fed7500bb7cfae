"""The tools, prompts and resources of Model Context Protocol servers."""

from longthread.tools.mcp.client import MCPClient, MCPPromptInfo, MCPResourceInfo

__all__ = ["MCPClient", "MCPPromptInfo", "MCPResourceInfo"]
