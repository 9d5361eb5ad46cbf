"""The bytes that `LLM.run` sends with a large catalogue, as a loopback server receives them."""

from collections.abc import Iterator
from statistics import mean

from benches import data
from benches.harness import Bench, Table, Target, figure, size
from tests.llm.server import ModelServer, call
from toolmend import LLM, Tool, Toolbox
from toolmend._core.search_tool import SEARCH_NAME


def run(bench: Bench) -> Iterator[Table | Target]:
    toolbox = Toolbox(Tool(**tool, function=dict) for tool in data.tools())
    sent_names = {tool.name: toolbox.sent_name(tool) for tool in toolbox}
    queries = data.queries()[:: bench.size(2, 40)]
    bench.progress(f"{len(queries)} runs over {len(toolbox)} tools")
    with ModelServer() as server:
        llm = LLM("scripted", base_url=server.url)
        first, second, offered = [], [], []
        for query in queries:
            # A search for an unrelated need, so that it adds as many tools as a search can.
            server.script(call(SEARCH_NAME, query="translate a document"), "Done.")
            llm.run(query["query"], toolbox)
            first.append(server.sizes[-2])
            second.append(server.sizes[-1])
            offered.append(sent_names[query["tool"]] in server.offered(-2))
        server.script("Done.")
        everything = LLM("scripted", base_url=server.url, max_tools=len(toolbox))
        everything.run(queries[0]["query"], toolbox, shortlist_above=len(toolbox))
        whole = server.sizes[-1]

    def row(label: str, sizes: list[int]) -> list[str]:
        shares = (f"{figure(100 * value / whole)}%" for value in (mean(sizes), max(sizes)))
        return [label, size(mean(sizes)), *shares]

    yield Table(
        f"Request size in `LLM.run`, {len(toolbox):,} tools",
        ["Request", "Mean size", "Mean share", "Largest share"],
        [row("All tools sent", [whole]), row("Shortlist", first), row("After a search", second)],
        f"Bodies of Chat Completions requests for {len(queries):,} BFCL requests, with default "
        f"settings. The right tool was on the first shortlist for {figure(100 * mean(offered))}% "
        "of them; for the rest the model has to search.",
    )
    share = 100 * max(second) / whole
    yield Target("Request size", "largest request, of all tools sent", share, at_most=2, unit="%")
