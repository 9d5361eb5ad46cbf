"""Reads and updates CrewAI-shaped agents, tasks, tools and caches. Any attribute may be absent."""

import json
import logging
from typing import Any

from toolmend._calling import ToolCalling
from toolmend._tools import unwrap_tool

logger = logging.getLogger("toolmend")


def count(owner: Any, name: str) -> int | None:
    """A duck-typed object may lack the counter, or answer to any name with something else."""
    value = getattr(owner, name, None)
    return value if isinstance(value, int) else None


def check_usage_limit(tool: Any, tool_name: str) -> str | None:
    limit = count(tool, "max_usage_count")
    if limit is None or (count(tool, "current_usage_count") or 0) < limit:
        return None
    return f"`{tool_name}` has reached its usage limit of {limit} times. Go on without it."


def may_cache(tool: Any, arguments: Any, output: Any) -> bool:
    decide = getattr(unwrap_tool(tool), "cache_function", None)
    return decide is None or bool(decide(arguments, output))


def read_cache(handler: Any, tool: Any, calling: ToolCalling) -> Any:
    """Entries go by name, so another tool's may match one that would never have stored it."""
    if (cache := getattr(handler, "cache", None)) is None:
        return None
    key = json.dumps(calling.arguments, default=repr) if calling.arguments else ""
    try:
        cached = cache.read(tool=calling.tool_name, input=key)
        return cached if cached is not None and may_cache(tool, calling.arguments, cached) else None
    except Exception:
        logger.exception("The cache could not be read for %s", calling.tool_name)
        return None


def write_cache(handler: Any, tool: Any, calling: ToolCalling, output: Any) -> None:
    if not hasattr(handler, "on_tool_use"):
        return
    try:
        wanted = may_cache(tool, calling.arguments, output)
        handler.on_tool_use(calling=calling, output=output, should_cache=wanted)
    except Exception:
        # The tool has run: an error in place of its result would make the model run it again.
        logger.exception("The result of %s could not be cached", calling.tool_name)


def read_fingerprints(agent: Any, task: Any) -> dict[str, Any]:
    context = {}
    for name, owner in (("agent_fingerprint", agent), ("task_fingerprint", task)):
        fingerprint: Any = getattr(getattr(owner, "security_config", None), "fingerprint", None)
        if hasattr(fingerprint, "to_dict"):
            context[name] = fingerprint.to_dict()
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
