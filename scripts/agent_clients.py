"""Drives real agents, directly and through the proxy: `python scripts/dev.py agents [NAME...]`.

Each must write a file, with the recipe of docs/proxy.md and a scripted model that makes one fault.
They run in an empty environment, in a network namespace with only loopback, so this needs Linux.
crush is taken from PATH; conda-forge has it.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.proxy.servers import Servers, speak  # noqa: E402
from tests.routes.table import tagged  # noqa: E402
from tests.support.protocols import Raw, Say  # noqa: E402

TASK = "Write hello to out.txt."
INSIDE = "TOOLMEND_IN_NAMESPACE"
QUIET_CODEX = """
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
[features]
plugins = false
apps = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
"""
QUIET_CRUSH = ("disable_metrics", "disable_provider_auto_update", "disable_default_providers")
WRITE = """
def write_file(file_path: str, content: str) -> str:
    "Writes a file."
    return str(open(file_path, "w").write(content))
"""


def read_recipe(language, url):
    page = (ROOT / "docs/proxy.md").read_text(encoding="utf-8")
    return re.search(f"```{language}\n(.*?)```", page, re.S)[1].replace(
        "http://127.0.0.1:8700", url
    )


def set_up_codex(home, work, url):
    (home / "config.toml").write_text(read_recipe("toml", url) + QUIET_CODEX)
    options = ["exec", "--skip-git-repo-check", "--ephemeral", "-s", "workspace-write"]
    return options, {"CODEX_HOME": str(home)}, ("exec_command", {"cmd": "printf hello > out.txt"})


def set_up_claude(home, work, url):
    variables = dict(re.findall(r"(\w+)=(\S+)", read_recipe("sh", url)))
    variables["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    return ["--permission-mode", "acceptEdits", "-p"], variables, write_call("Write", work)


def set_up_crush(home, work, url):
    config = json.loads(read_recipe("json", url)) | {"options": dict.fromkeys(QUIET_CRUSH, True)}
    (work / "crush.json").write_text(json.dumps(config))
    return ["run", "-q"], {}, write_call("write", work)


def set_up_llm(home, work, url):
    (home / "extra-openai-models.yaml").write_text(read_recipe("yaml", url))
    options = ["-m", "m", "--functions", WRITE]
    return options, {"LLM_USER_PATH": str(home)}, write_call("write_file", work)


def write_call(name, work):
    return name, {"file_path": str(work / "out.txt"), "content": "hello"}


CLIENTS = {
    "codex": ("responses", set_up_codex),
    "claude": ("anthropic", set_up_claude),
    "crush": ("chat", set_up_crush),
    "llm": ("chat", set_up_llm),
}
# The model's replies in turn. After them it says that it is done.
TASKS = {
    "no fault": lambda name, given: [Say(calls=[(name, given)])],
    "call in text": lambda name, given: [Say(f"Writing it.\n{tagged(name, **given)}")],
    "prefixed name": lambda name, given: [Say(calls=[(f"functions.{name}", given)])],
    "broken JSON": lambda name, given: [Say(calls=[(name, repr(given))])],
    "wrapped arguments": lambda name, given: [Say(calls=[(name, {"arguments": given})])],
    "no arguments, then right": lambda name, given: [Say(calls=[(name, a)]) for a in ({}, given)],
    "empty, then right": lambda name, given: [Say(), Say(calls=[(name, given)])],
    "one system message only": lambda name, given: [Say(calls=[(name, given)])],
}


def find_program(name):
    """Some of the programs lie inside their Python packages."""
    packages = Path(sysconfig.get_path("purelib"))
    inside = [*packages.glob(f"*codex*/bin/{name}"), *packages.glob(f"*/_bundled/{name}")]
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return str(inside[0]) if inside else shutil.which(name, path=path)


def make_model(api, task, replies):
    def answer(request):
        history = request.get("messages") or request["input"]
        roles = ["system"] * ("system" in request or "instructions" in request)
        roles += [message.get("role") for message in history]
        if task == "one system message only" and {"system", "developer"} & {*roles[1:]}:
            return Raw({"error": {"message": "System message must be at the beginning."}}, 400)
        say = replies.pop(0) if replies and request.get("tools") else Say("Done")
        return speak(api, say, request.get("stream"))

    return answer


def run_task(name, task, is_direct):
    """Returns whether the client wrote the file and ended with the model's answer."""
    api, set_up = CLIENTS[name]
    with tempfile.TemporaryDirectory() as folder, Servers() as servers:
        home, work = Path(folder, "home"), Path(folder, "work")
        home.mkdir(), work.mkdir()
        options, variables, call = set_up(
            home, work, servers.model_url if is_direct else servers.url
        )
        servers.script(*[make_model(api, task, TASKS[task](*call))] * 20)
        try:
            done = subprocess.run(
                [find_program(name), *options, TASK],
                cwd=work,
                env={"HOME": str(home), "PATH": os.defpath, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=60,
            )
        except subprocess.TimeoutExpired:
            return False
        written = work / "out.txt"
        has_passed = written.exists() and written.read_text() == "hello" and "Done" in done.stdout
        if not (has_passed or is_direct):
            print(*servers.lines, done.stdout[-1000:], done.stderr[-1000:], sep="\n")
        return has_passed


def main(names):
    if unknown := set(names) - CLIENTS.keys():
        sys.exit(f"No client is named {min(unknown)!r}; choose from {', '.join(CLIENTS)}")
    if INSIDE not in os.environ:
        isolated = ["unshare", "--map-root-user", "--net", sys.executable, *sys.argv]
        os.execvpe(isolated[0], isolated, os.environ | {INSIDE: "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    counts = Counter()
    for name in names or CLIENTS:
        if not find_program(name):
            print(f"{name}: skipped, since it is not installed")
            continue
        for task in TASKS:
            direct, proxied = (run_task(name, task, is_direct) for is_direct in (True, False))
            counts.update(tasks=1, direct=direct, proxied=proxied)
            print(
                f"{name:8}{task:26}directly: {direct!s:7}through the proxy: {proxied}", flush=True
            )
    print(
        "Of {tasks} tasks, {direct} pass directly, {proxied} through the proxy.".format_map(counts)
    )
    sys.exit(not counts or counts["proxied"] < counts["tasks"])


if __name__ == "__main__":
    main(sys.argv[1:])
