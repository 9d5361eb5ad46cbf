"""What models put around a tool's name: quotes, Markdown, special tokens, wrappers, repeats."""

import re
from collections.abc import Container, Iterator

_TOKEN = r"<[|｜][^<>]{1,40}[|｜]>|\[(?:TOOL_CALLS|ARGS|CALL_ID)\]|</?(?:tool_call|arg_key|s)>"
_EDGE = " \t\r\n\"'`*“”‘’«»「」"
_CALL = re.compile(r"[(（]")
_LAYERS = [
    re.compile(pattern, re.DOTALL | re.IGNORECASE)
    for pattern in (
        rf"(?:{_TOKEN})(.+)",
        rf"(.+?)(?:{_TOKEN}).*",
        r"[\[<{(](.+)[\]>})]",
    )
]
_WRAPPER = re.compile(r"(functions?|tools?|default(?:_api)?|mcp)(?:__|[./:])(.+?)(?::\d+)?")


def arguments_in_name(asked: str) -> str | None:
    """The text between the brackets of a name written as a call, such as `f(a=1)`."""
    opening = _CALL.search(asked)
    if opening is None:
        return None
    inside, closing, _ = asked[opening.end() :].rpartition(")")
    return (inside if closing else asked[opening.end() :]).strip() or None


def peel(asked: str, namespaces: Container[str]) -> Iterator[str]:
    """The name after each layer of decoration has come off, outermost first."""
    while (inner := _inner(asked, namespaces)) != asked:
        yield (asked := inner)


def _inner(name: str, namespaces: Container[str]) -> str:
    if (bare := name.strip(_EDGE).replace("\\_", "_")) != name:
        return bare
    for layer in _LAYERS:
        if found := layer.fullmatch(name):
            return found[1]
    if name.endswith(")"):
        return name.partition("(")[0]
    if (found := _WRAPPER.fullmatch(name)) and found[1] not in namespaces:
        return found[2]
    return name[: (name + name).find(name, 1)]
