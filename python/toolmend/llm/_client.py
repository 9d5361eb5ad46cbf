"""The `LLM` class: settings, and the ways to ask."""

from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, overload

from pydantic import SecretStr

from toolmend._mend import Approvals
from toolmend._run import Context
from toolmend._steps import adrive, drive
from toolmend._wire import Json
from toolmend.llm._answers import JsonResponseFormat
from toolmend.llm._conversation import MAX_STEPS, BeforeCall, Conversation, Tools
from toolmend.llm._history import Messages
from toolmend.llm._offer import Functions, ToolSettings
from toolmend.llm._requests import Requests, drop_unset
from toolmend.llm._results import Answer, LLMUsageError, RunResult
from toolmend.llm._streaming import StreamedConversation, StreamEvent, aiterate, iterate
from toolmend.llm._transports import TransportName, default_transport, make_transport
from toolmend.llm._transports.endpoint import Endpoint

if TYPE_CHECKING:
    import openai
    from typing_extensions import TypeForm, Unpack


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
        if isinstance(response_format, str):
            raise LLMUsageError('response_format is a type, or a dict: {"type": "json_object"}.')
        settings = {
            "temperature": temperature,
            "max_tokens": max_tokens,
            "max_completion_tokens": max_completion_tokens,
            "stop": stop,
            "reasoning_effort": reasoning_effort,
            "response_format": response_format,
            "stream": stream,
            **(additional_params or {}),
            **params,
        }
        settings |= settings.pop("extra_body", None) or {}
        settings = drop_unset(settings)
        if settings.get("n", 1) != 1:
            raise LLMUsageError("n must be 1: one reply is read for each request.")
        # CrewAI takes these among the parameters. There they would escape their own rules.
        for name in ("api_base", "base_url"):
            base_url = settings.pop(name, None) or base_url
        headers = dict(extra_headers or {})
        for name in ("default_headers", "extra_headers"):
            headers |= settings.pop(name, {})
        api_key, timeout = (
            settings.pop("api_key", None) or api_key,
            settings.pop("timeout", timeout),
        )
        client = settings.pop("client", client)
        endpoint = Endpoint(
            base_url, api_key, timeout or None, max_retries, headers, settings, client
        )
        self.model = model
        self.transport = transport or default_transport(model, endpoint)
        if strict is None:  # Other servers reject OpenAI's strict form, or force optional keys.
            strict = endpoint.is_openai or endpoint.is_azure
            if self.transport == "litellm":
                strict = model.startswith("azure/") or (strict and model.startswith("openai/"))
        tools = ToolSettings(model, strict, max_tools, settings.get("tool_choice"))
        self._requests = Requests(make_transport(self.transport, model, endpoint), settings, tools)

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
        conversation = Conversation(self, self._requests, messages, response_model)
        return drive(conversation.call(tools, available_functions, **options))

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
        conversation = Conversation(self, self._requests, messages, response_model)
        return await adrive(conversation.call(tools, available_functions, **options))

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
        conversation = Conversation(self, self._requests, messages, response_model)
        return drive(conversation.run(tools, max_steps, **options))

    async def arun(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: "TypeForm[Answer] | None" = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> RunResult[Answer]:
        """`run` without blocking the event loop. Read-only neighbours among calls overlap."""
        conversation = Conversation(self, self._requests, messages, response_model)
        return await adrive(conversation.run(tools, max_steps, **options))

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
        conversation = StreamedConversation(self, self._requests, messages, response_model)
        return iterate(conversation.stream(tools, max_steps, **options))

    def astream(
        self,
        messages: Messages,
        tools: Tools = None,
        response_model: Any = None,
        max_steps: int = MAX_STEPS,
        **options: "Unpack[RunOptions]",
    ) -> AsyncGenerator[StreamEvent, None]:
        """`stream` for `async for`."""
        conversation = StreamedConversation(self, self._requests, messages, response_model)
        return aiterate(conversation.stream(tools, max_steps, **options))
