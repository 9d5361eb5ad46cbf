"""What is shown of a reply, whole or streamed."""

import random

import pytest

from tests.replies.test_properties import draw_fragments
from tests.replies.writers import BARE, WRITERS
from toolmend._markers import END_MARKERS, REASONING_PAIRS
from toolmend.parsing.replies import Openers, TextFilter, read_reply, split_reasoning

NAMES = ["get_tides", "files.delete", "pay", "Read"]
OPENERS = Openers(NAMES)
CALLS = [
    ("get_tides", {"port": "Cork, on the south coast of Ireland", "days": 3}),
    ("files.delete", {"path": "a <b> `c`\n</think> d"}),
    ("pay", {}),
    ("Read", {"path": "a.py"}),
]
PLAIN = [
    "It is low at four, and you can pay at the office.",
    "If a < b and b > c, then x<y holds [1] (see f(x) above).",
    '<div class="a"><p>Hello <b>there</b></p><s>old</s></div>',
    'Run:\n```python\nimport os\nprint(os.getcwd(), {"a": 1})\n```\nThat is all.',
    '```json\n{"name": "Ada", "age": 36, "tags": [{"id": 1}]}\n```',
    "Wrap it in `<think>` and `</think>`, or in a <tool_call> tag.",
    "<think> tags hold reasoning, and </think> ends it.",
    "The end token is <|im_end|>",
    "Like so:\n```\n<think>\nhm\n</think>\n```",
    '{"text": "a</think>b"}',
    "<answer>42</answer>",
    "<plan>\nFirst this.\n</plan>",
    "Here are my reasoning steps: it is even.",
    "## Action items\n- **Action:** call Ada\n> a quote\n",
    "Event: the exam\nThought: I will fail.\nFeeling: dread",
    "  潮汐は四時です。 ",
    "Use `get_tides(port='Cork')` to see them.",
]
THOUGHTS = [
    *(f"{a}Is it 7?{b}\n42" for a, b in REASONING_PAIRS.items() if not a.startswith("Here")),
    "<think>Is it 7?</think>\n\n<answer>42</answer><|im_end|>",
    "<mm:think>Is it 7?</mm:think>42",
    "<|channel|>analysis<|message|>Is it 7?<|end|><|start|>assistant<|channel|>final<|message|>42",
    "analysisIs it 7?assistantfinal42",
    "to=self<|message|>Is it 7?<|eom|><|start|>assistant to=user<|message|>42<|eot|>",
]


def chunkings(text):
    yield [text]
    for size in (1, 2, 3, 7):
        yield [text[i : i + size] for i in range(0, len(text), size)]
    chance = random.Random(len(text))
    for count in (1, 3, 9, 20):
        cuts = sorted(chance.choices(range(len(text) + 1), k=count))
        yield [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]


def watch(chunks, has_calls=False):
    """The text shown before the end, all the text, and the reasoning."""
    stream = TextFilter(OPENERS, NAMES.__contains__)
    early = [piece for chunk in chunks for piece in stream.feed(chunk)]
    pieces = early + stream.close(has_calls)
    return join(early, "text"), join(pieces, "text"), join(pieces, "reasoning")


def join(pieces, wanted):
    return "".join(text for kind, text in pieces if kind == wanted)


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("lead_in", ["", "<think>Hm.</think>", "I'll look it up.\n"])
def test_nothing_of_a_call_is_shown(form, lead_in):
    for calls in (CALLS, CALLS[1:2], CALLS[2:3], CALLS[3:]):
        text = lead_in + WRITERS[form](calls)
        reading = read_reply(text, is_tool=NAMES.__contains__, text_calls="any")
        assert len(reading.calls) == len(calls)
        for chunks in chunkings(text):
            shown = watch(chunks, has_calls=True)[1]
            assert shown.strip() == lead_in.removeprefix("<think>Hm.</think>").strip(), chunks


@pytest.mark.parametrize(
    "text",
    [
        "get\\_tides(port='Cork')",
        "`get_tides(port='Cork')`",
        '"pay"(amount=5)',
        '{"arguments": {"note": "Run ```a b c d``` or </a> as you see fit to"}, "name": "pay"}',
        '```json\n{"arguments": {"note": "Some words that fill a line or so"}, "name": "pay"}\n```',
        '<tools>\n{"name": "pay", "arguments": {}}\n</tools>',
        '```get_tides\n{"port": "Cork"}\n```',
        "{“name”: “pay”, “arguments”: {}}",
        'analysisIt is due.assistantcommentary to=functions.pay json{"amount": 5}',
        "[('pay', {'amount': 5})]",
        'pay\n{"amount": 5}',
        '<pay amount="5"/>',
        "**Action:** pay\n**Action Input:** {}",
        "pay<arg_key>amount</arg_key><arg_value>5</arg_value></tool_call>",
        'commentary to=functions.pay json{"amount": 5}',
        'functools[{"name": "pay", "arguments": {}}]',
        'function call<|role_sep|>\n{"name": "pay", "arguments": {}}',
    ],
)
def test_nothing_is_shown_of_the_shapes_that_have_no_writer(text):
    assert read_reply(text, is_tool=NAMES.__contains__).calls
    for chunks in chunkings(text):
        assert watch(chunks, has_calls=True)[1] == "", chunks


@pytest.mark.parametrize("name", ["getTides", "get-tides", "gteTides", "tools.get_tides"])
def test_nothing_is_shown_of_a_call_in_another_spelling(name):
    for chunks in chunkings(f"{name}(port='Cork')"):
        stream = TextFilter(OPENERS, name.__eq__)
        assert not [*(p for chunk in chunks for p in stream.feed(chunk)), *stream.close(True)]


@pytest.mark.parametrize("label", ["Thought:", "**Thought:**", "Thought 1:"])
@pytest.mark.parametrize("call", ["Action: pay\nAction Input: {}", "[pay(amount=5)]"])
def test_the_thought_before_a_call_is_reasoning(label, call):
    thought = "The bill (of May) is due, and so I must pay it now."
    for chunks in chunkings(f"{label} {thought}\n{call}"):
        assert watch(chunks, has_calls=True) == ("", "", thought), chunks


@pytest.mark.parametrize("block", ["<tool_call></tool_call>", "<tool_calls>\n[]\n</tool_calls>"])
def test_a_block_of_no_calls_is_not_shown(block):
    assert split_reasoning(f"At four.\n{block}") == ("At four.", "")
    for chunks in chunkings(f"At four.\n{block}"):
        assert watch(chunks)[1] == "At four.\n"


@pytest.mark.parametrize("text", PLAIN)
def test_a_plain_answer_is_shown_whole_and_flows(text):
    assert split_reasoning(text) == (text, "")
    for chunks in chunkings(text):
        assert watch(chunks)[1:] == (text, ""), chunks
    longer = text + "\n\nAnd so it goes on." * 12
    assert watch(longer)[0] == longer


@pytest.mark.parametrize(
    "text", ["a < b ", "<p>Hi</p>", "Run:\n```bash\nmake", "x[1] + f(2) ", "Hello"]
)
def test_what_can_begin_no_call_is_not_held(text):
    assert watch(text)[0] == text


@pytest.mark.parametrize("text", THOUGHTS)
def test_reasoning_is_told_from_text(text):
    assert split_reasoning(text) == ("42", "Is it 7?")
    for chunks in chunkings(text):
        assert watch(chunks)[1:] == ("42", "Is it 7?"), chunks


@pytest.mark.parametrize("marker", END_MARKERS)
def test_an_end_token_is_not_shown(marker):
    assert split_reasoning(f"It is 42.{marker}") == ("It is 42.", "")
    assert watch(f"It is 42.{marker}")[1] == "It is 42."


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("Is it 7?\n</think>\n\n42", ("42", "Is it 7?")),
        ("<think>7?</think>42</think>", ("42", "7?")),
        ("<think>Is it", ("", "Is it")),
        ("Well.\n<think>7?</think>42", ("Well.\n42", "7?")),
        ("<think>7?</think>Write `</think>`.", ("Write `</think>`.", "7?")),
    ],
)
def test_a_whole_reply_is_split(text, parts):
    assert split_reasoning(text) == parts


@pytest.mark.parametrize("form", sorted(BARE))
def test_a_call_that_does_not_run_is_shown_in_the_end(form):
    text = f"You could write:\n{WRITERS[form](CALLS[:1])}\nand see."
    assert watch(text)[1] == text


@pytest.mark.parametrize("has_calls", [False, True])
def test_no_text_is_made_up(has_calls):
    for chunks in draw_fragments(200, 8):
        _, shown, _ = watch(chunks, has_calls)
        rest = iter("".join(chunks))
        assert all(character in rest for character in shown), chunks
