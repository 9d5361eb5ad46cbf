"""The `LLM` class: settings, and the ways to ask."""

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from pydantic import SecretStr

from toolmend._core import Approvals, Context, Toolbox, ToolLike, as_tool
from toolmend._providers import Json
from toolmend._steps import Steps, adrive, blocking, drive
from toolmend.llm._answers import JsonResponseFormat
from toolmend.llm._conversation import BeforeCall, Conversation, Messages, as_history
from toolmend.llm._errors import LLMUsageError
from toolmend.llm._events import StreamEvent
from toolmend.llm._requests import Requests
from toolmend.llm._results import Answer, RunResult
from toolmend.llm._sent_tools import SentTools, paired, whole_toolbox
from toolmend.llm._shortlist import Shortlist
from toolmend.llm._streaming import aiterate, iterate
from toolmend.llm._transports import TransportName, default_transport, make_transport
from toolmend.llm._transports.endpoint import Endpoint

if TYPE_CHECKING:
    import openai
    from typing_extensions import TypeForm, Unpack

Tools = Iterable[ToolLike] | None
Functions = Mapping[str, Callable[..., Any]] | None

MAX_STEPS = 10
SHORTLIST_ABOVE = 40


class RunOptions(TypedDict, total=False):
    """The keywords of `LLM.run`."""

    before_call: BeforeCall | None
    pinned: Sequence[Any]
    shortlist_above: int
    context: Context
    approvals: Approvals | None


class LLM:
    """A model behind an OpenAI-compatible server or LiteLLM. Only what is set is sent.

    Any other keyword, and `additional_params`, goes into each request as it is. `client` is your
    own client of the `openai` package, such as `AzureOpenAI()`, in place of a URL and a key.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | SecretStr | None = None,
        client: "openai.OpenAI | openai.AsyncOpenAI | None" = None,
        transport: TransportName | None = None,
        temperature: float | None = None,
        max_tokens: int | None = None,
        max_completion_tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        reasoning_effort: str | None = None,
        response_format: JsonResponseFormat | Json | type | None = None,
        stream: bool = False,
        strict: bool | None = None,
        max_tools: int = 128,
        timeout: float | None = None,
        max_retries: int | None = None,
        extra_headers: Mapping[str, str] | None = None,
        additional_params: Mapping[str, Any] | None = None,
        **params: Any,
    ) -> None:
        if max_tokens is not None and max_completion_tokens is not None:
            raise LLMUsageError("Set max_tokens or max_completion_tokens, not both.")
        if not isinstance(model, str):
            raise LLMUsageError(f"model is a model's name, not {model!r}.")
        params = {**(additional_params or {}), **params}
        params = {**(params.pop("extra_body", None) or {}), **params}
        if params.get("n", 1) not in (1, None):
            raise LLMUsageError("n must be 1: one reply is read for each request.")
        # CrewAI takes these among the parameters. There they would escape their own rules.
        for name in ("api_base", "base_url"):
            base_url = params.pop(name, None) or base_url
        api_key = params.pop("api_key", None) or api_key
        client = params.pop("client", client)
        stop, stream = params.pop("stop", stop), params.pop("stream", stream)
        timeout = params.pop("timeout", timeout) or None
        headers = dict(extra_headers or {})
        for name in ("default_headers", "extra_headers"):
            headers |= params.pop(name, None) or {}
        endpoint = Endpoint(base_url, api_key, timeout, max_retries, headers, params, client)
        self.model = model
        self.transport = transport or default_transport(model, endpoint)
        self.max_tools = max_tools
        if isinstance(response_format, str):
            raise LLMUsageError('response_format is a type, or a dict: {"type": "json_object"}.')
        is_typed = not isinstance(response_format, Mapping)
        self._response_model = response_format if is_typed else None
        settings = {
            "temperature": temperature,
            "max_tokens": max_tokens,
            "max_completion_tokens": max_completion_tokens,
            "stop": [*filter(None, [stop] if isinstance(stop, str) else stop or [])] or None,
            "reasoning_effort": reasoning_effort,
            "response_format": None if is_typed else response_format,
            **params,
        }
        self._requests = Requests(
            make_transport(self.transport, model, endpoint),
            {name: value for name, value in settings.items() if value is not None},
            stream,
            # Anthropic's strict mode has other rules than OpenAI's, and room for few tools.
            self.transport != "litellm" if strict is None else strict,
        )

    def __repr__(self) -> str:
        return f"LLM({self.model!r}, transport={self.transport!r})"

    @overload
    def call(
        self, messages: Messages, *, response_model: "TypeForm[Answer]", **options: Any
    ) -> Answer: ...
    @overload
    def call(
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        **options: Any,
    ) -> Any: ...
    def call(  # type: ignore[misc]
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        *,
        callbacks: Iterable[Any] | None = None,
        from_task: Any = None,
        from_agent: Any = None,
        context: Context = None,
    ) -> Any:
        """Ask once: the text, the typed answer, or the reply's calls as OpenAI-shaped dicts.

        With `available_functions` the calls run: one gives its result, several a list.
        """
        options = response_model, context, _owner_fields(from_task, from_agent), callbacks or ()
        return drive(self._call(messages, tools, available_functions, *options))

    @overload
    async def acall(
        self, messages: Messages, *, response_model: "TypeForm[Answer]", **options: Any
    ) -> Answer: ...
    @overload
    async def acall(
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        **options: Any,
    ) -> Any: ...
    async def acall(  # type: ignore[misc]
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        *,
        callbacks: Iterable[Any] | None = None,
        from_task: Any = None,
        from_agent: Any = None,
        context: Context = None,
    ) -> Any:
        """`call`, with a reply's calls running concurrently."""
        options = response_model, context, _owner_fields(from_task, from_agent), callbacks or ()
        return await adrive(self._call(messages, tools, available_functions, *options))

    def run(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: "TypeForm[Answer] | None" = None,
        max_steps: int = MAX_STEPS,
        *,
        before_call: BeforeCall | None = None,
        pinned: Sequence[Any] = (),
        shortlist_above: int = SHORTLIST_ABOVE,
        context: Context = None,
        approvals: Approvals | None = None,
    ) -> RunResult[Answer]:
        """Run the model's calls and send back their results, until it answers.

        `max_steps` bounds the requests. `before_call(calling)` may return False or a reason
        to veto a call. Of more than `shortlist_above` tools, the model is offered those
        `pinned`, the best few, and a search tool. `context` holds the values of `Injected`
        parameters. A call that needs approval ends the run early, with the call in `pending`:
        pass the result's `messages` back with `approvals` to go on.
        """
        options = max_steps, before_call, pinned, shortlist_above, context, approvals
        return drive(self._run(messages, tools, response_model, *options))

    async def arun(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: "TypeForm[Answer] | None" = None,
        max_steps: int = MAX_STEPS,
        *,
        before_call: BeforeCall | None = None,
        pinned: Sequence[Any] = (),
        shortlist_above: int = SHORTLIST_ABOVE,
        context: Context = None,
        approvals: Approvals | None = None,
    ) -> RunResult[Answer]:
        """`run`, with a reply's calls running concurrently."""
        options = max_steps, before_call, pinned, shortlist_above, context, approvals
        return await adrive(self._run(messages, tools, response_model, *options))

    def stream(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: Any = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> Generator[StreamEvent, None, None]:
        """`run` as an iterator of its own events. The last holds the `RunResult` as `result`.

        The run advances only while you wait for an event. Closing the iterator closes the
        connection, and nothing further runs.
        """
        run = self._run(messages, tools, response_model, max_steps, **options, streams=True)
        return iterate(run)

    def astream(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: Any = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream` for `async for`, with a reply's calls running concurrently."""
        run = self._run(messages, tools, response_model, max_steps, **options, streams=True)
        return aiterate(run)

    def _call(
        self,
        messages: Messages,
        tools: Tools,
        functions: Functions,
        response_model: Any,
        context: Context,
        owners: Json,
        callbacks: Iterable[Any],
    ) -> Steps[Any]:
        sent = paired(_listed(tools), functions, self._requests.mode)
        sent.toolbox = self._requests.choice.narrowed(sent.toolbox)
        if len(sent.definitions) > self.max_tools:
            raise LLMUsageError(
                f"{len(sent.definitions)} tools are more than max_tools={self.max_tools}. "
                "Use run(), which offers a shortlist, or pass Toolbox.search's results."
            )
        history = as_history(messages)
        conversation = self._conversation(history, sent, response_model, context, owners, callbacks)
        return conversation.call(executes=bool(functions))

    def _run(
        self,
        messages: Messages,
        tools: Tools,
        response_model: Any,
        max_steps: int,
        before_call: BeforeCall | None = None,
        pinned: Sequence[Any] = (),
        shortlist_above: int = SHORTLIST_ABOVE,
        context: Context = None,
        approvals: Approvals | None = None,
        streams: bool = False,
    ) -> Steps[RunResult[Any]]:
        history, mode, choice = as_history(messages), self._requests.mode, self._requests.choice
        toolbox = _as_toolbox(_listed(tools))
        pins = [pinned] if isinstance(pinned, str) or callable(pinned) else [*pinned]
        if choice.forced in toolbox:
            pins.append(choice.forced)
        names = [toolbox.resolve(p if isinstance(p, str) else as_tool(p).name).name for p in pins]
        allowed, most = choice.narrowed(toolbox), min(shortlist_above, self.max_tools)
        if len(allowed) > most:
            names = [name for name in names if name in allowed]
            sent = yield blocking(Shortlist, allowed, history, names, self.max_tools, mode)
        else:
            # Barred tools are sent too while there is room, which keeps a cached prompt valid.
            sent = whole_toolbox(allowed if len(toolbox) > most else toolbox, mode)
            sent.toolbox = allowed
        conversation = self._conversation(history, sent, response_model, context, {}, ())
        run = conversation.stream if streams else conversation.run
        return (yield from run(max_steps, before_call, approvals))

    def _conversation(
        self,
        history: list[Json],
        sent: SentTools,
        model: Any,
        context: Context,
        labels: Json,
        callbacks: Iterable[Any],
    ) -> Conversation:
        model = self._response_model if model is None else model
        return Conversation(self, self._requests, history, sent, model, context, labels, callbacks)


def _listed(tools: Tools) -> Toolbox | list[Any]:
    if callable(tools) or isinstance(tools, Mapping | str):
        raise LLMUsageError(f"tools is a list or a Toolbox, not one {type(tools).__name__}.")
    return tools if isinstance(tools, Toolbox) else list(tools or ())


def _as_toolbox(tools: Toolbox | list[Any]) -> Toolbox:
    if isinstance(tools, Toolbox):
        return tools
    if any(isinstance(each, dict) for each in tools):
        raise LLMUsageError(
            "A definition has no function to run. Make it a Tool(name, description, parameters, "
            "function), or use call() with available_functions."
        )
    return Toolbox(tools)


def _owner_fields(task: Any, agent: Any) -> Json:
    """What the events say of a CrewAI-shaped task and agent."""
    return {
        f"{kind}_{field}": str(value)
        for kind, owner, label in (("task", task, "name"), ("agent", agent, "role"))
        for field in ("id", label)
        if (value := getattr(owner, field, None)) is not None
    }
