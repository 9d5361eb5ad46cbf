"""The `tool_choice` setting: what it allows for a whole run, and what each request says of it."""

from typing import Any

from toolmend._core import Toolbox
from toolmend._providers import Json
from toolmend.llm._errors import LLMUsageError


class ToolChoice:
    """Takes the shapes of Chat Completions and of Responses.

    Attributes:
        forced: The name of the tool that the first reply must call.
        allowed: The names of the only tools that may run, or None for all.
        hosted: The provider's own tools among the allowed ones.
    """

    def __init__(self, setting: Any) -> None:
        self.mode = setting
        self.forced = _function_name(setting)
        self.allowed: list[str] | None = [] if setting == "none" else None
        self.hosted: list[Json] = []
        if isinstance(setting, dict) and setting.get("type") == "allowed_tools":
            match setting.get("allowed_tools", setting):
                case {"tools": [*tools]} as fields if all(isinstance(t, dict) for t in tools):
                    self.mode = fields.get("mode", "auto")
                    self.allowed = [*filter(None, map(_function_name, tools))]
                    self.hosted = [tool for tool in tools if not _function_name(tool)]
                case _:
                    raise LLMUsageError(
                        'allowed_tools needs "tools": [{"type": "function", "name": ...}].'
                    )

    def narrowed(self, toolbox: Toolbox) -> Toolbox:
        """The tools that may run. Servers ignore the setting, so it is enforced here."""
        if self.allowed is None:
            return toolbox
        return toolbox.only(name for name in self.allowed if _is_in(toolbox, name))

    def offered(self, toolbox: Toolbox, definitions: list[Json]) -> list[Json]:
        """The definitions of the tools that may run."""
        return [
            each
            for each in definitions
            if (_is_in(toolbox, name) if (name := _function_name(each)) else self.hosted)
        ]

    def sent(self, toolbox: Toolbox, definitions: list[Json], is_first: bool) -> Any:
        """The setting for one request, in the shape of Chat Completions."""
        if self.mode in (None, "none"):
            return self.mode
        mode = self.mode if is_first else "auto"  # A forced call on every step would never end.
        if self.forced and is_first:
            tool = toolbox.find(self.forced)
            return _named(toolbox.sent_name(tool) if tool else self.forced)
        if self.allowed is None:
            return mode
        names = filter(None, map(_function_name, self.offered(toolbox, definitions)))
        if not (tools := [*map(_named, names), *self.hosted]):
            return "none"
        return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def _function_name(entry: Any) -> str | None:
    match entry:
        case {"function": {"name": str(name)}} | {"type": "function", "name": str(name)}:
            return name
    return None


def _named(name: str) -> Json:
    return {"type": "function", "function": {"name": name}}


def _is_in(toolbox: Toolbox, name: str) -> bool:
    """By its registered or its sent name, and never by a near one."""
    try:
        toolbox[name]
    except KeyError:
        return False
    return True
