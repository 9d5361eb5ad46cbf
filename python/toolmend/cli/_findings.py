"""What `toolmend check` finds in a catalogue."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolmend._files import Definition
from toolmend._schema import NotStrictError, strict_schema
from toolmend.errors import ToolDefinitionError
from toolmend.names import NameIndex, sanitize_tool_name


class Finding(NamedTuple):
    kind: str
    tools: list[str]
    message: str


def list_findings(catalogue: Sequence[Definition]) -> list[Finding]:
    """Returns every finding, in the order of their kinds' names."""
    found = [*_check_names([each.name for each in catalogue]), *_check_schemas(catalogue)]
    return sorted(found, key=lambda finding: finding.kind)


def _check_names(names: list[str]) -> Iterator[Finding]:
    counts = Counter(names)
    for name, count in counts.items():
        if count > 1:
            yield Finding("clash", [name], f"{count} tools are named {name!r}")
    for one, other in NameIndex(counts).confusable():
        both = f"{one!r} and {other!r}"
        if (legal := sanitize_tool_name(one)) == sanitize_tool_name(other):
            yield Finding("clash", [one, other], f"{both} both become {legal!r} for a provider")
        else:
            yield Finding("confusable", [one, other], f"{both} are easily confused")


def _check_schemas(catalogue: Sequence[Definition]) -> Iterator[Finding]:
    from toolmend._tools import Tool  # loads pydantic, which the other commands do without

    for name, description, schema in catalogue:
        try:
            tool = Tool(name, description, schema, dict)
            _ = tool.contract  # compiling the validator checks the schema
            strict_schema(tool.schema)
        except NotStrictError as error:
            yield Finding("not-strict", [name], f"{name!r} can't be strict: {error}")
        except ToolDefinitionError as error:
            yield Finding("invalid", [name], str(error))
