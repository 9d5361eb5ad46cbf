"""What the readers behind tools and typed answers say of text that `parse` takes at its word."""

import json
import random
from decimal import Decimal

import pytest

from toolmend import ParseError, parse, parse_arguments
from toolmend.parsing import (
    Reader,
    RoundedFloat,
    has_doubtful_escape,
    plain,
    read_arguments,
    read_values,
)

READERS = [
    read_arguments,
    read_values,
    lambda text: read_arguments(json.dumps(text)),
    lambda text: read_arguments(f"```json\n{text}\n```"),
    lambda text: Reader(text).value(0),
    lambda text: Reader(f"(x={text})").call_arguments(0),
]


def findings(text):
    return [name for name, _ in read_arguments(text).repairs]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "a": 1000}',
        '{"a": 1, "a": true}',
        '{"a": 1, "a": 1.0}',
        '{"a": 0.1, "a": 0.10000000000000001}',
        '{"a": [{"b": [1], "c": 2, "\\u0062": [2]}]}',
        '{"a": [1,500, 2,500]}',
        '{"a": [12,5, 13,75]}',
        '{"a": [3, -1,204,500.75]}',
        '{"a": [[1,500,\n2,500]]}',
        '{"a": {/* your filter */}}',
        '{"a": 1, // ...the rest\n "z": 2}',
    ],
)
def test_refused_only_when_read_exactly(text):
    assert parse(text).value == Reader(text, exact=False).value(0)[0]
    for read in READERS:
        with pytest.raises(ParseError) as refusal:
            read(text)
        assert refusal.value.kind == "ambiguous"


@pytest.mark.parametrize(
    "text",
    [
        '{"a": {"b": [1, 0.5], "c": 2}, "a": {"c": 2, "b": [1, 0.5]}}',
        '{"a": {"a": 1}, "b": {"a": 2}}',
        '{"a": [1,500,2,500], "b": [1, 500], "c": "1,500, 2"}',
        '{"a": [1,2,3,\n4,5,6], "b": [[1,2], [3,4]], "c": [1.5,2.5, 3.5,4.5]}',
        '{"a": [0.1, 1.10, 0.30000000000000004, 1e22, 5e-324, -0.0, 0e9, 9007199254740992]}',
    ],
)
def test_clean_json_has_no_findings(text):
    assert ascii(tuple(read_arguments(text))) == ascii((json.loads(text), ()))


def test_a_file_may_hold_a_comment_in_an_empty_array():
    assert Reader("[ // none yet\n]", exact=False).value(0)[0] == []


def test_a_repeated_key_is_shown():
    with pytest.raises(ParseError, match='"amount": 1000') as refusal:
        read_arguments('{"é": 0, "amount": 1, "amount": 1000}')
    assert refusal.value.offset == 22


def test_a_float_keeps_its_literal_exactly_where_it_differs():
    rng = random.Random(0)
    literals = ["1e999", "-1e-999", "0.99999999999999999", "+1_000.00000000000000001", "3e-324"]
    literals += [repr(rng.random() * 10 ** rng.randrange(-30, 30)) for _ in range(500)]
    literals += [f"{rng.random() * 1000:.{rng.randrange(1, 20)}f}" for _ in range(1000)]
    for literal in literals:
        text = f'{{"n": {literal}}}'
        number = read_arguments(text).value["n"]
        differs = Decimal(repr(float(literal))) != Decimal(literal)
        assert number == float(literal)
        assert (type(number) is RoundedFloat) == differs == ("inexact_number" in findings(text))
        assert not differs or number.literal == literal
        assert type(plain([{"n": number}])[0]["n"]) is type(parse_arguments(text)["n"]) is float


@pytest.mark.parametrize("literal", ["9007199254740993", "-9007199254740993", "1" + "0" * 30])
def test_an_integer_that_a_float_may_not_hold(literal):
    assert tuple(read_arguments(f'{{"n": {literal}}}')) == (
        {"n": int(literal)},
        (("inexact_number", 6),),
    )


@pytest.mark.parametrize(
    "content",
    [
        r"\frac{1}{2}",
        r"\bword\b",
        r"the angle \theta",
        r"2 \times 3",
        r"a \neq b",
        r"\text{kg}",
        r"where $x\ne0$ holds",
        r"src\test\new.txt",
        r"src\test",
        r"lib\net\tcp.py",
        r"open docs\notes.txt now",
        r"del C:\temp",
        r"cd D:\new folder",
        r"cd C:\tmp\nls",
        r"E:\nightly",
        r".\tools",
        r"\\nas\reports",
        r"C:\\Users\\ada\test.py",
    ],
)
def test_doubtful_escapes(content):
    text = f'{{"a": "{content}"}}'
    assert findings(text) == ["doubtful_escape"]
    assert has_doubtful_escape(json.loads(text)["a"])


@pytest.mark.parametrize(
    "content",
    [
        r"Option C:\nnone of these",
        r"if x:\n\treturn 1\n",
        r"import os\nos.path.join(a)\nmid = 3\ni = 0\ne = 2",
        r"func f() {\n\text := x\n\temp := 1\n\terr.Msg\n}",
        r"name\tage\nAda\t36",
        r"#define F(x) \\\n\tint x",
        r"a.txt\nout.txt",
        r"build\ndist\nnpm.log",
        r"git add .\necho done",
        r"echo $a\ni=$b",
        r"Q:\twhy\nA:\tyes",
        r"one\r\ntwo\f\n",
        r"C:\\temp\\new.txt \\frac \\bword",
        r"\u0008word\u000cx",
        r"(2024).\tslug\thttps://a.b",
        r"<i>Nature</i>.\tsea-ice and more",
        r"1\tOur site\texample.com\nx\tSum",
    ],
)
def test_escapes_that_mean_what_they_say(content):
    assert findings(f'{{"a": "{content}"}}') == []


@pytest.mark.parametrize(
    ("text", "is_found"),
    [
        (r"""{"a": "grep \'x\' f"}""", True),
        (r"""{"a": "sed \'s/\d//\'"}""", True),
        (r'''{"a": """it\'s"""}''', True),
        (r"""{"a": "it\\'s \d"}""", False),
        (r"{'a': 'it\'s'}", False),
    ],
)
def test_an_apostrophe_that_loses_a_needless_backslash(text, is_found):
    assert ("escaped_apostrophe" in findings(text)) == is_found


def test_an_escape_between_inner_quotes_is_doubtful():
    assert "doubtful_escape" in findings(r"""{"a": "printf '\x1b[0m'"}""")
    assert "doubtful_escape" not in findings(r"{'a': '\x1b[0m'}")


def test_a_printable_character_by_its_number_is_doubtful():
    assert "doubtful_escape" in findings(r'{"a": "grep \x41"}')


def test_a_decoded_string_may_be_longer_than_a_text():
    lines = "\0" * 3_000_000
    assert not has_doubtful_escape(lines)
    assert has_doubtful_escape(lines + "\frac{1}{2}")


@pytest.mark.parametrize("word", ["NaN", "-Infinity"])
def test_a_number_that_is_not_finite(word):
    assert findings(f'{{"n": {word}}}') == ["inexact_number"]


def test_a_last_comment_that_says_there_is_more():
    assert read_arguments('{"a": [1, 2, // the second\n]}').value == {"a": [1, 2]}
    with pytest.raises(ParseError, match="in place of values"):
        read_arguments('{"a": [1, 2, // add the rest\n]}')


def test_reads_at_any_offsets_among_wide_characters():
    pieces = ["aé漢😀\ud800"[: n % 6] * n + f"[{n}]" for n in range(60)]
    text = "".join(pieces)
    reader = Reader(text)
    for n in random.Random(0).sample(range(60), 60):
        start = text.index(f"[{n}]")
        assert reader.value(start) == ([n], text.index("]", start) + 1, ())
