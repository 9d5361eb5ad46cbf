import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolmend import EventBus, Toolbox, event_bus, events
from toolmend.events import Event, ToolUsageEvent, ToolUsageFinishedEvent, ToolUsageStartedEvent


def divide(a: int, b: int):
    return a / b


@pytest.fixture
def heard():
    with event_bus.scoped_handlers():
        log = []
        event_bus.on(ToolUsageEvent, lambda source, event: log.append(event))
        yield log


def test_a_run_is_opened_and_closed(heard):
    Toolbox([divide]).call("Divide", {"a": "6", "b": 3})
    started, finished = heard
    assert (started.type, started.asked, started.tool_name) == (
        "tool_usage_started",
        "Divide",
        "divide",
    )
    assert (finished.output, finished.tool_args) == (2, {"a": 6, "b": 3})
    assert finished.started_at <= finished.finished_at
    assert json.loads(json.dumps(finished.to_json()))["repairs"] == [
        {"name": "tool_name", "field": ""},
        {"name": "text_to_number", "field": "a"},
    ]


class Row:
    def __getattr__(self, name):
        return None

    def __repr__(self):
        return "a row"


@pytest.mark.parametrize(
    ("output", "shown"),
    [({"mean": [float("nan"), float("inf")]}, {"mean": [None, None]}), (Row(), "a row")],
)
def test_any_output_gives_json_that_a_browser_reads(heard, output, shown):
    def fetch():
        return output

    Toolbox([fetch]).call("fetch")
    assert json.loads(json.dumps(heard[-1].to_json(), allow_nan=False))["output"] == shown


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("name", "arguments", "types"),
    [
        ("divide", {"a": 1, "b": 0}, ["tool_usage_started", "tool_usage_error"]),
        ("multiply", {}, ["tool_selection_error"]),
        ("divide", {"a": 1}, ["tool_validate_input_error"]),
        ("divide", '{"a": "', ["tool_validate_input_error"]),
    ],
)
def test_failures(heard, is_async, name, arguments, types):
    box = Toolbox([divide])
    result = asyncio.run(box.acall(name, arguments)) if is_async else box.call(name, arguments)
    assert [event.type for event in heard] == types
    assert heard[-1].error is result.error
    assert heard[-1].to_json()["error"] == str(result.error)


def test_a_cancelled_run_is_closed_too(heard):
    async def main():
        caller = asyncio.current_task()

        async def wait():
            caller.cancel()
            await asyncio.sleep(60)

        await Toolbox([wait]).acall("wait")

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert [event.type for event in heard] == ["tool_usage_started", "tool_usage_error"]


def test_a_run_cancelled_in_a_started_handler_is_closed(heard):
    @event_bus.on(ToolUsageStartedEvent)
    async def cancel(source, event):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(Toolbox([divide]).acall("divide", {"a": 1, "b": 1}))
    assert [event.type for event in heard] == ["tool_usage_started", "tool_usage_error"]


def test_events_keep_the_arguments_that_a_tool_changes(heard):
    def take(rows):
        return rows.pop()

    Toolbox([take]).call("take", '{"rows": [1]}')
    assert [event.tool_args for event in heard] == [{"rows": [1]}] * 2


def test_handlers_cannot_break_or_change_a_call(heard, caplog):
    @event_bus.on(ToolUsageStartedEvent)
    def meddle(source, event):
        event.tool_args.clear()
        raise RuntimeError("sync")

    @event_bus.on(ToolUsageStartedEvent)
    async def fail(source, event):
        raise RuntimeError("async")

    assert Toolbox([divide]).call("divide", {"a": 1, "b": 1}).output == 1
    assert [str(record.exc_info[1]) for record in caplog.records] == ["sync", "async"]


def test_async_handlers_finish_however_the_call_was_made(heard):
    box, outputs = Toolbox([divide]), []

    @event_bus.on(ToolUsageFinishedEvent)
    async def note(source, event):
        await asyncio.sleep(0)
        outputs.append((source, event.output))

    async def sync_call_in_a_loop():
        box.call("divide", {"a": 3, "b": 1})
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    box.call("divide", {"a": 1, "b": 1})
    asyncio.run(box.acall("divide", {"a": 2, "b": 1}))
    asyncio.run(sync_call_in_a_loop())
    assert outputs == [(box, 1), (box, 2), (box, 3)]


def test_no_event_is_built_without_a_listener(monkeypatch):
    monkeypatch.setattr(events.uuid, "uuid4", pytest.fail)
    with event_bus.scoped_handlers():
        event_bus.on(events.LLMEvent, print)
        box = Toolbox([divide])
        assert [box.call(name, {"a": 1, "b": 1}).ok for name in ("divide", "add")] == [True, False]


def test_scopes_and_off():
    bus, log = EventBus(), []
    outer = bus.on(Event, lambda source, event: log.append("outer"))
    with bus.scoped_handlers():
        bus.on(Event, lambda source, event: log.append("inner"))
        bus.emit(None, Event())
    bus.emit(None, Event())
    bus.off(Event, outer)
    bus.emit(None, Event())
    assert log == ["inner", "outer"]
    assert not bus.listens(Event)


def test_threads_subscribe_and_emit_at_once():
    bus = EventBus()

    def hears_own_event(n):
        sources = []
        handler = bus.on(Event, lambda source, event: sources.append(source))
        bus.emit(n, Event())
        bus.off(Event, handler)
        return sources.count(n)

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(hears_own_event, range(1000))) == {1}
    assert not bus.listens(Event)
