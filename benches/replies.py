"""Finding the calls in a reply's text, beside agent-tool-parser."""

import json
from collections.abc import Iterator

import agent_tool_parser

from benches.harness import Bench, Contender, Result, Speedup, Table, Target, duration, times
from toolmend.parsing.replies import find_calls

PEER = "agent-tool-parser"
CALLS = [
    ("get_tides", {"port": "Cork", "days": 3}),
    ("read_file", {"path": "src/app/settings.py", "start_line": 40, "end_line": 75}),
    ("search_notes", {"topic": "roof repairs", "tags": ["home", "urgent"], "exact": False}),
]
LEAD_INS = ["I'll look that up.", "That didn't work, so let me try the other file:", "Searching."]
THOUGHT = "The user asks about the tides (in Cork, I think). Is three days enough? It should be.\n"
SECTION = """\
## Setting up, part {number}

Install the package first, then open `settings.toml` and check the **port** and the *timeout*.
The defaults suit most machines (see [the guide](https://example.com/guide#{number})), but note:

- Logs go to `var/log`, and are kept for a week.
- A second worker needs its own directory.

```bash
make install && make check
```

| Setting | Default |
| --- | --- |
| port | 8080 |

"""


def tagged(call: tuple[str, dict[str, object]]) -> str:
    return f"<tool_call>\n{json.dumps({'name': call[0], 'arguments': call[1]})}\n</tool_call>"


MARKDOWN = "".join(SECTION.format(number=number) for number in range(10))
# Each kind of reply: its texts, their calls, and the most time wanted beside the peer's.
WORK = {
    "a lead-in, a tagged call and an end token": (
        [f"{lead}\n{tagged(call)}<|im_end|>" for lead, call in zip(LEAD_INS, CALLS, strict=True)],
        [[call] for call in CALLS],
        1,
    ),
    "three tagged calls": (["\n".join(map(tagged, CALLS))], [CALLS], 1),
    "8 KB of reasoning, then a call": (
        [f"<think>\n{THOUGHT * 95}</think>\n\n{tagged(call)}" for call in CALLS],
        [[call] for call in CALLS],
        1,
    ),
    "4 KB of Markdown with no call": ([MARKDOWN], [[]], 0.5),
}


def run(bench: Bench) -> Iterator[Result]:
    rows = []
    for work, (texts, expected, bound) in WORK.items():
        contenders = {
            "toolmend": Contender(
                find_calls, texts, expected, lambda calls: [call[:2] for call in calls]
            ),
            PEER: Contender(
                agent_tool_parser.try_parse_tool_calls,
                texts,
                expected,
                lambda calls: [(call.name, call.args) for call in calls or ()],
            ),
        }
        ours, theirs = bench.race(work, contenders).values()
        label = f"`find_calls`, {work}"
        yield Target(label, f"time beside {PEER}", ours / theirs, at_most=bound)
        yield Speedup(label, PEER, ours, theirs, charted=work == next(iter(WORK)))
        rows.append([work, duration(ours), duration(theirs), times(ours / theirs)])
    yield Table(
        "Calls in a reply's text",
        ["Reply", "toolmend", PEER, "Time beside it"],
        rows,
        f"`find_calls` beside `try_parse_tool_calls` of {PEER}, which is written in Rust and "
        "doesn't judge whether a call is meant.",
    )
