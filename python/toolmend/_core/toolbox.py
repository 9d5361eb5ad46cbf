"""A catalogue of tools, and the entries through which a program hands it a model's calls."""

import threading
from collections.abc import AsyncIterable, Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, cast

from typing_extensions import Unpack

from toolmend._bind import BoundCall, Ending, bind
from toolmend._core.execute import Approvals, execute_call, execute_plan, labelled
from toolmend._core.handling import handle_response, plan_response
from toolmend._core.invoke import Run, ainvoke, invoke
from toolmend._core.names import ToolNames, not_among, spells_namespace
from toolmend._core.outcome import Outcome
from toolmend._core.plan import (
    DropUndeclared,
    Plan,
    PlannedCall,
    Policy,
    check,
    refused,
)
from toolmend._core.results import MAX_OUTPUT, ToolResult
from toolmend._core.turns import plan_turn, text_turn
from toolmend._providers import (
    PROVIDERS,
    Call,
    Json,
    ProviderName,
    new_id,
)
from toolmend._schema import plain_description, sent_parameters
from toolmend._steps import Steps, adrive, drive
from toolmend._tools.tool import Tool, ToolLike, as_tool, check_limits
from toolmend.errors import ToolDefinitionError, ToolmendError, UnknownToolError
from toolmend.events import event_bus

if TYPE_CHECKING:
    from toolmend._calling import ToolCalling
    from toolmend._search import SearchIndex
    from toolmend.embeddings import Embed
    from toolmend.parsing.replies import TextCalls

Context = Mapping[str, Any] | None

_DEFAULT = Policy()


class PlanOptions(TypedDict, total=False):
    ending: Ending | None
    drop_undeclared: DropUndeclared
    null_is_absent: bool | None


class _Catalogue:
    """What a toolbox shares with its views, and works out only once."""

    def __init__(self, tools: dict[str, Tool], names: ToolNames, embed: "Embed | None") -> None:
        self.tools, self.names, self.embed = tools, names, embed
        self.definitions: dict[tuple[str, bool, bool], Json] = {}
        self._search_index: SearchIndex[Tool] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.tools, self.names, self.embed)

    @property
    def search_index(self) -> "SearchIndex[Tool]":
        if self._search_index is None:
            from toolmend._search import SearchIndex

            with self._lock:
                if self._search_index is None:
                    self._search_index = SearchIndex(self.tools.values(), embed=self.embed)
        return self._search_index


class Toolbox:
    """An immutable catalogue that runs the calls a model meant, and refuses the rest.

    >>> def add(a: int, b: int) -> int:
    ...     return a + b
    >>> Toolbox([add]).call("Add", "{'a': 1, 'b': '2'}").output
    3

    Args:
        tools: Functions, `Tool`s, CrewAI or LangChain tools, or definitions as OpenAI, Anthropic
            or MCP write them. Definitions can be planned and searched, but not run.
        embed: Turns a list of texts into vectors, so that `search` also goes by meaning.
        text_calls: Which calls in a reply's text run: those that are surely meant ("strict"),
            every unquoted one ("any"), or none ("off").
        timeout: Seconds after which a call fails, unless its tool has a limit of its own.
        max_output: The most characters of a result's `text`, likewise.
        reserved: Names of tools that are absent. They are refused, never taken for a neighbour.
        shown_as: For a host that sends definitions itself: its names, each with the tool's own.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike],
        *,
        embed: "Embed | None" = None,
        text_calls: "TextCalls" = "strict",
        timeout: float | None = None,
        max_output: int | None = MAX_OUTPUT,
        reserved: Iterable[str] = (),
        shown_as: Mapping[str, str] | None = None,
    ) -> None:
        if text_calls not in ("strict", "any", "off"):
            raise ValueError(f'text_calls is "strict", "any" or "off", not {text_calls!r}')
        by_name: dict[str, Tool] = {}
        for tool in map(as_tool, tools):
            if tool.name in by_name:
                raise ToolDefinitionError(f"Two tools are named {tool.name!r}.")
            by_name[tool.name] = tool
        names = ToolNames(tuple(dict.fromkeys([*by_name, *reserved])), shown_as)
        self.text_calls = text_calls
        self._plain_run = Run(self, *check_limits(timeout, max_output))
        self._catalogue = _Catalogue(by_name, names, embed)
        self._tools = by_name

    @property
    def names(self) -> tuple[str, ...]:
        """The registered names, in order."""
        return tuple(self._tools)

    @property
    def options(self) -> dict[str, Any]:
        """`text_calls` and the limits, as keywords for another toolbox."""
        run = self._plain_run
        return {"text_calls": self.text_calls, "timeout": run.timeout, "max_output": run.max_output}

    def __len__(self) -> int:
        return len(self._tools)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def __getitem__(self, name: str) -> Tool:
        """The tool that is registered, or sent to providers, under exactly this name."""
        return (
            self._tools.get(name) or self._tools[self._catalogue.names.registered.get(name, name)]
        )

    def __repr__(self) -> str:
        return f"<Toolbox of {len(self)} tools>"

    def only(self, selection: Iterable[str | Tool] | Callable[[Tool], bool]) -> "Toolbox":
        """A view of some of the tools, given by their names or by a test of each.

        It shares this toolbox's indexes and limits. A hidden tool's name is refused.
        """
        if isinstance(selection, str | Tool):
            selection = [selection]
        if callable(selection):
            chosen = list(filter(selection, self))
        else:
            chosen = [self._exactly(getattr(each, "name", each)) for each in selection]
            chosen.sort(key=lambda tool: self._catalogue.names.positions[tool.name])
        view = Toolbox.__new__(Toolbox)
        view.text_calls, view._catalogue = self.text_calls, self._catalogue
        view._plain_run = Run(view, self._plain_run.timeout, self._plain_run.max_output)
        view._tools = {tool.name: tool for tool in chosen}
        return view

    def resolve(self, asked: str) -> Tool:
        """The tool that a model meant by this name. Raises UnknownToolError."""
        if not isinstance(asked, str):
            raise UnknownToolError("The call has no tool name.", "")
        if tool := self._tools.get(asked):
            return tool
        names = self._catalogue.names
        try:
            tool = self._tools.get(names.resolve(asked))
        except UnknownToolError:
            if len(names.names) == len(self._tools):
                raise
        if tool is None or (
            tool.namespace and not spells_namespace(asked, tool, self.sent_name(tool))
        ):
            raise not_among(asked, self._tools)
        return tool

    def find(self, asked: str) -> Tool | None:
        """`resolve`, with None for a name that means no tool."""
        try:
            return self.resolve(asked)
        except UnknownToolError:
            return None

    def name_meant(self, asked: str) -> str:
        """The registered name of `resolve`'s tool."""
        return self.resolve(asked).name

    def sent_name(self, tool: Tool) -> str:
        """The name under which providers are shown one of these tools."""
        return self._catalogue.names.sent.get(tool.name, tool.name)

    def search(self, query: str, limit: int = 10) -> list[Tool]:
        """At most `limit` tools that fit a request in plain words, the best first."""
        among = None if self._tools is self._catalogue.tools else self._tools
        return self._catalogue.search_index.search(query, limit, among=among)

    def definitions(self, provider: ProviderName, *, strict: bool | None = None) -> list[Json]:
        """The `tools` of a request to "chat", "responses" or "anthropic".

        `strict` asks for OpenAI's strict mode where a tool's schema allows it, and is on except
        for Anthropic. The schemas are shared between requests: copy one before changing it.
        """
        if provider not in PROVIDERS:
            raise ValueError(f'provider is "chat", "responses" or "anthropic", not {provider!r}')
        strict = provider != "anthropic" if strict is None else strict
        shaped = PROVIDERS[provider].definition
        return [shaped(dict(self.definition(tool, strict=strict))) for tool in self]

    def definition(self, tool: Tool, *, strict: bool, bounds: bool = True) -> Json:
        """One tool's `name`, `description`, `parameters` and `strict`. It is shared."""
        known = self._catalogue.definitions
        if (key := (tool.name, strict, bounds)) not in known:
            parameters, is_strict = sent_parameters(tool.schema, strict=strict, bounds=bounds)
            head = {
                "name": self.sent_name(tool),
                "description": plain_description(tool.description),
            }
            known[key] = {
                **head,
                "parameters": parameters,
                **({"strict": True} if is_strict else {}),
            }
        return known[key]

    def prepare(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> "ToolCalling":
        """The call as `call` would run it, without running it. A refusal is raised."""
        from toolmend._calling import ToolCalling  # A Pydantic model is slow to build.

        checked = self._check(name, arguments, ending, drop_undeclared, null_is_absent)
        if isinstance(checked, PlannedCall):
            raise cast(ToolmendError, drive(execute_call(checked, self._plain_run)).error)
        return ToolCalling(tool_name=checked.tool.name, arguments=checked.arguments)

    def call(
        self,
        name: str,
        arguments: Any = None,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> ToolResult:
        """Runs one call. Refusals and the tool's exceptions come back as results.

        Args:
            name: The tool's name as the model wrote it.
            arguments: Text as the model wrote it, a dict, or None.
            context: The values of `Injected` parameters, by name.
            ending: What the provider said of the reply. With "cut_off" the call is refused.
            drop_undeclared: True drops undeclared commentary and nulls, and "all" any undeclared
                argument. Otherwise they refuse the call.
            null_is_absent: Whether null leaves out an optional argument that can't be null.
        """
        run = self._plain_run if context is None else self.new_run(self, context)
        tool = self._tools.get(name) if type(name) is str else None
        has_options = ending is not None or drop_undeclared or null_is_absent is not None
        if (
            tool is None
            or tool.approval
            or not tool.is_plain
            or has_options
            or event_bus.has_handlers
        ):
            checked = self._check(name, arguments, ending, drop_undeclared, null_is_absent)
            if type(checked) is BoundCall and not (
                event_bus.has_handlers or not checked.tool.is_plain
            ):
                return invoke(checked, run)
            return drive(execute_call(_planned(checked), run))
        try:  # The usual call: of all that `check` does, only binding applies to it.
            bound = bind(tool, arguments, resolve=self.name_meant)
        except ToolmendError as error:
            return ToolResult(name, error=error)
        return invoke(bound, run)

    async def acall(
        self,
        name: str,
        arguments: Any = None,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> ToolResult:
        """`call` without blocking the event loop."""
        checked = self._check(name, arguments, ending, drop_undeclared, null_is_absent)
        run = self._plain_run if context is None else self.new_run(self, context)
        if type(checked) is BoundCall and not (event_bus.has_handlers or not checked.tool.is_plain):
            return await ainvoke(checked, run)
        return await adrive(execute_call(_planned(checked), run))

    def run(
        self,
        reply: str,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """`call` for each call in a reply's text, in order. If one can't be read, none runs."""
        return drive(self._run(reply, context, ending, Policy(drop_undeclared, null_is_absent)))

    async def arun(
        self,
        reply: str,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """`run` with the calls running concurrently. Results are in the reply's order."""
        policy = Policy(drop_undeclared, null_is_absent)
        return await adrive(self._run(reply, context, ending, policy))

    def plan(
        self,
        response: Any,
        history: Sequence[Any] | None = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> Plan:
        """Checks every call of a response, and runs nothing.

        Args:
            response: A response of Chat Completions, Responses or Anthropic Messages, as the
                SDK's object or a dict; the events of its stream; a reply's text; or messages that
                end with calls that wait for approval.
            history: The messages so far. They show whether a call only repeats a tool's result,
                and whether the model has been asked about an unclear reply already.
            ending: For text alone: what the provider said of the reply.
            drop_undeclared, null_is_absent: As for `call`.
        """
        policy = Policy(drop_undeclared, null_is_absent, can_pause=True)
        return plan_response(self, response, list(history or ()), ending, policy, None)

    def handle(
        self,
        response: Any,
        history: Sequence[Any] | None = None,
        context: Context = None,
        approvals: Approvals | None = None,
        **options: Unpack[PlanOptions],
    ) -> Outcome:
        """Plans a response and runs its calls, in order.

        Args:
            response: What `plan` takes, or a `Plan`.
            history, options: As for `plan`.
            context: The values of `Injected` parameters, by name.
            approvals: For the id of a held call: True to run it, False or a reason to decline.
        """
        return drive(handle_response(self, response, history, context, approvals, dict(options)))

    async def ahandle(
        self,
        response: Any,
        history: Sequence[Any] | None = None,
        context: Context = None,
        approvals: Approvals | None = None,
        **options: Unpack[PlanOptions],
    ) -> Outcome:
        """`handle` with the calls running concurrently. It also takes an async stream."""
        if isinstance(response, AsyncIterable):
            response = [event async for event in response]
        return await adrive(
            handle_response(self, response, history, context, approvals, dict(options))
        )

    def new_run(self, source: object, context: Context, labels: Json | None = None) -> Run:
        """What the calls of one run share: these limits, the context and their events' labels."""
        if context is not None and not isinstance(context, Mapping):
            raise TypeError(f"context is a dict of values by name, not {type(context).__name__}.")
        if labels is None:
            labels = labelled({}) if event_bus.has_handlers else {}
        return Run(source, self._plain_run.timeout, self._plain_run.max_output, context, labels)

    def _exactly(self, name: Any) -> Tool:
        try:
            return self[name]
        except KeyError:
            raise not_among(str(name), self._tools) from None

    def _check(
        self, name: str, arguments: Any, ending: Ending | None, drop: Any, null: bool | None
    ) -> BoundCall | PlannedCall:
        """The call ready to run, or refused."""
        policy = Policy(drop, null) if drop or null is not None else _DEFAULT
        try:
            return check(self, name, arguments, ending, policy)
        except ToolmendError as error:
            return refused(self, Call(name, arguments), error)

    def _run(
        self, reply: str, context: Context, ending: Ending | None, policy: Policy
    ) -> Steps[list[ToolResult]]:
        if not isinstance(reply, str):
            raise TypeError(
                f"A reply is text, not {type(reply).__name__}. handle takes a response."
            )
        plan = plan_turn(self, text_turn(reply, ending), policy)
        yield from execute_plan(plan, self.new_run(self, context))
        return [planned.result for planned in plan.calls if planned.result]


def _planned(checked: BoundCall | PlannedCall) -> PlannedCall:
    if isinstance(checked, PlannedCall):
        return checked
    call = Call(checked.asked, checked.arguments)
    return PlannedCall(new_id(), checked.tool.name, call, checked)
