"""The second half of `ToolUsage`: runs a call once, and updates the task, agent and cache."""

import asyncio
import json
import logging
import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any, ClassVar

from toolmend import events
from toolmend._calling import ToolCalling
from toolmend._core import ForeignTool, ToolFailedError, ToolResult, arun_once, run_once
from toolmend._schema import BoundCall, copied
from toolmend.errors import ToolmendError, UnknownToolError
from toolmend.usage._catalogue import Entry
from toolmend.usage._reading import UNSET, CallReader

logger = logging.getLogger("toolmend")

_DELEGATING_TOOLS = ("delegate_work_to_coworker", "ask_question_to_coworker")


@dataclass(frozen=True)
class ToolFailure:
    """Why the last call failed: `exception`, `usage_limit`, `unknown_tool` or `invalid_input`."""

    message: str
    reason: str
    code: str | None = None
    retryable: bool = False
    details: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Run:
    entry: Entry
    bound: BoundCall
    calling: ToolCalling
    uses_before: int | None
    started_at: float = field(default_factory=time.time)


class ToolUsage(CallReader):
    """Reads one tool call and runs it at most once, behind the interface of CrewAI's class."""

    _failure_class: ClassVar[type[Any]] = ToolFailure
    _repeat_message = "That is the same call as the last one. Use its result, or call differently."

    def use(self, calling: ToolCalling | Exception, tool_string: str = "") -> str:
        """Run the call. The result is text for the model, whatever went wrong."""
        tool = self._tool_for(calling)
        return tool if isinstance(tool, str) else self._use(tool_string, tool, calling)

    async def ause(self, calling: ToolCalling | Exception, tool_string: str = "") -> str:
        """`use` without blocking the event loop."""
        tool = self._tool_for(calling)
        return tool if isinstance(tool, str) else await self._ause(tool_string, tool, calling)

    def get_last_raw_result(self, fallback: Any) -> Any:
        """What the tool returned before it became text, or `fallback` if nothing has run."""
        return fallback if self.last_raw_result is UNSET else self.last_raw_result

    def on_tool_error(self, tool: Any, tool_calling: ToolCalling, e: BaseException) -> None:
        self._emit_about(events.ToolUsageErrorEvent, tool, tool_calling, error=e)

    def on_tool_use_finished(
        self, tool: Any, tool_calling: ToolCalling, from_cache: bool, started_at: float, result: Any
    ) -> None:
        self._emit_about(
            events.ToolUsageFinishedEvent,
            tool,
            tool_calling,
            started_at=datetime.fromtimestamp(started_at, timezone.utc),
            finished_at=datetime.now(timezone.utc),
            from_cache=from_cache,
            output=result,
        )

    def _on_tool_use_started(self, tool: Any, tool_calling: ToolCalling) -> None:
        self._emit_about(events.ToolUsageStartedEvent, tool, tool_calling)

    def _use(self, tool_string: str, tool: Any, calling: Any) -> str:
        run = self._begin(tool, calling)
        return run if isinstance(run, str) else self._end(run, run_once(self._configured(run)))

    async def _ause(self, tool_string: str, tool: Any, calling: Any) -> str:
        run = self._begin(tool, calling)
        if isinstance(run, str):
            return run
        try:
            result = await arun_once(self._configured(run))
        except asyncio.CancelledError as cancellation:
            self.on_tool_error(tool, run.calling, cancellation)
            raise
        return self._end(run, result)

    def _tool_for(self, calling: ToolCalling | Exception) -> Any:
        """The tool that the call names, or the text of a refusal."""
        if isinstance(calling, Exception):
            if calling is not self._parsed:
                self._count_error(str(calling))
            return self._refused(calling)
        try:
            return self._select_tool(calling.tool_name)
        except ToolmendError as error:
            return self._count_error(self._refused(error))

    def _begin(self, tool: Any, calling: ToolCalling) -> _Run | str:
        """All that comes before the tool runs. Text is the answer to a call that won't run."""
        self.last_failure = None
        entry = self._entry = self._catalogue.entry_of(tool)
        if calling is not self._parsed:
            self._parsed, self._bound, self._calls_skipped = None, None, 0
        try:
            # Even a parsed call is bound again: a hook may have edited its arguments since.
            bound = self._bind(entry, calling.arguments, calling.tool_name)
        except ToolmendError as error:
            self._on_refusal(calling.tool_name, calling.arguments, error)
            return self._count_error(self._refused(error))
        if first := self._bound:
            repairs = tuple(dict.fromkeys(first.repairs + bound.repairs))
            dropped = tuple(dict.fromkeys(first.dropped + bound.dropped))
            bound = replace(bound, asked=first.asked, repairs=repairs, dropped=dropped)
        self._bound = bound

        # A copy, so that the cache's key and the records hold whatever the tool does to its input.
        calling = self._calling_class(tool_name=entry.key, arguments=copied(bound.arguments))
        if self._check_tool_repeated_usage(calling):
            self.last_raw_result = self._repeat_message
            return self._format_result(self._repeat_message)
        run = _Run(entry, bound, calling, _count(tool, "current_usage_count"))
        self._on_tool_use_started(tool, calling)
        if message := self._check_usage_limit(tool, entry.key):
            text = self._format_result(self._fail(message, "usage_limit"))
            self.on_tool_use_finished(tool, calling, False, run.started_at, text)
            return text
        if (cached := self._cached(calling)) is not None:
            return self._deliver(run, cached, from_cache=True)
        if entry.key in _DELEGATING_TOOLS and hasattr(self.task, "increment_delegations"):
            self.task.increment_delegations(bound.arguments.get("coworker"))
        return run

    def _configured(self, run: _Run) -> BoundCall:
        """The bound call, with the fingerprints passed on to a tool that takes a config."""
        original = run.bound.tool.original
        if original is None:
            return run.bound
        return replace(run.bound, tool=ForeignTool(original, self._build_fingerprint_config()))

    def _end(self, run: _Run, result: ToolResult) -> str:
        tool = run.entry.given
        # CrewAI's tools count their own uses.
        if run.uses_before is not None and tool.current_usage_count == run.uses_before:
            tool.current_usage_count += 1
        if isinstance(result.error, ToolFailedError):
            result.output = result.error.failure
        elif result.error is not None:
            return self._raised(run, result.error)
        self._remember(run, result.output)
        return self._deliver(run, result.output, from_cache=False)

    def _raised(self, run: _Run, error: Exception) -> str:
        text = ToolResult(run.entry.key, error=error).text
        self._fail(str(error) or text, "exception", type(error).__name__)
        self.last_raw_result = text
        self.on_tool_error(run.entry.given, run.calling, error)
        return self._count_error(text)

    def _deliver(self, run: _Run, output: Any, *, from_cache: bool) -> str:
        tool = run.entry.given
        self.last_raw_result = shown = output
        try:
            if hasattr(type(output), "as_agent_message"):
                self.last_failure, shown = output, output.as_agent_message()
            elif hasattr(tool, "format_output_for_agent"):
                formatted = tool.format_output_for_agent(output)
                shown = formatted if isinstance(formatted, str) else output
            bare = ToolResult(run.entry.key, output=shown).text
        except Exception as error:
            return self._raised(run, error)
        record: dict[str, Any] = {"tool_name": run.entry.key, "tool_args": run.calling.arguments}
        text = self._format_result(self._with_notes(bare, run.bound))
        if getattr(tool, "result_as_answer", False) is True and self.last_failure is None:
            # It goes to the user, for whom notes to the model are noise.
            text, record["result_as_answer"] = bare, True
        if hasattr(self.agent, "tools_results"):
            self.agent.tools_results.append({"result": text, **record})
        self.on_tool_use_finished(tool, run.calling, from_cache, run.started_at, text)
        return text

    def _with_notes(self, text: str, bound: BoundCall) -> str:
        text = ToolResult(bound.tool.name, output=text, dropped=bound.dropped).text
        if self._calls_skipped:
            text += "\n(Only the first call was run. Send the others one at a time.)"
        return text

    def _format_result(self, result: Any) -> str:
        if _count(self.task, "used_tools") is not None:
            self.task.used_tools += 1
        return str(result)

    def _refused(self, error: Exception) -> str:
        unknown = any(isinstance(each, UnknownToolError) for each in (error, error.__cause__))
        return self._fail(str(error), "unknown_tool" if unknown else "invalid_input")

    def _fail(self, message: str, reason: str, code: str | None = None) -> str:
        self.last_failure = self._failure_class(message=message, reason=reason, code=code)
        self.last_raw_result = message
        return message

    def _check_tool_repeated_usage(self, calling: ToolCalling) -> bool:
        last = getattr(self.tools_handler, "last_used_tool", None)
        if last is None:
            return False
        return (last.tool_name, last.arguments or {}) == (calling.tool_name, calling.arguments)

    @staticmethod
    def _check_usage_limit(tool: Any, tool_name: str) -> str | None:
        limit = _count(tool, "max_usage_count")
        if limit is None or (_count(tool, "current_usage_count") or 0) < limit:
            return None
        return f"`{tool_name}` has reached its usage limit of {limit} times. Go on without it."

    def _cached(self, calling: ToolCalling) -> Any:
        if (cache := getattr(self.tools_handler, "cache", None)) is None:
            return None
        key = json.dumps(calling.arguments, default=repr) if calling.arguments else ""
        try:
            return cache.read(tool=calling.tool_name, input=key)
        except Exception:
            logger.exception("The cache could not be read for %s", calling.tool_name)
            return None

    def _remember(self, run: _Run, output: Any) -> None:
        if not hasattr(self.tools_handler, "on_tool_use"):
            return
        tool = run.entry.given
        decide = getattr(getattr(tool, "_original_tool", None) or tool, "cache_function", None)
        try:
            wanted = decide is None or decide(run.calling.arguments, output)
            self.tools_handler.on_tool_use(calling=run.calling, output=output, should_cache=wanted)
        except Exception:
            # The tool has run: an error in place of its result would make the model run it again.
            logger.exception("The result of %s could not be cached", run.entry.key)

    def _build_fingerprint_config(self) -> dict[str, Any]:
        context = {}
        for name, owner in (("agent_fingerprint", self.agent), ("task_fingerprint", self.task)):
            fingerprint: Any = getattr(getattr(owner, "security_config", None), "fingerprint", None)
            if hasattr(fingerprint, "to_dict"):
                context[name] = fingerprint.to_dict()
        return {"security_context": context} if context else {}

    def _emit_about(
        self, kind: type[events.ToolUsageEvent], tool: Any, calling: ToolCalling, **fields: Any
    ) -> None:
        if not events.event_bus.listens(kind):
            return
        self._emit(
            kind,
            tool_name=self._catalogue.entry_of(tool).name,
            tool_args=copied(calling.arguments or {}),
            tool_class=type(tool).__name__,
            asked=self._bound.asked if self._bound else calling.tool_name,
            repairs=self._bound.repairs if self._bound else (),
            run_attempts=1,
            delegations=getattr(self.task, "delegations", None),
            **fields,
        )


def _count(owner: Any, name: str) -> int | None:
    """A duck-typed object may lack the counter, or answer to any name with something else."""
    value = getattr(owner, name, None)
    return value if isinstance(value, int) else None
