import asyncio
import sys
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from tests.support.boxes import INTEGER, record
from tests.support.protocols import Say, as_chat
from toolmend import ArgumentsError, Toolbox, ToolCalling, ToolUsage, tool
from toolmend.errors import MissingContextError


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


@pytest.fixture
def langchain():
    return pytest.importorskip("langchain_core.tools")


@pytest.fixture(params=["sync", "async"])
def call(request):
    def call(original, arguments=None, **options):
        box = Toolbox([original])
        if request.param == "sync":
            return box.call(original.name, arguments, **options)
        return asyncio.run(box.acall(original.name, arguments, **options))

    return call


def test_a_langchain_class_without_a_schema_has_its_whole_signature(langchain, call, ran):
    class Point(BaseModel):
        x: int

    class Move(langchain.BaseTool):
        name: str = "move"
        description: str = "Moves."

        def _run(self, to: Point, fast: bool = False):
            ran.append(to)

    assert call(Move(), {"to": {"x": "1"}}).ok
    assert "`to`" in call(Move(), {"fast": True}).text
    assert isinstance(call(Move(), {"to": {}}).error, ArgumentsError)
    assert ran == [{"x": 1}]


def whoami_tools(langchain):
    user = Annotated[str, langchain.InjectedToolArg]
    call_id = Annotated[str, langchain.InjectedToolCallId]

    def whoami(n: int, user: user, mine: call_id) -> str:
        """Names the user."""
        return f"{n} {user} {mine}"

    class Subclass(langchain.BaseTool):
        name: str = "whoami"
        description: str = "Names the user."

        def _run(self, n: int, user: user, mine: call_id):
            return whoami(n, user, mine)

    def with_schema(schema, function=lambda n, user, mine: whoami(n, user, mine)):
        return langchain.StructuredTool(name="whoami", args_schema=schema, func=function)

    fields = {"__annotations__": {"n": int, "user": user, "mine": call_id}, "__module__": __name__}
    yield from (langchain.tool(whoami), Subclass(), with_schema(record(n=INTEGER), whoami))
    yield with_schema(type("New", (BaseModel,), dict(fields)))
    if sys.version_info < (3, 14):
        from pydantic import v1

        yield with_schema(type("Old", (v1.BaseModel,), dict(fields)))


def test_what_langchain_injects_comes_from_the_context(langchain, call):
    for original in whoami_tools(langchain):
        assert [*Toolbox([original])["whoami"].schema["properties"]] == ["n"]
        result = call(original, {"n": 1}, context={"user": "ann"})
        assert result.output == f"1 ann {result.id}"
        for name in ("user", "mine"):
            forged = call(original, {"n": 1, name: "x"}, context={"user": "ann"})
            assert isinstance(forged.error, ArgumentsError)
        with pytest.raises(MissingContextError, match="user"):
            call(original, {"n": 1})


def test_a_langchain_tool_gets_the_providers_id(langchain):
    box = Toolbox([next(whoami_tools(langchain))])
    response = as_chat(Say(calls=[("whoami", {"n": 1})]), stream=False).body
    assert box.handle(response, context={"user": "ann"}).results[0].output == "1 ann call_0"


@pytest.mark.parametrize(
    ("handler", "text"), [(True, "No such city."), ("Try again.", "Try again."), (repr, "city")]
)
def test_a_handled_tool_exception_is_a_failure(langchain, call, handler, text):
    def weather(city: str) -> str:
        """Gives the weather."""
        if city != "Oslo":
            raise langchain.ToolException("No such city.")
        return "Rain"

    original = langchain.StructuredTool.from_function(weather, handle_tool_error=handler)
    failed = call(original, {"city": "Mu"})
    assert not failed.ok
    assert text in failed.text
    assert call(original, {"city": "Oslo"}).output == "Rain"
    usage = ToolUsage(tools=[original])
    assert text in usage.use(ToolCalling(tool_name="weather", arguments={"city": "Mu"}))
    assert usage.last_failure


def test_an_artifact_is_kept_and_not_shown_to_the_model(langchain, call):
    @langchain.tool(response_format="content_and_artifact")
    def rows():
        """Reads rows."""
        return "2 rows", [1, 2]

    result = call(rows)
    assert (result.text, result.output, result.output.artifact) == ("2 rows", "2 rows", [1, 2])


def test_the_signature_of_invoke_is_read_once(monkeypatch):
    box = Toolbox([SimpleNamespace(name="echo", invoke=lambda input: input)])
    assert box.call("echo", {"n": 1}).ok
    monkeypatch.setattr("inspect.signature", lambda *_: pytest.fail("It was read again."))
    assert box.call("echo", {"n": 2}).output == {"n": 2}


def test_a_langchain_tool_gets_the_member_of_a_union_that_was_written():
    from datetime import date, datetime

    @pytest.importorskip("langchain_core.tools").tool
    def note(when: date | datetime) -> str:
        """Notes a time."""
        return type(when).__name__

    outputs = [
        Toolbox([note]).call("note", {"when": w}).output
        for w in ("2020-01-02", "2020-01-02T00:00:00")
    ]
    assert outputs == ["date", "datetime"]
