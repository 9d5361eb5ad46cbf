"""What `StreamParser` shows, and when."""

import json

import pytest

from toolmend import ParseError, StreamParser, parse
from toolmend import _markers as markers


def fed(*pieces):
    parser = StreamParser()
    for piece in pieces:
        parser.feed(piece)
    return parser


def assert_shows(text, expected):
    assert ascii(fed(text).value) == ascii(fed(*text).value) == ascii(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        (" \n", None),
        ("{", {}),
        ('{"ci', {}),
        ('{"city": ', {}),
        ('{"city": "', {"city": ""}),
        ('{"city": "Por', {"city": "Por"}),
        ('{"n": 12', {}),
        ('{"n": 12 ', {}),
        ('{"n": 12,', {"n": 12}),
        ('{"n": -1.5e', {}),
        ('{"n": -1.5e3}', {"n": -1500.0}),
        ('{"ok": tru', {}),
        ('{"a": [1, {"b": [', {"a": [1, {"b": []}]}),
        ('["a\\', ["a"]),
        ('["a\\u00e', ["a"]),
        ('["a\\u00e9', ["aé"]),
        ('["a\\ud83c', ["a"]),
        ('["a\\ud83c\\udf4', ["a"]),
        ('["a\\ud83c\\udf4b', ["a🍋"]),
        ('["a\\ud83c"', ["a\ud83c"]),
        ('["\\ud83c\\ud83c\\n', ["\ud83c\ud83c\n"]),
        ("[1]", [1]),
        ("[NaN, -Infinity, 99999999999999999999]", [float("nan"), float("-inf"), 10**20 - 1]),
        ('{"a": 1, "b": 2, "a": "x', {"a": "x", "b": 2}),
    ],
)
def test_only_whole_numbers_keys_and_escapes_are_shown(text, expected):
    assert_shows(text, expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{'a': 'say \"hi\", it\\'s", {"a": 'say "hi", it\'s'}),
        ('{"a": "one\ntwo', {"a": "one\ntwo"}),
        ('{"a": [1, 2,], "b": {"c": None,}, d: True,', {"a": [1, 2], "b": {"c": None}, "d": True}),
        ('```json\n{"a": "x', {"a": "x"}),
        ('\ufeff{"a": "x', {"a": "x"}),
        ('Here\'s the call (at last): {"a": "x', {"a": "x"}),
        ("As in [1], and", None),
        ("Fill in {name} or [the form](url)", None),
        ('As in [1], fill in {name}: {"a": "x', {"a": "x"}),
        ('[TOOL_CALLS][{"a": "x', [{"a": "x"}]),
        ('{}{"a": "x', {"a": "x"}),
        ('<think>Perhaps {"a": 0}', None),
        ('<mm:Think>Perhaps {"a": 0}</mm:Think>{"a": "x', {"a": "x"}),
        ('Perhaps {"a": 0}? No :(\n</think>\n{"a": "x', {"a": "x"}),
        ('{"a": "<think> and </think> {}', {"a": "<think> and </think> {}"}),
        ('{"a": 1}<think>Or not.</think>{"b": 2}', {"a": 1}),
        ('{"a": 1}\n<think>{"a": 2}</think>\nObservation: {"b": 2}', {"a": 1}),
    ],
)
def test_common_slips_are_followed(text, expected):
    assert_shows(text, expected)


@pytest.mark.parametrize(("opener", "closer"), markers.REASONING_PAIRS.items())
def test_no_family_s_reasoning_is_shown(opener, closer):
    assert_shows(f'{opener} {{"a": 0}} ', None)
    assert_shows(f'{opener} {{"a": 0}} {closer}{{"a": "x', {"a": "x"})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1, "b": 60 * 5, "c": {"d": 2}}', {"a": 1}),
        ('{"a": 007, "c": {"d": 2}}', {}),
        ('{"a": "print("</think>", {"b": 1})"}', {"a": "print("}),
        ('{"a": "x\\d+", "b": 1}', {"a": "x"}),
        ('{"a": [1, 2}, "b": 1}', {"a": [1, 2]}),
        ('{"a": 1, "b": ' + "9" * 4301 + "}", {"a": 1}),
        ('"a": [1, 2], "b": 3}', None),
        ('"{\\"a\\": [1, 2]}"', None),
        ('book(rooms=[{"beds": 2}])', None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_last_good_preview_stays_where_the_text_can_t_be_followed(text, expected):
    assert_shows(text, expected)


def test_finish_mends_and_refuses_as_parse_does():
    text = '{"a": 1 /* one */, "b": 2}'
    assert fed(*text).value == {}
    assert fed(*text).finish() == parse(text)
    parser = fed('{"command": "rm -r build')
    with pytest.raises(ParseError) as refused:
        parser.finish()
    assert refused.value.kind == "truncated"
    parser.feed('/cache"}')
    assert parser.finish().value == {"command": "rm -r build/cache"}


def test_a_preview_stays_the_same_object_until_there_is_more_to_show():
    parser = fed('{"a": ["x')
    before = parser.value
    for piece in ("", '"', "]", ', "b', '": 1'):
        parser.feed(piece)
        assert parser.value is before
    parser.feed("}")
    assert (before, parser.value) == ({"a": ["x"]}, {"a": ["x"], "b": 1})


def test_a_preview_that_was_let_go_is_extended_and_not_copied():
    parser, decoys, lists = fed('{"rows": ['), [], set()
    for _ in range(200):
        parser.feed("1, ")
        held = parser.value
        lists.add(id(held["rows"]))
        decoys.append([])  # takes the address of any list that was freed
    assert held == {"rows": [1] * 200}
    assert len(lists) == 2


def test_taking_members_out_of_a_preview_harms_neither_the_next_nor_the_verdict():
    parser = fed('{"path": "a", "rows": [1, 2, ')
    parser.value.pop("rows").clear()
    parser.feed("3, 4")
    assert parser.value == {"path": "a", "rows": [1, 2, 3]}
    parser.feed("]}")
    parser.value.clear()
    assert parser.finish().value == {"path": "a", "rows": [1, 2, 3, 4]}


@pytest.mark.parametrize("size", [1, 100, 10_000])
def test_nesting_past_the_limit_is_refused_while_feeding(size):
    assert fed("[" * 256, "]" * 256).value == json.loads("[" * 256 + "]" * 256)
    text = "é" * 3_000 + "[" * 5_000
    with pytest.raises(ParseError, match="too deep") as refused:
        fed(*(text[at : at + size] for at in range(0, len(text), size)))
    assert (refused.value.kind, refused.value.offset) == ("limit", 3_256)


@pytest.mark.parametrize("start", ['{"a": "', "<think>"])
def test_text_past_the_limit_is_refused_while_feeding_and_ever_after(start):
    parser = fed(start, "é" * (8 * 2**20 - 4), "x")
    for attempt in (lambda: parser.feed("x"), lambda: parser.feed(""), parser.finish):
        with pytest.raises(ParseError, match="16 MiB") as refused:
            attempt()
        assert refused.value.kind == "limit"


@pytest.mark.parametrize("start", ["", '{"a": "'])
@pytest.mark.parametrize("piece", [b"x", None])
def test_a_piece_that_is_not_text_names_the_cause(start, piece):
    with pytest.raises(TypeError, match=f"must be a string, not {type(piece).__name__}"):
        fed(start, piece)
