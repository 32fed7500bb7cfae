"""What particular providers and models refuse, written apart from the library's own table."""

import base64
import io
import json
import re

from PIL import Image

EFFORTS = {
    "gpt-4.1": [],
    "gpt-5": ["minimal", "low", "medium", "high"],
    "gpt-6.1-terra": ["none", "low", "medium", "high", "xhigh", "max"],
    "gpt-6.2-sol": ["low", "medium", "high", "xhigh", "max"],
    "o3": ["low", "medium", "high"],
    "openai/gpt-oss-120b": ["low", "medium", "high"],
    "grok-4.7": ["low", "medium", "high", "xhigh"],
    "gemini-3.8-flash": ["low", "medium", "high"],
    "mistral-medium-latest": ["none", "high"],
    "claude-sonnet-5-6": ["low", "medium", "high", "xhigh", "max"],
}
MOST_IMAGES = {"claude": 100, "mistral": 8, "openai/gpt-oss": 0}
GEMINI_KEYWORDS = {
    "type", "description", "nullable", "enum", "default", "properties", "required", "items",
    "anyOf", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "pattern",
}  # fmt: skip


def dicts_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from dicts_in(item)


def hidden_tokens(request):
    """Thinking that came back in encrypted form. The test server writes its size into it."""
    return sum(map(int, re.findall(r"HIDDEN(\d+)", json.dumps(request))))


def images_in(request):
    """The size in pixels of each image."""
    for part in dicts_in(request.get("messages") or request.get("input")):
        if part.get("type") in ("image", "image_url", "input_image"):
            source = part.get("source") or part["image_url"]
            url = source if isinstance(source, str) else source.get("data") or source["url"]
            if not url.startswith("http"):
                yield Image.open(io.BytesIO(base64.b64decode(url.rpartition(",")[2]))).size


def faults(request, api):
    model = request.get("model", "")
    settings = request.get("reasoning") or request.get("output_config") or {}
    effort = request.get("reasoning_effort") or settings.get("effort")
    if effort and effort not in EFFORTS.get(model, [effort]):
        yield f"{model} does not take the effort {effort}"
    if api == "chat" and model.startswith("gpt-6") and request.get("tools") and effort != "none":
        yield "Function tools with reasoning_effort are not supported. Use /v1/responses."
    for tool in request.get("tools") or ():
        schema = tool.get("function", tool).get("parameters") or tool.get("input_schema")
        yield from schema_faults(schema, model) if schema else ()
    for start, most in MOST_IMAGES.items():
        if model.startswith(start) and len(list(images_in(request))) > most:
            yield f"{model} takes at most {most} images"
    if "claude" in model:
        yield from claude_faults(request, model)
    if api == "messages":
        yield from system_faults([message["role"] for message in request["messages"]])
    callers = [m for m in request.get("messages", ()) if m.get("tool_calls")]
    if model.startswith("gemini") and not all(
        "extra_content" in m["tool_calls"][0] for m in callers
    ):
        yield "Function call is missing a thought_signature"
    if model == "deepseek-flash" and not all("reasoning_content" in m for m in callers):
        yield "The reasoning_content in the thinking mode must be passed back"


def schema_faults(schema, model):
    if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "not", "$ref"}:
        yield "a schema must be an object, with no anyOf, oneOf or allOf at the top level"
    if any(s.get("type") == "array" and "items" not in s for s in dicts_in(schema)):
        yield "array schema missing items"
    if model.startswith("gemini"):
        yield from gemini_faults(schema)


def gemini_faults(schema):
    yield from (f'Unknown name "{key}"' for key in schema.keys() - GEMINI_KEYWORDS)
    if not isinstance(schema.get("type", ""), str) or schema.get("type") == "null":
        yield "Proto field is not repeating, cannot start list"
    if not all(isinstance(value, str) for value in schema.get("enum", ())):
        yield "enum: only allowed for STRING type"
    inner = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for sub in [*inner, *filter(None, [schema.get("items")])]:
        yield from gemini_faults(sub)


def claude_faults(request, model):
    sizes = list(images_in(request))
    if any(max(size) > (2_000 if len(sizes) > 20 else 8_000) for size in sizes):
        yield "At least one of the image dimensions exceed max allowed size"
    if model.endswith("5-6"):
        if request.get("thinking", {}).get("type", "adaptive") != "adaptive":
            yield "this type of thinking is not supported for this model"
        if request.get("tool_choice") == {"type": "any"}:
            yield "forced tool use is not supported for this model"
    if request.get("max_tokens", 0) > (64_000 if "4-5" in model else 128_000):
        yield "max_tokens is over the maximum allowed"
    ordered = [request.get(key) for key in ("tools", "system", "messages")]
    marks = [d["cache_control"] for d in [*dicts_in(ordered), request] if "cache_control" in d]
    lifetimes = [mark.get("ttl", "5m") for mark in marks]
    if len(marks) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if lifetimes != sorted(lifetimes):
        yield "a ttl='1h' cache_control block must not come after a ttl='5m' one"


def system_faults(roles):
    others = [role for role in roles if role != "system"]
    for index, role in enumerate(roles):
        place = sum(earlier != "system" for earlier in roles[:index])
        if role == "system" and (others[place - 1 : place], others[place : place + 1]) not in (
            (["user"], ["assistant"]),
            (["user"], []),
        ):
            yield "role 'system' must precede an 'assistant' message or end the array"
