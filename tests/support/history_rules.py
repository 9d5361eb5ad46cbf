"""What each provider rejects in a history, written from its errors and not from toolmend's shapes.

Each function raises AssertionError at the first fault.
"""

import json
import re


def check_chat(messages):
    waiting, seen = [], set()
    for message in messages:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "must be a response to a preceding message"
            assert message["content"] is not None
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting, "must be followed by tool messages"
        assert message.get("tool_calls") != [], "empty array"
        if message["role"] == "assistant":
            assert message.get("tool_calls") or message["content"].strip(), "must not be empty"
        for call in message.get("tool_calls") or ():
            check_new_id(call["id"], ".{1,40}", seen)
            assert re.fullmatch("[A-Za-z0-9_-]+", call["function"]["name"])
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
    assert not waiting, "must be followed by tool messages"


def check_responses(items):
    waiting, seen = [], set()
    ids = [item["id"] for item in items if "id" in item]
    assert len(set(ids)) == len(ids), "Duplicate item found"
    for item, following in zip(items, [*items[1:], {}], strict=False):
        match item.get("type", "message"):
            case "function_call":
                check_new_id(item["call_id"], ".{1,64}", seen)
                assert isinstance(json.loads(item["arguments"]), dict)
                waiting.append(item["call_id"])
            case "function_call_output":
                assert item["call_id"] in waiting, "No tool call found"
                waiting.remove(item["call_id"])
            case "reasoning":
                assert "summary" in item
                assert following.get("id"), "without its required following item"
            case "message" if item["role"] != "assistant":
                assert not waiting, "No tool output found"
    assert not waiting, "No tool output found"


def check_anthropic(messages):
    waiting, seen = [], set()
    for message in messages:
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        assert blocks, "must have non-empty content"
        first = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        assert sorted(first) == sorted(waiting), "ids were found without tool_result blocks"
        blocks, waiting = blocks[len(waiting) :], []
        for block in blocks:
            assert block["type"] != "tool_result", "unexpected tool_use_id"
            assert block.get("text", "x").strip(), "must be non-empty"
            assert block["type"] != "thinking" or block["signature"], "Invalid signature"
            if block["type"] == "tool_use":
                check_new_id(block["id"], "[A-Za-z0-9_-]+", seen)
                assert isinstance(block["input"], dict)
                waiting.append(block["id"])
    assert not waiting, "ids were found without tool_result blocks"


def check_gemini(contents):
    waiting, last_role = [], None
    for content in contents:
        parts = content["parts"]
        assert parts
        assert all(part.get("text") != "" or "thoughtSignature" in part for part in parts)
        responses = [part["functionResponse"] for part in parts if "functionResponse" in part]
        named = [(each["name"], each.get("id")) for each in responses]
        assert named == waiting, "number of function response parts"
        assert len(responses) in (0, len(parts)), "text beside responses"
        assert all(isinstance(each["response"], dict) for each in responses)
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        assert not calls or last_role == "user", "call turn comes immediately after a user turn"
        assert all(isinstance(call.get("args"), dict | None) for call in calls)
        waiting, last_role = [(call["name"], call.get("id")) for call in calls], content["role"]
    assert not waiting, "number of function response parts"


def check_ollama(messages):
    waiting = []
    for message in messages:
        assert isinstance(message.get("content", ""), str)
        if message["role"] == "tool":
            assert [message["tool_name"]] == waiting[:1], "results are matched by order"
            del waiting[0]
            continue
        assert not waiting
        functions = [call["function"] for call in message.get("tool_calls") or ()]
        assert all(isinstance(function["arguments"], dict) for function in functions)
        assert message["role"] != "assistant" or functions or message["content"].strip()
        waiting = [function["name"] for function in functions]
    assert not waiting


def check_bedrock(messages):
    waiting, seen = [], set()
    assert not messages or messages[0]["role"] == "user", "must start with a user message"
    for message in messages:
        blocks = message["content"]
        assert blocks
        assert all(len(block) == 1 and block.get("text", "x").strip() for block in blocks)
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        assert sorted(each["toolUseId"] for each in results) == sorted(waiting), (
            "Expected toolResult"
        )
        assert all(each["content"] for each in results), "cannot be empty"
        waiting = []
        for call in (block["toolUse"] for block in blocks if "toolUse" in block):
            check_new_id(call["toolUseId"], "[a-zA-Z0-9_.:-]{1,64}", seen)
            assert re.fullmatch("[a-zA-Z0-9_-]{1,64}", call["name"])
            assert isinstance(call["input"], dict)
            waiting.append(call["toolUseId"])
    assert not waiting, "Expected toolResult blocks"


def check_new_id(call_id, pattern, seen):
    assert re.fullmatch(pattern, call_id), "id should match pattern"
    assert call_id not in seen, "ids must be unique"
    seen.add(call_id)


CHECKS = {
    "chat": check_chat,
    "responses": check_responses,
    "anthropic": check_anthropic,
    "gemini": check_gemini,
    "ollama": check_ollama,
    "bedrock": check_bedrock,
}
