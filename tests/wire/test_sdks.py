"""One's own loop through the real Ollama, Gemini and Bedrock clients, against a scripted server."""

import asyncio
import base64
import json

import pytest

from tests.docs import run_page
from tests.routes.table import make_tools, tagged
from tests.support.native_servers import SPEAKERS, NativeServer, speak
from tests.support.protocols import Raw, Say
from tests.support.server import OSLO, ROME, call
from tests.wire.histories import write_user
from tests.wire.test_shapes import book
from toolmend import Image, Toolbox, mend_history, tool

ollama = pytest.importorskip("ollama")
genai = pytest.importorskip("google.genai")
boto3 = pytest.importorskip("boto3")

PNG = b"\x89PNG\r\n\x1a\n\xfb\xff"


def photograph() -> Image:
    return Image(PNG, "image/png")


def connect_ollama(url):
    client = ollama.Client(url)
    return lambda messages, tools, stream: client.chat("m", messages, tools=tools, stream=stream)


def connect_gemini(url):
    client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url})

    def ask(messages, tools, stream):
        generate = (
            client.models.generate_content_stream if stream else client.models.generate_content
        )
        return generate(model="m", contents=messages, config={"tools": tools})

    return ask


def connect_bedrock(url):
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = boto3.Session(region_name="us-east-1", **keys).client(
        "bedrock-runtime", endpoint_url=url
    )

    def ask(messages, tools, stream):
        converse = client.converse_stream if stream else client.converse
        return converse(modelId="m", messages=messages, toolConfig={"tools": tools})

    return ask


CONNECT = {"ollama": connect_ollama, "gemini": connect_gemini, "bedrock": connect_bedrock}


@pytest.fixture(scope="module", params=CONNECT)
def running(request):
    with pytest.MonkeyPatch.context() as patch, NativeServer() as server:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server.provider, server.base = request.param, server.url.removesuffix("/v1")
        server.ask = CONNECT[request.param](server.base)
        yield server


@pytest.fixture
def server(running):
    running.steps.clear()
    running.faults.clear()
    yield running
    assert (running.steps, running.faults) == ([], [])


@pytest.mark.parametrize("delivery", ["whole", "streamed", "watched"])
def test_a_conversation(server, delivery, ran):
    weather, delete = make_tools(ran)
    toolbox = Toolbox([weather, tool(delete, approval=True), book])
    server.script(
        Say("Looking.", [OSLO, ("get_weather", {}), ROME]),
        Say(tagged("get_waether", city="Cork")),
        Say(calls=[("delete_files", {"path": "/"})], cut_off=True),
        Say(calls=[("nothing", {}), ("delete_files", {"path": "/tmp"})]),
        Say(""),
        Say("Rain."),
    )
    tools, messages = toolbox.definitions(server.provider), write_user(server.provider, "Go")
    while server.steps:
        response = server.ask(messages, tools, delivery != "whole")
        outcome = toolbox.handle(
            toolbox.watch(response) if delivery == "watched" else response, messages
        )
        messages = json.loads(json.dumps(messages + outcome.messages))
        for held in outcome.pending:
            messages += toolbox.handle(messages, approvals={held.id: True}).messages
    assert outcome.answer == "Rain."
    assert [each[1] for each in ran] == ["Oslo", "Rome", "Cork", "/tmp"]
    assert mend_history(messages, server.provider) == messages
    sent = json.dumps(server.requests[-1])
    assert server.provider == "ollama" or "sealed" in sent
    assert server.provider != "gemini" or "skip_thought_signature_validator" in sent


def test_an_image_arrives_as_it_was(server):
    toolbox = Toolbox([photograph])
    server.script(call("photograph"), Say("A boat."))
    tools, messages = toolbox.definitions(server.provider), write_user(server.provider, "Go")
    for _ in range(2):
        messages += toolbox.handle(server.ask(messages, tools, False), messages).messages
    sent = json.dumps(server.requests[-1])
    assert any(f'"{f(PNG).decode()}"' in sent for f in (base64.b64encode, base64.urlsafe_b64encode))


def test_the_whole_schema_arrives(server):
    server.script(Say("Hi."))
    server.ask(
        write_user(server.provider, "Go"), Toolbox([book]).definitions(server.provider), False
    )
    sent = json.dumps(server.requests[-1])
    assert [word for word in ("city", "tent", "integer", "null") if word not in sent] == []


def test_a_history_of_the_sdks_own_objects_is_mended(server):
    toolbox = Toolbox(make_tools([]))
    server.script(Say(calls=[OSLO]), Say("Fine."))
    tools, messages = toolbox.definitions(server.provider), write_user(server.provider, "Go")
    response = server.ask(messages, tools, False)
    match server.provider:
        case "ollama":
            reply = response.message
        case "gemini":
            reply = response.candidates[0].content
        case "bedrock":
            reply = response["output"]["message"]
    messages = mend_history([*messages, reply, *write_user(server.provider, "No")], server.provider)
    assert messages[1] is reply
    assert toolbox.handle(server.ask(messages, tools, False), messages).answer == "Fine."


def test_the_manual():
    with NativeServer() as server:
        server.script(Say(calls=[OSLO]), Say("Rain in Oslo."))
        run_page("docs/providers.md", URL=server.url.removesuffix("/v1"))
    assert (server.steps, server.faults) == ([], [])


@pytest.mark.parametrize("provider", ["ollama", "gemini"])
def test_async_streams(provider, ran):
    async def converse(url):
        messages = write_user(provider, "Go")
        if provider == "ollama":
            events = await ollama.AsyncClient(url).chat("m", messages, stream=True)
        else:
            client = genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url})
            events = await client.aio.models.generate_content_stream(model="m", contents=messages)
        outcome = await Toolbox(make_tools(ran)).ahandle(events, messages)
        if provider == "gemini":
            await client.aio.aclose()
        return outcome

    with NativeServer() as server:
        server.provider = provider
        server.script(Say(calls=[OSLO]))
        outcome = asyncio.run(converse(server.url.removesuffix("/v1")))
    assert [result.output for result in outcome.results] == ["Rain in Oslo"]


@pytest.mark.parametrize("running", ["bedrock"], indirect=True)
def test_bedrocks_rarer_blocks(server, monkeypatch):
    cited = {"citationsContent": {"content": [{"text": "Blue."}], "citations": [{"title": "Sky"}]}}
    body = speak("bedrock", Say())
    body["output"]["message"]["content"] = [{"ofNextYear": {}}, cited]
    toolbox, messages = Toolbox([book]), write_user("bedrock", "Go")
    server.script(body, speak("bedrock", call("book")), body)
    monkeypatch.setitem(SPEAKERS, "bedrock", lambda step, _: Raw(step))
    for answer in ("Blue.", None, "Blue."):
        outcome = toolbox.handle(server.ask(messages, toolbox.definitions("bedrock"), False))
        messages += outcome.messages + (write_user("bedrock", "More") if answer else [])
        assert outcome.answer == answer
    assert messages[1]["content"] == [cited]
    assert messages[4]["content"][0]["toolResult"]["status"] == "error"
