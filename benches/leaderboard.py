"""The real replies of 71 models to the Python tasks of the Berkeley Function Calling Leaderboard.

BFCL_RESULTS is the path of a clone of github.com/HuanzhiMao/BFCL-Result, and BFCL_TASKS that of
github.com/ShishirPatil/gorilla. Both are read in place at fixed commits, and credit for both goes
to the Gorilla team, UC Berkeley. The first states no licence, so none of it is committed here.
"""

import ast
import functools
import json
import os
import re
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from benches.harness import Bench, Result, Share, Table, Target, percent
from toolmend import Tool, Toolbox

ROOTS = {
    "BFCL_RESULTS": "b4adfc9be5e0c65e8dbb1340c689688eb92a9379:2024-08-11",
    "BFCL_TASKS": "de8307b415d5e609be141e38f954a2850be4a4d5:"
    "berkeley-function-call-leaderboard/data",
}
KINDS = ("simple", "multiple_function", "parallel_function", "parallel_multiple_function")
READERS = {
    "BFCL's own decoders": "baseline",
    "toolmend": "strict",
    'toolmend, `text_calls="any"`': "any",
}
IRRELEVANCE = "relevance"
STEM = "gorilla_openfunctions_v1_test_"
TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": None}
MODES = ("strict", "any")
TITLE = "Real replies"

Record = dict[str, Any]
# The text, or the name and arguments' text of each native call.
Reply = str | tuple[tuple[str, str], ...]


class Task(NamedTuple):
    tools: dict[str, Record]
    answers: list[tuple[str, Record]]
    """Each right call's name, and the accepted values of each parameter."""


def show(source: str, path: str) -> bytes:
    command = ["git", "-C", os.environ[source], "cat-file", "-p", f"{ROOTS[source]}/{path}"]
    return subprocess.check_output(command)


def records(source: str, path: str) -> list[Record]:
    return [json.loads(line) for line in show(source, path).splitlines() if line.strip()]


def schema(node: Record) -> Record:
    out = {key: value for key, value in node.items() if key not in ("type", "optional")}
    if kind := TYPES.get(node.get("type"), node.get("type")):
        out["type"] = kind
    if "properties" in out:
        out["properties"] = {key: schema(value) for key, value in out["properties"].items()}
    if "items" in out:
        out["items"] = schema(out["items"])
    if kind == "array" and "enum" in out:  # BFCL means the items.
        out.setdefault("items", {})["enum"] = out.pop("enum")
    return out


@functools.cache
def tasks(kind: str) -> list[Task]:
    file = f"{STEM}{kind}.json"
    truths = [] if kind == IRRELEVANCE else records("BFCL_TASKS", f"possible_answer/{file}")
    found = []
    for index, row in enumerate(records("BFCL_TASKS", file)):
        given = row["function"] if isinstance(row["function"], list) else [row["function"]]
        tools = {each["name"]: {**each, "parameters": schema(each["parameters"])} for each in given}
        truth = truths[index]["ground_truth"] if truths else {}
        names = [name if name in tools else re.sub(r"[_ ]\d+$", "", name) for name in truth]
        names = [*tools] if kind == "simple" else names  # One answer abbreviates its name.
        found.append(Task(tools, [*zip(names, truth.values(), strict=False)]))
    return found


@functools.cache
def toolbox(kind: str, index: int, mode: str) -> Toolbox:
    definitions = tasks(kind)[index].tools.items()
    tools = [
        Tool(name, each["description"], each["parameters"], dict) for name, each in definitions
    ]
    return Toolbox(tools, text_calls=mode)


def models() -> list[str]:
    listing = show("BFCL_RESULTS", "result").decode()
    return sorted(line.split("\t")[1] for line in listing.splitlines())


def replies(model: str, kind: str) -> Iterator[tuple[Reply, bool]]:
    """Each task's reply, and BFCL's published verdict: its decoders use eval, so aren't run."""
    scores = show("BFCL_RESULTS", f"score/{model}/{kind}_score.json")
    failed = set(re.findall(rb'(?m)^{"id": (\d+)', scores))
    written = records("BFCL_RESULTS", f"result/{model}/{STEM}{kind}_result.json")
    for number, row in enumerate(written, 1):
        reply = row["result"]
        if not isinstance(reply, str):
            pairs = [pair for part in reply if isinstance(part, dict) for pair in part.items()]
            calls = tuple((n, a if isinstance(a, str) else json.dumps(a)) for n, a in pairs)
            reply = calls or "".join(reply)  # Gemini's parts may be text.
        yield reply, b"%d" % number not in failed


def same(value: Any, wanted: Any) -> bool:
    """As BFCL compares: text without case or punctuation; "" marks a key that may be left out."""
    if isinstance(wanted, dict):
        options = {key: each if isinstance(each, list) else [each] for key, each in wanted.items()}
        if not (isinstance(value, dict) and value.keys() <= options.keys()):
            return False
        return all(
            any(same(value[key], one) for one in each) if key in value else "" in each
            for key, each in options.items()
        )
    if isinstance(wanted, list):
        if not (isinstance(value, list) and len(value) == len(wanted)):
            return False
        pairs = zip(value, wanted, strict=True)  # [1] is not [1.0]
        return all(same(v, w) and (type(v), type(w)) != (int, float) for v, w in pairs)
    if isinstance(wanted, str) and isinstance(value, str):
        texts = (re.sub(r"[ ,./\-_*^]", "", text) for text in (value, wanted))
        value, wanted = (text.lower().replace("'", '"') for text in texts)
    is_equal = value == wanted and (type(value) is bool) == (type(wanted) is bool)
    return is_equal or (value, wanted) == ([], "")


def matches(calls: list[tuple[str, Record]], answers: list[tuple[str, Record]]) -> bool:
    """Whether the calls are the answers, one for one, in any order."""
    if len(calls) != len(answers) or not calls:
        return len(calls) == len(answers)
    name, wanted = answers[0]
    return any(
        call[0] == name
        and same(call[1], wanted)
        and matches(calls[:i] + calls[i + 1 :], answers[1:])
        for i, call in enumerate(calls)
    )


def plain_calls(text: str, tools: dict[str, Record]) -> set[tuple[str, str]]:
    """The calls of the tools that fill a reply, a code block or a line. It uses only `ast`."""
    names = {spelling: name for name in tools for spelling in (name, name.replace(".", "_"))}
    text = re.sub(r"(?s)<thinking>.*?</thinking>", "", text)
    if re.search(r"(?im)\bexample|e\.g\.|for instance|^\s*(?:def|import|from) \w", text):
        return set()  # It may be showing a call, or writing a program.
    text = re.sub(r"<\|?/?(?:tool_call|function_call|im_start|im_end)\|?>", "\n", text)
    text = re.sub(r"\A([\w.]+)\n(\{.*\})\s*\Z", r'{"name": "\1", "arguments": \2}', text)  # GLM-4
    found, pieces = set(), {text, *re.split(r"```\w*", text), *text.splitlines()}
    for piece in (piece for piece in pieces if any(name in piece for name in names)):
        try:
            top = ast.parse(piece.strip().rstrip(";"), mode="eval").body
        except (SyntaxError, ValueError):
            continue
        for node in top.elts if isinstance(top, ast.List | ast.Tuple) else [top]:
            try:
                name, given = literal_call(node)
                if given and given.keys() <= tools[names[name]]["parameters"]["properties"].keys():
                    found.add((names[name], repr(sorted(given.items()))))
            except (AttributeError, KeyError, TypeError, ValueError):
                pass  # It is no call of a tool.
    return found


def literal_call(node: ast.expr) -> tuple[str, Record]:
    if isinstance(node, ast.Call) and node.keywords and not node.args:
        return ast.unparse(node.func), {k.arg: ast.literal_eval(k.value) for k in node.keywords}
    if "name" in (call := ast.literal_eval(node)):
        return call["name"], call.get("arguments", call.get("parameters"))
    [(name, given)] = call.items() if isinstance(call, dict) else [call]
    return name, given


@functools.cache
def judge(kind: str, index: int, reply: Reply, mode: str) -> tuple[bool, bool]:
    """Whether the calls that ran are right, and whether a plain call was lost without a word."""
    (tools, answers), box = tasks(kind)[index], toolbox(kind, index, mode)
    results = box.run(reply) if isinstance(reply, str) else [box.call(*call) for call in reply]
    ran = [(result.tool_name, result.arguments) for result in results if result.ok]
    is_right = matches(ran, answers) and (not answers or len(ran) == len(results))
    if not isinstance(reply, str) or len(ran) < len(results) or (is_right and answers):
        return is_right, False
    written = Counter(name for name, _ in plain_calls(reply, tools))
    return is_right, bool(written - Counter(name for name, _ in ran))


def score(model: str, kinds: tuple[str, ...], most: int | None) -> Counter[str]:
    counts = Counter[str]()
    for kind in kinds:
        for index, (reply, verdict) in enumerate([*replies(model, kind)][:most]):
            counts.update(replies=1, baseline=verdict)
            for mode in MODES:
                # Native calls don't depend on the mode, so they are judged once.
                right, lost = judge(
                    kind, index, reply, mode if isinstance(reply, str) else "strict"
                )
                counts.update({mode: right, f"{mode} lost": lost})
    return counts


def run(bench: Bench) -> Iterator[Result]:
    if missing := [name for name in ROOTS if not os.environ.get(name)]:
        reason = f"Skipped: set {' and '.join(missing)} to the clones; see benches/leaderboard.py."
        bench.progress(reason)
        yield Table(TITLE, ["Reader"], [], reason)
        return
    chosen, most = bench.size((models(), None), (models()[::24], 20))
    scores = [score(model, KINDS, most) for model in chosen]
    total = sum(scores, Counter[str]())
    idle = sum((score(model, (IRRELEVANCE,), most) for model in chosen), Counter[str]())

    def row(label: str, key: str) -> list[object]:
        gains = [100 * (each[key] - each["baseline"]) / each["replies"] for each in scores]
        is_ours = key in MODES
        return [
            label,
            percent(total[key], total["replies"]),
            f"{statistics.median(gains):+.1f} points" if is_ours else "",
            total[f"{key} lost"] if is_ours else "",
            percent(idle[key], idle["replies"]),
        ]

    yield Table(
        TITLE,
        ["Reader", "Right", "The median model's gain", "Replies with a lost call", "Irrelevance"],
        [row(*each) for each in READERS.items()],
        f"{total['replies']:,} raw replies of {len(chosen)} models to the Python tasks of the "
        "Berkeley Function Calling Leaderboard (BFCL), in its results of 11 August 2024. A reply "
        "is right if the calls that ran are BFCL's answer and none was refused. A call is lost "
        "if it fills a line or a code block and neither ran nor was reported; that includes the "
        "calls of turns that a model made up. Irrelevance is the share of "
        f"{idle['replies']:,} further replies, to tasks that no tool fits, in which nothing ran.",
    )
    for label, key in READERS.items():
        yield Share(label.replace("`", ""), 100 * total[key] / total["replies"], total["replies"])
    for label, mode, bound in (("", "strict", 81), (', `text_calls="any"`', "any", 83)):
        right = 100 * total[mode] / total["replies"]
        yield Target(f"Real replies{label}", "right", right, at_least=bound, unit="%")
