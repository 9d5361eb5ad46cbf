"""What `toolmend audit` counts."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from toolmend._bind import clip
from toolmend._mend import Plan, PlannedCall
from toolmend._redaction import redact
from toolmend._wire import load_object
from toolmend.errors import ArgumentsError, ParseError, ToolDefinitionError, UnknownToolError

VERDICTS = ("clean", "mended", "refused")
MOST_LISTED = 20

_EXAMPLE_LENGTH = 200
_NO_TOOL = "(no tool)"


@dataclass
class Example:
    place: str
    name: str
    arguments: str
    error: str | None


@dataclass
class Group:
    example: Example
    count: int = 0


@dataclass
class Tally:
    """Its size depends on the number of tools, and not on the length of the log."""

    responses: int = 0
    calls: dict[str, int] = field(default_factory=lambda: dict.fromkeys(VERDICTS, 0))
    repairs: dict[str, Group] = field(default_factory=dict)
    causes: dict[str, Group] = field(default_factory=dict)
    tools: dict[str, Counter[str]] = field(default_factory=dict)
    tool_examples: dict[str, Example] = field(default_factory=dict)
    cut_off: int = 0
    cut_off_but_valid: int = 0
    cut_off_calls: list[Example] = field(default_factory=list)
    unreadable: int = 0
    unreadable_lines: list[dict[str, str]] = field(default_factory=list)

    def add(self, plan: Plan, place: str) -> None:
        self.responses += 1
        for planned in plan.calls:
            cause = _cause(planned) if planned.error else None
            repairs = [repair.name for repair in planned.repairs]
            repairs += ["found_in_text"] * bool(planned.call.reply and plan.history.shape.is_native)
            verdict = "refused" if cause else "mended" if repairs else "clean"
            tool = planned.tool_name if planned.tool_name in plan.catalogue.tools else _NO_TOOL
            self.calls[verdict] += 1
            self.tools.setdefault(tool, Counter())[verdict] += 1
            if verdict != "clean" and tool not in self.tool_examples:
                self.tool_examples[tool] = _example(planned, place)
            groups = self.causes if cause else self.repairs
            for name in [cause] if cause else dict.fromkeys(repairs):
                if name not in groups:
                    groups[name] = Group(_example(planned, place))
                groups[name].count += 1
            if cause == "cut_off":
                self._add_cut_off(planned, place)

    def add_unreadable(self, place: str, reason: object) -> None:
        self.unreadable += 1
        if len(self.unreadable_lines) < MOST_LISTED:
            self.unreadable_lines.append({"place": place, "reason": _shown(str(reason))})

    def as_json(self) -> dict[str, Any]:
        examples = {name: asdict(example) for name, example in self.tool_examples.items()}
        return {
            "responses": self.responses,
            "calls": {"total": sum(self.calls.values()), **self.calls},
            "repairs": {name: asdict(group) for name, group in by_count(self.repairs)},
            "causes": {name: asdict(group) for name, group in by_count(self.causes)},
            "tools": {
                name: {**{each: counts[each] for each in VERDICTS}, "example": examples.get(name)}
                for name, counts in self.tools.items()
            },
            "cut_off": {
                "count": self.cut_off,
                "valid_json": self.cut_off_but_valid,
                "first": list(map(asdict, self.cut_off_calls)),
            },
            "unreadable": {"count": self.unreadable, "first": self.unreadable_lines},
        }

    def _add_cut_off(self, planned: PlannedCall, place: str) -> None:
        written = planned.call.arguments
        self.cut_off += 1
        self.cut_off_but_valid += not isinstance(written, str) or load_object(written) is not None
        if len(self.cut_off_calls) < MOST_LISTED:
            self.cut_off_calls.append(_example(planned, place))


def by_count(groups: dict[str, Group]) -> list[tuple[str, Group]]:
    return sorted(groups.items(), key=lambda item: -item[1].count)


def _cause(planned: PlannedCall) -> str:
    match planned.error:
        case UnknownToolError():
            return "unknown_tool"
        case ParseError(kind="truncated"):
            return "cut_off"
        case ParseError():
            return "unreadable_arguments" if planned.tool_name else "unclear_text"
        case ArgumentsError():
            return "invalid_arguments"
        case ToolDefinitionError():
            return "invalid_schema"
    return "other"


def _example(planned: PlannedCall, place: str) -> Example:
    arguments = planned.call.dump_arguments()
    error = _shown(str(planned.error)) if planned.error else None
    return Example(place, _shown(planned.call.name), _shown(arguments), error)


def _shown(text: str) -> str:
    return clip(redact(clip(text, 20 * _EXAMPLE_LENGTH)), _EXAMPLE_LENGTH)
