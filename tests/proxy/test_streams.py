"""When things are sent, and what happens when either side leaves."""

import asyncio
from http.client import IncompleteRead

import aiohttp
import pytest

from tests.proxy.clients import post, read_events, write_request
from tests.proxy.servers import PATHS, Pause, encode, speak
from tests.routes.table import tagged
from tests.support.protocols import Events, Say
from toolmend._wire import DROPPED, SHAPES, Stream
from toolmend.proxy import _link

OSLO = ("get_weather", {"city": "Oslo"})
CALL = tagged("get_weather", city="Oslo")
LAST_EVENTS = {"chat": 3, "responses": 2, "anthropic": 3, "ollama": 1}


def begin(api, say):
    """Returns a reply's events up to its last word, and the others."""
    events = speak(api, say, True).events
    return events[: -LAST_EVENTS[api]], events[-LAST_EVENTS[api] :]


def fold(api, events, until=None):
    stream, text = Stream(SHAPES[api]), ""
    for event in events:
        text += "".join(piece.text for piece in stream.feed(event) if piece.kind == "text")
        if until and until in text:
            break
    return stream.finish()[1]


def test_text_flows_before_the_reply_ends(servers, api):
    (first, last), pause = begin(api, Say(f"If a < b, look. {CALL}")), Pause()
    servers.script(Events([*first, pause, *last]))
    response = post(servers, api, True)
    assert fold(api, read_events(response), until="look.").text.strip() == "If a < b, look."
    pause.go.set()
    rest = response.read()
    assert b"Oslo" in rest
    assert b"<tool" not in rest


def test_events_come_while_a_retry_is_awaited(servers, api, monkeypatch):
    monkeypatch.setattr(_link, "PING_SECONDS", 0.01)
    pause, good = Pause(), speak(api, Say(calls=[OSLO]), True).events
    servers.script(Say(calls=[("get_weather", {})]), Events([pause, *good]))
    events = read_events(post(servers, api, True))
    early = [next(events) for _ in range(20)]
    pause.go.set()
    assert early[-1].get("type") in (None, "ping", "response.in_progress")
    [call] = fold(api, [*early, *events]).calls
    assert (call.name, call.load_arguments()) == OSLO


@pytest.mark.parametrize("is_retry", [False, True])
def test_the_server_is_left_when_the_client_leaves(servers, api, is_retry):
    pause = Pause()
    servers.script(*[""] * is_retry, Events([*begin(api, Say(CALL))[0], pause]))
    response = post(servers, api, True)
    assert pause.reached.wait(5)
    response.close()
    assert pause.left.wait(5)


@pytest.mark.parametrize("is_abrupt", [False, True])
@pytest.mark.parametrize("say", [Say(f"Now {CALL}"), Say("Now ", [OSLO])], ids=["text", "native"])
def test_a_broken_stream_ends_broken(servers, api, say, is_abrupt):
    servers.script(Events(begin(api, say)[0], broken=is_abrupt))
    response = post(servers, api, True)
    if is_abrupt:
        with pytest.raises(IncompleteRead) as error:
            response.read()
    body = error.value.partial if is_abrupt else response.read()
    turn = fold(api, read_events(body.splitlines()))
    assert (turn.text, turn.finish_reason, len(servers.bodies)) == (say.text, DROPPED, 1)
    assert b"[DONE]" not in body


@pytest.mark.parametrize("odd", [{"type": "error", "error": {"message": "Full."}}, b"data: {x\n\n"])
def test_from_an_error_on_a_stream_passes_as_it_is(servers, api, odd):
    first, last = begin(api, Say(f"Now {CALL}"))
    servers.script(Events([*first, odd, *last]))
    body = post(servers, api, True).read()
    before, found, after = body.partition(encode(api, odd))
    assert found
    assert fold(api, read_events(before.splitlines())).text == f"Now {CALL}"
    assert after.strip() == b"".join(encode(api, event) for event in last).strip()


def test_a_streamed_answer_keeps_its_bytes(servers):
    chunks = b"".join(encode("chat", e) for e in begin("chat", Say("Søt. Ja."))[0])
    chunks = b": hello\n\n" + chunks.replace(b'": ', b'":')
    servers.script(Events([chunks, *begin("chat", Say())[1]]))
    assert post(servers, "chat", True).read().startswith(chunks)


def test_frames_may_be_cut_anywhere(servers, api):
    events = speak(api, Say(f"Blåbær ☂ {CALL}"), True).events
    body = b"".join(encode(api, event) for event in events).replace(b"\n", b"\r\n")
    body = body.replace(b"\\u2602", "☂".encode())
    servers.script(Events([body[start : start + 7] for start in range(0, len(body), 7)]))
    turn = fold(api, read_events(post(servers, api, True)))
    assert (turn.text.strip(), len(turn.calls)) == ("Blåbær ☂", 1)


def test_two_hundred_streams_stay_apart(servers):
    """None may go on until all have begun. Some clients hang up, and some servers break off."""
    pause, apis = Pause(), list(PATHS)

    def reply(request):
        number = int(request["model"])
        if len(servers.bodies) == 200:
            pause.go.set()
        say = Say(f"Number {number}. {tagged('get_weather', city=f'City {number}')}")
        first, last = begin(apis[number % 4], say)
        is_broken = number % 10 == 7
        return Events([*first[:4], pause, *first[4:], *last * (not is_broken)], is_broken)

    async def ask(session, number):
        api = apis[number % 4]
        request = write_request(api, True, model=str(number))
        async with session.post(servers.url + PATHS[api], json=request) as response:
            if number % 10 == 3:
                return
            if number % 10 == 7:
                with pytest.raises(aiohttp.ClientPayloadError):
                    await response.read()
                return
            turn = fold(api, read_events((await response.read()).splitlines()))
        assert turn.text.strip() == f"Number {number}."
        assert [call.load_arguments() for call in turn.calls] == [{"city": f"City {number}"}]

    async def ask_all():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.wait_for(asyncio.gather(*(ask(session, n) for n in range(200))), 30)

    servers.script(*[reply] * 200)
    asyncio.run(ask_all())
    assert len(servers.bodies) == 200
