"""A tool loop as people write it on each official SDK. It knows nothing of Longthread."""

import json

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOL = {"name": "get_weather", "description": "Get the current weather in a city."}


def openai_turn(url, key, history, run_tool, *, stream=True):
    """Adds to `history` until the model answers, and returns the answer."""
    settings = {"model": "unlisted", "max_tokens": 60, "temperature": 0, "messages": history}
    settings["tools"] = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
    with openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0) as client:
        while True:
            if stream:
                with client.chat.completions.stream(**settings) as events:
                    choice = events.until_done().current_completion_snapshot.choices[0]
            else:
                choice = client.chat.completions.create(**settings).choices[0]
            calls = [
                (c.id, c.function.name, c.function.arguments)
                for c in choice.message.tool_calls or ()
            ]
            assert (choice.finish_reason == "tool_calls") == bool(calls)
            made = [
                {"id": id, "type": "function", "function": {"name": name, "arguments": a}}
                for id, name, a in calls
            ]
            history.append(
                {
                    "role": "assistant",
                    "content": choice.message.content or None,
                    **({"tool_calls": made} if made else {}),
                }
            )
            if not calls:
                return choice.message.content
            history += (
                {"role": "tool", "tool_call_id": id, "content": run_tool(name, json.loads(a))}
                for id, name, a in calls
            )


def anthropic_turn(url, key, history, run_tool, *, stream=True):
    settings = {"model": "unlisted", "max_tokens": 60, "system": "Be brief.", "messages": history}
    settings["tools"] = [{**TOOL, "input_schema": SCHEMA}]
    with anthropic.Anthropic(base_url=url, api_key=key, max_retries=0) as client:
        while True:
            if stream:
                with client.messages.stream(**settings) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**settings)
            calls = [block for block in reply.content if block.type == "tool_use"]
            assert (reply.stop_reason == "tool_use") == bool(calls)
            history.append(
                {
                    "role": "assistant",
                    "content": [b.model_dump(exclude_none=True) for b in reply.content],
                }
            )
            if not calls:
                return "".join(block.text for block in reply.content if block.type == "text")
            results = [
                {"type": "tool_result", "tool_use_id": c.id, "content": run_tool(c.name, c.input)}
                for c in calls
            ]
            history.append({"role": "user", "content": results})
