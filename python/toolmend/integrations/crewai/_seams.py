"""Every place where `install()` changes CrewAI, and the changing and restoring of them."""

import re
import sys
import threading
from collections.abc import Iterator
from functools import reduce, wraps
from importlib import import_module, metadata
from inspect import signature
from typing import Any, Literal, NamedTuple

from toolmend.errors import ToolmendError

OLDEST, TOO_NEW = (1, 15, 9), (2,)


class UnsupportedCrewAIError(ToolmendError):
    """CrewAI is missing, or is not built the way this integration expects."""

    def __init__(self, reason: str) -> None:
        wanted = f"crewai>={'.'.join(map(str, OLDEST))},<{TOO_NEW[0]}"
        super().__init__(f"toolmend can't work with this CrewAI: {reason}. It supports {wanted}.")


class Seam(NamedTuple):
    """`ours` is a class that replaces `theirs`, or a function that is called with it first."""

    theirs: str
    parameters: str
    ours: str
    in_every_release: bool = True


_CONVERSION = "result output_pydantic output_json agent converter_cls"

# `theirs` is under crewai, `ours` under this package, and `parameters` are the ones we rely on.
SEAMS = (
    Seam("utilities.string_utils:sanitize_tool_name", "name max_length", "_prompts:sanitize"),
    Seam(
        "tools.structured_tool:format_description_for_llm",
        "name args_schema description",
        "_prompts:describe",
    ),
    Seam("utilities.agent_utils:process_llm_response", "answer", "_text:read_reply"),
    Seam(
        "tools.tool_usage:ToolUsage",
        "tools_handler tools task function_calling_llm agent action fingerprint_context crew",
        "_usage:ToolUsage",
    ),
    Seam(
        "utilities.tool_utils:execute_tool_and_check_finality", "agent_action tools", "_text:drive"
    ),
    Seam(
        "utilities.tool_utils:aexecute_tool_and_check_finality", "agent_action tools", "_text:drive"
    ),
    Seam(
        "agents.step_executor:StepExecutor._validate_expected_tool_usage",
        "self todo tool_calls_made",
        "_text:check_planned_tool",
    ),
    Seam(
        "utilities.agent_utils:get_llm_response",
        "tools executor_context",
        "_replies:for_agent",
    ),
    Seam("utilities.agent_utils:extract_tool_call_info", "tool_call", "_native:for_history"),
    Seam(
        "agent.core:AgentExecutor._should_parallelize_native_tool_calls",
        "self tool_calls",
        "_native:may_run_together",
    ),
    Seam(
        "agent.core:AgentExecutor._execute_single_native_tool_call",
        "self tool_call",
        "_native:run_for_agent",
    ),
    Seam(
        "utilities.agent_utils:execute_single_native_tool_call",
        "tool_call available_functions original_tools agent task crew",
        "_native:run_for_step",
    ),
    Seam("agents.cache.cache_handler:CacheHandler.read", "tool input", "_native:read_cache"),
    Seam("events.event_bus:CrewAIEventsBus.emit", "self source event", "_replies:note_ending"),
    Seam("agents.step_executor:StepExecutor._execute_native", "self", "_replies:for_step"),
    Seam("agents.step_executor:StepExecutor._execute_text_parsed", "self", "_replies:for_step"),
    Seam("utilities.converter:convert_to_model", _CONVERSION, "_answers:convert_to_model"),
    Seam("utilities.converter:Converter.to_pydantic", "self", "_answers:convert_without_asking"),
    Seam("utilities.converter:async_convert_to_model", _CONVERSION, "_answers:convert_to_model"),
    Seam(
        "utilities.converter:Converter._coerce_response_to_pydantic",
        "self response",
        "_answers:coerce_response",
        in_every_release=False,
    ),
    Seam(
        "agents.agent_executor:_fit_response_model",
        "model text",
        "_answers:fit_response",
        in_every_release=False,
    ),
    Seam(
        "llms.base_llm:BaseLLM._validate_structured_output",
        "response response_format",
        "_answers:read_structured",
    ),
    Seam(
        "mcp.tool_resolver:MCPToolResolver._json_schema_to_pydantic",
        "tool_name json_schema",
        "_mcp:model_of_schema",
    ),
    Seam("tools.mcp_native_tool:MCPNativeTool.__init__", "tool_schema", "_mcp:set_up_tool"),
    Seam("tools.mcp_tool_wrapper:MCPToolWrapper.__init__", "tool_schema", "_mcp:set_up_tool"),
)

# Private members that our subclass calls, and so must be there.
INHERITED = ("_should_remember_format", "_remember_format")


class _Patch(NamedTuple):
    owner: Any
    name: str
    original: Any
    replacement: Any


_lock = threading.Lock()
_installed: list[_Patch] = []


def install(*, drop_undeclared: bool | Literal["all"] = True) -> None:
    """Route CrewAI's tool calls through toolmend. A second call only sets the option.

    `drop_undeclared=True` drops undeclared commentary and nulls, and refuses any other undeclared
    argument. "all" drops every one, as CrewAI does.

    Raises UnsupportedCrewAIError, having changed nothing, if any seam is not as expected.
    """
    with _lock:
        load("_usage:ToolUsage").drop_undeclared = drop_undeclared
        if _installed:
            return
        patches = [_prepare(seam) for seam in SEAMS if seam.in_every_release or _exists(seam)]
        for name in INHERITED:
            _find(f"crewai.tools.tool_usage:ToolUsage.{name}")
        for patch in patches:
            _swap(patch, patch.original, patch.replacement)
        _installed.extend(patches)


def uninstall() -> None:
    """Undo `install()`."""
    with _lock:
        if _installed:
            load("_usage:ToolUsage").drop_undeclared = True
        while _installed:
            patch = _installed.pop()
            _swap(patch, patch.replacement, patch.original)


def load(path: str) -> Any:
    """`module:name` of this package, whose modules need a supported CrewAI to import."""
    try:
        version = metadata.version("crewai")
    except metadata.PackageNotFoundError:
        raise UnsupportedCrewAIError("it is not installed (add the crewai extra)") from None
    if not OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < TOO_NEW:
        raise UnsupportedCrewAIError(f"its version is {version}")
    return _find(f"{__package__}.{path}")[-1]


def _find(path: str) -> tuple[Any, str, Any]:
    """The owner, name and value of `module:attribute` or `module:Class.attribute`."""
    module, _, attributes = path.partition(":")
    *parents, name = attributes.split(".")
    try:
        owner = reduce(getattr, parents, import_module(module))
        return owner, name, getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise UnsupportedCrewAIError(str(error)) from error


def _exists(seam: Seam) -> bool:
    try:
        return bool(_find(f"crewai.{seam.theirs}"))
    except UnsupportedCrewAIError:
        return False


def _prepare(seam: Seam) -> _Patch:
    ours = load(seam.ours)
    owner, name, original = _find(f"crewai.{seam.theirs}")
    if missing := set(seam.parameters.split()) - set(signature(original).parameters):
        raise UnsupportedCrewAIError(f"its {name} takes no {', '.join(sorted(missing))}")
    if isinstance(ours, type):
        return _Patch(owner, name, original, ours)

    @wraps(original)
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return ours(original, *args, **kwargs)

    if isinstance(static := vars(owner).get(name), staticmethod):
        return _Patch(owner, name, static, staticmethod(replacement))
    return _Patch(owner, name, original, replacement)


def _swap(patch: _Patch, old: Any, new: Any) -> None:
    for holder in _holders(patch.owner):
        if vars(holder).get(patch.name) is old:
            setattr(holder, patch.name, new)


def _holders(owner: Any) -> Iterator[Any]:
    """CrewAI's modules import names by value, so each has a reference of its own."""
    if isinstance(owner, type):
        yield from owner.__mro__
    else:
        for name, module in list(sys.modules.items()):
            if module and name.partition(".")[0] in ("crewai", "crewai_tools"):
                yield module
