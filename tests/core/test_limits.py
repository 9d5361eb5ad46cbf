"""Time-outs, output limits, cancellation and odd outputs."""

import asyncio
import itertools
import subprocess
import sys
import threading
import time

import pytest

from tests.support.protocols import Say, as_chat
from toolmend import (
    Tool,
    Toolbox,
    ToolDefinitionError,
    ToolTimeoutError,
    ToolUsage,
    event_bus,
    tool,
)
from toolmend._run.batch import MAX_CONCURRENT_CALLS
from toolmend._run.invoke import MAX_ABANDONED
from toolmend._run.rendering import MAX_ITEMS
from toolmend.events import ToolUsageEvent


@pytest.fixture(params=["sync", "async"])
def call(request):
    def call(function, **options):
        toolbox = Toolbox([Tool("f", "", None, function)], **options)
        return toolbox.call("f") if request.param == "sync" else asyncio.run(toolbox.acall("f"))

    return call


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


def test_a_sync_tool_is_abandoned(call, release):
    result = call(lambda: release.wait(), timeout=0.05)
    assert isinstance(result.error, ToolTimeoutError)
    assert "may have run" in result.text
    assert call(lambda: "quick", timeout=30).output == "quick"


def test_an_async_tool_is_cancelled(call):
    cancelled = threading.Event()

    async def hang():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    assert isinstance(call(hang, timeout=0.05).error, ToolTimeoutError)
    assert cancelled.wait(10)


def test_a_tools_own_timeout_error_stays_its_own(call):
    def fail():
        raise TimeoutError("upstream")

    assert "upstream" in call(fail, timeout=30).text


def test_a_tools_limits_come_before_the_toolboxs(release):
    tools = [
        tool(lambda: release.wait(), name="hang", timeout=0.05),
        tool(lambda: "x" * 999, name="long", max_output=100),
    ]
    toolbox = Toolbox(tools, timeout=60, max_output=500)
    usage = ToolUsage(tools=toolbox)
    assert "timed out after 0.05" in usage.use(usage.parse_tool_calling("[hang()]"))
    assert len(usage.use(usage.parse_tool_calling("[long()]"))) == 100


@pytest.mark.parametrize("limit", [{"timeout": 0}, {"timeout": "5"}, {"max_output": -1}])
def test_a_bad_limit(limit):
    with pytest.raises(ToolDefinitionError, match=next(iter(limit))):
        Toolbox([], **limit)


def test_hanging_tools_stall_nothing_and_their_threads_are_bounded(release):
    toolbox = Toolbox(
        [Tool("hang", "", None, lambda: release.wait(), timeout=0.3), Tool("ok", "", None, list)]
    )

    async def main():
        await asyncio.gather(*(toolbox.acall("hang") for _ in range(MAX_ABANDONED)))
        await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80), 10)
        return await asyncio.wait_for(toolbox.acall("ok"), 10), await toolbox.acall("hang")

    fine, refused = asyncio.run(main())
    assert fine.ok
    assert "was not run" in refused.text


def test_a_hanging_tool_does_not_hold_up_the_exit():
    program = (
        "import time, toolmend as t\n"
        "hang = t.Tool('f', '', None, lambda: time.sleep(99), timeout=0.01)\n"
        "assert not t.Toolbox([hang]).call('f').ok"
    )
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == 0


def test_a_long_output_is_cut_for_the_model_alone(call):
    result = call(lambda: "x" * 5_000_000)
    assert (len(result.output), len(result.text)) == (5_000_000, 200_000)
    assert "x\n(The output was cut here. It has 5,000,000 characters.)\nx" in result.text
    text = call(lambda: f"first {'x' * 5000} 3 failed", max_output=200).text
    assert (text[:6], text[-9:], len(text)) == ("first ", " 3 failed", 200)
    assert len(call(lambda: "x" * 300_000, max_output=None).text) == 300_000


def test_endless_generators_end(call):
    def count():
        yield from itertools.count()

    async def acount():
        for number in itertools.count():
            yield number

    for function in (count, acount):
        result = call(function)
        assert len(result.output) == MAX_ITEMS
        assert "stopped after 100,000 items" in result.text
    assert "more were not read" in call(lambda: {"all": count()}, max_output=None).text


def test_an_output_that_holds_a_generator_reads_the_same_twice(call):
    with event_bus.scoped_handlers():
        event_bus.on(ToolUsageEvent, lambda _, event: event.to_json())
        result = call(lambda: {"rows": (n for n in range(3))})
    assert result.text == result.text == '{"rows":[0,1,2]}'


def test_a_result_is_shown_as_it_was_when_its_call_ended():
    cart = []
    results = Toolbox([tool(lambda item: cart.append(item) or cart, name="add")]).run(
        "[add(item=1), add(item=2)]"
    )
    assert [result.text for result in results] == ["[1]", "[1,2]"]


def test_what_cannot_be_printed_is_still_a_result(call):
    class UnprintableError(Exception):
        def __str__(self):
            raise RuntimeError

    def fail():
        raise UnprintableError

    for function in (UnprintableError, fail):
        assert "can't be shown" in call(lambda function=function: function()).text


def test_a_cancellation_from_within_is_a_failed_result(call):
    async def inner():
        task = asyncio.create_task(asyncio.sleep(60))
        task.cancel()
        await task

    for function in (inner, lambda: asyncio.run(inner())):
        assert "cancelled from within" in call(function).text


def test_a_cancelled_turn_keeps_what_ran_and_leaves_nothing_running():
    log = []

    async def wait(seconds: int):
        await asyncio.sleep(seconds)
        log.append(seconds)

    async def main():
        response = as_chat(Say(calls=[("wait", {"seconds": s}) for s in (0, 60)]), False).body
        try:
            await Toolbox([wait]).ahandle(response)
        except asyncio.CancelledError as error:
            return error.result

    async def cancel():
        task = asyncio.create_task(main())
        while not log:
            await asyncio.sleep(0)
        for _ in range(10):  # The finished call's result passes through a few tasks.
            await asyncio.sleep(0)
        task.cancel()
        return await task, asyncio.all_tasks()

    outcome, tasks = asyncio.run(cancel())
    assert [result.ok for result in outcome.results] == [True, False]
    assert "may have run" in outcome.messages[-1]["content"]
    assert len(tasks) == 1


def test_concurrent_calls_are_capped():
    running, peaks = set(), []

    async def work(n: int):
        running.add(n)
        await asyncio.sleep(0.001)
        peaks.append(len(running))
        running.remove(n)

    reply = f"[{', '.join(f'work(n={n})' for n in range(100))}]"
    assert all(result.ok for result in asyncio.run(Toolbox([work], parallel=True).arun(reply)))
    assert (len(peaks), max(peaks)) == (100, MAX_CONCURRENT_CALLS)


def test_any_iterator_is_read(call):
    assert call(lambda: map(str.upper, "ab")).text == '["A","B"]'


def test_a_generator_stops_acting_once_it_has_timed_out(call, release):
    steps, ended = [], threading.Event()

    def work():
        try:
            for step in range(100):
                steps.append(step)
                yield release.wait()
        finally:
            ended.set()

    assert not call(work, timeout=0.05).ok
    time.sleep(0.1)
    release.set()
    assert ended.wait(10)
    assert steps == [0]
