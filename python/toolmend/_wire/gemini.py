"""Gemini's `generateContent`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from toolmend._schema import sent_parameters
from toolmend._wire.chat import UNSIGNED
from toolmend._wire.drafts import Assembler, Draft
from toolmend._wire.shape import BlockShape
from toolmend._wire.turn import (
    DROPPED,
    Call,
    Json,
    Opaque,
    Part,
    Piece,
    Reasoning,
    Result,
    Text,
    TokenUsage,
    Turn,
    make_unfinished_error,
)
from toolmend._wire.values import as_json, omit

_PATH_STEP = re.compile(r"""\[(\d+)\]|\[(['"])(.*?)\2\]|\.([^.\[]+)""")
_to_camel = lru_cache(maxsize=256)(to_camel)


class GeminiShape(BlockShape):
    """Reads camel or snake case, and writes camel case. Ids are optional."""

    name = "gemini"
    blocks_key, model_role = "parts", "model"
    token_keys = ("promptTokenCount", "candidatesTokenCount")
    legal_name = re.compile(r"[\w.:-]+")
    needs_ids = False

    def build_parameters(self, schemas: Sequence[Json], strict: bool) -> list[tuple[Json, bool]]:
        return [sent_parameters(schema, strict=False) for schema in schemas] if strict else []

    def define_tools(self, functions: Sequence[Json]) -> list[Json]:
        # The SDK passes this key on untouched, but raises at much that `parameters` may hold.
        declared = [
            omit(f, "parameters") | {"parametersJsonSchema": f["parameters"]} for f in functions
        ]
        return [{"functionDeclarations": declared}] if declared else []

    def is_response(self, data: Json) -> bool:
        return any(key in data for key in _RESPONSE_KEYS)

    is_event = is_response

    def is_message(self, data: Json) -> bool:
        return "parts" in data

    def read_response(self, response: Json) -> Turn:
        response = omit(_respell(response), "sdkHttpResponse")
        candidate = _respell((response.get("candidates") or [{}])[0])
        reason = candidate.get("finishReason", DROPPED)
        if blocked := _respell(response.get("promptFeedback", {})).get("blockReason"):
            reason = f"content_filter: {blocked}"
        parts = self.read_reply(self.list_blocks(candidate.get("content", {})))
        return Turn(parts, reason, None, response)

    def start_stream(self) -> Assembler:
        return _Assembler()

    def count_tokens(self, response: Json) -> TokenUsage:
        usage = _respell(response.get("usageMetadata", {}))
        return super().count_tokens(usage) + TokenUsage(0, usage.get("thoughtsTokenCount", 0))

    def load_messages(self, messages: Sequence[Any]) -> list[Any]:
        return [self.write_user(each) if type(each) is str else as_json(each) for each in messages]

    def list_blocks(self, message: Json) -> list[Json]:
        return list(map(_respell, message.get("parts") or ()))

    def list_ids(self, messages: Sequence[Json]) -> list[Any]:
        blocks = (
            as_json(b) for m in messages if m.get("role") == "model" for b in m.get("parts") or ()
        )
        calls = (block.get("functionCall") or block.get("function_call") for block in blocks)
        return [as_json(call).get("id") for call in calls if call]

    def read_block(self, block: Json) -> Part | Result:
        match block:
            case {"functionCall": _}:
                return _read_call(block)
            case {"functionResponse": fields}:
                value = fields.get("response")
                if isinstance(value, dict) and len(value) == 1:
                    [value] = value.values()
                return Result(
                    fields.get("id"), str(value), original=block, given_name=fields.get("name", "")
                )
            case {"text": text}:
                return Reasoning(text, block) if block.get("thought") else Text(text, block)
        return Opaque(block)

    def write_block(self, part: Part | Result) -> Json | None:
        block: Json = part.original or {}
        if type(part) is Call:
            call = omit(block.get("functionCall", {}), "willContinue") | {"name": part.name}
            if (arguments := part.load_arguments()) or "args" in call:
                call["args"] = arguments
            return block | {"functionCall": call | {"id": part.id} if part.id else call}
        if type(part) is Result:
            return block | {"functionResponse": _write_result(part, block)}
        if type(part) is Text:
            return block | {"text": part.text} if part.text or "thoughtSignature" in block else None
        return block

    def write_turn(self, turn: Turn) -> list[Json]:
        messages = super().write_turn(turn)
        is_from_text = turn.calls and not turn.calls[0].original
        return list(map(self.sign_calls, messages)) if is_from_text else messages

    def sign_calls(self, message: Json) -> Json:
        parts = self.read_reply(self.list_blocks(message))
        for first in Turn(parts).calls[:1]:
            first.original.setdefault("thoughtSignature", UNSIGNED)
        return self.rewrite(message, parts)[0]

    def takes_results(self, role: str, parts: Sequence[Part]) -> bool:
        return role == "user" and not parts  # Vertex takes no text beside them.

    def needs_user_before(self, parts: Sequence[Part]) -> bool:
        return Call in map(type, parts)


GEMINI = GeminiShape()
_RESPONSE_KEYS = ("candidates", "promptFeedback", "prompt_feedback", "usageMetadata")


def _respell(item: Any) -> Json:
    """Returns an object's fields in camel case and without nulls, and a part as plain JSON.

    The SDK holds signatures as bytes. The keys inside `args` and `response` are the tool's own.
    """
    fields = {}
    for key, value in as_json(item).items():
        if value is None:
            continue
        if (key := _to_camel(key)) in ("functionCall", "functionResponse"):
            value = _respell(value)
        elif key not in ("args", "response", "candidates", "content") and type(value) is not str:
            value = to_jsonable_python(value, bytes_mode="base64", exclude_none=True, fallback=str)
        fields[key] = value
    return fields


def _read_call(block: Json) -> Call:
    call = block["functionCall"]
    fault = make_unfinished_error() if call.get("willContinue") else None
    return Call(call.get("name", ""), call.get("args", {}), call.get("id"), block, fault=fault)


def _write_result(result: Result, block: Json) -> Json:
    key = "output" if result.ok else "error"
    fields: Json = {"response": {key: result.text}, **block.get("functionResponse", {})}
    fields["name"] = result.name
    if not isinstance(fields["response"], dict):
        fields["response"] = {"output": fields["response"]}
    fields = fields | {"id": result.id} if result.id else omit(fields, "id")
    if result.images:
        fields["parts"] = [{"inlineData": {"mimeType": k, "data": d}} for k, d in result.images]
    return fields


class _Assembler(Assembler):
    """Each chunk is a response of its own. Only Vertex sends calls in pieces, if it is asked to."""

    _reason: str | None = DROPPED

    def feed(self, event: Json) -> list[Piece]:
        # Further candidates are alternatives to the reply, and may come in chunks of their own.
        first = [each for each in event.get("candidates") or () if not as_json(each).get("index")]
        turn = GEMINI.read_response(event | {"candidates": first})
        self.response |= turn.response or {}
        if turn.finish_reason != DROPPED:
            self._reason = turn.finish_reason
        pieces = []
        for part in turn.parts:
            draft = self.by_key.get(None)
            if not (draft and _continues(part, draft.part)):
                draft = self.start(part)
            draft.part = part
            draft.add(part.original)
            if type(part) is not Call:
                pieces += draft.show(part.original.get("text"))
            elif not part.fault:
                draft.part = whole = _read_call(_finish_block(draft))
                pieces += draft.show(whole.dump_arguments())
        return pieces

    def finish(self) -> Json:
        content = {"parts": list(map(_finish_block, self.drafts))}
        return self.response | {"candidates": [{"content": content, "finishReason": self._reason}]}


def _continues(part: Part, last: Part | Result) -> bool:
    """Whether a part is more of the one before. Signed text stays apart."""
    if type(part) is Call and type(last) is Call:
        return bool(last.fault) and not part.name
    is_signed = "thoughtSignature" in part.original | last.original
    return type(part) is type(last) is not Opaque and not is_signed


def _finish_block(draft: Draft) -> Json:
    """Returns a whole part. A call that comes in pieces has each value under its path."""
    block = draft.fold()
    if type(draft.part) is not Call:
        return block
    call = block["functionCall"] | {"willContinue": bool(draft.part.fault)}
    values = defaultdict[str, list[Any]](list)
    for piece in map(_respell, call.pop("partialArgs", ())):
        kinds = ("stringValue", "numberValue", "boolValue")
        values[piece["jsonPath"]] += [piece[kind] for kind in kinds if kind in piece]
    for path, pieces in values.items():
        _set_at_path(call, path, "".join(pieces) if pieces[1:] else next(iter(pieces), None))
    return block | {"functionCall": call}


def _set_at_path(holder: Any, path: str, value: Any) -> None:
    """Sets a value in a call's `args`. A list's items come in order, or IndexError is raised."""
    step: str | int = "args"
    for index, _, quoted, plain in _PATH_STEP.findall(path):
        holder = _set_default(holder, step, [] if index else {})
        step = int(index) if index else quoted or plain
    _set_default(holder, step, value)


def _set_default(holder: Any, step: str | int, value: Any) -> Any:
    if type(step) is str:
        return holder.setdefault(step, value)
    if step == len(holder):
        holder.append(value)
    return holder[step]
