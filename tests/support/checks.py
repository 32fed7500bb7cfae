"""What providers demand of a request, written apart from the library's own rules."""

import functools
import json
from pathlib import Path

import toktok

DATA = Path(__file__).parents[3] / "shared" / "data"


@functools.lru_cache(maxsize=4096)
def tokens(text):
    return toktok.batch_count([text], "o200k_base", threads=1)[0]


def texts(message):
    content = message.get("content") or ""
    found = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
    for call in message.get("tool_calls") or ():
        found += call["function"]["name"], call["function"]["arguments"]
    return found


def transcript(messages):
    return "\n".join(text for message in messages for text in texts(message))


def count(messages, tools=None):
    schemas = tokens(json.dumps(tools, separators=(",", ":"))) if tools else 0
    return 3 + schemas + sum(4 + sum(map(tokens, texts(message))) for message in messages)


def fault_in(messages, *, for_reply=True):
    """Why a provider would refuse these Chat Completions messages, or None."""
    waiting, used = [], set()
    for index, message in enumerate(messages):
        content, calls = message.get("content"), message.get("tool_calls") or []
        try:
            transcript([message]).encode()
        except UnicodeEncodeError:
            return f"message {index} has broken Unicode"
        parts = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
        if any(part["type"] == "text" and not part["text"].strip() for part in parts):
            return f"message {index} has blank text"
        if not parts and not calls:
            return f"message {index} is empty"
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                return f"message {index} answers no call"
        elif waiting:
            return f"message {index} follows an unanswered call"
        for call in calls:
            if not call["id"] or call["id"] in used or not call["function"]["name"]:
                return f"message {index} has a blank or repeated call"
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                return f"message {index} has arguments that are no object"
            used.add(call["id"])
            waiting.append(call["id"])
    roles = [message["role"] for message in messages if message["role"] != "system"]
    if for_reply and (roles[:1] != ["user"] or roles[-1] == "assistant"):
        return "the user must speak first, and the model not last"
    return "a call is unanswered" if waiting else None
