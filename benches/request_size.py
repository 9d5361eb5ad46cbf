"""The bytes that `LLM.run` sends with a large catalogue."""

import json
from collections.abc import Iterator
from statistics import mean

from benches import data
from benches.harness import Bench, Table, Target, figure, size
from benches.scripted_model import ScriptedModel, answer, call
from toolmend import LLM, Tool, Toolbox


def run(bench: Bench) -> Iterator[Table | Target]:
    toolbox = Toolbox(Tool(**tool, function=dict) for tool in data.tools())
    sent_names = {tool.name: toolbox._catalogue.get_sent_name(tool) for tool in toolbox}
    queries = data.queries()[:: bench.size(2, 40)]
    bench.progress(f"{len(queries)} runs over {len(toolbox)} tools")
    # A search for an unrelated need, whose reply is as long as a search's usually is.
    model = ScriptedModel(call("search_tools", query="translate a document"), answer("Done."))
    first, second, offered = [], [], []
    with model.client() as client:
        llm = LLM("scripted", client=client)
        for query in queries:
            llm.run(query["query"], toolbox)
            first.append(len(model.bodies[0]))
            second.append(len(model.bodies[1]))
            names = [tool["function"]["name"] for tool in json.loads(model.bodies[0])["tools"]]
            offered.append(sent_names[query["tool"]] in names)
        everything = LLM("scripted", client=client, max_tools=len(toolbox))
        everything.run(queries[0]["query"], toolbox, shortlist_above=len(toolbox))
        whole = len(model.bodies[0])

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
