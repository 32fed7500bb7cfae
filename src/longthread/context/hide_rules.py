"""Rules that hide a tool's older results from the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Literal

from msgspec.structs import replace

from longthread.context.entries import Hidden, Restored
from longthread.context.history import History
from longthread.errors import ConfigError
from longthread.messages import Message, ToolMessage, calculator
from longthread.tokens import DEFAULT_ENCODER, EncoderType
from longthread.validation import NonNegativeInt, checked

HideMode = Literal["invoke_only", "persist"]
_Scope = Literal["global", "since_last_human", "since_last_assistant", "same_tool_call_chain"]
_OnHide = Literal["placeholder", "summarize", "drop"]
# A rule may serve any number of threads, so its cache of placeholders needs a limit.
_MAX_CACHED_PLACEHOLDERS = 1_024


@checked()
@dataclass(frozen=True)
class ToolResultHideRule:
    """Hides all but the newest results of each matching tool.

    Hiding a result changes the prefix, so the provider's cache is lost from that result on.

    Attributes:
        tool_name: A name or `fnmatch` pattern.
        server: An MCP server, whose name is the prefix of its tools' names.
        on_hide_message: The placeholder, or a function of the result and the rule. In text,
            `{id}`, `{tool_name}`, `{server}` and `{tool_call_id}` are filled in.
        scope: Which results count: all; those since the user's last message; those since the last
            reply without calls; or those of each reply on their own.
        max_hidden_results: Placeholders beyond this many are dropped with their calls.
        hide_mode: With "persist", the thread's own messages show the placeholder too, and it
            outlives the rule.
    """

    tool_name: str
    server: str | None = None
    keep_latest: NonNegativeInt = 1
    on_hide_message: str | Callable[[ToolMessage, ToolResultHideRule], str] = "[{id} left out]"
    min_tokens_to_hide: int = 0
    encoder: EncoderType = DEFAULT_ENCODER
    scope: _Scope = "global"
    on_hide_strategy: _OnHide = "placeholder"
    summarize_fn: Callable[[ToolMessage], str] | None = None
    max_hidden_results: NonNegativeInt | None = None
    hide_mode: HideMode | None = None

    def __post_init__(self) -> None:
        if (self.on_hide_strategy == "summarize") != (self.summarize_fn is not None):
            raise ConfigError("on_hide_strategy='summarize' and summarize_fn go together")

    def placeholder(self, result: ToolMessage) -> str:
        if self.summarize_fn:
            return self._once(result, self.summarize_fn)
        if callable(write := self.on_hide_message):
            return self._once(result, lambda result: write(result, self))
        text = write
        fields = {"id": result.id, "tool_name": result.name, "tool_call_id": result.tool_call_id}
        for name, value in {**fields, "server": self.server}.items():
            text = text.replace(f"{{{name}}}", value or "")
        return text

    def _once(self, result: ToolMessage, write: Callable[[ToolMessage], str]) -> str:
        """Call `write` once: it may be costly or vary, and a model must get what a preview had."""
        key = result.id, result.tool_call_id, hash(result)
        if (text := self._written.get(key)) is None:
            if len(self._written) >= _MAX_CACHED_PLACEHOLDERS:
                self._written.clear()
            text = self._written[key] = write(result)
        return text

    @cached_property
    def _written(self) -> dict[tuple[str, str, int], str]:
        return {}

    def persists(self, by_default: bool) -> bool:
        return self.hide_mode == "persist" if self.hide_mode else by_default


def resolve_full_tool_name(server: str | None, tool_name: str) -> str:
    """A tool's name with its server's prefix, once."""
    prefix = f"{server}_" if server else ""
    return prefix + tool_name.removeprefix(prefix)


def message_matches_rule(message: Message, rule: ToolResultHideRule) -> bool:
    return isinstance(message, ToolMessage) and _matches(message.name, rule.server, rule.tool_name)


@lru_cache(maxsize=1024)
def _matches(name: str | None, server: str | None, pattern: str) -> bool:
    return bool(name and fnmatchcase(name, resolve_full_tool_name(server, pattern)))


def hide_decisions(
    history: History, rules: Sequence[ToolResultHideRule], persist: bool
) -> Iterator[Hidden | Restored]:
    """The decisions that bring the view in line with the rules. The first rule to hide wins."""
    wanted: set[str] = set()
    for rule in rules:
        keep = rule.persists(persist)
        limit = 0 if rule.on_hide_strategy == "drop" else rule.max_hidden_results
        for age, (name, result) in enumerate(_outdated(history, rule)):
            if result.id in wanted:
                continue
            wanted.add(result.id)
            drop, hidden = limit is not None and age >= limit, history.hidden.get(result.id)
            if hidden is None or drop != (hidden.text is None):
                text = None if drop else rule.placeholder(replace(result, name=name))
                yield Hidden(result.id, text, keep and result.id not in history.restored)
    results = (result for turn in history.live for result in turn.results if result)
    hidden_now = filter(None, (history.hidden.get(result.id) for result in results))
    if stale := tuple(h.id for h in hidden_now if not h.persist and h.id not in wanted):
        yield Restored(stale)


def _outdated(history: History, rule: ToolResultHideRule) -> Iterator[tuple[str, ToolMessage]]:
    """The results that a rule hides, newest first, each with its tool's name."""
    last_role = {"since_last_human": "user", "since_last_assistant": "assistant"}.get(rule.scope)
    newest = next((turn for turn in reversed(history.live) if turn.results), None)
    seen: Counter[str] = Counter()
    for turn in reversed(history.live):
        if turn.head.role == last_role and not turn.results:
            return
        if rule.scope == "same_tool_call_chain":
            seen.clear()
        for call, result in reversed(list(turn.calls_and_results)):
            if result and _matches(name := result.name or call.name, rule.server, rule.tool_name):
                seen[name] += 1
                if seen[name] <= rule.keep_latest or turn is newest or result.pinned:
                    continue
                least = rule.min_tokens_to_hide
                if not least or calculator(rule.encoder).count_message(result) >= least:
                    yield name, result
