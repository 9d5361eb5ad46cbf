"""Running, once: limits, order, context, approvals, hooks and events."""

from toolmend._run.batch import Batch, get_progress, make_overdue_error
from toolmend._run.invoke import Limits
from toolmend._run.rendering import Image
from toolmend._run.results import MAX_OUTPUT, Outcome, ToolResult
from toolmend._run.runner import CallEvents, Context, Runner, label_run

__all__ = [
    "MAX_OUTPUT",
    "Batch",
    "CallEvents",
    "Context",
    "Image",
    "Limits",
    "Outcome",
    "Runner",
    "ToolResult",
    "get_progress",
    "label_run",
    "make_overdue_error",
]
