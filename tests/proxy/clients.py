"""Each provider's own SDK, with the helpers that check a stream's numbering as they fold it."""

import json
from dataclasses import dataclass, field
from functools import cache
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import anthropic
import ollama
import openai

from tests.proxy.servers import PATHS
from tests.routes.table import make_tools
from toolmend import Toolbox

QUESTION = {"role": "user", "content": "?"}


@dataclass
class Got:
    """What a client made of a reply. `calls` are (name, arguments as text)."""

    text: str
    calls: list
    ids: list
    reason: str
    tokens: tuple
    reasoning: str = ""
    raw: object = field(default=None, repr=False)

    @property
    def made(self):
        return [(name, json.loads(arguments)) for name, arguments in self.calls]


@cache
def define(api):
    return Toolbox(make_tools([])).definitions("chat" if api == "ollama" else api)


def write_request(api, stream, messages=(QUESTION,), **fields):
    history = {"input" if api == "responses" else "messages": list(messages)}
    limit = {"max_tokens": 99} if api == "anthropic" else {}
    return {"model": "m", "tools": define(api), "stream": stream, **history, **limit, **fields}


def ask(url, api, stream, **fields):
    request = write_request(api, stream, **fields)
    del request["stream"]
    if api != "ollama":  # An SDK takes longer to check the tools' types than a reply takes.
        request["extra_body"] = {"tools": request.pop("tools")}
    return _ASK[api](_connect(url, api), stream, request)


def send(url, body=None, headers=(), method=None):
    """Returns the response to a plain request, whatever its status."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        request = Request(url, data, dict(headers), method=method)
        return _OPENER.open(request, timeout=10)
    except HTTPError as error:
        return error


def post(servers, api, stream, **fields):
    return send(servers.url + PATHS[api], write_request(api, stream, **fields))


def read_events(lines):
    payloads = (line.removeprefix(b"data:").strip() for line in lines)
    return (json.loads(payload) for payload in payloads if payload.startswith(b"{"))


_OPENER = build_opener(ProxyHandler({}))


@cache
def _connect(url, api):
    if api == "ollama":
        return ollama.Client(url)
    if api == "anthropic":
        return anthropic.Anthropic(base_url=url, api_key="key", max_retries=0)
    return openai.OpenAI(base_url=f"{url}/v1", api_key="key", max_retries=0)


def _ask_chat(client, stream, request):
    reply = client.chat.completions.create(**request, stream=stream)
    if stream:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    message, usage = reply.choices[0].message, reply.usage
    assert message.role == "assistant"
    calls = message.tool_calls or []
    return Got(
        message.content or "",
        [(call.function.name, call.function.arguments) for call in calls],
        [call.id for call in calls],
        reply.choices[0].finish_reason,
        (usage.prompt_tokens, usage.completion_tokens),
        getattr(message, "reasoning_content", ""),
        reply,
    )


def _ask_responses(client, stream, request):
    if stream:
        with client.responses.stream(**request) as events:
            events = list(events)
        reply = events[-1].response
        _check_agreement(events, reply)
    else:
        reply = client.responses.create(**request)
    calls = [item for item in reply.output if item.type == "function_call"]
    thoughts = [item.content or () for item in reply.output if item.type == "reasoning"]
    return Got(
        reply.output_text,
        [(call.name, call.arguments) for call in calls],
        [call.call_id for call in calls],
        reply.status,
        (reply.usage.input_tokens, reply.usage.output_tokens),
        "".join(part.text for parts in thoughts for part in parts),
        reply,
    )


def _check_agreement(events, reply):
    def select(ending):
        return [event for event in events if event.type.endswith(ending)]

    assert [event.sequence_number for event in events] == list(range(len(events)))
    for stage in ("output_item.added", "output_item.done"):
        places = sorted((event.output_index, event.item.id) for event in select(stage))
        assert places == [(index, item.id) for index, item in enumerate(reply.output)]
    assert "".join(event.delta for event in select("output_text.delta")) == reply.output_text
    arguments = [item.arguments for item in reply.output if item.type == "function_call"]
    assert [event.delta for event in select("arguments.delta")] == arguments
    assert [event.arguments for event in select("arguments.done")] == arguments


def _ask_anthropic(client, stream, request):
    if stream:
        with client.messages.stream(**request) as events:
            stops = [event.index for event in events if event.type == "content_block_stop"]
            reply = events.get_final_message()
        assert sorted(stops) == list(range(len(reply.content)))
    else:
        reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    texts = [block.text for block in reply.content if block.type == "text"]
    assert all(texts)
    return Got(
        "".join(texts),
        [(call.name, json.dumps(call.input)) for call in calls],
        [call.id for call in calls],
        reply.stop_reason,
        (reply.usage.input_tokens, reply.usage.output_tokens),
        "".join(block.thinking for block in reply.content if block.type == "thinking"),
        reply,
    )


def _ask_ollama(client, stream, request):
    reply = client.chat(**request, stream=stream)
    *_, last = lines = list(reply) if stream else [reply]
    assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
    calls = [call.function for line in lines for call in line.message.tool_calls or ()]
    return Got(
        "".join(line.message.content for line in lines),
        [(call.name, json.dumps(call.arguments)) for call in calls],
        [],
        last.done_reason,
        (last.prompt_eval_count, last.eval_count),
        "".join(line.message.thinking or "" for line in lines),
    )


_ASK = {
    "chat": _ask_chat,
    "responses": _ask_responses,
    "anthropic": _ask_anthropic,
    "ollama": _ask_ollama,
}
