"""The loopback server's side of the Responses and Messages APIs."""

import functools
import json
import re
import zlib
from collections.abc import Iterator

import pydantic


@functools.cache
def adapter(api, streamed):
    from anthropic.types import message_create_params as messages
    from openai.types.responses import response_create_params as responses

    module, name = (messages, "Message") if api == "messages" else (responses, "Response")
    return pydantic.TypeAdapter(
        getattr(module, f"{name}CreateParams{'' if streamed else 'Non'}Streaming")
    )


def unrolled(value):
    """The SDKs' lists are iterables, which pydantic checks only as they are read."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    return list(map(unrolled, value)) if isinstance(value, list | Iterator) else value


def type_fault(api, request):
    try:
        checked = unrolled(adapter(api, request.get("stream", False)).validate_python(request))
    except pydantic.ValidationError as error:
        return str(error)[:2_000]
    return None if checked == request else "the SDK does not know all of these fields"


def call(id, name, arguments):
    return {"id": id, "function": {"name": name, "arguments": arguments}}


def seal(request, messages):
    """A signature that holds for one prefix only. Cache marks are no part of a prefix."""
    if "-4-" in request["model"]:  # older models do not bind their thinking
        return "SEAL"
    text = json.dumps([request.get("system"), request.get("tools"), messages])
    return f"SEAL{zlib.crc32(re.sub(r', .cache_control.: {.*?}', '', text).encode())}"


def read_messages(request):
    """The request as Chat Completions messages, for the shared checks. Raises ValueError."""
    chat = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    for place, message in enumerate(request["messages"]):
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        of = {
            kind: [b for b in blocks if b["type"] == kind]
            for kind in ("thinking", "tool_use", "tool_result")
        }
        if any(
            b["signature"].partition("HIDDEN")[0] != seal(request, request["messages"][:place])
            for b in of["thinking"]
        ):
            raise ValueError("thinking is bound to a different conversation")
        if of["tool_result"] and chat[-1]["role"] != "assistant":
            raise ValueError("the results of one reply must share a message")
        if not all(b["id"].replace("_", "").replace("-", "").isalnum() for b in of["tool_use"]):
            raise ValueError("a call's id has other characters")
        chat += [
            {"role": "tool", "tool_call_id": b["tool_use_id"], "content": b["content"]}
            for b in of["tool_result"]
        ]
        said = [block for block in blocks if block["type"] not in of]
        calls = [call(b["id"], b["name"], json.dumps(b["input"])) for b in of["tool_use"]]
        if said or not of["tool_result"]:
            chat.append({"role": message["role"], "content": said, "tool_calls": calls})
    is_paused = any(b["type"] == "server_tool_use" for b in blocks)
    return chat[:-1] if is_paused else chat


def read_responses(request):
    chat, items = [], request["input"]
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning":
            if following.get("id", "")[3:].split(".")[0] != item["id"][3:]:
                raise ValueError("reasoning was provided without its required following item")
        elif item["type"] == "function_call_output":
            chat.append(
                {"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]}
            )
        elif item["type"] == "function_call":
            if chat[-1]["role"] != "assistant":
                chat.append({"role": "assistant"})
            chat[-1].setdefault("tool_calls", []).append(
                call(item["call_id"], item["name"], item["arguments"])
            )
        else:
            chat.append({"role": item["role"], "content": item["content"]})
    return chat


def write_messages(reply, calls, request, size):
    """The whole body, and the same as events."""
    blocks = [
        {
            "type": "thinking",
            "thinking": reply.thinking,
            "signature": f"{seal(request, request['messages'])}HIDDEN{reply.hidden}",
        }
    ] * bool(reply.thinking or reply.hidden)
    blocks += [{"type": "text", "text": reply.text}] * bool(reply.text)
    for made in calls:
        name, arguments = made["function"].values()
        blocks.append(
            {"type": "tool_use", "id": made["id"], "name": name, "input": json.loads(arguments)}
        )
    early = reply.finish and ("max_tokens" if reply.finish == "length" else "refusal")
    ending = {"stop_reason": early or ("tool_use" if calls else "end_turn")}
    usage = {"input_tokens": size, "output_tokens": 5 + reply.hidden}
    start = {
        "id": "msg",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(blocks):
        empty = {
            key: type(block[key])()
            for key in block.keys() & {"text", "thinking", "signature", "input"}
        }
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | empty}
        )
        for key in sorted(empty, reverse=True):
            piece = {"type": f"{key}_delta", key: block[key]}
            if key == "input":
                piece = {"type": "input_json_delta", "partial_json": json.dumps(block[key])}
            events.append({"type": "content_block_delta", "index": index, "delta": piece})
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]
    return start | ending | {"content": blocks}, events


def write_responses(reply, calls, request, size):
    items, events, n = [], [], len(request["input"])
    if reply.thinking or reply.hidden:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        items.append(
            {
                "type": "reasoning",
                "id": f"rs_{n}",
                "summary": summary,
                "encrypted_content": f"SEALHIDDEN{reply.hidden}",
            }
        )
        events.append({"type": "response.reasoning_summary_text.delta", "delta": reply.thinking})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        phase = "commentary" if calls else "final_answer"
        items.append(
            {
                "type": "message",
                "id": f"ms_{n}",
                "role": "assistant",
                "status": "completed",
                "phase": phase,
                "content": content,
            }
        )
        events.append({"type": "response.output_text.delta", "delta": reply.text})
    items += [
        {"type": "function_call", "id": f"fc_{n}.{c['index']}", "call_id": c["id"], **c["function"]}
        for c in calls
    ]
    body = {
        "status": "completed",
        "output": items,
        "usage": {
            "input_tokens": size,
            "output_tokens": 5 + reply.hidden,
            "output_tokens_details": {"reasoning_tokens": reply.hidden},
        },
    }
    if reply.finish == "refusal":
        refusal = {"type": "refusal", "refusal": "No."}
        items.append({"type": "message", "role": "assistant", "content": [refusal]})
    elif reply.finish:
        reason = reply.finish.replace("length", "max_output_tokens")
        body |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    events += [{"type": "response.output_item.done", "item": item} for item in items]
    return body, [*events, {"type": "response.completed", "response": body}]


APIS = {"messages": (read_messages, write_messages), "responses": (read_responses, write_responses)}
