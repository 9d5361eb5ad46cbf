"""What toolmend would have done in recorded runs of real agents: the harm as well as the help.

The runs are read by `recorded_runs.py` in the `shared` folder beside the checkout, from the clones
in the folder that SNAPSHOTS names. The credit for them is their authors', and none is committed.
"""

import os
import runpy
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

from benches import data
from benches.harness import Bench, Result, Table, Target, percent
from toolmend import Tool

SCRIPT = data.ROOT.parent / "shared" / "recorded_runs.py"
TITLE = "Recorded runs"


def count_run(run: Any, events: Any) -> Counter[str]:
    counts = Counter[str]()
    for was, now, _, call, result in events:
        text = result.text if result and not result.ok else ""
        if was == "worked":
            is_destructive = Tool(call["name"] or "_", "", None, dict).destructive
            was = "native" if not run.as_text else "destructive" if is_destructive else "written"
        elif "Go on:" in text:
            was = "non-answer"
        counts.update([was, f"{was} {now}"])
        counts["equal"] += was == "native" and "not run again" in text
    outcome = {True: "good", False: "failed", None: "ungraded"}[run.passed]
    counts.update(["runs", outcome])
    counts[f"{outcome} stopped"] += counts["loop"] > 0
    return counts


def run(bench: Bench) -> Iterator[Result]:
    if not (SCRIPT.exists() and os.environ.get("SNAPSHOTS")):
        reason = "Skipped: it needs ../shared and SNAPSHOTS; see benches/recorded.py."
        bench.progress(reason)
        yield Table(TITLE, ["What"], [], reason)
        return
    replay, total, mended = runpy.run_path(str(SCRIPT)), Counter[str](), {}
    for name, load in replay["SETS"].items():
        bench.progress(name)
        counts = Counter[str]()
        for each in islice(load(), bench.size(None, 20)):
            counts.update(count_run(each, replay["events"](each)))
        mended[name] = counts["malformed changed"] + counts["malformed same"]
        total.update(counts)

    def count_lost(kind: str) -> int:
        return total[f"{kind} refused"] + total[f"{kind} missed"]

    rows = [
        ("Help: malformed calls mended", sum(mended.values()), total["malformed"]),
        (
            "Help: non-answers asked about, not taken for the answer",
            total["non-answer"],
            total["non-answer"] + total["text"] + total["empty"],
        ),
        ("Help: failed runs stopped in a loop", total["failed stopped"], total["failed"]),
        ("Harm: good runs stopped", total["good stopped"], total["good"]),
        ("Harm: working native calls refused", count_lost("native"), total["native"]),
        ("Harm: working text calls refused or missed", count_lost("written"), total["written"]),
        ("Harm: the same, of destructive tools", count_lost("destructive"), total["destructive"]),
        ("Harm: calls run that the harness took for text", total["text run"], total["text"]),
    ]
    yield Table(
        TITLE,
        ["What toolmend does", "Count", "Of", "Share"],
        [
            [what, f"{part:,}", f"{whole:,}", percent(part, whole or 1)]
            for what, part, whole in rows
        ],
        f"{total['runs']:,} runs of BFCL's multi-turn tasks, AgentDojo and Toolathlon, "
        "replayed through "
        "`handle` with stand-in tools. A refusal costs a round trip; a replay can't show what the "
        f"model would say next. {total['equal']} of the refused native calls equal an earlier one "
        "of their reply.",
    )
    for work, value, bounds in (
        (
            "good runs stopped, in 1,000",
            1000 * total["good stopped"] / max(total["good"], 1),
            {"at_most": 2},
        ),
        ("working native calls refused", count_lost("native"), {"at_most": 25}),
        (
            "working text calls refused, in 100",
            100 * count_lost("written") / max(total["written"], 1),
            {"at_most": 12},
        ),
        ("gpt-oss's calls mended", mended["bfcl"], {"at_least": 430}),
        ("Toolathlon's calls mended", mended["toolathlon"], {"at_least": 90}),
    ):
        yield Target(TITLE, work, value, unit="", **bounds)
