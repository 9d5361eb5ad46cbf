import asyncio
from types import SimpleNamespace
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from tests.tools.boxes import INTEGER, record
from toolmend import ArgumentsError, Toolbox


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
