"""Search: recall beside bm25s and MiniLM, the time of a query, and the cost of a large toolbox."""

import gc
import itertools
import json
import re
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache

import bm25s
import numpy as np
from Stemmer import Stemmer

from benches import data
from benches.data import Record
from benches.harness import Bench, Contender, Table, Target, duration, figure, isolated, size
from toolmend import Tool, Toolbox
from toolmend._search.bm25 import Fields, fields
from toolmend._search.terms import spelled_out
from toolmend._search.vectors import embedded_text
from toolmend.embeddings import Embed, MiniLM

LIMIT = 10
WORDS, HYBRID = "toolmend", "toolmend, hybrid"
USE_WHEN = re.compile(r"\s+Use (?:this \w* ?)?when (?:you (?:need|want) to )?(.+?)(?:\.\s|\.?$)")

Search = Callable[[str], list[str]]


def run(bench: Bench) -> Iterator[Table | Target]:
    tools, queries = data.tools(), data.queries()
    yield from recall_report(bench, tools, queries)
    yield from query_time(bench, tools, queries)
    yield from build_cost(bench)


def toolbox_of(tools: list[Record], embed: Embed | None = None) -> Toolbox:
    listed = (Tool(t["name"], t["description"], t["parameters"], dict) for t in tools)
    return Toolbox(listed, embed=embed)


def fields_of(tool: Record) -> Fields:
    return fields(tool["name"], tool["description"], tool["parameters"])


class Peer:
    """bm25s with its stop words and stemmer, over the same text with names split into words."""

    def __init__(self, tools: list[Record]) -> None:
        self.names = [tool["name"] for tool in tools]
        self.stemmer = Stemmer("english")
        self.index = bm25s.BM25()
        texts = [
            f"{spelled_out(name)} {spelled_out(parameters)} {description} {' '.join(rest)}"
            for name, description, parameters, *rest in map(fields_of, tools)
        ]
        self.index.index(self.tokens(texts), show_progress=False)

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
    model = None if bench.quick else MiniLM()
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


def query_time(
    bench: Bench, tools: list[Record], queries: list[Record]
) -> Iterator[Table | Target]:
    texts = [each["query"] for each in queries[:: bench.size(2, 20)]]
    toolbox, peer = toolbox_of(tools), Peer(tools)
    nothing = [None] * len(texts)

    def unchecked(_: object) -> None:
        """The rankings differ by design; the recall table checks them."""

    seconds = bench.race(
        "one query",
        {
            WORDS: Contender(toolbox.search, texts, nothing, unchecked),
            "bm25s": Contender(peer.search, texts, nothing, unchecked),
            "bm25s, all in one batch": Contender(peer.search_many, [texts], [None], unchecked),
        },
    )
    seconds["bm25s, all in one batch"] /= len(texts)
    yield Table(
        f"Search: one query among {len(tools):,} tools",
        ["Search", "Time", "Time / toolmend's"],
        [[name, duration(s), f"{figure(s / seconds[WORDS])}x"] for name, s in seconds.items()],
        "From the request's text to the best ten, without embeddings, once the index is built and "
        "the stemmers' caches are warm. bm25s runs on numpy; toolmend's search is plain Python.",
    )
    yield Target("Search", "query speed / bm25s's", seconds["bm25s"] / seconds[WORDS], at_least=1)


def build_steps(count: int, traced: bool) -> list[float]:
    """Seconds, or if `traced` bytes kept, for the toolbox and then for its search index."""
    numbered = zip(range(count), itertools.cycle(data.tools()))
    tools = json.loads(
        json.dumps([{**t, "name": f"s{n // 1000}_{t['name']}"} for n, t in numbered])
    )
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
        "beyond the definitions, by tracemalloc, which doesn't see the Rust core's table of names. "
        "A tool's validator is made on its first call.",
    )
    measure = f"time a tool, {counts[1]:,} tools / {counts[0]:,}"
    yield Target("Building a toolbox", measure, each_tool[1] / each_tool[0], at_most=2)
