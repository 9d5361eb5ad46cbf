"""The one table of what frames a model's reasoning, its answer, its arguments and its turn."""

import re

# Tags such as `<think>`, in any case. A vendor may add a prefix (`<mm:think>`, `<ifm|think>`,
# `<longcat_think>`) or a suffix (`<think:9f3a77c1>`). The closer is the opener with a slash.
REASONING_TAGS = (
    "think",
    "thinking",
    "think_fast",
    "think_faster",
    "thought",
    "thoughts",
    "reasoning",
    "scratchpad",
    "scratch_pad",
    "inner_monologue",
)
# The tags of calls carry these too, and also `｜DSML｜`, which may be spaced.
VENDOR_PREFIX = r"(?:[A-Za-z][A-Za-z0-9]{0,15}[:|_]| ?[|｜]{1,2} ?[A-Z]{4} ?[|｜]{1,2} ?)??"
VENDOR_SUFFIX = r"(?::[A-Za-z0-9]{1,16})?"

# Opener and closer of the reasoning that is not framed by such tags.
REASONING_PAIRS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|content_thinking|>": "<|end_message|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|think|>": "<|end|>",
    "to=self<|message|>": "<|eom|>",
    "Here are my reasoning steps:": "[BEGIN FINAL RESPONSE]",
}

# What may stand before an answer.
ANSWER_OPENERS = (
    "<answer>",
    "<|start|>assistant",
    "<|begin|>assistant",
    "<|channel|>final<|message|>",
    "to=user<|message|>",
    "<|content|>",
    "<|message_model|>",
    "<|content_text|>",
    "<|open|>response<|sep|>",
    "<|START_RESPONSE|>",
    "<|START_TEXT|>",
    "<|begin_of_solution|>",
    "<|begin_of_box|>",
)

# What may stand after an answer or a call.
END_MARKERS = (
    "</answer>",
    "</s>",
    "<eos>",
    "<end_of_turn>",
    "<end_of_sentence>",
    "<turn|>",
    "<sep>",
    "<SPECIAL_12>",
    "</assistant>",
    "<seed:eos>",
    "[e~[",
    "[END FINAL RESPONSE]",
    "[|endofturn|]",
    "<|im_end|>",
    "<|end|>",
    "<|return|>",
    "<|eot|>",
    "<|eom|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|end_of_turn|>",
    "<|end_of_msg|>",
    "<|end_message|>",
    "<|content_model_end_sampling|>",
    "<|close|>response<|sep|>",
    "<|close|>message<|sep|>",
    "<|plamo:tag|>",
    "<|message_sep|>",
    "<|assistant_end|>",
    "<|role_end|>",
    "<|END_RESPONSE|>",
    "<|END_TEXT|>",
    "<|END_OF_TURN_TOKEN|>",
    "<|end_of_solution|>",
    "<|end_of_box|>",
    "<｜end▁of▁sentence｜>",
    "<｜hy_eos｜>",
    "<｜hy_eos:opensource｜>",
)

# The keys of an object that name a tool, and those that hold its arguments. Ordinary data has
# "parameters", "args" and "input" too, but rarely the telling ones.
NAME_KEYS = frozenset(
    {"name", "tool", "function", "action", "tool_name", "toolName"}
    | {"function_name", "functionName", "recipient_name"}
)
TELLING_ARGUMENT_KEYS = frozenset(
    {"arguments", "action_input", "tool_input", "tool_arguments", "tool_args"}
    | {"tool_parameters", "function_arguments", "function_args"}
)
ARGUMENT_KEYS = TELLING_ARGUMENT_KEYS | {
    "parameters",
    "params",
    "args",
    "kwargs",
    "input",
    "inputs",
}

# Many chat templates open the reasoning in the prompt, so the reply only closes it. A token
# that ends other messages too says nothing about the text before it.
LONE_CLOSERS = tuple(closer for closer in REASONING_PAIRS.values() if closer not in END_MARKERS)

# Patterns without groups, whose alternatives each begin with a literal character.
_TAG = rf"{VENDOR_PREFIX}(?i:{'|'.join(REASONING_TAGS)}){VENDOR_SUFFIX}>"
OPENER_PATTERNS = (f"<{_TAG}", *map(re.escape, REASONING_PAIRS))
CLOSER_PATTERNS = (f"</{_TAG}", *map(re.escape, LONE_CLOSERS))

REASONING_OPENER = "|".join(OPENER_PATTERNS)
REASONING_CLOSER = "|".join(CLOSER_PATTERNS)
FRAME_TOKEN = "|".join(map(re.escape, ANSWER_OPENERS))
END_TOKEN = "|".join(map(re.escape, END_MARKERS))

_LEADING = rf"[\s\ufeff]*(?:(?P<reasoning>{REASONING_OPENER})|{FRAME_TOKEN})"
# After a space or a quote, and within a line, a closer is only spoken of.
_FIRST_TAG = (
    rf"""(?P<opener>{REASONING_OPENER})|(?<![ `'"])(?:{REASONING_CLOSER})"""
    rf"|(?:{REASONING_CLOSER})(?=\r?\n)"
)
_QUOTED = r'(?s)\s*(?:"[^"\\]*(?:\\.[^"\\]*)*"|```\w*\r?\n.*\n```)\s*'


def closer_of(opener: str) -> str:
    """Gives the marker that ends the reasoning which `opener` begins."""
    return REASONING_PAIRS.get(opener) or f"</{opener[1:]}"


def answer_text(text: str) -> str | None:
    """Takes away the reasoning and markers before a reply's answer, and the markers after it.

    Markers within the answer are part of it. The result is stripped of whitespace, and is None
    if the reply ends inside its reasoning.
    """
    end = _find_answer_end(text)
    start = 0
    if not (re.match(_LEADING, text) or re.fullmatch(_QUOTED, text[:end])):
        first = re.search(_FIRST_TAG, text)
        start = first.end() if first and not first["opener"] else 0
    leading = re.compile(_LEADING)
    while marker := leading.match(text, start):
        start = marker.end()
        if marker["reasoning"]:
            closer = closer_of(marker["reasoning"])
            if (found := text.find(closer, start)) < 0:
                return None
            start = found + len(closer)
    return text[start:end].removeprefix("\ufeff").strip()


def _find_answer_end(text: str) -> int:
    end = len(text)
    while True:
        while end and text[end - 1].isspace():
            end -= 1
        if not text.endswith(END_MARKERS, 0, end):
            return end
        marker = next(each for each in END_MARKERS if text.endswith(each, 0, end))
        opener = marker.replace("</", "<")
        # "<s>old</s>" is markup, where "<answer>" before the answer is a frame.
        if opener != marker and opener not in ANSWER_OPENERS and opener in text:
            return end
        end -= len(marker)
