"""What holds of `StreamParser` for any text and any way of splitting it."""

import json
import random
from itertools import pairwise

import pytest

from tests.parsing.manglings import mangle, random_object, scramble
from toolmend import BACKEND, ParseError, StreamParser, _fallback, parse

LEAD_INS = ["", "", "[THINK][1, 2][/THINK]", 'Or {"z": 1}\n</think>\n', "See [2], {x} and [[", "{}"]
TOKENS = [
    *"{}[],:\"' \n\\",
    *['"k": ', "k:", "0", "-", "12", ".5", "e", "E+3", "true", "None", "NaN", "é", "\ud83c"],
    *["\\u", "\\ud83c", "\\udf4b", "\\u00E9", "\\n", "\\x", '", "', "1, ", "], ", "9" * 2150],
]


def any_text(rng):
    return scramble(rng.choice(LEAD_INS) + mangle(random_object(rng), rng), rng)


def valid_json(rng):
    value = rng.choice([random_object(rng), list(random_object(rng).values())])
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))


def splits(text, rng):
    """Each piece, with the offset of its end."""
    cuts = sorted(rng.choices(range(len(text) + 1), k=rng.choice([0, 2, len(text) // 4])))
    return [(text[start:end], end) for start, end in pairwise([0, *cuts, len(text)])]


def previews(pieces):
    parser = StreamParser()
    for piece in pieces:
        parser.feed(piece)
        yield parser.value


def is_prefix(part, whole):
    """Whether `whole` has all that `part` has, of which only the last member may be unfinished."""
    if type(part) is not type(whole):
        return False
    if isinstance(part, dict):
        keys_agree = list(part) == list(whole)[: len(part)]
        return keys_agree and is_prefix(list(part.values()), list(whole.values()))
    if isinstance(part, list) and part:
        last = len(part) - 1
        earlier_agree = last < len(whole) and ascii(part[:last]) == ascii(whole[:last])
        return earlier_agree and is_prefix(part[last], whole[last])
    return whole[: len(part)] == part if isinstance(part, str | list) else part == whole


def verdict(read):
    try:
        return ascii(read())
    except ParseError as error:
        return error.kind, error.offset, error.message


def test_previews_and_the_verdict_don_t_depend_on_the_splits():
    rng = random.Random(0)
    for _ in range(800):
        text = any_text(rng)
        at_offset = list(map(ascii, previews(["", *text])))
        parser = StreamParser()
        for piece, end in splits(text, rng):
            parser.feed(piece)
            if rng.random() < 0.7:
                assert ascii(parser.value) == at_offset[end], (text, end)
        assert verdict(parser.finish) == verdict(lambda text=text: parse(text))


def test_each_preview_of_valid_json_is_a_prefix_of_the_next_and_the_last_is_the_value():
    rng = random.Random(1)
    for _ in range(500):
        text = valid_json(rng)
        shown = list(previews(text))
        assert ascii(shown[-1]) == ascii(json.loads(text))
        for earlier, later in pairwise(shown):
            assert earlier is None or is_prefix(earlier, later), text


def test_no_feed_changes_a_preview_or_a_part_of_one_that_is_still_held():
    rng = random.Random(2)
    for _ in range(500):
        text, held = valid_json(rng), []
        expected = list(map(ascii, list(previews(text))))
        for at, part in enumerate(previews(text)):
            assert ascii(part) == expected[at], text
            while part and isinstance(part, dict | list) and rng.random() < 0.6:
                part = [*(part.values() if isinstance(part, dict) else part)][-1]
            held = [*(each for each in held if rng.random() < 0.7), (part, ascii(part))]
            assert all(ascii(value) == was for value, was in held), text


@pytest.mark.skipif(BACKEND != "rust", reason="compares both backends, so once is enough")
def test_the_twins_agree_on_previews_and_on_where_they_stop():
    from toolmend import _native

    def steps(backend, pieces):
        preview, before = backend.Preview(3), None
        for piece, _ in pieces:
            yield preview.feed(piece), preview.depth, ascii(preview.value), preview.value is before
            before = preview.value

    rng = random.Random(3)
    for _ in range(2500):
        soup = rng.choice(["{", "[", '["', '{"k": ']) + "".join(rng.choices(TOKENS, k=8))
        text = rng.choice([soup, soup, any_text(rng), scramble(valid_json(rng), rng)])
        pieces = splits(text, rng)
        assert list(steps(_native, pieces)) == list(steps(_fallback, pieces)), ascii(text)
