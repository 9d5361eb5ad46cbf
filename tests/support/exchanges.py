"""What the frameworks' own clients need of the scripted server, and what they sent it."""

import json
import os
import re
from itertools import count, product
from pathlib import Path

import pytest

from tests.routes.table import ROWS, Dropped
from tests.support.protocols import Events, as_anthropic, as_chat, as_responses, closed

PROVIDERS = ("chat", "responses", "anthropic")
_numbers = count()


class NamedEvents(Events):
    def encode(self, event):
        return f"event: {event['type']}\n".encode() + super().encode(event)


def reply(provider, say):
    """A step of the script, with the fields that the SDKs' typed events can't do without."""

    def step(request):
        speak = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[provider]
        sent = speak(say, request.get("stream"))
        if isinstance(say, Dropped):
            del sent.events[{"chat": -3, "responses": -1, "anthropic": -2}[provider] :]
        return sent

    return step


def _chat(say, stream):
    sent = as_chat(say, stream)
    head = {"id": "r1", "model": "m", "created": 1}
    if not stream:
        sent.body |= {**head, "object": "chat.completion"}
        return sent
    sent.events[0]["choices"][0]["delta"]["role"] = "assistant"
    for event in sent.events[:-1]:
        event |= {**head, "object": "chat.completion.chunk"}
    return sent


def _anthropic(say, stream):
    sent = as_anthropic(say, stream)
    return NamedEvents(sent.events) if stream else sent


def _responses(say, stream):
    sent = as_responses(say, stream)
    response = sent.events[-1]["response"] if stream else sent.body
    response |= {
        "id": f"resp_{next(_numbers)}",
        "object": "response",
        "model": "m",
        "created_at": 1,
    }
    response["usage"] = {**response["usage"], "total_tokens": 15}
    if not stream:
        return sent
    index = -1
    for event in sent.events[:-1]:
        if event["type"] == "response.output_item.added":
            index += 1
            blank = {"arguments": "", "content": []}
            event["item"] = {key: blank.get(key, value) for key, value in event["item"].items()}
        event |= {"output_index": index, "content_index": 0, "logprobs": []}
    created = {**response, "status": "in_progress", "incomplete_details": None, "output": []}
    return Events([{"type": "response.created", "response": created}, *sent.events])


def table_cases(whole_ways, streamed_ways):
    """(row's name, provider, way). Agents are slow, so the rows take the ways in turn.

    A native call whose text or ending matters goes through every provider both whole and streamed.
    One in plain JSON goes through each provider once, and a text through one.
    """
    pairs = [*product(PROVIDERS, (whole_ways, streamed_ways))]
    for turn, (name, row) in enumerate(ROWS.items()):
        is_json = all(json.dumps(closed(text)) == text for _, text in row.say.calls)
        taken = pairs
        if not row.say.calls:
            taken = [pairs[turn % 6]]
        elif is_json and not row.say.cut_off:
            taken = pairs[turn % 2 :: 2]
        for place, (provider, ways) in enumerate(taken):
            # Only in a stream does Anthropic send arguments as they were written.
            if is_json or (provider, ways) != ("anthropic", whole_ways):
                way = ways[(turn // (1 if row.say.calls else 6) + place // 2) % len(ways)]
                yield pytest.param(name, provider, way, id=f"{name}-{provider}-{way}")


def exchanged(request):
    """Each call in a request as (name, arguments, result). Like a provider, it takes no less."""
    calls, results = [], []
    for message in request.get("messages") or request["input"]:
        content = message.get("content")
        blocks = content if isinstance(content, list) else []
        for each in [message, *blocks, *message.get("tool_calls", ())]:
            match each:
                case {"type": "function", "id": key, "function": {"name": name, "arguments": text}}:
                    calls.append((key, name, json.loads(text)))
                case {"type": "function_call", "call_id": key, "name": name, "arguments": text}:
                    calls.append((key, name, json.loads(text)))
                case {"type": "tool_use", "id": key, "name": name, "input": arguments}:
                    calls.append((key, name, arguments))
                case (
                    {"role": "tool", "tool_call_id": key, "content": text}
                    | {"type": "function_call_output", "call_id": key, "output": text}
                    | {"type": "tool_result", "tool_use_id": key, "content": text}
                ):
                    results.append((key, str(text)))
    assert sorted(key for key, *_ in calls) == sorted(key for key, _ in results)
    assert all(isinstance(arguments, dict) for *_, arguments in calls)
    return [(name, arguments, dict(results)[key]) for key, name, arguments in calls]


SNAPSHOT_ROWS = ("clean", "python literal", "another act", "tagged", "tagged and unknown")


def check_snapshot(route, key, request):
    """Compares a request's messages with the stored ones. `UPDATE_SNAPSHOTS=1` stores them."""
    path = Path(__file__).parents[1] / "routes" / f"{route}_messages.jsonl"
    text = json.dumps(request.get("messages") or request["input"], sort_keys=True)
    messages = json.loads(re.sub(r'"[0-9a-f]{9}"', '"made"', text))
    stored = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}
    if os.environ.get("UPDATE_SNAPSHOTS"):
        stored[key] = messages
        path.write_text("".join(json.dumps(each) + "\n" for each in sorted(stored.items())))
    assert messages == stored[key]
