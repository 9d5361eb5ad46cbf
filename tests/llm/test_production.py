"""What a service needs of a run: limits, context, edits, images, and a history that survives."""

import asyncio
import json
import sys
import threading
from base64 import b64encode

import pytest

from tests.support.protocols import Events, Raw, Say, chunk, completion
from tests.support.server import OSLO, ROME, Silence, call, rejection
from toolmend import LLM, Image, Injected, MissingContextError, Toolbox, ToolTimeoutError, tool
from toolmend._wire import fragments, load_object
from toolmend.llm import ProviderError, result_of

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(24))


@pytest.mark.parametrize(
    ("counts", "tokens"), [(("10", "5.0"), 15), ((None, "many"), 0), (([], 5), 5)]
)
@pytest.mark.parametrize("transport", ["chat", "responses"])
def test_odd_usage_counts_cost_no_reply(server, transport, counts, tokens):
    names = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")
    item = {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]}
    usage = dict(zip(names, counts * 2, strict=True))
    server.script(Raw({**completion(content="Hi."), "output": [item], "usage": usage}))
    result = LLM("m", base_url=server.url, transport=transport).run("?")
    assert (result.answer, result.usage.total_tokens) == ("Hi.", tokens)


def lines_run(work):
    """How many lines of toolmend the work runs, which unlike its time is the same every day."""
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        lines += 1
        return trace if "toolmend" in frame.f_globals.get("__name__", "") else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return lines


def many_calls(count, **fields):
    functions = ({"name": "get_weather", "arguments": f'{{"city": "{n}"}}'} for n in range(count))
    calls = [{"id": f"c{n}", "index": n, "function": f, **fields} for n, f in enumerate(functions)]
    return Events([*(chunk(tool_calls=[each]) for each in calls), chunk("tool_calls")])


@pytest.mark.parametrize("fields", [{}, {"index": 0}, {"index": None}, {"id": None}])
def test_work_grows_in_step_with_the_streamed_calls(server, llm, tools, fields):
    def cost(count):
        server.script(many_calls(count, **fields), "Done.")
        return lines_run(lambda: list(llm.stream("?", tools)))

    cost(1)
    assert cost(120) < 4.1 * cost(30)


@pytest.mark.parametrize("start", ['{"city": "\\"', ""], ids=["in a string", "malformed"])
def test_pieces_that_look_like_whole_arguments_are_not_parsed_again(monkeypatch, tools, start):
    parsed, pieces = [], [start, *["{a}"] * 2_000, '"}']
    monkeypatch.setattr(
        fragments, "load_object", lambda text: parsed.append(text) or load_object(text)
    )
    functions = [{"name": "get_weather", "arguments": piece} for piece in pieces]
    chunks = [chunk(tool_calls=[{"index": 0, "function": each}]) for each in functions]
    (planned,) = Toolbox(tools).plan([*chunks, chunk("tool_calls")]).calls
    assert planned.arguments == ({"city": '"' + "{a}" * 2_000} if start else None)
    assert sum(map(len, parsed)) <= len("".join(pieces))


def test_thousands_of_streamed_calls_each_run_once(server, tools, ran):
    server.script(many_calls(2_000), "Done.")
    result = LLM("m", base_url=server.url, stream=True).run("?", tools)
    assert len(ran) == len({each.id for each in result.calls}) == 2_000


def test_an_edit_in_before_call_is_checked_and_runs(server, llm, run, tools, ran):
    def edit(calling):
        if calling.arguments["city"] == "Oslo":
            calling.arguments["city"] = "Bergen"
        else:
            calling.arguments = {"city": ["no", "city"]}

    server.script(Say(calls=[OSLO, ROME]), "Done.")
    edited, spoiled = run(llm, "?", tools, before_call=edit).calls
    assert (ran, edited.arguments, spoiled.ok) == (["Bergen"], {"city": "Bergen"}, False)


def test_before_call_cannot_turn_a_call_into_one_that_needs_approval(server, llm, tools, ran):
    def edit(calling):
        calling.tool_name, calling.arguments = "delete_files", {}

    server.script(Say(calls=[OSLO]), "Done.")
    result = llm.run("?", [tools[0], tool(tools[1], approval=True)], before_call=edit)
    assert (ran, result.calls[0].ok) == ([], False)


def test_a_hanging_tool_times_out_and_the_run_goes_on(server, llm, run):
    released = threading.Event()

    def hang() -> None:
        released.wait(30)

    server.script(call("hang"), "It hung.")
    result = run(llm, "?", Toolbox([hang], timeout=0.05))
    released.set()
    assert isinstance(result.calls[0].error, ToolTimeoutError)
    assert "may have run" in server.requests[1]["messages"][-1]["content"]


def test_a_long_output_is_cut_in_the_request_and_whole_in_the_result(server, llm):
    server.script(call("dump"), "Done.")
    result = llm.run("?", [tool(lambda: "x" * 1_000_000, name="dump")])
    assert len(result.calls[0].output) == 1_000_000
    assert len(server.requests[1]["messages"][-1]["content"]) <= 200_000


def orders(user: Injected[str]) -> str:
    return f"orders of {user}"


def test_the_context_reaches_the_tool_and_the_model_cannot_set_it(server, llm, run):
    server.script(Say(calls=[("orders", {"user": "bob"}), ("orders", {})]), "Done.")
    forged, own = run(llm, "?", [orders], context={"user": "ann"}).calls
    assert (forged.ok, own.output) == (False, "orders of ann")
    assert "user" not in json.dumps(server.requests[0]["tools"])


def test_a_missing_context_is_raised_before_any_call_runs(server, llm, run, tools, ran):
    server.script(Say(calls=[OSLO, ("orders", {})]))
    with pytest.raises(MissingContextError) as failure:
        run(llm, "?", [*tools, orders])
    assert (ran, len(result_of(failure.value).messages)) == ([], 1)


def test_a_secret_in_a_tools_exception_stays_here(server, llm):
    def fetch() -> None:
        raise OSError("GET https://shop.example/?api_key=Zq81x-0123456789 failed")

    server.script(call("fetch"), "Sorry.")
    assert "Zq81x" in str(llm.run("?", [fetch]).calls[0].error)
    assert "Zq81x" not in json.dumps(server.requests[1])


def test_a_cancelled_run_keeps_a_history_that_can_be_sent_again(server, connect, tools, ran):
    async def cancelled():
        waiting = asyncio.Event()

        async def quick() -> str:
            return "at once"

        async def slow() -> None:
            waiting.set()
            await asyncio.sleep(30)

        async def work():
            try:
                await llm.arun("?", [*tools, quick, slow])
            except asyncio.CancelledError as error:
                return result_of(error)

        task = asyncio.create_task(work())
        await asyncio.wait_for(waiting.wait(), 30)
        task.cancel()
        return await task

    llm = connect()
    server.script(Say(calls=[OSLO]), Say(calls=[("quick", {}), ("slow", {})]), "Carried on.")
    kept = asyncio.run(cancelled())
    assert [each.ok for each in kept.calls] == [True, True, False]
    assert llm.run(json.loads(json.dumps(kept.messages)), tools).answer == "Carried on."
    assert "may have run" in json.dumps(server.requests[2])
    assert ran == ["Oslo"]


def test_so_does_one_that_timed_out_during_a_request(server, llm, tools):
    async def timed_out():
        asked = threading.Event()
        server.script(Say(calls=[OSLO]), lambda _: asked.set() or Silence(), "Mild.")
        task = asyncio.create_task(llm.arun("?", tools))
        await asyncio.to_thread(asked.wait, 30)
        await asyncio.wait_for(task, 0.01)

    with pytest.raises(asyncio.TimeoutError) as failure:
        asyncio.run(timed_out())
    kept = result_of(failure.value)
    assert [each.output for each in kept.calls] == ["Oslo: 21 celsius"]
    assert llm.run(kept.messages, tools).answer == "Mild."


def test_so_does_one_that_was_interrupted_from_the_keyboard(server, llm, tools, ran):
    def stop() -> None:
        raise KeyboardInterrupt

    server.script(Say(calls=[OSLO, ("stop", {}), ROME]), "Done.")
    with pytest.raises(KeyboardInterrupt) as failure:
        llm.run("?", [*tools, stop])
    kept = result_of(failure.value)
    assert "did not run" in kept.calls[2].text
    assert (llm.run(kept.messages, tools).answer, ran) == ("Done.", ["Oslo"])


def screenshot() -> list:
    return ["The login page.", Image(PNG, "image/png")]


def test_an_image_reaches_the_model_as_an_image(server, connect, tools):
    server.script(Say(calls=[("screenshot", {}), OSLO]), "I see it.")
    connect().run("?", [screenshot, *tools])
    sent = json.dumps(server.requests[1])
    assert (sent.count(b64encode(PNG).decode()), sent.count("The login page.")) == (1, 1)


@pytest.mark.parametrize(
    ("protocol", "refusal"),
    [
        ("chat", rejection("Invalid content type. image_url is only supported by certain models.")),
        ("chat", rejection("No endpoints found that support image input", 404)),
        ("chat", rejection('Unsupported content part type: "image_url"', 500)),
        ("chat", rejection("messages[3].content must be a string")),
        ("responses", rejection("this model does not support image input")),
        ("anthropic", rejection("Could not process image")),
    ],
    indirect=["protocol"],
)
def test_a_model_that_rejects_images_still_gets_the_text(server, connect, tools, refusal):
    llm, encoded = connect(max_retries=0), b64encode(PNG).decode()
    server.script(call("screenshot"), refusal, Say(calls=[OSLO]), "Done.", "Hello.")
    result = llm.run("?", [screenshot, *tools])
    assert result.answer == "Done."
    assert "The login page." in json.dumps(server.requests[2])
    assert "could not be shown" in json.dumps(server.requests[2])
    llm.run(result.messages, tools)  # Another run tries again: one picture may have been at fault.
    shown = [encoded in json.dumps(request) for request in server.requests]
    assert shown == [False, True, False, False, True]


def test_the_users_own_image_is_never_left_out(server, llm):
    server.script(rejection("this model does not support image input"))
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    with pytest.raises(ProviderError, match="image input"):
        llm.run([{"role": "user", "content": [image]}])
    assert len(server.requests) == 1
