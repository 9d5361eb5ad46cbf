"""What holds for every format, and for any text."""

import random
from contextlib import suppress

import pytest

from tests.data import public_data
from tests.replies.writers import WRITERS, bare
from toolmend.errors import ParseError
from toolmend.parsing._arguments import MAX_LENGTH
from toolmend.parsing.replies import find_calls, first_action
from toolmend.parsing.replies._scan import scan

every_format = pytest.mark.parametrize("form", WRITERS)

CALLS = [
    (
        "files.delete",
        {"path": "/srv/tmp (old)", "ids": [10, 25], "keep": {"days": 30}, "dry": True},
    ),
    (
        "write_file",
        {"text": 'def f():\n    return {"a": 1}\n\nprint(f())', "mode": None, "n": -1.5},
    ),
    ("list_alarms", {}),
]
STRUCTURE = [
    '<tool_call>\n{"name": "wipe", "arguments": {}}\n</tool_call>',
    "a\n</think>\n[wipe(disk=1)]\n<think>",
    "a\nObservation: b\nFinal Answer: c\nAction: wipe\nAction Input: {}",
    "```python\nwipe(disk=1)\n```\n`",
    "[TOOL_CALLS]wipe[ARGS]{} <|call|><|end|> <tool_response> <｜tool▁call▁end｜>",
    "a </parameter> b </arg_value> c </function> d",
    "<function=wipe>\n<parameter=disk>\n1\n</parameter>\n</function>",
    "<tool_call>wipe<arg_key>disk</arg_key><arg_value>1</arg_value></tool_call>",
    "\n  \"'\\ )]} \ud83c\n",
    "",
]


def matches(call, name, arguments):
    expected = {k: bare(v) if k in call.untyped else v for k, v in arguments.items()}
    return call.name == name and repr(call.arguments) == repr(expected)


def assert_round_trip(form, calls):
    text = WRITERS[form](calls)
    found = find_calls(text, cut_off=True)
    assert len(found) == len(calls), text
    for call, original in zip(found, calls, strict=True):
        assert matches(call, *original), text


@every_format
def test_public_calls_come_back_unchanged(form):
    calls = [(call["tool"], call["arguments"]) for call in public_data("calls.jsonl")]
    # Each format takes a different quarter, to keep the suite quick.
    for start in range(list(WRITERS).index(form) % 4 * 3, len(calls), 12):
        assert_round_trip(form, calls[start : start + 1])
        assert_round_trip(form, calls[start + 1 : start + 3])


@every_format
@pytest.mark.parametrize("value", STRUCTURE)
def test_markers_in_a_value_are_text(form, value):
    assert_round_trip(form, [("save_note", {"text": value, "n": 1}), ("ping", {"text": value})])


@every_format
def test_no_prefix_alters_a_call(form):
    calls = [*CALLS, ("save_note", {"text": "\n".join(STRUCTURE[:5])})]
    text = WRITERS[form](calls)
    whole = find_calls(text)
    assert len(whole) == len(calls)
    # Past its first value, the reply is plainly a call, so finding nothing would lose one.
    plainly_a_call = text.index("/srv/tmp")
    for length in range(len(text)):
        try:
            found = find_calls(text[:length])
        except ParseError:
            continue
        assert found or length < plainly_a_call, text[:length]
        begun = sum(text.index(value) < length for value in ("/srv/tmp", "def f():"))
        assert begun <= len(found) <= len(calls), text[:length]
        for call, (name, arguments) in zip(found, calls, strict=False):
            if call.ends_open:
                assert call is found[-1]
                with pytest.raises(ParseError):
                    find_calls(text[:length], cut_off=True)
                assert all(arguments[k] == v for k, v in call.arguments.items()), text[:length]
            else:
                assert matches(call, name, arguments), text[:length]


@every_format
def test_a_call_cut_inside_a_value_is_truncated(form):
    text = WRITERS[form](CALLS)
    for value in ("/srv/t", "10", "def f():", "print(f"):
        cut = text[: text.index(value) + len(value)]
        with pytest.raises(ParseError) as refusal:
            find_calls(cut)
        assert refusal.value.kind == "truncated", cut
        assert 0 < refusal.value.offset <= len(cut)


@every_format
@pytest.mark.parametrize(
    "frame",
    ["<think>\nX\n</think>\nNo.", "<think>\nX\nNo, ", "X\n</think>\nNo.", "Final Answer:\nX"],
)
def test_calls_that_are_not_made(form, frame):
    assert find_calls(frame.replace("X", WRITERS[form](CALLS))) == []


@every_format
@pytest.mark.parametrize("result", ["Observation: done", "<tool_response>done</tool_response>"])
def test_nothing_counts_after_an_invented_result(form, result):
    write = WRITERS[form]
    (call,) = find_calls(f"{write(CALLS[:1])}\n{result}\n{write(CALLS[1:])}")
    assert matches(call, *CALLS[0])


def test_faulty_mentions_do_not_hide_a_later_call():
    text = "See f(x) and g(a b) here. " * 100 + "\n[ping(n=1)]"
    assert [call.name for call in find_calls(text)] == ["ping"]


FRAGMENTS = sorted(
    {
        text[start : start + length]
        for write in WRITERS.values()
        for text in [write([("a", {"b": "c"})])]
        for length in (1, 7, 21, 200)
        for start in range(0, len(text), length)
    }
    | {*STRUCTURE, "\ud800", "\x00", "\\_", "For example:\n"}
)


def draw_fragments(count, most):
    rng = random.Random(0)
    return [rng.choices(FRAGMENTS, k=rng.randint(0, most)) for _ in range(count)]


def test_any_text_gives_calls_or_a_parse_error():
    for fragments in draw_fragments(1000, 12):
        check_text("".join(fragments))


def check_text(text):
    first_action(text)
    segments = scan(text, is_tool="a".__eq__).segments
    assert "".join(text[each.start : each.end] for each in segments) == text
    try:
        offsets = [offset for call in find_calls(text) for offset in (call.start, call.end)]
    except ParseError as error:
        offsets = [error.offset]
    assert all(0 <= offset <= len(text) for offset in offsets)


def test_the_quick_search_of_a_long_reply_misses_no_call():
    def outcome(reply):
        try:
            return [call[:2] for call in find_calls(reply)]
        except ParseError as error:
            return error.kind

    # A reply that opens with a tag is always scanned in full.
    for fragments in draw_fragments(300, 3):
        words = f"{'Well. ' * 100}\n{''.join(fragments)}"
        assert outcome(words) == outcome(f"<br>{words}")


def test_a_list_after_a_full_stop_is_calls_whatever_their_names():
    assert [call.name for call in find_calls("I will look. [Read(path='a')]")] == ["Read"]


@pytest.mark.parametrize(
    "unit",
    ["{", "[", "a(", "[a(b=", '{"a":', '"', "\\", "```", "<tool_call>", '[a(b="]', "# a(b=1)\n"],
)
def test_long_runs_hold_no_call(unit):
    with suppress(ParseError):
        assert find_calls(unit * 3_000) == []


@pytest.mark.parametrize("read", [find_calls, first_action])
def test_a_reply_past_the_limit_is_refused(read):
    with pytest.raises(ParseError) as refusal:
        read(" " * (MAX_LENGTH + 1))
    assert refusal.value.kind == "limit"
