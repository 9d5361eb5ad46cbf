"""What `toolmend audit` counts, and how it says so."""

from collections.abc import Iterator

from toolmend._bind import clip
from toolmend._mend import Plan, PlannedCall, Retry
from toolmend._redaction import redact
from toolmend._wire import Json, load_object
from toolmend.errors import (
    ArgumentsError,
    ParseError,
    StuckError,
    ToolDefinitionError,
    UnknownToolError,
    VetoError,
)

_VERDICTS = ("clean", "mended", "refused")
_MOST_LISTED = 20
_EXAMPLE_LENGTH = 200
_INDENT = " " * 11
_CAUSES = {
    UnknownToolError: "unknown_tool",
    ArgumentsError: "invalid_arguments",
    ToolDefinitionError: "invalid_schema",
    StuckError: "loop",
    VetoError: "equal_call",
}


class Tally:
    """The attributes are the report's JSON, whose size doesn't depend on the length of the log."""

    def __init__(self) -> None:
        self.responses = 0
        self.calls = dict.fromkeys(("total", *_VERDICTS), 0)
        self.repairs: Json = {}
        self.causes: Json = {}
        self.conversations: Json = {}
        self.tools: Json = {}
        self.cut_off: Json = {"count": 0, "valid_json": 0, "first": []}
        self.unreadable: Json = {"count": 0, "first": []}

    def add_response(self, plans: list[Plan], is_history_broken: bool, place: str) -> None:
        """Counts a response, given the plan of each of its choices."""
        self.responses += 1
        if is_history_broken:
            _add_to_group(self.conversations, "broken_history", _make_example(place))
        for plan in plans:
            if isinstance(plan.verdict, Retry) and plan.verdict.is_non_answer:
                example = _make_example(place, "", plan.turn.text, plan.verdict.error)
                _add_to_group(self.conversations, "non_answer", example)
                continue
            for planned in plan.calls:
                self._add_call(planned, place)

    def add_unreadable(self, place: str, reason: object) -> None:
        """Counts a line or record that can't be read."""
        _add_to_list(self.unreadable, {"place": place, "reason": _shorten(reason)})

    def list_unreadable(self) -> list[str]:
        """Returns the place and the reason of the first that could not be read."""
        return [f"{each['place']}: {each['reason']}" for each in self.unreadable["first"]]

    def write_report(self) -> Iterator[str]:
        """Yields the lines of the report for people."""
        total = self.calls["total"]
        yield f"Responses: {self.responses:,}. Calls: {total:,}."
        for verdict in _VERDICTS:
            count = self.calls[verdict]
            yield f"  {count:>7,}  {verdict} ({count / (total or 1):.1%})"
        yield from _write_groups("Mended, by repair", self.repairs)
        yield from _write_groups("Refused, by cause", self.causes)
        yield from _write_groups("Faults of the conversation", self.conversations)
        if total:
            yield from ("", "By tool: clean, mended, refused")
        worst = sorted(self.tools.items(), key=lambda item: -item[1]["mended"] - item[1]["refused"])
        for name, counts in worst[:_MOST_LISTED]:
            yield "  {clean:>7,}  {mended:>7,}  {refused:>7,}  ".format_map(counts) + name
            if counts["example"]:
                yield _write_example(counts["example"])
        yield from _write_rest(len(worst), "; --json has every tool")
        if count := self.cut_off["count"]:
            yield ""
            yield (
                f"Cut off: {count:,}. Valid JSON all the same, "
                f"so that most loops would have run them: {self.cut_off['valid_json']:,}."
            )
            yield from map(_write_example, self.cut_off["first"])
            yield from _write_rest(count)
        if count := self.unreadable["count"]:
            yield from ("", f"Lines that could not be read: {count:,}")
            yield from (_INDENT + line for line in self.list_unreadable())
            yield from _write_rest(count)

    def _add_call(self, planned: PlannedCall, place: str) -> None:
        call, repairs = planned.call, [repair.name for repair in planned.repairs]
        if call.reply:
            repairs.append("found_in_text")
        verdict = "refused" if planned.error else "mended" if repairs else "clean"
        name = planned.tool.name if planned.tool else "(no tool)"
        counts = self.tools.setdefault(name, {**dict.fromkeys(_VERDICTS, 0), "example": None})
        counts[verdict] += 1
        self.calls[verdict] += 1
        self.calls["total"] += 1
        if verdict == "clean":
            return
        written = call.dump_arguments()
        example = _make_example(place, call.name, written, planned.error)
        counts["example"] = counts["example"] or example
        if not planned.error:
            for repair in dict.fromkeys(repairs):
                _add_to_group(self.repairs, repair, example)
            return
        _add_to_group(self.causes, cause := _name_cause(planned), example)
        if cause == "cut_off":
            _add_to_list(self.cut_off, example)
            self.cut_off["valid_json"] += load_object(written) is not None


def _name_cause(planned: PlannedCall) -> str:
    if not isinstance(error := planned.error, ParseError):
        return _CAUSES.get(type(error), "other")
    if error.kind == "truncated":
        return "cut_off"
    return "unreadable_arguments" if planned.tool_name else "unclear_text"


def _add_to_group(groups: Json, name: str, example: Json) -> None:
    groups.setdefault(name, {"example": example, "count": 0})["count"] += 1


def _add_to_list(listing: Json, example: Json) -> None:
    listing["count"] += 1
    if listing["count"] <= _MOST_LISTED:
        listing["first"].append(example)


def _make_example(place: str, name: str = "", arguments: str = "", error: object = None) -> Json:
    shown = {"name": _shorten(name), "arguments": _shorten(arguments)}
    return {"place": place, **shown, "error": error and _shorten(error)}


def _shorten(value: object) -> str:
    """Returns a value's text, cut short and without keys."""
    return clip(redact(clip(str(value), 20 * _EXAMPLE_LENGTH)), _EXAMPLE_LENGTH)


def _write_groups(title: str, groups: Json) -> Iterator[str]:
    if groups:
        yield from ("", title)
    for name, group in sorted(groups.items(), key=lambda item: -item[1]["count"]):
        yield f"  {group['count']:>7,}  {name}"
        yield _write_example(group["example"])
        if error := group["example"]["error"]:
            yield _INDENT + error


def _write_example(example: Json) -> str:
    return f"{_INDENT}{example['place']}: {example['name']} {example['arguments']}".rstrip(": ")


def _write_rest(count: int, remark: str = "") -> Iterator[str]:
    if count > _MOST_LISTED:
        yield f"{_INDENT}and {count - _MOST_LISTED:,} more{remark}"
