"""Search with an embedding function."""

import io
import multiprocessing
import os
import pickle
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from importlib.util import find_spec

import pytest

from tests.docs import run_page
from toolmend import Tool, Toolbox
from toolmend._vector_cache import FILE_NAME, VectorCache
from toolmend.embeddings import EmbeddingError, MiniLM

pytest.importorskip("numpy")

TOOLS = [
    Tool("send_email", "Sends a message to an address.", None, dict),
    Tool("get_forecast", "Tells the weather in a city.", None, dict),
    Tool("get_quote", "Tells the price of a stock.", None, dict),
]
TOPICS = [("email", "write"), ("weather", "umbrella"), ("stock", "shares")]


@pytest.fixture(autouse=True)
def cache_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOLMEND_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / FILE_NAME


def by_topic(texts):
    return [[sum(word in text for word in topic) for topic in TOPICS] for text in texts]


def best(toolbox, query):
    return toolbox.search(query)[0].name


def test_meaning_finds_what_words_miss_and_words_still_count():
    toolbox = Toolbox(TOOLS, embed=by_topic)
    assert Toolbox(TOOLS).search("an umbrella?") == []
    assert best(toolbox, "an umbrella?") == "get_forecast"
    assert best(toolbox, "the price") == "get_quote"


def test_scores_are_standardised_before_they_are_blended():
    # Scaled from 0 to 1, the tool that is far off would make this gap look small.
    cosines = {"near": 1.0, "worded": 0.1, "far": -1.0}
    tools = [Tool(name, "", None, dict) for name in ("worded", "near", "far")]
    tools += [Tool(f"other{n}", "", None, dict) for n in range(50)]

    def embed(texts):
        found = [cosines.get(text.partition(":")[0], 0.1) for text in texts]
        return [[1, 0]] if texts == ["be worded"] else [[c, (1 - c * c) ** 0.5] for c in found]

    assert best(Toolbox(tools, embed=embed), "be worded") == "near"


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


def skip_without_the_extra():
    # Not importorskip: MiniLM must be the first to import it, to turn its telemetry off.
    if not find_spec("onnxruntime"):
        pytest.skip("the embeddings extra is not installed")


def test_minilm_without_its_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(EmbeddingError, match="embeddings extra"):
        MiniLM()


def test_minilm_names_a_folder_that_lacks_the_model(tmp_path):
    skip_without_the_extra()
    with pytest.raises(EmbeddingError, match=tmp_path.name):
        MiniLM(tmp_path)(["text"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_the_model_loads_does_not_wait_for_it(tmp_path):
    skip_without_the_extra()
    loading, forked = threading.Event(), threading.Event()

    class SlowFolder:
        def __fspath__(self):
            loading.set()
            forked.wait(20)
            return str(tmp_path)

    def load(folder):
        with pytest.raises(EmbeddingError):
            MiniLM(folder)(["text"])

    thread = threading.Thread(target=load, args=[SlowFolder()])
    thread.start()
    loading.wait(20)
    child = multiprocessing.get_context("fork").Process(target=load, args=[tmp_path])
    child.start()
    forked.set()
    child.join(20)
    child.kill()
    thread.join()
    assert child.exitcode == 0


@pytest.fixture(scope="module")
def model():
    skip_without_the_extra()
    model = MiniLM(cache=False)
    try:
        model(["load"])
    except EmbeddingError as error:
        pytest.skip(f"the model can't be fetched: {error}")
    return model


def test_the_manual(model):
    run_page("docs/names-and-search.md")


def test_the_real_minilm(model, cache_file):
    toolbox = pickle.loads(pickle.dumps(Toolbox(TOOLS, embed=model)))
    assert best(toolbox, "Should I take an umbrella? \ud800") == "get_forecast"
    assert best(toolbox, "How are Apple's shares doing?") == "get_quote"
    assert not cache_file.parent.exists()


def test_a_text_is_neither_padded_nor_read_past_the_models_limit(model):
    tokenizer, _ = model._model
    assert list(tokenizer.encode("Hello, world").ids) == [101, 7592, 1010, 2088, 102]
    assert len(tokenizer.encode("word " * 1000).ids) == 256


def test_a_second_start_embeds_only_new_tools_and_requests(model, cache_file, monkeypatch):
    Toolbox(TOOLS, embed=MiniLM()).search("rain")
    assert cache_file.exists()
    embedded, embed = [], MiniLM._vector
    monkeypatch.setattr(MiniLM, "_vector", lambda m, text: embedded.append(text) or embed(m, text))
    more = [*TOOLS, Tool("sing", "Sings.", None, dict)]
    assert best(Toolbox(more, embed=MiniLM()), "rain") == "get_forecast"
    assert [text[:4] for text in embedded] == ["sing", "rain"]


def test_saved_vectors_equal_fresh_ones(model, tmp_path):
    texts = ["one", "two \ud800", "one"]
    fresh = [vector.tolist() for vector in model(texts)]
    for _ in range(2):
        assert [vector.tolist() for vector in MiniLM(cache=tmp_path)(texts)] == fresh
    assert (tmp_path / FILE_NAME).exists()


def cache_in(file, model=b"model"):
    return VectorCache(file.parent, [model])


def test_vectors_are_kept_by_model_and_text(cache_file):
    cache_in(cache_file).write({"secret": b"1"})
    assert cache_in(cache_file).read(["secret", "other"]) == {"secret": b"1"}
    assert cache_in(cache_file, b"another").read(["secret"]) == {}
    assert b"secret" not in cache_file.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 99,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
        lambda data: data.replace(b"the vector", b"the victor"),
    ],
    ids=["replaced", "cut", "overwritten", "one byte"],
)
def test_a_damaged_cache_is_not_believed_and_mends_itself(cache_file, damage):
    cache_in(cache_file).write({"a": b"the vector"})
    cache_file.write_bytes(damage(cache_file.read_bytes()))
    cache = cache_in(cache_file)
    assert cache.read(["a"]) == {}
    cache.write({"a": b"the vector"})
    assert cache_in(cache_file).read(["a"]) == {"a": b"the vector"}


def test_an_unwritable_cache_keeps_nothing(cache_file):
    cache_file.parent.write_text("a file, where the folder should be")
    cache = cache_in(cache_file)
    cache.write({"a": b"1"})
    assert cache.read(["a"]) == {}


def test_a_cache_that_is_locked_for_writing_is_still_read(cache_file, monkeypatch):
    monkeypatch.setattr("toolmend._vector_cache._LOCK_SECONDS", 0)
    cache = cache_in(cache_file)
    cache.write({"a": b"1"})
    with closing(sqlite3.connect(cache_file)) as other:
        other.execute("BEGIN IMMEDIATE")
        cache.write({"b": b"2"})
        assert cache.read(["a", "b"]) == {"a": b"1"}


def test_the_oldest_vectors_make_room(cache_file, monkeypatch):
    monkeypatch.setattr("toolmend._vector_cache._MAX_VECTORS", 2)
    cache = cache_in(cache_file)
    for text in "abc":
        cache.write({text: b"1"})
    assert list(cache.read(["a", "b", "c"])) == ["b", "c"]


def test_processes_share_a_cache(cache_file):
    script = (
        "import sys; from toolmend._vector_cache import VectorCache\n"
        "cache = VectorCache(sys.argv[1], [b'model'])\n"
        "for n in range(20): cache.write({f'{sys.argv[2]}{n}': b'own', f'{n}': b'shared'})"
    )
    command = [sys.executable, "-c", script, cache_file.parent]
    writers = [subprocess.Popen([*command, name]) for name in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    texts = [f"{name}{n}" for name in ("", *"abc") for n in range(20)]
    assert list(cache_in(cache_file).read(texts)) == texts
