"""The `LLM` class: settings, and the ways to ask."""

from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from pydantic import SecretStr

from toolmend._mend import Approvals
from toolmend._run import Context
from toolmend._steps import Steps, adrive, blocking, drive
from toolmend._tools import ToolLike, as_tool
from toolmend._wire import Json
from toolmend.llm._answers import JsonResponseFormat
from toolmend.llm._conversation import MAX_STEPS, BeforeCall, Conversation
from toolmend.llm._history import Messages, load_history
from toolmend.llm._offer import Functions, Offer, pair_functions, shortlist
from toolmend.llm._requests import Requests
from toolmend.llm._results import Answer, LLMUsageError, RunResult
from toolmend.llm._streaming import StreamEvent, aiterate, iterate
from toolmend.llm._transports import TransportName, default_transport, make_transport
from toolmend.llm._transports.endpoint import Endpoint
from toolmend.toolbox import Toolbox

if TYPE_CHECKING:
    import openai
    from typing_extensions import TypeForm, Unpack

Tools = Iterable[ToolLike] | None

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
        settings = {
            "temperature": temperature,
            "max_tokens": max_tokens,
            "max_completion_tokens": max_completion_tokens,
            "stop": [*filter(None, [stop] if isinstance(stop, str) else stop or [])] or None,
            "reasoning_effort": reasoning_effort,
            "response_format": response_format,
            **params,
        }
        if strict is None:  # Other servers reject OpenAI's strict form, or force optional keys.
            strict = endpoint.is_openai or endpoint.is_azure
            if self.transport == "litellm":
                strict = model.startswith("azure/") or (strict and model.startswith("openai/"))
        self._requests = Requests(
            make_transport(self.transport, model, endpoint),
            {name: value for name, value in settings.items() if value is not None},
            stream,
            strict,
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
    def call(
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        **options: Any,
    ) -> Any:
        """Asks for one reply: its text, its typed answer, or its calls as OpenAI-shaped dicts.

        With `available_functions` the calls run: one gives its result, several a list. `options`
        are `context`, and CrewAI's `callbacks`, `from_task` and `from_agent`.
        """
        return drive(self._call(messages, tools, available_functions, response_model, **options))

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
    async def acall(
        self,
        messages: Messages,
        tools: Tools = None,
        available_functions: Functions = None,
        response_model: Any = None,
        **options: Any,
    ) -> Any:
        """`call` without blocking the event loop."""
        steps = self._call(messages, tools, available_functions, response_model, **options)
        return await adrive(steps)

    def run(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: "TypeForm[Answer] | None" = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> RunResult[Answer]:
        """Runs the model's calls and sends back their results, until it answers.

        `max_steps` bounds the requests. `before_call(calling)` may return False or a reason
        to veto a call. Of more than `shortlist_above` tools, the model is offered those
        `pinned`, the best few, and a search tool. `context` holds the values of `Injected`
        parameters. A call that needs approval ends the run early, with the call in `pending`:
        pass the result's `messages` back with `approvals` to go on.
        """
        return drive(self._run(messages, tools, response_model, max_steps, False, **options))

    async def arun(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: "TypeForm[Answer] | None" = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> RunResult[Answer]:
        """`run` without blocking the event loop. Read-only neighbours among calls overlap."""
        return await adrive(self._run(messages, tools, response_model, max_steps, False, **options))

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
        return iterate(self._run(messages, tools, response_model, max_steps, True, **options))

    def astream(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: Any = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream` for `async for`."""
        return aiterate(self._run(messages, tools, response_model, max_steps, True, **options))

    def _call(
        self,
        messages: Messages,
        tools: Tools,
        functions: Functions,
        response_model: Any,
        callbacks: Iterable[Any] | None = None,
        from_task: Any = None,
        from_agent: Any = None,
        context: Context = None,
    ) -> Steps[Any]:
        tools = _list_tools(tools)
        catalogue, definitions = pair_functions(tools, functions, self._requests.mode)
        if len(definitions) > self.max_tools:
            raise LLMUsageError(
                f"{len(definitions)} tools are more than max_tools={self.max_tools}. "
                "Use run(), which offers a shortlist, or pass Toolbox.search's results."
            )
        offer = Offer(self._requests.choice.narrow(catalogue), definitions)
        toolbox = tools if isinstance(tools, Toolbox) else Toolbox(catalogue)
        conversation = Conversation(
            self, self._requests, load_history(messages), toolbox, offer, response_model, context
        )
        conversation.callbacks = [c for c in callbacks or () if hasattr(c, "log_success_event")]
        for kind, owner, label in (("task", from_task, "name"), ("agent", from_agent, "role")):
            for field in ("id", label):
                if (value := getattr(owner, field, None)) is not None:
                    conversation.labels[f"{kind}_{field}"] = str(value)
        return conversation.call(executes=bool(functions))

    def _run(
        self,
        messages: Messages,
        tools: Tools,
        response_model: Any,
        max_steps: int,
        streams: bool,
        before_call: BeforeCall | None = None,
        pinned: Sequence[Any] = (),
        shortlist_above: int = SHORTLIST_ABOVE,
        context: Context = None,
        approvals: Approvals | None = None,
    ) -> Steps[RunResult[Any]]:
        history, requests = load_history(messages), self._requests
        toolbox = _make_toolbox(_list_tools(tools))
        shown = toolbox._catalogue
        allowed, most = requests.choice.narrow(shown), min(shortlist_above, self.max_tools)
        pins: list[Any] = [pinned] if isinstance(pinned, str) or callable(pinned) else [*pinned]
        if shown.get(requests.choice.forced):
            pins.append(requests.choice.forced)
        pins = [shown.resolve(p if isinstance(p, str) else as_tool(p).name) for p in pins]
        if len(allowed.offered) > most or (pins and shown.call_tool):
            shown = allowed = yield blocking(shortlist, allowed, pins, history, self.max_tools)
        elif len(shown.offered) > most:  # While there is room, barred tools are sent too.
            shown = allowed
        offer = Offer(allowed, requests.mode.define(shown, shown.offered))
        conversation = Conversation(
            self, requests, history, toolbox, offer, response_model, context
        )
        conversation.max_steps, conversation.before_call = max_steps, before_call
        conversation.has_reader = streams
        conversation.prompt.stream |= streams
        return (yield from conversation.run(approvals))


def _list_tools(tools: Tools) -> Toolbox | list[Any]:
    if callable(tools) or isinstance(tools, Mapping | str):
        raise LLMUsageError(f"tools is a list or a Toolbox, not one {type(tools).__name__}.")
    return tools if isinstance(tools, Toolbox) else list(tools or ())


def _make_toolbox(tools: Toolbox | list[Any]) -> Toolbox:
    if isinstance(tools, Toolbox):
        return tools
    if any(isinstance(each, dict) for each in tools):
        raise LLMUsageError(
            "A definition has no function to run. Make it a Tool(name, description, parameters, "
            "function), or use call() with available_functions."
        )
    return Toolbox(tools)
