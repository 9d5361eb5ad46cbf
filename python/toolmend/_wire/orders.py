"""What only some servers and chat templates demand of a history, and how each says so.

Other servers need the very orders that these reject, so a rule applies only once it is asked for.
"""

import re
from collections.abc import Collection

from toolmend._wire.chat import ChatShape
from toolmend._wire.shape import ProviderShape
from toolmend._wire.turn import Json, Text, Turn
from toolmend._wire.values import omit

GO_ON = "Go on."
"""Stands where a server wants a message from the user, and there is none."""

RULES = {
    "alternate": "role 'user' after role 'tool'|roles must alternate|2 or more assistant messages",
    "user_first": "No user query found|must start with a user message",
    "user_last": "Expected last role User or Tool",
    "system_first": (
        "System message must be at the beginning|Unexpected role 'system' after"
        "|Invalid message role|an initial optional system message"
    ),
    "no_system": "System role not supported",
    "one_call": "only supports single tool-calls",
    "short_ids": "with a length of 9|strings with length 9",
    "calls_alone": "either content or tool_calls|Cannot pass both content and thinking",
    "reasoning": "thinking mode must be passed back|reasoning_content is missing",
    "no_reasoning": "(?s)^(?=.*reasoning_content).*(?:extra_forbidden|Extra inputs)",
    "signatures": "missing a thought_signature",
    "no_item_ids": "Duplicate item found|required 'reasoning' item|Items are not persisted",
    "calls_as_text": "(?!)",  # No error asks for it: it is for a model with its tools in a prompt.
}
"""Each rule, with the words of the errors that ask for it."""


def find_rule(error: str) -> str | None:
    """Returns the rule of `mend_history` that a server's error asks for, if there is one."""
    error = error.replace("\\'", "'")  # It may be quoted in a repr.
    return next((rule for rule, words in RULES.items() if re.search(words, error)), None)


def apply_rules(messages: list[Json], shape: ProviderShape, rules: Collection[str]) -> list[Json]:
    """Returns the messages as the rules on roles and fields want them. No text is lost."""
    mended: list[Json] = []
    last = None
    for message in messages:
        role = shape.read_message(message).role
        if role in ("system", "developer"):
            # Other shapes have their first system message outside the history.
            is_late = mended or not isinstance(shape, ChatShape)
            wants_first = "system_first" in rules or "alternate" in rules
            if not ("no_system" in rules or (wants_first and is_late)):
                mended.append(message)
                continue
            message = {**message, "role": (role := "user")}
        if "no_item_ids" in rules and message.get("type") == "reasoning":
            continue
        if role == "assistant":
            is_second = "alternate" in rules and last == role and not shape.spreads_reply
            if is_second or (not last and ("alternate" in rules or "user_first" in rules)):
                mended.append(shape.write_user(GO_ON))
            message = _mend_fields(message, shape, rules)
        elif "alternate" in rules and last in ("user", "tool") and message.get("role") == "user":
            mended += shape.write_turn(Turn([Text("Understood.")]))
        mended.append(message)
        last = role
    if last == "assistant" and "user_last" in rules:
        mended.append(shape.write_user(GO_ON))
    return mended


def _mend_fields(message: Json, shape: ProviderShape, rules: Collection[str]) -> Json:
    if "no_item_ids" in rules and message.get("type") in ("message", "function_call"):
        message = omit(message, "id")
    if "no_reasoning" in rules:
        message = omit(message, "reasoning_content", "reasoning")
    elif "reasoning" in rules and isinstance(shape, ChatShape):
        # Kimi takes no empty text.
        message = {**message, "reasoning_content": message.get("reasoning_content") or " "}
    return shape.sign_calls(message) if "signatures" in rules else message
