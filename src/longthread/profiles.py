"""What each model accepts, as one table.

The facts come from the vendors' docs and SDKs, and from the profiles of Pydantic AI, whose authors
check them against the live APIs. A model that no row matches is sent what you ask for.
"""

from __future__ import annotations

import functools
import re
from itertools import chain
from typing import Any, Literal

from msgspec import Struct

from longthread.tokens import DEFAULT_ENCODER, EncoderType

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Profile(Struct, frozen=True):
    """
    Attributes:
        vendor: The provider whose own API refuses what this profile rules out.
        encoder: The public encoding that is nearest to the model's.
        scale: The most tokens that the model counts for one of that encoding's.
        apis: The APIs on which it can think and call tools at once. None stands for all.
        efforts: The reasoning efforts that it takes, least first. None if they are not known.
        thinks: It thinks unless it is told not to.
        thinking_budget: Whether its thinking can be set by a number of tokens, or only by that.
        thinking_off: The Messages API's word for no thinking.
        binds_thinking: Its thinking is valid only after the exact prefix that it was made with.
        max_output: The longest reply that it can write, for an API that must be told a limit.
        forced_calls: When a request may demand a tool call.
        temperature: When a request may set a temperature.
        cache_marks: It caches only marked prefixes, and a change of `tool_choice` loses them.
        openapi_schemas: Tool schemas must keep to a subset of OpenAPI 3.0.
        max_images: The most images in one request.
        max_image_side: The longest side of an image, in pixels.
        max_image_bytes: The largest image, in base64.
        checks_images: It refuses data that is no image to us. Only a refusal can show this.
    """

    vendor: str = ""
    encoder: EncoderType = DEFAULT_ENCODER
    scale: float = 1.25
    apis: tuple[str, ...] | None = None
    efforts: tuple[str, ...] | None = None
    thinks: bool = False
    thinking_budget: Literal["never", "also", "only"] = "also"
    thinking_off: str = "disabled"
    binds_thinking: bool = True
    max_output: int = 16_000
    forced_calls: Literal["always", "unless_thinking", "never"] = "always"
    temperature: Literal["always", "unless_thinking", "never"] = "always"
    cache_marks: bool = False
    openapi_schemas: bool = False
    max_images: int = 500
    max_image_side: int = 8_000
    max_image_bytes: int = 20_000_000
    checks_images: bool = False

    def nearest_effort(self, wanted: str) -> str | None:
        """The least effort on offer that is not below `wanted`. None if it takes no effort."""
        if self.efforts is None or wanted not in EFFORTS:
            return wanted
        enough = (e for e in self.efforts if EFFORTS.index(e) >= EFFORTS.index(wanted))
        return next(enough, self.efforts[-1] if self.efforts else None)


def _row(pattern: str, efforts: str | None = None, **facts: Any) -> tuple[str, dict[str, Any]]:
    return pattern, facts if efforts is None else facts | {"efforts": tuple(efforts.split())}


# Rows are grouped under a word that their models have in their names, so that few need compiling.
# A pattern is matched at the start of each part of "provider/model", in which dots count as dashes.
# Every row that matches applies, and a later row overrides an earlier one. The general row of a
# family has the rules of its newest models, so that the next one is likely to work too.
_TABLE = {
    r"gpt|o\d": (
        _row(r"(chat)?gpt-|o\d", vendor="openai", encoder="o200k_base", scale=1.0),
        _row(r"(chat)?gpt-[34]", ""),
        _row(r"gpt-3|gpt-4($|-(turbo|32k|\d{4}))", encoder="cl100k_base"),
        _row(r"o\d|gpt-[5-9]", "low medium high", thinks=True, temperature="unless_thinking"),
        _row(r"gpt-5", "minimal low medium high"),
        _row(r"gpt-5-1\b", "none low medium high", thinks=False),
        _row(r"gpt-5-[2-4]\b", "none low medium high xhigh", thinks=False),
        _row(r"gpt-5-5\b", "none low medium high xhigh"),
        _row(r"gpt-[6-9]", "low medium high xhigh max"),
        _row(r"gpt-(5-6\b|6-(sol|luna)|6-1-terra)", "none low medium high xhigh max"),
        _row(r"gpt-5-(1-)?codex", "low medium high", thinks=True),
        _row(r"gpt-5-pro", "high"),
        _row(r"gpt-5-\d-pro", "medium high xhigh", thinks=True),
        _row(r"gpt-5-\d-chat", "medium", thinks=True),
        _row(r"gpt-5-(chat|search)", "", thinks=False),
        _row(r"gpt-(5-[46]\b|[6-9])", apis=("responses",)),
        _row(r"gpt-.*(audio|search)", apis=("chat",)),
        _row(r"gpt-oss", "low medium high", encoder="o200k_harmony", thinks=True, max_images=0),
    ),
    "claude": (
        # Past 20 images it takes none over 2,000 pixels. Scaling them all from the start
        # keeps the prefix unchanged.
        _row(r"claude", vendor="anthropic", scale=1.5, temperature="never", cache_marks=True),
        _row(r"claude", max_images=100, max_image_side=2_000, max_image_bytes=5_000_000),
        _row(r"claude", "low medium high xhigh max", thinks=True, forced_calls="never"),
        _row(r"claude", max_output=128_000, thinking_budget="never"),
        _row(
            r"claude-(sonnet-5-5|haiku-5-5|(opus|sonnet)-5(?!-\d\b)|[a-z]+-4|[34])",
            "none low medium high xhigh max",
        ),
        _row(r"claude-(haiku-5-5|[a-z]+-5(?!-\d\b)|[a-z]+-4|[34])", forced_calls="unless_thinking"),
        _row(r"claude-sonnet-5-5", thinking_off="between_tools"),
        _row(r"claude-([a-z]+-4|[34])", thinks=False),
        _row(r"claude-[a-z]+-4-6", "none low medium high max", thinking_budget="also"),
        _row(r"claude-([a-z]+-4(?!-[6-9]\b)|[34])", thinking_budget="only", binds_thinking=False),
        _row(r"claude-([a-z]+-4(?!-[5-9]\b)|[34])", max_output=16_000),
        _row(r"claude-[a-z]+-4-5", max_output=64_000),
        _row(r"claude-3(?!-7)", "", max_output=4_096),
        _row(r"claude-3-5", max_output=8_192),
    ),
    "gemini": (
        _row(r"gemini", "low medium high", thinks=True, openapi_schemas=True, max_images=3_600),
        _row(r"gemini-(3-flash|3-[156]-flash)", "minimal low medium high"),
        _row(r"gemini-3-pro", "low high"),
        _row(r"gemini-2-5-flash", "none low medium high"),
        _row(r"gemini-(1|2-0)", "", thinks=False),
    ),
    "grok": (
        _row(r"grok", "low medium high", thinks=True),
        _row(r"grok-(3|4-3\b|latest|4-0709|4-(1-)?fast)", "none low medium high"),
        _row(r"grok-3-mini", "none low high"),
        _row(r"grok-4-7", "low medium high xhigh"),
        _row(r"grok-(2|4$|4-20|code|build-\d)", ""),
    ),
    "deepseek": (
        _row(r"deepseek/deepseek-(flash|v4|reasoner)", thinks=True, forced_calls="unless_thinking"),
        _row(r"deepseek-(chat|reasoner|r1|v3|v4-pro)", max_images=0),
    ),
    "mistral|codestral": (
        _row(r"mistral/", max_images=8, max_image_bytes=10_000_000),
        _row(r"mistral/(mistral-(small|medium)|magistral)", "none high"),
        _row(r"mistral/mistral-large-(4|latest)", "low medium high", thinks=True),
        _row(r"codestral", "", max_images=0),
    ),
    "groq": (_row(r"groq/(?!openai/)", max_images=5, max_image_bytes=4_000_000),),
}


@functools.lru_cache(maxsize=256)
def profile_of(provider: str, model: str) -> Profile:
    name = f"{provider}/{model}".lower()
    # Bedrock writes the vendor before a dot, as in "us.anthropic.claude-…".
    name = re.sub(r"(?<=[a-z])\.(?=[a-z])", "/", name).replace(".", "-")
    facts: dict[str, Any] = {}
    families = (rows for word, rows in _TABLE.items() if re.search(word, name))
    for pattern, row in chain.from_iterable(families):
        if re.search(f"(^|/)({pattern})", name):
            facts |= row
    return Profile(**facts)
