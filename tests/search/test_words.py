"""Search without a model."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.data import public_data
from toolmend import BACKEND, Tool, Toolbox, _fallback
from toolmend import _search as search
from toolmend._search.terms import FILLER_WORDS, terms


def described(**descriptions):
    return Toolbox(Tool(name, text, None, dict) for name, text in descriptions.items())


def found(toolbox, query, limit=10):
    return [tool.name for tool in toolbox.search(query, limit)]


OFFICE = described(
    getWeatherForecast="Tells whether it will rain.",
    listURLs="Shows bookmarks.",
    open_issue="Reports a bug on GitHub.",
    book_table="Reserves a table in a café.",
    s3_upload="Stores an object.",
    turn_off="Switches a lamp.",
    turn_on="Switches a lamp.",
)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("weather", "getWeatherForecast"),
        ("Is it raining?", "getWeatherForecast"),
        ("ＷＥＡＴＨＥＲ", "getWeatherForecast"),
        ("url", "listURLs"),
        ("github", "open_issue"),
        ("reserving tables", "book_table"),
        ("cafe", "book_table"),
        ("S3", "s3_upload"),
        ("turn the lamp on", "turn_on"),
        ("turn the lamp off", "turn_off"),
    ],
)
def test_words_match_however_they_are_written(query, name):
    assert found(OFFICE, query)[0] == name


@pytest.mark.parametrize("query", ["", "  ", "?!", "zebra", "will it be a"])
def test_a_query_that_shares_no_telling_word_finds_nothing(query):
    assert found(OFFICE, query) == []


WORLD = described(
    weather_zh="查询指定城市的天气预报",
    mail_zh="给联系人发送电子邮件",
    cat_zh="识别照片里的猫",
    hotel_ja="ホテルの部屋を予約します",
    train_ja="電車の時刻表を検索します",
    pdf_ja="PDFファイルを翻訳します",
    music_ko="음악을 재생합니다",
    创建订单="",
    取消订单="",
)


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("北京明天天气怎么样？", "weather_zh"),
        ("帮我发一封邮件给老板", "mail_zh"),
        ("猫", "cat_zh"),
        ("我想取消昨天的订单", "取消订单"),
        ("東京でホテルを予約したい", "hotel_ja"),
        ("ﾎﾃﾙ", "hotel_ja"),
        ("次の電車は何時ですか", "train_ja"),
        ("pdfを英語に", "pdf_ja"),
        ("음악 틀어줘", "music_ko"),
    ],
)
def test_text_without_spaces_is_searchable(query, name):
    assert found(WORLD, query)[0] == name


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"altitude": {}}},
        {"properties": {"x": {"description": "The altitude."}}},
        {"properties": {"x": {"enum": ["altitude", 1, None]}}},
        {"properties": {"x": {"items": {"anyOf": [True, {"const": "altitude"}]}}}},
        {"$defs": {"Point": {"properties": {"maxAltitude": {}}}}},
    ],
)
def test_parameters_are_searched_at_any_depth(schema):
    assert found(Toolbox([*OFFICE, Tool("fly", "", schema, dict)]), "altitude") == ["fly"]


def test_a_broken_or_circular_schema_does_not_stop_search():
    schema = {"properties": {"altitude": 5}, "enum": {}, "description": 7, "$defs": []}
    schema["items"] = schema
    assert found(Toolbox([Tool("fly", "", schema, dict)]), "altitude") == ["fly"]


def test_a_name_outweighs_a_description_which_outweighs_a_parameter():
    tools = [
        Tool("first", "other", {"properties": {"invoice": {}}}, dict),
        Tool("second", "invoice", None, dict),
        Tool("invoice", "other", None, dict),
    ]
    assert found(Toolbox(tools), "invoices") == ["invoice", "second", "first"]


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("fetch a page", "getPage"),
        ("modifying a page", "update_page"),
        ("erase a page", "delete_page"),
        ("remove a page", "remove_page"),
    ],
)
def test_a_verb_finds_its_synonyms_after_itself(query, name):
    toolbox = described(print_page="", getPage="", update_page="", delete_page="", remove_page="")
    assert found(toolbox, query)[0] == name


def test_an_exact_name_comes_first():
    toolbox = described(get_users="Get a user, get any user.", get_user="")
    assert found(toolbox, "get user") == ["get_users", "get_user"]
    assert found(toolbox, "get_user") == ["get_user", "get_users"]


@pytest.mark.parametrize("limit", [0, 1, 3, 10**12])
def test_ties_are_in_catalogue_order(limit):
    toolbox = described(z="same", y="same", x="same", w="same")
    assert found(toolbox, "same", limit) == list("zyxw")[:limit]


@pytest.mark.parametrize("collection", [set, list, dict.fromkeys])
@pytest.mark.parametrize(
    ("query", "among", "expected"),
    [
        ("turn the lamp on", ["turn_off", "book_table", "unknown"], ["turn_off"]),
        ("turn_on", ["turn_off"], ["turn_off"]),
        ("turn_on", ["turn_off", "turn_on"], ["turn_on"]),
        ("lamp", [], []),
    ],
)
def test_a_search_among_some_tools_returns_no_other(query, among, expected, collection):
    tools = search.SearchIndex(OFFICE).search(query, 1, among=collection(among))
    assert [tool.name for tool in tools] == expected


@pytest.mark.parametrize("embed", [None, lambda texts: [[len(text) % 7, 1] for text in texts]])
def test_some_tools_rank_as_they_do_among_all(embed):
    if embed:
        pytest.importorskip("numpy")
    rng, words = random.Random(0), ["red", "green", "blue", "cyan"]
    toolbox = described(**{f"t{n}": " ".join(rng.choices(words, k=3)) for n in range(60)})
    index = search.SearchIndex(toolbox, embed=embed)
    for _ in range(300):
        query, limit = rng.choice([*words, "red blue", "t7"]), rng.randrange(1, 6)
        ranked = [tool.name for tool in index.search(query, 60)]
        hidden = rng.choice([ranked[: rng.randrange(30)], rng.sample(toolbox.names, 45)])
        among = set(toolbox.names).difference(hidden)
        expected = [name for name in ranked if name in among][:limit]
        assert [tool.name for tool in index.search(query, limit, among)] == expected


@pytest.mark.skipif(BACKEND != "rust", reason="compares both backends, so once is enough")
def test_the_twins_give_the_same_scores_to_the_bit():
    from toolmend import _native

    rng = random.Random(0)
    pieces = [*" _-.=<'\n\x00\u0301\u0338\u3099\u00a0\ud83c²ßİ＿，ｶﾞ天気は음ก्", "a" * 40, "42"]
    pieces += ["get", "URLs", "the ", " of ", "Café", "lists ", "ﬁle", "GitHub ", "किताब"]

    def text():
        return "".join(rng.choices(pieces, k=rng.randrange(9)))

    for count in [0, 1, *[40] * 30]:
        columns = [([text() for _ in range(count)], 3.0, ())]
        columns.append(([text() for _ in range(count)], 0.75, FILLER_WORDS))
        settings = columns, terms, dict.fromkeys(FILLER_WORDS, 0.2), 2.0, 0.65
        rust, twin = _native.Postings(*settings), _fallback.Postings(*settings)
        for _ in range(20):
            asked, limit = terms(f"{text()} {text()}"), rng.choice([0, 1, 5, 100])
            among = rng.choice([None, rng.sample(range(count), count // 2)])
            assert rust.scores(asked) == twin.scores(asked)
            assert rust.best(asked, limit, among) == twin.best(asked, limit, among)


def test_bad_arguments_name_the_cause():
    with pytest.raises(TypeError, match="must be a string"):
        OFFICE.search(None)
    with pytest.raises(ValueError, match="must not be negative"):
        OFFICE.search("rain", -1)


def test_an_empty_toolbox_finds_nothing():
    assert Toolbox([]).search("rain") == []


@given(st.text(st.characters()))
def test_any_text_is_a_query_and_a_description(text):
    assert found(described(tool=f"{text} anchor"), f"{text} anchor") == ["tool"]


def test_the_index_is_built_once_on_first_use(monkeypatch):
    built = []

    class Counted(search.SearchIndex):
        def __init__(self, *args, **kwargs):
            built.append(self)
            super().__init__(*args, **kwargs)

    monkeypatch.setattr(search, "SearchIndex", Counted)
    toolbox = Toolbox(OFFICE)
    assert not built
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(found, [toolbox] * 8, ["cafe"] * 8)) == [["book_table"]] * 8
    assert len(built) == 1


def test_a_pickled_toolbox_finds_the_same():
    assert found(pickle.loads(pickle.dumps(OFFICE)), "lamp") == found(OFFICE, "lamp")


def test_recall_among_real_tools():
    tools, queries = public_data("tools.jsonl"), public_data("queries.jsonl")
    toolbox = Toolbox(Tool(t["name"], t["description"], t["parameters"], dict) for t in tools)
    for half in (queries[::2], queries[1::2]):
        hits = sum(each["tool"] in found(toolbox, each["query"]) for each in half)
        assert hits / len(half) >= 0.91
