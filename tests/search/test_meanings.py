"""Search with an embedding function."""

import io
import pickle
import sys

import pytest

from tests.docs import run_page
from toolmend import Tool, Toolbox
from toolmend.embeddings import EmbeddingError, MiniLM

pytest.importorskip("numpy")

TOOLS = [
    Tool("send_email", "Sends a message to an address.", None, dict),
    Tool("get_forecast", "Tells the weather in a city.", None, dict),
    Tool("get_quote", "Tells the price of a stock.", None, dict),
]
TOPICS = [("email", "write"), ("weather", "umbrella"), ("stock", "shares")]


def by_topic(texts):
    return [[sum(word in text for word in topic) for topic in TOPICS] for text in texts]


def best(toolbox, query):
    return toolbox.search(query)[0].name


def test_meaning_finds_what_words_miss_and_words_still_count():
    toolbox = Toolbox(TOOLS, embed=by_topic)
    assert Toolbox(TOOLS).search("an umbrella?") == []
    assert best(toolbox, "an umbrella?") == "get_forecast"
    assert best(toolbox, "the price") == "get_quote"


def test_tools_are_embedded_once_on_first_use_and_long_texts_are_cut():
    seen = []

    def embed(texts):
        seen.extend(texts)
        return by_topic(texts)

    toolbox = Toolbox([*TOOLS, Tool("wordy", "word " * 10_000, None, dict)], embed=embed)
    assert not seen
    toolbox.search("one")
    toolbox.search("two")
    assert seen[4:] == ["one", "two"]
    assert max(map(len, seen)) == 2_000


@pytest.mark.parametrize(
    "embed",
    [
        lambda texts: None,
        lambda texts: texts,
        lambda texts: [[1.0, 2.0]],
        lambda texts: [1.0] * len(texts),
        lambda texts: [[] for _ in texts],
        lambda texts: [[float("nan")] for _ in texts],
        lambda texts: [[1.0] * len(texts) for _ in texts],
    ],
    ids=["none", "text", "too few", "flat", "empty", "nan", "changing length"],
)
def test_unusable_vectors_are_an_error(embed):
    with pytest.raises(EmbeddingError, match="one vector of numbers for each text"):
        Toolbox(TOOLS, embed=embed).search("rain")


def test_a_failed_embedding_is_tried_again_by_the_next_search():
    outages = [ConnectionError("down")]

    def embed(texts):
        if outages:
            raise outages.pop()
        return by_topic(texts)

    toolbox = Toolbox(TOOLS, embed=embed)
    with pytest.raises(ConnectionError):
        toolbox.search("umbrella")
    assert best(toolbox, "umbrella") == "get_forecast"


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_alone(monkeypatch, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr("toolmend._search.vectors._QUIET_SECONDS", 0)
    Toolbox(TOOLS, embed=by_topic).search("rain")
    assert ("Embedding tools" in stderr.getvalue()) == bool(stderr.getvalue()) == is_terminal


def test_minilm_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(EmbeddingError, match="embeddings extra"):
        MiniLM()


def test_minilm_names_a_folder_that_lacks_the_model(tmp_path):
    pytest.importorskip("onnxruntime")
    with pytest.raises(EmbeddingError, match=tmp_path.name):
        MiniLM(tmp_path)(["text"])


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("onnxruntime")
    model = MiniLM()
    try:
        model(["load"])
    except EmbeddingError as error:
        pytest.skip(f"the model can't be fetched: {error}")
    return model


def test_the_manual(model):
    run_page("docs/search.md")


def test_the_real_minilm(model):
    toolbox = pickle.loads(pickle.dumps(Toolbox(TOOLS, embed=model)))
    assert best(toolbox, "Should I take an umbrella? \ud800") == "get_forecast"
    assert best(toolbox, "How are Apple's shares doing?") == "get_quote"
