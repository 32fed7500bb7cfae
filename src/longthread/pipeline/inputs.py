"""Parses a call to a pipeline: its input, and the conversation that its `config` names."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from longthread.errors import ConfigError, MessageError
from longthread.messages import HumanMessage
from longthread.store.rows import checked_name
from longthread.text import is_blank

Input = str | HumanMessage | Mapping[str, Any]

_ACTIONS = ("clear_history", "delete_session")


@dataclass(frozen=True)
class Call:
    """A message or an action. `reply` forces or withholds the answer to a message."""

    message: HumanMessage | None = None
    reply: bool | None = None
    action: str | None = None

    @classmethod
    def of(cls, input: Input) -> Self:
        fields: Mapping[str, Any] = input if isinstance(input, Mapping) else {"input": input}
        if unknown := fields.keys() - {"input", "pass", "action"}:
            raise MessageError(f"a pipeline takes input, pass or action, not {unknown.pop()!r}")
        message, reply, action = fields.get("input"), fields.get("pass"), fields.get("action")
        if action is not None:
            if action not in _ACTIONS or message:
                raise MessageError(f"an action is {' or '.join(_ACTIONS)}, and takes no input")
            return cls(action=action)
        if not isinstance(reply, bool | None):
            raise MessageError(f"pass must be True or False, not {reply!r}")
        if isinstance(message, str):
            message = HumanMessage(message)
        if not isinstance(message, HumanMessage):
            kind = type(message).__name__
            raise MessageError(f"input must be text or a HumanMessage, not {kind}")
        if is_blank(message.content) and not message.media:
            raise MessageError("the input is empty")
        return cls(message, reply)


@dataclass(frozen=True)
class Address:
    """Names a conversation. Two users may use the same `session_id` for different ones."""

    user: str | None
    session_id: str

    @classmethod
    def of(cls, config: Mapping[str, Any] | None, user: str | None) -> Self:
        given = (config or {}).get("configurable") or {}
        if "session_id" not in given:
            raise ConfigError('name the conversation: config={"configurable": {"session_id": ...}}')
        # A user_id of None is a failed look-up, and must not open the default user's memory.
        user = _id(given, "user_id") if "user_id" in given else user
        return cls(user, _id(given, "session_id"))

    @property
    def name(self) -> str:
        parts = filter(None, [self.user, self.session_id])
        return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)


def _id(given: Mapping[str, Any], key: str) -> str:
    if given[key] is None or is_blank(text := checked_name(str(given[key]))):
        raise ConfigError(f"{key} is empty")
    return text
