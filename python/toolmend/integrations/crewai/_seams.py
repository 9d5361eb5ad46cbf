"""Every place where `install()` changes CrewAI, and the changing and restoring of them."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from functools import wraps
from importlib import metadata
from inspect import signature
from pkgutil import resolve_name
from typing import Any, Literal

from toolmend.errors import ToolmendError

# Each key is under `crewai`, with the parameters that we rely on. Its value is under this package:
# a class that replaces theirs, or a function that is called with theirs as its first argument.
SEAMS = {
    "utilities.string_utils.sanitize_tool_name(name, max_length)": "_definitions.sanitize_name",
    "tools.structured_tool.format_description_for_llm(name, args_schema, description)": (
        "_definitions.describe_tool"
    ),
    "mcp.tool_resolver.MCPToolResolver._json_schema_to_pydantic(tool_name, json_schema)": (
        "_definitions.make_mcp_model"
    ),
    "tools.mcp_native_tool.MCPNativeTool.__init__(tool_schema)": "_definitions.set_up_mcp_tool",
    "tools.mcp_tool_wrapper.MCPToolWrapper.__init__(tool_schema)": "_definitions.set_up_mcp_tool",
    "events.event_bus.CrewAIEventsBus.emit(source, event)": "_replies.note_ending",
    "utilities.agent_utils.get_llm_response(tools, executor_context)": "_replies.ask_for_agent",
    "agents.step_executor.StepExecutor._execute_native()": "_replies.execute_step",
    "agents.step_executor.StepExecutor._execute_text_parsed()": "_replies.execute_step",
    "utilities.agent_utils.process_llm_response(answer)": "_replies.read_text_reply",
    "tools.tool_usage.ToolUsage(tools_handler, tools, task, function_calling_llm, agent, action, "
    "fingerprint_context, crew)": "_usage.ToolUsage",
    "utilities.tool_utils.execute_tool_and_check_finality(agent_action, tools)": (
        "_usage.execute_action"
    ),
    "utilities.tool_utils.aexecute_tool_and_check_finality(agent_action, tools)": (
        "_usage.execute_action"
    ),
    "agents.step_executor.StepExecutor._validate_expected_tool_usage(todo, tool_calls_made)": (
        "_usage.check_planned_tool"
    ),
    "utilities.agent_utils.extract_tool_call_info(tool_call)": "_native.mend_for_history",
    "agent.core.AgentExecutor._should_parallelize_native_tool_calls(tool_calls)": (
        "_native.may_run_together"
    ),
    "agent.core.AgentExecutor._execute_single_native_tool_call(tool_call)": "_native.run_for_agent",
    "utilities.agent_utils.execute_single_native_tool_call(tool_call, available_functions, "
    "original_tools, agent, task, crew)": "_native.run_for_step",
    "agents.cache.cache_handler.CacheHandler.read(tool, input)": "_native.read_cache",
    "utilities.converter.convert_to_model(result, output_pydantic, output_json, agent, "
    "converter_cls)": "_answers.convert_to_model",
    "utilities.converter.async_convert_to_model(result, output_pydantic, output_json, agent, "
    "converter_cls)": "_answers.convert_to_model",
    "utilities.converter.Converter.to_pydantic()": "_answers.convert_without_asking",
    "llms.base_llm.BaseLLM._validate_structured_output(response, response_format)": (
        "_answers.read_structured"
    ),
}

LATER_SEAMS = {
    "utilities.converter.Converter._coerce_response_to_pydantic(response)": (
        "_answers.coerce_response"
    ),
    "agents.agent_executor._fit_response_model(model, text)": "_answers.fit_response",
}
"""Those that the oldest supported releases lack."""

_lock = threading.Lock()
_installed: list[tuple[str, object, object]] = []
"""The path of each patched place, with CrewAI's own value and ours."""


class UnsupportedCrewAIError(ToolmendError):
    """CrewAI is missing, or is not built the way this integration expects."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"toolmend can't work with this CrewAI: {reason}. It supports crewai>=1.15.9,<2."
        )


def install(*, drop_undeclared: bool | Literal["all"] = True, parallel: bool = False) -> None:
    """Routes CrewAI's tool calls through toolmend. A second call only sets the options.

    Args:
        drop_undeclared: True drops undeclared commentary and nulls, and refuses any other
            undeclared argument. "all" drops every one, as CrewAI does.
        parallel: Whether CrewAI's own tools may overlap in a reply, even if they aren't read-only.

    Raises UnsupportedCrewAIError, having changed nothing, if any seam is not as expected.
    """
    with _lock:
        usage = load("_usage.ToolUsage")
        if not _installed:
            _installed[:] = _prepare_patches()
            for path, theirs, ours in _installed:
                _swap(path, theirs, ours)
        usage.drop_undeclared, usage._parallel = drop_undeclared, parallel


def uninstall() -> None:
    """Undoes `install()`."""
    with _lock:
        if _installed:
            load("_usage.ToolUsage").drop_undeclared = True
        for path, theirs, ours in _installed:
            _swap(path, ours, theirs)
        _installed.clear()


def load(path: str) -> Any:
    """Returns a member of this package, whose modules need a supported CrewAI to import."""
    try:
        version = metadata.version("crewai")
    except metadata.PackageNotFoundError:
        raise UnsupportedCrewAIError("it is not installed (add the crewai extra)") from None
    if not (1, 15, 9) <= tuple(map(int, re.findall(r"\d+", version)[:3])) < (2,):
        raise UnsupportedCrewAIError(f"its version is {version}")
    return _find(f"{__package__}.{path}")


def _find(path: str) -> Any:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise UnsupportedCrewAIError(str(error)) from error


def _prepare_patches() -> Iterator[tuple[str, object, object]]:
    """Checks each seam, and yields what `_installed` is to hold of it."""
    _find("crewai.tools.tool_usage.ToolUsage._should_remember_format")  # Our subclass calls both.
    _find("crewai.tools.tool_usage.ToolUsage._remember_format")
    for hook in _find("crewai.hooks.get_before_tool_call_hooks")():
        if "" in getattr(hook, "_filter_tools", ()):  # It would match no tool any more.
            raise ToolmendError(
                f"Register the hook {hook.__name__} after install(): CrewAI has lost a non-Latin "
                "name of its filter."
            )
    for seam, our_path in (SEAMS | LATER_SEAMS).items():
        path, *parameters = re.findall(r"[\w.]+", f"crewai.{seam}")
        try:
            theirs = _find(path)
        except UnsupportedCrewAIError:
            if seam in SEAMS:
                raise
            continue
        owner, _, name = path.rpartition(".")
        if missing := set(parameters) - set(signature(theirs).parameters):
            raise UnsupportedCrewAIError(f"its {name} takes no {', '.join(sorted(missing))}")
        ours = _find(f"{__package__}.{our_path}")
        if not isinstance(ours, type):
            ours = _wrap(theirs, ours)
        if isinstance(static := vars(_find(owner)).get(name), staticmethod):
            theirs, ours = static, staticmethod(ours)
        yield path, theirs, ours


def _wrap(theirs: Callable[..., object], ours: Callable[..., object]) -> Callable[..., object]:
    return wraps(theirs)(lambda *args, **kwargs: ours(theirs, *args, **kwargs))


def _swap(path: str, old: object, new: object) -> None:
    """Replaces a value wherever it is held: CrewAI's modules import names by value."""
    owner, _, name = path.rpartition(".")
    holders = getattr(_find(owner), "__mro__", None) or [
        module for key, module in sys.modules.copy().items() if module and key.startswith("crewai")
    ]
    for holder in holders:
        if vars(holder).get(name) is old:
            setattr(holder, name, new)
