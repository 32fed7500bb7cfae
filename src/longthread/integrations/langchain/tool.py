"""A LangChain tool as one of ours."""

from __future__ import annotations

from langchain_core import messages as lc
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from longthread.integrations.langchain.messages import decode
from longthread.messages import Json, Message, new_call_id
from longthread.tools.base import Tool, ToolError


def from_langchain(source: BaseTool) -> Tool:
    async def run(arguments: Json) -> Message:
        # Only a whole call gets a whole result, with its status and without its artifact.
        result = await source.ainvoke(
            lc.ToolCall(type="tool_call", name=source.name, args=arguments, id=new_call_id())
        )
        if not isinstance(result, lc.ToolMessage):
            raise ToolError(
                f"it returned a {type(result).__name__}, which only LangGraph can follow"
            )
        if result.status == "error":
            raise ToolError(result.text)
        return decode(result)

    spec = convert_to_openai_tool(source)["function"]
    parameters = spec.get("parameters") or {"type": "object", "properties": {}}
    return Tool(source.name, spec.get("description", ""), parameters, run, function=source.invoke)
