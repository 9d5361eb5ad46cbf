"""Why a real server would answer a request with 400, by its SDK's types and reported errors."""

import json

from tests.support.schema_rules import schema_fault, why_rejected


def request_fault(path, request):
    """The first fault of a request to this path, or None."""
    rules = next((rules for end, rules in _RULES.items() if end in path), None)
    return next(filter(None, rules(request)), None) if rules else None


def _chat(request):
    yield from _tool_faults(request, lambda entry: entry.get("function", {}).get("name"))
    if shape := request.get("response_format", {}).get("json_schema"):
        yield _format_fault(shape, request["model"])
    waiting = []
    for message in request["messages"]:
        if message["role"] != "tool":
            yield _unanswered(waiting)
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
        elif message["tool_call_id"] not in waiting:
            yield "Messages with role 'tool' must be a response to a message with 'tool_calls'."
        else:
            waiting.remove(message["tool_call_id"])
            if isinstance(parts := message["content"], list):
                yield any(part["type"] != "text" for part in parts) and "A tool's part is no text."
    yield _unanswered(waiting)


def _responses(request):
    yield from _tool_faults(request, lambda entry: entry.get("name"))
    if "schema" in (shape := request.get("text", {}).get("format", {})):
        yield _format_fault(shape, request["model"])
    waiting = []
    for item in request["input"]:
        kind = item.get("type", "message")
        if kind == "function_call":
            waiting.append(item["call_id"])
        elif kind == "function_call_output" and item["call_id"] in waiting:
            waiting.remove(item["call_id"])
        elif kind == "function_call_output":
            yield f"No tool call found for function call output with call_id {item['call_id']}."
        parts = item.get("output") or item.get("content")
        for part in parts if isinstance(parts, list) else ():
            if "parsed" in part:
                yield "Unknown parameter: 'parsed'."
            if part["type"] in ("text", "image_url") or isinstance(part.get("image_url"), dict):
                yield f"Invalid value: {part['type']!r}."
    yield _unanswered(waiting)


def _bedrock(request):
    if '"toolResult"' in json.dumps(request["messages"]) and "toolConfig" not in request:
        yield "The toolConfig field must be defined when using toolUse and toolResult blocks."


def _tool_faults(request, name_of):
    functions = [tool for tool in request.get("tools", ()) if tool["type"] == "function"]
    yield from (why_rejected(tool, request["model"]) for tool in functions)
    choice = request.get("tool_choice")
    if choice and "tools" not in request:
        yield "'tool_choice' is only allowed when 'tools' are specified."
    if not isinstance(choice, dict):
        return
    chosen = [choice]
    if choice["type"] == "allowed_tools":
        fields = choice if "input" in request else choice.get("allowed_tools", {})
        chosen = fields.get("tools")
        if not chosen or fields.get("mode") not in ("auto", "required"):
            yield "Missing required parameter in 'tool_choice'."
    for entry in chosen or ():
        if entry["type"] == "function" and name_of(entry) not in map(name_of, functions):
            yield f"Tool choice {name_of(entry)!r} not found in 'tools' parameter."


def _format_fault(shape, model):
    fault = shape.get("strict") and schema_fault(shape["schema"], True, model)
    return fault and f"Invalid schema for response_format: {fault}."


def _unanswered(ids):
    return ids and f"No tool output found for {ids}."


_RULES = {"/completions": _chat, "/responses": _responses, "/converse": _bedrock}
