import asyncio
import contextvars
import gc
import json
import runpy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel

from tests.data import ROOT, public_data
from tests.support.boxes import BOOLEAN, INTEGER, STRING, box_of, echo, record
from toolmend import Tool, Toolbox, ToolCalling, UnknownToolError, parse_arguments, tool


@pytest.fixture(params=["call", "acall", "call in a loop"])
def call(request):
    async def in_loop(box, *arguments):
        if request.param == "acall":
            return await box.acall(*arguments)
        return box.call(*arguments)

    return Toolbox.call if request.param == "call" else lambda *a: asyncio.run(in_loop(*a))


def test_every_public_call_arrives_intact():
    def answering(name):
        return lambda **keywords: (name, keywords)

    box = Toolbox(
        Tool(each["name"], each["description"], each["parameters"], answering(each["name"]))
        for each in public_data("tools.jsonl")
    )
    for each in public_data("calls.jsonl"):
        result = box.call(each["tool"].upper(), repr(each["arguments"]))
        assert result.output == (each["tool"], each["arguments"]), result.text


def test_names_that_look_alike_stay_apart():
    names = ["lock_account", "搜索", "删除", "get-user", "get_user"]
    box = Toolbox(Tool(name, "", None, lambda name=name: name) for name in names)
    assert [box.call(name).output for name in names] == names
    assert isinstance(box.call("unlock_account").error, UnknownToolError)
    assert isinstance(box.call(None).error, UnknownToolError)


def test_prepare_runs_nothing():
    box = Toolbox([Tool("act", "", record(n=INTEGER), pytest.fail)])
    assert box.prepare("ACT", "{'n': '1'}") == ToolCalling(tool_name="act", arguments={"n": 1})


@pytest.mark.parametrize("blank", [None, "", " ", "null", {}])
def test_no_arguments(blank):
    assert box_of(record(n=INTEGER)).call("act", blank).output == {}


@pytest.mark.parametrize("error", [TypeError("no"), StopIteration("no")])
def test_a_tool_that_raises_ran_once(call, error):
    runs = []

    def act():
        runs.append(1)
        raise error

    result = call(Toolbox([act]), "act")
    assert (result.ok, result.error, runs) == (False, error, [1])
    assert result.text == f"`act` failed with {type(error).__name__}: no"


def test_every_kind_of_function_runs_to_its_end_in_the_callers_context(call):
    user = contextvars.ContextVar("user")
    user.set("a")

    def plain():
        return [user.get()]

    async def coroutine():
        await asyncio.sleep(0)
        return [user.get()]

    def wrapper():
        return coroutine()

    def generator():
        yield user.get()

    async def stream():
        yield user.get()

    box = Toolbox([plain, coroutine, wrapper, generator, stream])
    assert [call(box, name).output for name in box.names] == [["a"]] * 5


def test_a_tool_cannot_change_the_callers_arguments(call):
    arguments = {"rows": [[1]]}
    box = Toolbox([Tool("act", "", record(rows={}), lambda rows: rows[0].pop())])
    assert (call(box, "act", arguments).output, arguments) == (1, {"rows": [[1]]})


def test_an_exit_is_not_a_result():
    with pytest.raises(SystemExit):
        Toolbox([Tool("act", "", None, sys.exit)]).call("act")


def test_sync_tools_do_not_block_the_loop():
    both = threading.Barrier(2, timeout=10)

    def meet(n: int):
        both.wait()
        return n

    results = asyncio.run(Toolbox([tool(meet, read_only=True)]).arun("[meet(n=1), meet(n=2)]"))
    assert [result.output for result in results] == [1, 2]


class Point(BaseModel):
    x: int


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("é", "é"),
        (None, "null"),
        ({"é": [Point(x=1)]}, '{"é":[{"x":1}]}'),
        (b"\xff", "[1 bytes of binary data]"),
    ],
)
def test_text_for_the_model(output, text):
    assert Toolbox([Tool("act", "", None, lambda: output)]).call("act").text == text


class TestRun:
    SCHEMA = record(["path"], path=STRING, depth=INTEGER, dry_run=BOOLEAN, any={})
    WHOLE = '<tool_call>{"name": "act", "arguments": {"path": "a"}}</tool_call>\n'

    def test_one_result_a_call(self):
        results = box_of(self.SCHEMA).run("[act(path='a'), act(depth=1), act(path='b')]")
        assert [result.output for result in results] == [{"path": "a"}, None, {"path": "b"}]
        assert box_of(self.SCHEMA).run("Nothing to do.") == []

    def test_a_reply_is_text(self):
        with pytest.raises(TypeError, match="A reply is text, not NoneType"):
            box_of(self.SCHEMA).run(None)

    def test_bare_text_is_read_by_the_schema(self):
        given = {"path": "1.10", "depth": "2", "dry_run": "True", "any": "[1]"}
        body = "".join(f"<parameter={key}>\n{text}\n</parameter>\n" for key, text in given.items())
        [result] = box_of(self.SCHEMA).run(
            f"<tool_call>\n<function=act>\n{body}</function>\n</tool_call>"
        )
        assert result.output == {"path": "1.10", "depth": 2, "dry_run": True, "any": [1]}
        assert result.repairs == ()

    @pytest.mark.parametrize("text", ["{a: 1}", "007", "1.10", "TRUE"])
    def test_bare_text_that_may_be_a_string_is_not_repaired(self, text):
        reply = f"<function=act><parameter=any>{text}</parameter></function>"
        assert box_of(record(any={})).run(reply)[0].output == {"any": text}

    def test_nothing_runs_if_a_call_cannot_be_read(self):
        box = Toolbox([Tool("act", "", self.SCHEMA, pytest.fail)])
        reply = self.WHOLE + '<tool_call>{"name": "act", "arguments": {"path": "/ho'
        for [result] in (box.run(reply), asyncio.run(box.arun(reply))):
            assert result.error.kind == "truncated"
            assert "No tool was run" in result.text

    @pytest.mark.parametrize(("ending", "ran"), [(None, False), ("complete", True)])
    def test_a_call_that_ends_open(self, ending, ran):
        reply = self.WHOLE + '<tool_call>{"name": "act", "arguments": {"path": "b"'
        assert [each.ok for each in box_of(self.SCHEMA).run(reply, ending=ending)] == [True, ran]


def test_threads_share_a_toolbox_from_its_first_use():
    schema = record(rows={"type": "array", "items": record(n=INTEGER)})
    box = Toolbox(Tool(f"tool_{i}", "", schema, echo) for i in range(50))

    def call(n):
        return box.call(f"TOOL_{n // 8}", {"rows": [{"n": str(n)}]}).output

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, range(400))) == [{"rows": [{"n": n}]} for n in range(400)]


def test_a_spawned_process_pool(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from toolmend import Toolbox, tool

@tool
def double(n: int):
    return 2 * n

if __name__ == "__main__":
    box = Toolbox([double])
    box.call("double", {"n": 1})
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for result in pool.map(box.call, ["Double", "halve"], ["{'n': '2'}", "{}"]):
            print(result.output, type(result.error).__name__)
""")
    printed = subprocess.check_output([sys.executable, script], text=True, timeout=120)
    assert printed.splitlines() == ["4 NoneType", "None UnknownToolError"]


def test_calls_do_not_grow_memory():
    box = box_of({**record(n=INTEGER), "additionalProperties": STRING})

    def blocks_after(calls):
        for n in calls:
            box.call("ACT", f'{{"n": "{n}", "key{n}": {n}}}')
            box.call("act", {"n": f"x{n}"})
        gc.collect()
        return sys.getallocatedblocks()

    parse_arguments(json.dumps(dict.fromkeys(range(60_000))))  # fills the parser's cache of keys
    warm = blocks_after(range(1500))
    assert blocks_after(range(1500, 4500)) - warm < 500


def test_nothing_is_compiled_before_first_use():
    box = Toolbox([Tool("act", "", record(), echo), echo])
    assert not any({"contract", "schema"} & vars(each).keys() for each in box)


def test_the_quickstart(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    lines = capsys.readouterr().out.splitlines()
    outcomes = [line.split()[0] for line in lines if line.startswith(("ran", "refused"))]
    assert outcomes == ["ran"] * 3 + ["refused"] * 4 + ["ran"]
    assert lines[-1] == "Accounts locked: 0. Files left: notes.txt, report.pdf."


@pytest.mark.parametrize("method", ["prepare", "call", "acall", "run", "arun"])
def test_a_misspelt_option_fails_whatever_the_model_wrote(method):
    with pytest.raises(
        TypeError, match=rf"{method}\(\) got an unexpected keyword argument 'endin'"
    ):
        getattr(Toolbox([]), method)("nothing", endin="complete")


def test_a_sync_program_does_not_load_asyncio():
    program = (
        "import sys, pydantic.main; sys.modules.pop('asyncio', None);"  # Some releases load it.
        "from toolmend import Tool, Toolbox;"
        "assert Toolbox([Tool('act', '', None, dict)]).call('Act').ok;"
        "sys.exit('asyncio' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
