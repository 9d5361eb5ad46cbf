"""What a user's type checker must see. Each `type: ignore` is an error that it must report."""

from typing import Any

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam
from pydantic import BaseModel
from typing_extensions import assert_type

from toolmend import (
    LLM,
    Injected,
    Tool,
    Toolbox,
    event_bus,
    mend_history,
    tool,
    validate_structured_output,
)
from toolmend.events import LLMCallFailedEvent, ToolUsageFinishedEvent


class Report(BaseModel):
    city: str


@tool
def add(a: int, b: int = 1) -> int:
    return a + b


@tool("greet", timeout=5, approval=True)
async def hello(name: str, user: Injected[int]) -> str:
    assert_type(user, int)
    return name


class Shop:
    @tool
    def price(self, item: str) -> float:
        return 1.0


async def examples(llm: LLM) -> None:
    assert_type(add(1), int)
    add("1")  # type: ignore[arg-type]
    assert_type(await hello("Ada", 7), str)
    assert_type(Shop().price("tea"), float)
    Shop().price(1)  # type: ignore[arg-type]
    tool(timeout="5")  # type: ignore[call-overload]

    toolbox = Toolbox([add, hello, len, Tool("f", "", None, dict), {"name": "g"}])
    Toolbox([42])  # type: ignore[list-item]
    toolbox.definitions("palm")  # type: ignore[arg-type]
    assert_type(toolbox.handle("").answer, str | None)
    assert_type(toolbox.plan("").calls[0].arguments, dict[str, Any] | None)

    assert_type(llm.run("?", toolbox).answer, str)
    assert_type(llm.run("?", toolbox, Report).answer, Report)
    assert_type((await llm.arun("?", response_model=list[int])).answer, list[int])
    assert_type(llm.call("?", response_model=Report), Report)
    assert_type(validate_structured_output("", Report), Report)


def finished(source: object, event: ToolUsageFinishedEvent) -> None: ...


event_bus.on(ToolUsageFinishedEvent, lambda source, event: event.from_cache)
event_bus.on(LLMCallFailedEvent, lambda source, event: event.from_cache)  # type: ignore[attr-defined]
event_bus.on(ToolUsageFinishedEvent)(finished)
event_bus.on(LLMCallFailedEvent)(finished)  # type: ignore[arg-type]


def loop(client: OpenAI, toolbox: Toolbox) -> None:
    """The README's loop, with the SDK's own types."""
    history: list[ChatCompletionMessageParam] = []
    tools = toolbox.definitions("chat")
    response = client.chat.completions.create(model="m", messages=history, tools=tools)
    history += toolbox.handle(response, history).messages
    history = mend_history(history, "chat")
