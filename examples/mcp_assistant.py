"""An async assistant with the tools of MCP servers. It needs the `mcp` extra.

    LONGTHREAD_CHAT_MODEL=openai/gpt-4.1 python examples/mcp_assistant.py [mcp.json]

Without a file it uses todo_server.py. Tools run without asking: for approval, see coding_agent.py.
"""

import asyncio
import sys
from pathlib import Path

from longthread import Agent, HumanMessage, MCPClient, Thread, init_config, printable

MODEL = init_config().chat_model or sys.exit("Set LONGTHREAD_CHAT_MODEL, such as openai/gpt-4.1.")
TODO = {"command": sys.executable, "args": [str(Path(__file__).with_name("todo_server.py"))]}


async def answer(agent: Agent, thread: Thread) -> None:
    async for event in agent.astream_events(thread):
        if event.kind == "assistant":
            print(printable(event.text), end="", flush=True)
        elif event.kind == "tool_call":
            print(printable(f"→ {event.call.name} {event.call.args}"))
    print()


with MCPClient(sys.argv[1] if sys.argv[1:] else {"todo": TODO}, tool_name_prefix=True) as mcp:
    agent = Agent(MODEL, tools=[mcp], system_prompt="Use your tools, and answer briefly.")
    thread = Thread()
    print("Tools:", ", ".join(tool.name for tool in asyncio.run(mcp.load_tools())))
    print("Ask away. Ctrl-D ends the chat.")
    for line in filter(None, map(str.strip, sys.stdin)):
        asyncio.run(answer(agent, HumanMessage(line) | thread))
