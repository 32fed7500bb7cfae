"""The `reasoning` setting, brought within what a model accepts."""

from __future__ import annotations

from msgspec import Struct

from longthread.messages import Json
from longthread.profiles import Profile


class Thinking(Struct, frozen=True):
    """
    Attributes:
        on: Whether the model will think.
        stated: Whether the request is to say so. If not, the model does what it does by default.
        effort: None leaves it to the provider.
        options: The rest of the setting, which is in the provider's own words.
    """

    on: bool
    stated: bool = False
    effort: str | None = None
    options: Json = {}

    @classmethod
    def of(cls, setting: bool | str | Json | None, profile: Profile) -> Thinking:
        if setting is None or profile.efforts == ():
            return cls(profile.thinks)
        options = dict(setting) if isinstance(setting, dict) else {}
        effort = setting if isinstance(setting, str) else options.pop("effort", None)
        if setting is False or not options.pop("enabled", True):
            effort = "none"
        effort = effort and profile.nearest_effort(effort)
        return cls(effort != "none" and options.get("type") != "disabled", True, effort, options)

    def allows(self, rule: str) -> bool:
        """Whether a profile's "always", "unless_thinking" or "never" comes to a yes."""
        return rule == "always" or (rule == "unless_thinking" and not self.on)
