"""Search: recall and time beside bm25s, MiniLM and tantivy, and the cost of a large toolbox."""

import gc
import itertools
import json
import re
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import bm25s
import numpy as np
import tantivy
from Stemmer import Stemmer

from benches import data
from benches.data import Record
from benches.harness import (
    Bench,
    Contender,
    Speedup,
    Table,
    Target,
    duration,
    isolated,
    size,
    times,
)
from toolmend import Tool, Toolbox
from toolmend._search import SearchIndex
from toolmend._search.bm25 import Fields, fields
from toolmend._search.terms import _word_terms, spelled_out
from toolmend._search.vectors import embedded_text
from toolmend.embeddings import Embed, MiniLM

LIMIT = 10
WORDS, HYBRID = "toolmend", "toolmend, hybrid"
USE_WHEN = re.compile(r"\s+Use (?:this \w* ?)?when (?:you (?:need|want) to )?(.+?)(?:\.\s|\.?$)")
PLAIN_WORD = re.compile("[a-z0-9]+")
STOP_WORDS = frozenset(bm25s.stopwords.STOPWORDS_EN)

Search = Callable[[str], list[str]]


def run(bench: Bench) -> Iterator[Table | Target]:
    tools, queries = data.tools(), data.queries()
    yield from recall_report(bench, tools, queries)
    yield from beside_peers(bench, queries)
    yield from build_cost(bench)


def toolbox_of(tools: list[Record], embed: Embed | None = None) -> Toolbox:
    listed = (Tool(t["name"], t["description"], t["parameters"], dict) for t in tools)
    return Toolbox(listed, embed=embed)


def fields_of(tool: Record) -> Fields:
    return fields(tool["name"], tool["description"], tool["parameters"])


def flat_texts(tools: list[Record]) -> list[str]:
    """The text that toolmend searches, with names split into words."""
    return [
        f"{spelled_out(name)} {spelled_out(parameters)} {description} {' '.join(rest)}"
        for name, description, parameters, *rest in map(fields_of, tools)
    ]


class Tantivy:
    def __init__(self, texts: list[str]) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_text_field("text", tokenizer_name="en_stem", index_option="freq")
        self.index = tantivy.Index(schema.build())
        writer = self.index.writer()
        for text in texts:
            writer.add_document(tantivy.Document(text=text))
        writer.commit()
        writer.wait_merging_threads()
        self.index.reload()
        self.searcher = self.index.searcher()

    def search(self, query: str) -> list[object]:
        words = [word for word in PLAIN_WORD.findall(query.lower()) if word not in STOP_WORDS]
        parsed = self.index.parse_query(" ".join(words), ["text"])
        return self.searcher.search(parsed, LIMIT, count=False).hits


class Peer:
    """bm25s with its stop words and stemmer."""

    def __init__(self, tools: list[Record], backend: str = "numpy") -> None:
        self.names = [tool["name"] for tool in tools]
        self.stemmer = Stemmer("english")
        self.index = bm25s.BM25(backend=backend)
        self.index.index(self.tokens(flat_texts(tools)), show_progress=False)

    def tokens(self, texts: list[str]) -> list[list[str]]:
        return bm25s.tokenize(texts, stemmer=self.stemmer, return_ids=False, show_progress=False)

    def search_many(self, queries: list[str]) -> np.ndarray:
        return self.index.retrieve(self.tokens(queries), k=LIMIT, show_progress=False).documents

    def search(self, query: str) -> list[str]:
        return [self.names[position] for position in self.search_many([query])[0]]


def searches(tools: list[Record], model: Embed | None) -> dict[str, Search]:
    def names_from(toolbox: Toolbox) -> Search:
        return lambda query: [tool.name for tool in toolbox.search(query, LIMIT)]

    lexical = {"bm25s": Peer(tools).search, WORDS: names_from(toolbox_of(tools))}
    if model is None:
        return lexical
    vector = cache(lambda text: model([text])[0])
    matrix = np.array([vector(embedded_text(fields_of(tool))) for tool in tools])

    def by_meaning(query: str) -> list[str]:
        return [tools[i]["name"] for i in np.argsort(-(matrix @ vector(query)))[:LIMIT]]

    hybrid = toolbox_of(tools, lambda texts: map(vector, texts))
    return {**lexical, "MiniLM alone": by_meaning, HYBRID: names_from(hybrid)}


def recall(search: Search, queries: list[Record]) -> float:
    return 100 * sum(each["tool"] in search(each["query"]) for each in queries) / len(queries)


def platform_catalogue() -> tuple[list[Record], list[Record]]:
    """Tools of CrewAI's platform. A "Use when ..." sentence is cut out to serve as the request."""
    from crewai_core.platform_catalog import PLATFORM_CATALOG

    tools, queries = {}, []
    for application in PLATFORM_CATALOG["applications"][2::3]:
        for tool in application["tools"]:
            name = f"{application['slug']}__{tool['slug']}"
            description, *use = USE_WHEN.split(tool["description"])
            tools[name] = {"name": name, "description": description, "parameters": {}}
            if use:
                queries.append({"query": f"{application['display_name']}: {use[0]}", "tool": name})
    return list(tools.values()), queries


def recall_report(
    bench: Bench, tools: list[Record], queries: list[Record]
) -> Iterator[Table | Target]:
    model = None if bench.quick else MiniLM(cache=False)
    bench.progress("recall on BFCL")
    contenders = searches(tools, model)
    sets = {"BFCL, even requests": queries[::2], "BFCL, odd requests": queries[1::2]}
    measured = {
        label: {name: recall(search, half) for name, search in contenders.items()}
        for label, half in sets.items()
    }
    for name, reach in ((WORDS, 91), (HYBRID, 94)):
        if name in contenders:
            overall = sum(measured[label][name] * len(sets[label]) for label in sets) / len(queries)
            work = "Search" if name == WORDS else "Search with MiniLM"
            yield Target(work, f"recall@{LIMIT} on BFCL", overall, at_least=reach, unit="%")
    counts = dict.fromkeys(sets, len(tools))
    if not bench.quick:
        bench.progress("recall on CrewAI's platform catalogue")
        label = "CrewAI platform"
        others, sets[label] = platform_catalogue()
        counts[label] = len(others)
        measured[label] = {
            name: recall(search, sets[label]) for name, search in searches(others, model).items()
        }
    yield Table(
        f"Search: recall@{LIMIT}",
        ["Catalogue", "Tools", "Requests", *contenders],
        [
            [label, f"{counts[label]:,}", f"{len(sets[label]):,}"]
            + [f"{value:.1f}%" for value in row.values()]
            for label, row in measured.items()
        ],
        "The share of requests whose right tool is among the first ten. The weights were chosen on "
        "BFCL's even requests and on one third of the applications in CrewAI's platform catalogue; "
        'the last row is another third. That catalogue has no requests, so each "Use when ..." '
        "sentence is cut from its description and asked after the application's name.",
    )


def copies(count: int) -> list[Record]:
    """BFCL's tools, repeated under new names, with no object shared between them."""
    numbered = zip(range(count), itertools.cycle(data.tools()))
    return json.loads(json.dumps([{**t, "name": f"s{n // 1000}_{t['name']}"} for n, t in numbered]))


def unchecked(call: Callable, inputs: Sequence[object]) -> Contender:
    """The rankings differ by design, so any tools will do: the recall table judges them."""
    return Contender(call, inputs, [True] * len(inputs), lambda found: len(found) > 0)


def beside_peers(bench: Bench, queries: list[Record]) -> Iterator[Table | Target]:
    rows = []
    for count in bench.size((2_000, 20_000), (500,)):
        tools = copies(count)
        toolbox, texts = toolbox_of(tools), flat_texts(tools)
        # Compiling numba's code takes longer than a quick run may.
        sparse, engine = Peer(tools, bench.size("numba", "numpy")), Tantivy(texts)
        asked = [each["query"] for each in queries[:: bench.size(8, 40)]]
        asked = [query for query in asked if toolbox.search(query) and engine.search(query)]
        batch = "bm25s with numba, all in one batch"
        query = bench.race(
            f"one query among {count:,} tools",
            {
                WORDS: unchecked(toolbox.search, asked),
                "tantivy": unchecked(engine.search, asked),
                "bm25s with numba": unchecked(sparse.search, asked),
                batch: unchecked(sparse.search_many, [asked]),
            },
        )
        query[batch] /= len(asked)
        build = bench.race(
            f"indexing {count:,} tools",
            {
                WORDS: unchecked(first_search, [list(toolbox)]),
                "tantivy": unchecked(lambda texts: Tantivy(texts).search("get"), [texts]),
            },
        )
        for work, seconds, reach in (("One query", query, 0.5), ("Building the index", build, 1.5)):
            ours = seconds.pop(WORDS)
            for peer, theirs in seconds.items():
                cells = [duration(ours), peer, duration(theirs), times(ours / theirs)]
                rows.append([work, f"{count:,}", *cells])
                if peer != batch:
                    label = f"Search: {work.lower()}, {count:,} tools"
                    yield Target(label, f"time beside {peer}", ours / theirs, at_most=reach)
                    is_charted = seconds is query and peer == "tantivy" and count > 10_000
                    yield Speedup(label, peer, ours, theirs, is_charted)
    yield Table(
        "Search: time",
        ["Work", "Tools", "toolmend", "Peer", "Peer's time", "Time / the peer's"],
        rows,
        "BFCL's tools, repeated under new names. A query runs from the request's text to the best "
        "ten, without embeddings and with warm stemmers; both peers leave out stop words. To "
        "build its index, toolmend walks each schema and starts with no cached stems, whereas "
        "tantivy is handed flat text, keeps its index in memory and may use every core.",
    )


def first_search(tools: list[Tool]) -> list[Tool]:
    _word_terms.cache_clear()
    return SearchIndex(tools).search("get")


def build_steps(count: int, traced: bool) -> list[float]:
    """Seconds, or if `traced` bytes kept, for the toolbox and then for its search index."""
    tools = copies(count)
    toolbox_of([{"name": "warm", "description": "", "parameters": {}}]).search("imports")
    gc.collect()
    if traced:
        tracemalloc.start()
    meter = (lambda: tracemalloc.get_traced_memory()[0]) if traced else time.perf_counter
    readings = [meter()]
    toolbox = toolbox_of(tools)
    readings.append(meter())
    toolbox.search("weather")
    readings.append(meter())
    return [after - before for before, after in itertools.pairwise(readings)]


def build_cost(bench: Bench) -> Iterator[Table | Target]:
    rows, each_tool = [], []
    counts = bench.size((1_000, 10_000), (100, 1_000))
    for count in counts:
        bench.progress(f"building {count:,} tools")
        runs = [isolated(build_steps, count, False) for _ in range(bench.size(3, 1))]
        toolbox_time, index_time = map(min, zip(*runs, strict=True))
        toolbox_bytes, index_bytes = map(size, isolated(build_steps, count, True))
        rows.append(
            [f"{count:,}", duration(toolbox_time), toolbox_bytes, duration(index_time), index_bytes]
        )
        each_tool.append(toolbox_time / count)
    yield Table(
        "Building a toolbox of JSON Schema tools",
        ["Tools", "Toolbox", "Its memory", "First search", "The index's memory"],
        rows,
        "BFCL's tools, repeated under new names, in a fresh process. Memory is what Python keeps "
        "beyond the definitions, by tracemalloc, which sees neither the Rust core's table of names "
        "nor its postings (12 bytes for each term of each tool). "
        "A tool's validator is made on its first call.",
    )
    measure = f"time a tool, {counts[1]:,} tools / {counts[0]:,}"
    yield Target("Building a toolbox", measure, each_tool[1] / each_tool[0], at_most=2)
