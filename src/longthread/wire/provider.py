"""How servers of the same API differ."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from longthread.messages import Json


@dataclass(frozen=True)
class Provider:
    """How one kind of server differs from the others. Pass your own as `provider=`.

    Attributes:
        name: Also the start of its variables, such as `<NAME>_API_KEY` and `<NAME>_BASE_URL`.
        self_hosted: It needs no key, and costs nothing.
        reasoning: How thinking is switched on.
        default_effort: The effort that `reasoning=True` stands for.
        replay_reasoning: Thinking goes back with the calls that it led to.
        call_id: What a call id must match; others are mapped to nine alphanumerics.
        call_turn_fields: Fields that each reply with calls must have, with their defaults.
        first_call_fields: The same for the first call of a reply.
        user_after_tool: A user's turn may directly follow a tool's.
        stream_usage: Usage must be asked for in a stream.
        cache_key_field: The field that routes a conversation's requests to the same cache.
        cache_key_header: The same, where it is a header.
        cache_marks: It passes `cache_control` on to the models that need it, on Chat Completions.
    """

    name: str = ""
    base_url: str = ""
    api: str = "chat"
    self_hosted: bool = False
    max_tokens_field: str = "max_tokens"
    reasoning: Literal["effort", "object", "thinking", "template"] = "effort"
    default_effort: str = "medium"
    replay_reasoning: bool = True
    call_id: str = r"[\w.:-]{1,40}"
    call_turn_fields: Json = field(default_factory=dict, hash=False)
    first_call_fields: Json = field(default_factory=dict, hash=False)
    user_after_tool: bool = True
    stream_usage: bool = True
    cache_key_field: str = ""
    cache_key_header: str = ""
    cache_marks: bool = False
