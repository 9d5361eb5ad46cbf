"""Reads and updates CrewAI-shaped agents, tasks, tools and caches. Any attribute may be absent."""

import json
from contextlib import suppress
from typing import Any

from toolmend._calling import ToolCalling
from toolmend._tools import unwrap_tool
from toolmend.events import log_failure


def get_count(owner: Any, name: str) -> int | None:
    """Returns a counter. A duck-typed object may lack it, or answer to any name with anything."""
    value = getattr(owner, name, None)
    return value if isinstance(value, int) else None


def check_usage_limit(tool: Any, tool_name: str) -> str | None:
    """Returns the refusal of a tool that has been used as often as it may be."""
    limit = get_count(tool, "max_usage_count")
    if limit is None or (get_count(tool, "current_usage_count") or 0) < limit:
        return None
    return f"`{tool_name}` has reached its usage limit of {limit} times. Go on without it."


def may_cache(tool: Any, arguments: Any, output: Any) -> bool:
    """Whether a tool lets this output be cached."""
    decide = getattr(unwrap_tool(tool), "cache_function", None)
    return decide is None or bool(decide(arguments, output))


def read_cache(handler: Any, tool: Any, calling: ToolCalling) -> Any:
    """Returns a cached output. They go by name, so one that the tool won't store is another's."""
    if (cache := getattr(handler, "cache", None)) is not None:
        key = json.dumps(calling.arguments, default=repr) if calling.arguments else ""
        with log_failure(f"The cache could not be read for {calling.tool_name}"):
            cached = cache.read(tool=calling.tool_name, input=key)
            if cached is not None and may_cache(tool, calling.arguments, cached):
                return cached
    return None


def write_cache(handler: Any, tool: Any, calling: ToolCalling, output: Any) -> None:
    """Tells the handler of an output. An error in its place would have the tool run again."""
    if hasattr(handler, "on_tool_use"):
        with log_failure(f"The result of {calling.tool_name} could not be cached"):
            wanted = may_cache(tool, calling.arguments, output)
            handler.on_tool_use(calling=calling, output=output, should_cache=wanted)


def read_fingerprints(agent: Any, task: Any) -> dict[str, Any]:
    """Returns the `config` of a tool's `invoke`."""
    context = {}
    for name, owner in (("agent_fingerprint", agent), ("task_fingerprint", task)):
        with suppress(AttributeError):
            context[name] = owner.security_config.fingerprint.to_dict()
    return {"security_context": context} if context else {}


def read_attribution(agent: Any, task: Any) -> dict[str, Any]:
    """Returns what events say of the agent and the task."""
    return {
        "agent_id": str(agent.id) if hasattr(agent, "id") else None,
        "agent_key": getattr(agent, "key", None),
        "agent_role": getattr(agent, "role", None),
        "task_id": str(task.id) if hasattr(task, "id") else None,
        "task_name": getattr(task, "name", None) or getattr(task, "description", None),
    }
