import asyncio
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from tests.tools.boxes import INTEGER, record
from toolmend import ArgumentsError, Toolbox, ToolCalling, ToolUsage, tool


class Amount(BaseModel):
    n: Annotated[int, AfterValidator(lambda n: n * 2)]


def twice(n: int) -> int:
    """Doubles."""
    return n * 2


async def twice_async(n: int) -> int:
    """Doubles."""
    return n * 2


def check_doubles(original):
    box = Toolbox([original])

    async def in_loop():
        return box.call(original.name, {"n": "2"}), await box.acall(original.name, {"n": "2"})

    results = [box.call(original.name, {"n": "2"}), *asyncio.run(in_loop())]
    assert [result.text for result in results] == ["4"] * 3
    assert isinstance(box.call(original.name, {"n": True}).error, ArgumentsError)


def test_crewai_tools():
    crewai = pytest.importorskip("crewai.tools")

    class Validating(crewai.BaseTool):
        name: str = "Twice It"
        description: str = "Doubles."
        args_schema: type[BaseModel] = Amount

        def _run(self, n):
            return n

    class Waiting(Validating):
        async def _run(self, n):
            return n

    for original in (Validating(), Waiting(), crewai.tool(twice), crewai.tool(twice_async)):
        check_doubles(original)
        check_doubles(original.to_structured_tool())


def test_crewai_usage_limit_is_a_failure():
    limited = pytest.importorskip("crewai.tools").tool("twice", max_usage_count=1)(twice)
    box = Toolbox([limited])
    assert box.call("twice", {"n": 1}).ok
    spent = box.call("twice", {"n": 1})
    assert not spent.ok
    assert "usage limit" in spent.text


def test_langchain_tools():
    langchain = pytest.importorskip("langchain_core.tools")

    class Validating(langchain.BaseTool):
        name: str = "validating"
        description: str = "Doubles."
        args_schema: type[BaseModel] = Amount

        def _run(self, n):
            return n

    class Inferred(langchain.BaseTool):
        name: str = "inferred"
        description: str = "Doubles."

        def _run(self, n: int, run_manager=None):
            return n * 2

    by_schema = langchain.StructuredTool(name="t", args_schema=record(n=INTEGER), func=twice)
    for original in (
        Validating(),
        Inferred(),
        by_schema,
        *map(langchain.tool, (twice, twice_async)),
    ):
        check_doubles(original)
    simple = langchain.Tool("shout", str.upper, "Shouts.")
    assert Toolbox([simple]).call("shout", {"tool_input": "a"}).output == "A"


def test_a_model_cannot_set_what_langchain_injects():
    langchain = pytest.importorskip("langchain_core.tools")

    @langchain.tool
    def whoami(user: Annotated[str, langchain.InjectedToolArg] = "guest") -> str:
        """Names the user."""
        return user

    box = Toolbox([whoami])
    assert box.call("whoami").output == "guest"
    assert "`user` is not declared" in box.call("whoami", {"user": "root"}).text


@pytest.mark.parametrize("entry", ["run", "func"])
def test_anything_of_that_shape(entry):
    check_doubles(SimpleNamespace(name="twice", description="Doubles.", **{entry: twice}))


def test_langchain_does_not_take_arguments_for_its_envelope():
    langchain = pytest.importorskip("langchain_core.tools")

    log = langchain.StructuredTool(
        name="log", args_schema=record(type={}, id={}, args={}), func=lambda **k: [*k.values()]
    )

    arguments = {"type": "tool_call", "id": "1", "args": {"type": "a", "id": "b", "args": {}}}
    box, usage = Toolbox([log]), ToolUsage(tools=[log])
    usage.use(ToolCalling(tool_name="log", arguments=arguments))
    results = [box.call("log", arguments), asyncio.run(box.acall("log", arguments))]
    outputs = [usage.last_raw_result, *(result.output for result in results)]
    assert outputs == [list(arguments.values())] * 3


async def awaited(input, config=None):
    return input


@pytest.mark.parametrize(
    "entry",
    [
        {"invoke": lambda input: input},
        {"invoke": lambda input, config: input},
        {"invoke": lambda arguments, **options: arguments},
        {"invoke": lambda arguments, /, **options: arguments},
        {"invoke": lambda **keywords: keywords["input"]},
        {"ainvoke": awaited},
    ],
)
def test_invoke_is_given_what_it_takes(entry):
    tools = [SimpleNamespace(name="echo", **entry)]
    calling = ToolCalling(tool_name="echo", arguments={"n": 1})
    assert Toolbox(tools).call("echo", {"n": 1}).text == '{"n":1}'
    assert ToolUsage(tools=tools).use(calling) == '{"n":1}'
    assert asyncio.run(ToolUsage(tools=tools).ause(calling)) == '{"n":1}'


def test_a_callable_object_keeps_its_name_and_description():
    class Doubler:
        name, description = "twice", "Doubles."

        def __call__(self, n: int):
            return n * 2

    check_doubles(Doubler())
    assert Toolbox([Doubler()])["twice"].description == "Doubles."


def test_a_renamed_tool_is_not_given_values_that_its_validators_changed():
    original = SimpleNamespace(name="a", args_schema=Amount, invoke=lambda input: Amount(**input).n)
    check_doubles(tool(Toolbox([original])["a"], name="b"))


def test_an_invoke_with_no_readable_signature_is_given_input_by_name():
    toolbox = Toolbox([SimpleNamespace(name="echo", invoke=dict)])
    assert toolbox.call("echo", {"n": 1}).output == {"input": {"n": 1}}
