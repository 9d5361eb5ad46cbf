"""Counts the right native calls of SmolLM2-1.7B-Instruct on llama.cpp, with and without a proxy.

Usage: python -m scripts.local_model.score [--llama FOLDER] [--forge PYTHON] [--tuning] [--first N]
Needs openai, the `proxy` extra, and BFCL_TASKS as benches/leaderboard.py describes it. The first
run downloads 3.4 GB into .cache/local-model. Replies are kept there too, so a run after a change
computes only the requests that are new. Delete `replies` after changing the server or template.
A llama.cpp that was compiled for the machine, given as `--llama`, can be much faster.
"""

import argparse
import hashlib
import json
import random
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai

from benches import leaderboard
from scripts.local_model.run import CACHE, download_model, install_llama, run, serve, serve_model

MODEL = "SmolLM2-1.7B-Instruct"
REPLIES = CACHE / "replies"
KINDS = ("simple", "multiple_function")  # Those whose answer is one call.
SEED, SCORED, TUNING = 0, 100, 24
SLOTS, MAX_TOKENS = 8, 128
# forge adds these to a request. They say what the server does anyway.
DEFAULTS = {"stream": False, "cache_prompt": True}
VERDICTS = ("right", "wrong", "no call", "error")

Question = tuple[str, leaderboard.Task]


def draw_questions(*, tuning: bool) -> list[Question]:
    """Returns the scored tasks, or the others on which wording may be tuned."""
    questions = []
    for kind in KINDS:
        rows = leaderboard.records("BFCL_TASKS", f"{leaderboard.STEM}{kind}.json")
        questions += zip([row["question"] for row in rows], leaderboard.tasks(kind), strict=True)
    random.Random(SEED).shuffle(questions)
    if not tuning:
        return questions[:SCORED]
    scored = {text for text, _ in questions[:SCORED]}  # The two kinds share questions.
    return [(text, task) for text, task in questions if text not in scored][-TUNING:]


def quantize_model(programs: Path) -> Path:
    weights = CACHE / f"{MODEL}-Q4_0.gguf"
    if not weights.exists():
        partial = weights.with_suffix(".partial")
        run(programs / "llama-quantize", download_model(MODEL), partial, "Q4_0")
        partial.replace(weights)
    return weights


def locate_reply(body: bytes) -> Path:
    """Returns the file for a request's reply. Nested keys keep their order: the model sees it."""
    request = DEFAULTS | json.loads(body)
    for message in request["messages"]:  # Calls get random ids, which the template leaves out.
        message.pop("tool_call_id", None)
        for call in message.get("tool_calls") or ():
            call.pop("id", None)
    key = json.dumps(sorted(request.items())).encode()
    return REPLIES / f"{hashlib.sha256(key).hexdigest()}.json"


@contextmanager
def keep_replies(url: str) -> Iterator[str]:
    """Stands before the server, so that every route gets the same reply to the same request."""

    def ask(method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
            connection.request(method, path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, response.read()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_reply(*ask("GET", self.path))

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            file = locate_reply(body)
            if not file.exists():
                status, reply = ask("POST", self.path, body)
                kept = {"request": json.loads(body), "status": status, "reply": json.loads(reply)}
                file.write_text(json.dumps(kept))
            kept = json.loads(file.read_text())
            self.send_reply(kept["status"], json.dumps(kept["reply"]).encode())

        def send_reply(self, status: int, reply: bytes) -> None:
            self.send_response_only(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    REPLIES.mkdir(parents=True, exist_ok=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def judge_question(client: openai.OpenAI, question: Question) -> str:
    """Asks as a plain client does, and judges the native calls as they come: nothing is mended."""
    text, task = question
    try:
        reply = client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": text}],
            tools=[{"type": "function", "function": each} for each in task.tools.values()],
            temperature=0,
            max_tokens=MAX_TOKENS,
        )
    except openai.APIStatusError:
        return "error"
    functions = [call.function for call in reply.choices[0].message.tool_calls or []]
    if not functions:
        return "no call"
    try:
        calls = [(function.name, json.loads(function.arguments)) for function in functions]
    except ValueError:
        return "wrong"
    return "right" if leaderboard.matches(calls, task.answers) else "wrong"


def print_score(route: str, url: str, questions: list[Question]) -> None:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=None)
    with client, ThreadPoolExecutor(SLOTS) as pool:
        counts = Counter(pool.map(lambda question: judge_question(client, question), questions))
    print(f"{route}:", ", ".join(f"{counts[each]} {each}" for each in VERDICTS), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--llama", type=Path, help="llama.cpp's programs; by default conda-forge's")
    parser.add_argument("--forge", type=Path, help="a Python that has forge-guardrails")
    parser.add_argument("--tuning", action="store_true", help="ask the tasks that aren't scored")
    parser.add_argument("--first", type=int, help="ask only so many tasks")
    given = parser.parse_args()
    questions = draw_questions(tuning=given.tuning)[: given.first]
    programs = given.llama or install_llama()
    options = ["--ctx-size", str(1536 * SLOTS), "--parallel", str(SLOTS), "--cache-ram", "4096"]
    model = serve_model(programs, quantize_model(programs), *options)
    with model as model_url, keep_replies(model_url) as url:
        proxy = [sys.executable, "-m", "toolmend", "proxy", url]
        routes = {"proxy": proxy, "tools-in-prompt": [*proxy, "--tools-in-prompt"]}
        if given.forge:
            routes["forge"] = [given.forge, "-m", "forge.proxy", "--backend-url", url]
        print_score("direct", url, questions)
        for route, command in routes.items():
            with serve(route, *command) as route_url:
                print_score(route, route_url, questions)


if __name__ == "__main__":
    main()
