import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import public_data
from toolmend import sanitize_tool_name
from toolmend._backend import core
from toolmend._fallback import names as twin
from toolmend.names._keys import name_key, split_words

latin_names = st.text("aAbBZ19 _-.'\"éÉßøﬁＡ’—🙂\u0301\ud800\n", max_size=90)


@pytest.fixture(scope="module")
def crewai_sanitize():
    return pytest.importorskip("crewai.utilities.string_utils").sanitize_tool_name


@given(name=latin_names, max_length=st.sampled_from([10, 20, 64]))
def test_latin_names_sanitise_as_in_crewai(crewai_sanitize, name, max_length):
    assert sanitize_tool_name(name, max_length) == crewai_sanitize(name, max_length)
    assert name_key(name) == crewai_sanitize(name)


def test_real_names_sanitise_as_in_crewai(crewai_sanitize):
    names = [name for name in public_data("names.txt") if name.isascii()]
    assert list(map(sanitize_tool_name, names)) == list(map(crewai_sanitize, names))


@given(st.text(st.characters(exclude_categories=()), max_size=100))
def test_sanitised_names_are_legal_and_stay_as_they_are(name):
    sanitized = sanitize_tool_name(name + "天")
    assert re.fullmatch(r"[a-z_][a-z0-9_]{0,63}", sanitized)
    assert sanitize_tool_name(sanitized) == sanitized


def test_names_in_other_scripts_get_names_of_their_own():
    names = ["查询", "发送", "读取_file", "删除_file", "file", "パス", "バス", "काम", "कम"]
    names += ["بحث_١", "بحث_٢", "поиск", "поиск++"]
    assert len(set(map(sanitize_tool_name, names))) == len(names)
    assert sanitize_tool_name("ПОИСК") == sanitize_tool_name("поиск")


def test_too_small_a_max_length_is_refused():
    with pytest.raises(ValueError, match="max_length"):
        sanitize_tool_name("read_file", 9)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("搜索 v2", "搜索_v2"),
        ("Поиск-Café", "поиск_cafe"),
        ("날씨 조회", "날씨_조회"),
        ("ﾊﾟｽ", "パス"),
    ],
)
def test_keys_keep_other_scripts(name, key):
    assert name_key(name) == key


def test_a_huge_run_of_combining_marks_still_gets_a_key():
    assert len(name_key("天" + "\u0301\u0316" * 200_000)) == 64


def test_split_words():
    assert split_words("getHTTPPort2") == ["get", "http", "port", "2"]
    assert split_words("mcp__wiki__查询_page") == ["mcp", "wiki", "查询", "page"]


@given(st.text("aAbB1 _'\"Ж天\x00", max_size=12))
def test_snake_case_agrees_with_its_twin(text):
    assert core.snake_case(text) == twin.snake_case(text)


@given(st.lists(st.text("abc", max_size=4), max_size=40, unique=True), st.text("abc", max_size=5))
def test_near_words_agree_with_their_twin(words, written):
    assert core.Vocabulary(words).near(written) == twin.Vocabulary(words).near(written)
