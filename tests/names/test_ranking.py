import multiprocessing
import os
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import public_data
from toolmend import Match, NameIndex, similarity
from toolmend.names._keys import name_key

any_text = st.text(st.characters(exclude_categories=()), max_size=80)
names = st.text("abAB _1", max_size=10) | st.text("ab_天气é\ud800", max_size=80) | any_text


def ratio(a, b):
    return SequenceMatcher(None, a, b).ratio()


def rank_by_scoring_all(catalogue, asked, limit, cutoff):
    scored = [
        Match(name, ratio(name_key(name), name_key(asked)), index)
        for index, name in enumerate(catalogue)
    ]
    return sorted((m for m in scored if m.score > cutoff), key=lambda m: -m.score)[:limit]


@given(names, names)
def test_similarity_equals_difflib(a, b):
    assert similarity(a, b) == ratio(a, b)


@pytest.mark.parametrize("length", [63, 64, 65, 199, 200, 201, 299, 300, 700])
def test_similarity_equals_difflib_around_the_word_size_and_autojunk(length):
    rng = random.Random(length)
    for variety in (2, 30, 90, 300):
        letters = [chr(rng.choice([33, 0xD700, 0x1F600]) + n) for n in range(variety)]
        weights = [1 / (n + 1) for n in range(variety)]
        b = "".join(rng.choices(letters, weights, k=length))
        edited = "".join(rng.choice(letters) if rng.random() < 0.1 else char for char in b)
        for a in (edited, edited[length // 3 :] + edited[:40], b[::-1], b[5:25]):
            assert similarity(a, b) == ratio(a, b)
            assert similarity(b, a) == ratio(b, a)


@given(
    st.lists(names, max_size=20),
    names,
    st.integers(0, 25),
    st.sampled_from([-1.0, 0.0, 0.4, 0.5, 2 / 3, 0.85, 1.0, float("inf"), float("nan")]),
)
def test_rank_equals_scoring_every_name(catalogue, asked, limit, cutoff):
    expected = rank_by_scoring_all(catalogue, asked, limit, cutoff)
    assert NameIndex(catalogue).rank(asked, limit, cutoff) == expected


def test_rank_equals_scoring_every_real_name():
    rng = random.Random(0)
    catalogue = rng.sample(public_data("names.txt"), 1015)
    index = NameIndex(catalogue[15:])
    for asked in (*catalogue[:6], *(name[:4] + name[5:] for name in catalogue[15:19])):
        expected = rank_by_scoring_all(index.names, asked, 5, 0.0)
        assert index.rank(asked) == expected
        assert index.rank(asked, 1, 0.85) == [m for m in expected[:1] if m.score > 0.85]


@pytest.mark.parametrize("size", [0, 3, 30, 300, 1000])
def test_suggestions_are_the_nearest_of_a_subset(size):
    rng = random.Random(size)
    catalogue = sorted(rng.sample(public_data("names.txt"), 1000))
    among = sorted(rng.sample(catalogue, size))
    index = NameIndex(catalogue)
    for asked in ("get_user", "list_open_issues", "search_flights"):
        expected = [match.name for match in rank_by_scoring_all(among, asked, 5, -1.0)]
        assert index.suggest(f"`{asked}`", {*among, "get_user_that_is_absent"}) == expected


def test_a_score_equal_to_the_cutoff_is_left_out_and_ties_keep_catalogue_order():
    index = NameIndex(["ax", "ab", "xb", "AB"])
    assert [match.index for match in index.rank("ab")] == [1, 3, 0, 2]
    assert [match.name for match in index.rank("ab", cutoff=0.5)] == ["ab", "AB"]


@pytest.fixture
def workload():
    index = NameIndex(f"tool_{n}" for n in range(0, 400, 20))
    asked = [f"Tool{n}" for n in range(600)]
    return index, asked, [index.rank(name, 1) for name in asked]


def test_rank_many_equals_rank_from_many_threads(workload):
    index, asked, expected = workload
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(index.rank_many, [asked] * 3, [1] * 3)) == [expected] * 3
    assert index.rank_many([]) == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_rank_many_works_after_fork(workload):
    index, asked, expected = workload
    index.rank_many(asked, 1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(index.rank_many, (asked, 1)).get(timeout=60) == expected


def test_an_index_survives_pickling_and_changes_to_its_source():
    source = ["read_file", "查询天气"]
    index = NameIndex(source)
    source.clear()
    copy = pickle.loads(pickle.dumps(index))
    assert copy.rank("查询") == index.rank("查询") == [("查询天气", 2 / 3, 1)]


@pytest.mark.parametrize(
    ("misuse", "error", "cause"),
    [
        (lambda: NameIndex("read_file"), TypeError, "list of names"),
        (lambda: NameIndex(["a", None]), TypeError, "not NoneType"),
        (lambda: NameIndex(["a"]).rank(b"a"), TypeError, "not bytes"),
        (lambda: NameIndex(["a"]).rank("a", -1), ValueError, "limit"),
        (lambda: NameIndex(["a"]).rank_many("ab"), TypeError, "list of names"),
        (lambda: NameIndex(["a"]).rank_many(["a"], -1), ValueError, "limit"),
        (lambda: NameIndex(["a"]).resolve(None), TypeError, "not NoneType"),
        (lambda: NameIndex(["a"]).suggest("a", 1), TypeError, "int"),
        (lambda: similarity("a", ["a"]), TypeError, "str"),
    ],
)
def test_misuse_names_its_cause(misuse, error, cause):
    with pytest.raises(error, match=cause):
        misuse()
