import inspect
import json
import pickle
import random

import pytest

from toolmend import ParseError, parse, parse_arguments
from toolmend import _markers as markers
from toolmend.parsing._arguments import Reader, callee, ends_open, read_arguments, read_values


def refusal(text, **options):
    with pytest.raises(ParseError) as caught:
        parse_arguments(text, **options)
    return caught.value


def nested(levels):
    return '{"a": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}"


def test_parse_returns_arrays_and_ignores_footnotes():
    assert parse("See [1]: ['a', 'b']").value == ["a", "b"]
    assert parse("[7]").value == [7]


def test_offsets_count_characters():
    assert parse('{"é🍋\ud800": [1,],}').repairs == (("trailing_comma", 10), ("trailing_comma", 12))
    assert refusal('{"é🍋": "ab').offset == 7


def test_reader_takes_offsets_in_any_order():
    text = 'é {"a": "汉"} f(b=2)'
    reader = Reader(text)
    assert reader.call_arguments(text.index("(")) == ({"b": 2}, len(text), ())
    assert reader.value(2) == ({"a": "汉"}, 12, ())


def test_read_values_gives_each_value_its_own_repairs():
    first, second = read_values("{'a': 1} [2,]")
    assert first == ({"a": 1}, (("single_quotes", 1),), 0, 8)
    assert second == ([2], (("trailing_comma", 11),), 9, 13)


@pytest.mark.parametrize(
    ("text", "expected"),
    [('{"a": "x"', True), ('"a": 1', True), ('{"a": "x"\n</tool_call>', False), ("a=1", False)],
)
def test_ends_open(text, expected):
    assert ends_open(text, read_arguments(text).repairs) is expected


@pytest.mark.parametrize(
    ("text", "name"),
    [("a.b(c=1)", "a.b"), ('Now go({"c": 1})', "go"), ("(c=1)", None), ("{}", None)],
)
def test_callee(text, name):
    assert callee(text, read_arguments(text).repairs) == name


def test_the_limits_themselves_are_allowed():
    assert list(parse_arguments(nested(256))) == list(parse_arguments(f"`{nested(256)}`")) == ["a"]
    assert parse_arguments('{"n": ' + "9" * 4300 + ",}") == {"n": 10**4300 - 1}
    assert len(parse_arguments('{"a": "' + "x" * (2**24 - 9) + '"}')["a"]) == 2**24 - 9


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: nested(257),
        lambda: nested(100_000),
        lambda: '{"n": ' + "9" * 4301 + "}",
        lambda: '{"a": "' + "x" * 2**24 + '"}',
        lambda: '{"a": "' + "汉" * 2**23 + '"}',
    ],
)
def test_past_a_limit(make, lenient):
    assert refusal(make(), lenient=lenient).kind == "limit"


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize(
    "unit", ["{", "[", '{"a":', '"', "'", "\\", "```", "<think>", "f(", "\ud800"]
)
def test_long_runs_are_refused(unit, lenient):
    assert len(str(refusal("x" + unit * 40_000, lenient=lenient))) < 500


def test_a_refusal_says_where_and_keeps_control_characters_out():
    error = refusal('{"a": \x1b[2J}')
    assert "at character 6" in str(error)
    assert "\x1b" not in str(error)
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.kind, copy.offset) == (str(error), "ambiguous", 6)


def test_text_must_be_a_string():
    with pytest.raises(TypeError, match="bytes"):
        parse_arguments(b"{}")


def test_lenient_guesses_only_what_is_refused():
    assert not parse("{'a': None}", lenient=True).guessed
    assert parse_arguments('{"a": "cut o', lenient=True) == {"a": "cut o"}
    assert parse(r"{a: 'x\ny\_z'}", lenient=True).repairs[0].name == "guessed_by_json5"
    assert refusal("no object here", lenient=True).kind == "no_object"


def test_parse_arguments_acts_as_a_plain_function():
    assert list(inspect.signature(parse_arguments).parameters) == ["text", "lenient"]
    assert pickle.loads(pickle.dumps(parse_arguments))(text="{a: 1}") == {"a": 1}


def test_keys_that_differ_in_one_place_stay_apart():
    keys = [
        "k" * at + letter + "k" * (length - at - 1)
        for length in range(1, 40)
        for at in range(length)
        for letter in "abcdefé"
    ]
    value = {key: number for number, key in enumerate(keys)}
    for _ in range(2):
        assert parse_arguments(json.dumps(value, ensure_ascii=False)) == value


def test_a_last_quote_after_a_space_closes_only_if_inner_ones_were_escaped():
    assert parse_arguments('{"a": "say \\"x\\" or "') == {"a": 'say "x" or '}
    assert refusal('{"a": "say "').kind == "truncated"


@pytest.mark.parametrize("text", ['{"note: [1]}', '{"a": "x}', '{"a": [1}', '{"a": "x"\n```'])
def test_no_boundary_is_guessed_in_a_reply_known_to_be_cut_off(text):
    assert read_arguments(text).repairs
    with pytest.raises(ParseError) as caught:
        read_arguments(text, cut_off=True)
    assert caught.value.kind == "truncated"


def test_decimals_of_every_length_round_as_python_does():
    rng = random.Random(0)
    numbers = [
        f"{rng.choice(['', '-'])}{rng.randrange(10**whole)}.{rng.randrange(10**places):0{places}}"
        for whole in range(21)
        for places in range(1, 21)
        for _ in range(10)
    ]
    numbers += [f"{number}e-{rng.randrange(60):02}" for number in numbers]
    numbers += [f"0.{'0' * rng.randrange(9)}{rng.randrange(10**20)}" for _ in range(1000)]
    # Halfway between two floats, and just beside that.
    numbers += [f"{2**52 + whole}.{part}" for whole in range(4) for part in (5, 499, 501)]
    assert repr(parse(f"[{', '.join(numbers)}]").value) == repr([*map(float, numbers)])


TAGS = [f"<{tag}>" for tag in markers.REASONING_TAGS]
VENDORS_TAGS = ["<mm:think>", "<ifm|think>", "<longcat_think>", "<think:9f3a77c1>", "<THINKING>"]


@pytest.mark.parametrize("opener", [*TAGS, *VENDORS_TAGS, *markers.REASONING_PAIRS])
def test_reasoning_is_skipped(opener):
    closer = markers.closer_of(opener)
    assert parse_arguments(f'{opener} Or {{"a": 0}}? {closer}{{"a": 1}}') == {"a": 1}
    assert refusal(f'{opener} Or {{"a": 0}}').kind == "truncated"
    if closer not in markers.END_MARKERS:
        assert parse_arguments(f'Or {{"a": 0}}? {closer}{{"a": 1}}') == {"a": 1}
        assert parse_arguments(f'Or {{"a": ?\n{closer}\n{{"a": 1}}') == {"a": 1}


@pytest.mark.parametrize("marker", markers.END_MARKERS)
def test_an_end_marker_ends_the_arguments(marker):
    assert parse_arguments(f'{{"a": "x"{marker}') == {"a": "x"}
    assert parse(f'{{"a": "x"}}{marker}').repairs == (("special_token", 10),)
    assert parse_arguments(marker) == parse_arguments(f"null{marker}") == {}


@pytest.mark.parametrize(
    "text",
    [
        '{"days": 30}</parameter>\n<parameter=dry_run>true</parameter>',
        '{"days": 30}</parameter><parameter name="dry_run">true</parameter>',
        '{"days": 30}<｜DSML｜parameter name="dry_run" string="false">true',
        '{"days": 30}<arg_key>dry_run</arg_key><arg_value>true</arg_value>',
        '<parameter=dry_run>true</parameter>{"days": 30}',
        '{"days": 30}<dry_run>true</dry_run>',
        '{"days": 30}<keep>[1, 2]</keep>',
        '{"days": 30}<dry_run/>',
        '{"days": 30} plus "dry_run": true',
        '{"days": 30} now, mode: trial',
        '{"days": 30}\nmode: trial',
        '{"days": 30} and DryRun: true',
        '```json\n{"days": 30}\n```\nwith dry_run=True',
        '{"days": 30} --dry-run',
    ],
)
def test_an_argument_outside_the_object_is_not_lost(text):
    with pytest.raises(ParseError, match="outside the object"):
        parse_arguments(text)


@pytest.mark.parametrize(
    "after",
    [
        "</parameter>\n</function>\n</tool_call>",
        "<tool_call>",
        "<tool_call|><|call|>commentary",
        '</tool_call><tool_call>{"days": 30}',
        '\nOnce more: {"days": 30}',
        "\nNote: this runs at 10:30, as agreed -- see https://a.b.",
        "<think>or days=3?</think>",
        "\nObservation: deleted=4",
    ],
)
def test_what_may_follow_the_object(after):
    assert parse_arguments('{"days": 30}' + after) == {"days": 30}
