"""The entries through which a program hands a model's calls to its tools."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from typing_extensions import Unpack

from toolmend._bind import DropUndeclared, Ending, is_cut_off
from toolmend._mend import (
    MAX_REPEATS,
    NO_HISTORY,
    Approvals,
    Plan,
    PlannedCall,
    Policy,
    TextCalls,
    Watch,
    is_async,
    make_policy,
    plan_call,
    plan_response,
    plan_turn,
    read_plain_turn,
)
from toolmend._run import (
    MAX_OUTPUT,
    Batch,
    Context,
    Limits,
    Outcome,
    Runner,
    ToolResult,
    get_progress,
)
from toolmend._tools import Catalogue, Tool, ToolLike, check_limits, write_prompt
from toolmend._wire import TEMPLATE, TEXT, Call, ProviderName, get_shape, make_unfinished_error

if TYPE_CHECKING:
    from toolmend._calling import ToolCalling
    from toolmend.embeddings import Embed

Selection = Iterable[str | Tool] | Callable[[Tool], bool]


class PlanOptions(TypedDict, total=False):
    ending: Ending | None
    drop_undeclared: DropUndeclared
    null_is_absent: bool | None
    provider: Literal["template"] | None


class Toolbox:
    """A set of tools that runs the calls a model meant, and refuses the rest.

    >>> def add(a: int, b: int) -> int:
    ...     return a + b
    >>> Toolbox([add]).call("Add", "{'a': 1, 'b': '2'}").output
    3

    Args:
        tools: Functions, `Tool`s, CrewAI or LangChain tools, or definitions as providers or MCP
            write them. Definitions can be planned and searched, but not run.
        embed: Turns a list of texts into vectors, so that `search` also goes by meaning.
        text_calls: Which calls in a reply's text run: those that are surely meant ("strict"),
            every unquoted one ("any"), or none ("off").
        timeout: Seconds after which a call fails, unless its tool has a limit of its own.
        max_output: The most characters of an output that the model is sent, likewise.
        max_repeats: The repeat in a row at which a reply is refused, likewise. None is no limit.
        parallel: Whether async code overlaps all calls of a reply, and not only read-only ones.
    """

    def __init__(
        self,
        tools: Iterable[ToolLike],
        *,
        embed: "Embed | None" = None,
        text_calls: TextCalls = "strict",
        timeout: float | None = None,
        max_output: int | None = MAX_OUTPUT,
        max_repeats: int | None = MAX_REPEATS,
        parallel: bool = False,
    ) -> None:
        self._policy, self._loop_policy, limits = _read_settings(
            text_calls, max_repeats, timeout, max_output
        )
        self._runner = Runner(self, limits, parallel)
        self._catalogue = tools if isinstance(tools, Catalogue) else Catalogue(tools, embed=embed)

    @property
    def names(self) -> tuple[str, ...]:
        """The registered names, in order."""
        return tuple(self._catalogue.tools)

    def __len__(self) -> int:
        return len(self._catalogue.tools)

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._catalogue)

    def __contains__(self, name: object) -> bool:
        return name in self._catalogue.tools

    def __getitem__(self, name: str) -> Tool:
        """Returns the tool that is registered, or sent to providers, under exactly this name."""
        if (tool := self._catalogue.get(name)) is None:
            raise KeyError(name)
        return tool

    def __repr__(self) -> str:
        return f"<Toolbox of {len(self)} tools>"

    def only(self, selection: Selection) -> "Toolbox":
        """Returns a view of some of the tools, given by their names or by a test of each.

        It shares this toolbox's indexes and limits. A hidden tool's name is refused.
        """
        catalogue = self._catalogue
        return self._wrap(catalogue.select(_pick_tools(catalogue, selection)))

    def searchable(self, pinned: Selection = ()) -> "Toolbox":
        """Returns a view whose definitions are `search_tools`, `call_tool` and the pinned tools.

        They stay the same however many tools there are, so a provider's prompt cache holds.
        """
        catalogue = self._catalogue
        return self._wrap(catalogue.make_searchable(_pick_tools(catalogue, pinned)))

    def resolve(self, asked: str) -> Tool:
        """Returns the tool that a model meant by this name. Raises UnknownToolError."""
        return self._catalogue.resolve(asked)

    def search(self, query: str, limit: int = 10) -> list[Tool]:
        """Returns at most `limit` tools that fit a request in plain words, the best first."""
        return self._catalogue.search(query, limit)

    def definitions(self, provider: ProviderName, *, strict: bool | None = False) -> list[Any]:
        """Returns the `tools` of a request to a provider.

        `strict` asks for the provider's strict mode where a tool's schema allows it. The schemas
        are shared between requests: copy one before changing it.
        """
        return self._catalogue.define_tools(get_shape(provider), bool(strict))

    def prompt(self) -> str:
        """Returns a system prompt that offers the tools to a model without native ones."""
        return write_prompt(self._catalogue)

    def prepare(
        self,
        name: str,
        arguments: Any = None,
        *,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> "ToolCalling":
        """Returns the call as `call` would run it, without running it. A refusal is raised."""
        from toolmend._calling import ToolCalling  # A Pydantic model is slow to build.

        planned = self._plan_call(name, arguments, ending, drop_undeclared, null_is_absent)
        if planned.error is not None:
            self._runner.run_call(planned)  # It only reports the refusal.
            raise planned.error
        return ToolCalling(tool_name=planned.tool_name, arguments=planned.arguments)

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
        runner = self._runner if context is None else self._runner.start_run(self, context)
        return runner.run_call(
            self._plan_call(name, arguments, ending, drop_undeclared, null_is_absent)
        )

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
        runner = self._runner if context is None else self._runner.start_run(self, context)
        return await runner.arun_call(
            self._plan_call(name, arguments, ending, drop_undeclared, null_is_absent)
        )

    def run(
        self,
        reply: str,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """Runs each call in a reply's text, in order. If one can't be read, none runs."""
        with self._open_text(reply, context, ending, drop_undeclared, null_is_absent) as batch:
            batch.run()
        return batch.results

    async def arun(
        self,
        reply: str,
        *,
        context: Context = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
    ) -> list[ToolResult]:
        """`run` without blocking the event loop. Read-only neighbours overlap."""
        with self._open_text(reply, context, ending, drop_undeclared, null_is_absent) as batch:
            await batch.arun()
        return batch.results

    def watch(self, events: Any, history: Sequence[Any] | None = None) -> Watch:
        """Iterates, sync or async, over what is safe to show of a stream.

        Each item has a `kind` ("text", "reasoning" or "call") and a `text`. Afterwards, give the
        watch to `handle` or `plan`, with the same `history`.
        """
        return Watch(events, self._catalogue, self._loop_policy, list(history or ()))

    def plan(
        self, response: Any, history: Sequence[Any] | None = None, **options: Unpack[PlanOptions]
    ) -> Plan:
        """Checks every call of a response, and runs nothing.

        Args:
            response: A provider's response, as the SDK's object or a dict; the events of its
                stream, or a `watch` of them; a reply's text; or messages that end with calls that
                wait for approval.
            history: The messages so far. They show a loop, a call that only repeats a tool's
                result, and whether the model has been asked about an unclear reply already.
            options: `drop_undeclared` and `null_is_absent`, as for `call`. For a text also
                `ending`, and `provider="template"` for messages that chat templates take.
        """
        return self._plan(response, history, **options)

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
        with self._open(response, history, context, approvals, options) as batch:
            batch.run()
        return batch.outcome

    async def ahandle(
        self,
        response: Any,
        history: Sequence[Any] | None = None,
        context: Context = None,
        approvals: Approvals | None = None,
        **options: Unpack[PlanOptions],
    ) -> Outcome:
        """`handle` for async code and async streams. Read-only neighbours overlap."""
        if isinstance(response, Watch):
            async for _ in response:
                pass
        elif is_async(response):
            response = [event async for event in response]
        with self._open(response, history, context, approvals, options) as batch:
            await batch.arun()
        return batch.outcome

    def _wrap(self, catalogue: Catalogue) -> "Toolbox":
        """Returns a toolbox with these options for another catalogue."""
        policy, runner = self._policy, self._runner
        return Toolbox(
            catalogue,
            text_calls=policy.text_calls,
            max_repeats=policy.max_repeats,
            parallel=runner.parallel,
            timeout=runner.limits.timeout,
            max_output=runner.limits.max_output,
        )

    def _plan_call(
        self, name: str, arguments: Any, ending: Any, drop: Any, null: Any
    ) -> PlannedCall:
        call, policy = Call(name, arguments), self._policy
        if ending is not None and is_cut_off(ending):
            call.fault = make_unfinished_error()
        if drop or null is not None:
            policy = policy.adjust(drop, null)
        return plan_call(self._catalogue, call, ending, policy)

    def _plan(
        self,
        response: Any,
        history: Any,
        approvals: Approvals | None = None,
        ending: Ending | None = None,
        drop_undeclared: DropUndeclared = False,
        null_is_absent: bool | None = None,
        provider: str | None = None,
    ) -> Plan:
        if provider not in (None, "template"):
            raise ValueError(f'provider is "template" or None, not {provider!r}')
        policy = self._loop_policy.adjust(drop_undeclared, null_is_absent)
        messages, shape = list(history or ()), TEMPLATE if provider else TEXT
        return plan_response(self._catalogue, response, policy, messages, ending, shape, approvals)

    def _open(
        self, response: Any, history: Any, context: Context, approvals: Any, options: PlanOptions
    ) -> Batch:
        runner = self._runner.start_run(self, context)
        if not isinstance(response, Plan):
            return Batch(self._plan(response, history, approvals, **options), runner, approvals)
        if options:
            raise TypeError(f"handle can't take {min(options)!r} with a plan.")
        if not response.is_for(self._catalogue):
            raise ValueError("This plan is another toolbox's, which may allow other tools.")
        return Batch(response, runner, approvals, get_progress(response))

    def _open_text(self, reply: str, context: Context, ending: Any, drop: Any, null: Any) -> Batch:
        if not isinstance(reply, str):
            raise TypeError(
                f"A reply is text, not {type(reply).__name__}. handle takes a response."
            )
        policy = self._policy.adjust(drop, null)
        plan = plan_turn(self._catalogue, read_plain_turn(reply, ending), policy, NO_HISTORY)
        return Batch(plan, self._runner.start_run(self, context))


@lru_cache(maxsize=64, typed=True)
def _read_settings(
    text_calls: Any, max_repeats: Any, timeout: Any, max_output: Any
) -> tuple[Policy, Policy, Limits]:
    """Returns the policies of single calls and of a loop, and the limits. Each view asks again."""
    single = make_policy(text_calls=text_calls, max_repeats=max_repeats, asks_again=False)
    loop = single._replace(can_pause=True, asks_again=True)
    return single, loop, Limits(*check_limits(timeout, max_output))


def _pick_tools(catalogue: Catalogue, selection: Selection) -> list[Tool]:
    if isinstance(selection, (str, Tool)):
        selection = [selection]
    if callable(selection):
        return list(filter(selection, catalogue))
    names: list[Any] = [getattr(each, "name", each) for each in selection]
    return [catalogue.tools.get(name) or catalogue.resolve(name, exactly=True) for name in names]
