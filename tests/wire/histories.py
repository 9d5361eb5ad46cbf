"""Conversations in each provider's form, whole or damaged, written without toolmend."""

import json


def write_user(provider, text):
    if provider == "gemini":
        return [{"role": "user", "parts": [{"text": text}]}]
    return [{"role": "user", "content": [{"text": text}] if provider == "bedrock" else text}]


def write_reply(provider, text, calls=(), place=""):
    """Each call is (id, name, arguments). `place` sets the ids of Responses' items apart."""

    def dump(arguments):
        return arguments if isinstance(arguments, str) else json.dumps(arguments)

    if provider in ("chat", "ollama"):
        entries = [
            {"function": {"name": name, "arguments": value}}
            if provider == "ollama"
            else {
                "id": key,
                "type": "function",
                "function": {"name": name, "arguments": dump(value)},
            }
            for key, name, value in calls
        ]
        return [{"role": "assistant", "content": text} | ({"tool_calls": entries} if calls else {})]
    if provider == "responses":
        items = [
            {"type": "reasoning", "id": f"rs{place}", "summary": [], "encrypted_content": "sealed"}
        ]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            items.append(
                {"type": "message", "id": f"msg{place}", "role": "assistant", "content": content}
            )
        for key, name, value in calls:
            call = {"id": f"fc_{key}", "call_id": key, "name": name, "arguments": dump(value)}
            items.append({"type": "function_call", **call})
        return items
    if provider == "anthropic":
        blocks = [{"type": "thinking", "thinking": "", "signature": "sealed"}] if calls else []
        blocks.append({"type": "text", "text": text})
        blocks += [{"type": "tool_use", "id": k, "name": n, "input": v} for k, n, v in calls]
        return [{"role": "assistant", "content": blocks}]
    if provider == "gemini":
        parts = [{"functionCall": {"name": name, "args": value}} for _, name, value in calls]
        parts[:1] = [part | {"thoughtSignature": "c2VhbGVk"} for part in parts[:1]]
        return [{"role": "model", "parts": [{"text": text}, *parts]}]
    blocks = [{"toolUse": {"toolUseId": k, "name": n, "input": v}} for k, n, v in calls]
    return [{"role": "assistant", "content": [{"text": text}, *blocks]}]


def write_results(provider, results):
    """Each result is (id, name, text)."""
    if provider == "chat":
        return [{"role": "tool", "tool_call_id": k, "content": text} for k, _, text in results]
    if provider == "ollama":
        return [{"role": "tool", "tool_name": name, "content": text} for _, name, text in results]
    if provider == "responses":
        return [{"type": "function_call_output", "call_id": k, "output": t} for k, _, t in results]
    if provider == "gemini":
        parts = [{"functionResponse": {"name": n, "response": {"n": t}}} for _, n, t in results]
        return [{"role": "user", "parts": parts}]
    if provider == "anthropic":
        cached = {"type": "tool_result", "cache_control": {"type": "ephemeral"}}
        blocks = [cached | {"tool_use_id": k, "content": text} for k, _, text in results]
    else:
        blocks = [{"toolResult": {"toolUseId": k, "content": [{"text": t}]}} for k, _, t in results]
    return [{"role": "user", "content": blocks}]


def make_history(provider, random, faults=0.0):
    """A conversation, in which each call and reply is badly written with the chance `faults`."""

    def spoil(value, *others):
        return random.choice(others) if random.random() < faults else value

    messages = []
    for turn in range(random.randint(1, 4)):
        messages += write_user(provider, f"question {turn}!")
        for step in range(random.randint(0, 3)):
            calls = [
                (
                    spoil(f"id{turn}{step}{n}", "same", "", "functions.f:0 é", "x" * 70),
                    spoil(f"tool{n}", "a b", "tool0"),
                    spoil({"n": n}, '{"n": ', "{'n': 1,}", "", [1], None),
                )
                for n in range(random.randint(1, 3))
            ]
            messages += write_reply(provider, spoil("Looking.", "", " "), calls, len(messages))
            messages += write_results(provider, [(k, n, f"seen {k}") for k, n, _ in calls])
        messages += write_reply(provider, spoil(f"answer {turn}", "", " "), (), len(messages))
    return messages


def damage(provider, messages, random):
    """Trims, drops, repeats, moves and interrupts messages and their blocks."""
    messages = json.loads(json.dumps(messages))
    for number in range(random.randint(1, 4)):
        if not messages:
            break
        rows = [m.get(key) for m in messages for key in ("content", "parts", "tool_calls")]
        rows = [row for row in rows if isinstance(row, list) and row]
        row = random.choice(rows) if rows and random.random() < 0.4 else messages
        place = random.randrange(len(row))
        match random.randrange(6):
            case 0:
                del row[:place]
            case 1:
                del row[place + 1 :]
            case 2:
                del row[place]
            case 3:
                row.insert(place, json.loads(json.dumps(row[place])))
            case 4:
                row.insert(random.randrange(len(row)), row.pop(place))
            case 5:
                messages[place:place] = write_user(provider, f"never mind {number}!")
    return messages
