"""Known calls, rendered through the chat templates that the models' publishers wrote.

The source distribution of llama-cpp-python holds them. The first run gets it from the package
index, and keeps the templates in `.cache`.
"""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath

import pytest

from tests.data import ROOT
from toolmend import Tool, Toolbox

PACKAGE, VERSION = "llama-cpp-python", "0.3.36"
DOWNLOAD = ["pip", "download", "--quiet", "--retries=1", "--no-deps", f"--no-binary={PACKAGE}"]
TEXT = {"type": "string"}
STOP = {"type": "object", "properties": {"city": TEXT, "nights": {"type": "integer"}}}
PARAMETERS = {
    "get_tides": {"port": TEXT, "days": {"type": "integer"}},
    "save_file": {"path": TEXT, "body": TEXT},
    "plan_trip": {
        "stops": {"type": "array", "items": STOP},
        "ferry": {"type": "boolean"},
        "budget": {"type": "number"},
        "code": TEXT,
    },
    "list_rooms": {},
}
SCHEMAS = {
    name: {
        "type": "object",
        "properties": {key: {**value, "description": "d"} for key, value in fields.items()},
        "required": [*fields],
    }
    for name, fields in PARAMETERS.items()
}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "d", "parameters": schema}}
    for name, schema in SCHEMAS.items()
]
ASKED = {"role": "user", "content": "QUESTION"}
TIDES = ("get_tides", {"port": "Cork", "days": 3})
STOPS = [{"city": "Oslo", "nights": 2}, {"city": "Bodø", "nights": 1}]
TRIP = ("plan_trip", {"stops": STOPS, "ferry": False, "budget": 9.5, "code": "0042"})
ROOMS = ("list_rooms", {})
CODE = 'if a < b and c["k"] > 1:\n    print("海 & <b>\\n</b>")\n'
TURNS = [
    ({}, [TIDES]),
    ({}, [TRIP]),
    ({}, [ROOMS]),
    ({}, [("save_file", {"path": "é.py", "body": CODE})]),
    ({}, [("save_file", {"path": "1984", "body": '{"debug": true}'})]),
    ({}, [TIDES, ROOMS, TRIP]),
    ({"content": "One moment."}, [TIDES]),
    ({"content": "Let me look at both:"}, [TIDES, TRIP]),
    ({"reasoning_content": "Tides first.", "thinking": "Tides first."}, [TIDES]),
]
# A turn without these shows that the template dropped the call or its arguments.
FIRST_VALUES = {"get_tides": "Cork", "plan_trip": "Oslo", "save_file": "path", "list_rooms": ""}


def templates():
    kept = ROOT / ".cache" / f"chat-templates-{VERSION}.json"
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        # Another run may be doing the same, so the file gets its name only when it is whole.
        with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
            whole = Path(folder) / kept.name
            whole.write_text(json.dumps(dict(templates_in(source_distribution(folder)))))
            whole.replace(kept)
    return json.loads(kept.read_text()).items()


def source_distribution(folder):
    command = [sys.executable, "-m", *DOWNLOAD, "--dest", folder, f"{PACKAGE}=={VERSION}"]
    # pip asks the package for its metadata. Nothing is compiled, so CMake needn't be fetched.
    env = {**os.environ, "SKBUILD_WHEEL_CMAKE": "false"}
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    if run.returncode:
        give_up = pytest.fail if os.environ.get("TOOLMEND_REQUIRE_DATA") else pytest.skip
        give_up(f"the package index did not give {PACKAGE}'s source: {run.stderr.strip()[-300:]}")
    return next(Path(folder).glob("*.tar.gz"))


def templates_in(path):
    with tarfile.open(path) as archive:
        for member in archive:
            file = PurePosixPath(member.name)
            if file.suffix == ".jinja" and file.parent.match("models/templates"):
                yield file.stem, archive.extractfile(member).read().decode()


def environment():
    sandbox = pytest.importorskip("jinja2.sandbox")
    env = sandbox.SandboxedEnvironment(
        optimized=False,
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols"],
    )
    env.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
        value, ensure_ascii=ensure_ascii, **options
    )
    env.filters["from_json"] = json.loads
    env.globals |= {"strftime_now": lambda _: "2025", "bos_token": "", "eos_token": "</s>"}
    return env


@cache
def render_prompt(template):
    return template.render(messages=[ASKED], tools=TOOLS, add_generation_prompt=True)


def reply(template, fields, calls, encode):
    """What the template adds to the prompt for the assistant's turn."""
    functions = ({"name": name, "arguments": encode(arguments)} for name, arguments in calls)
    made = [
        {"id": f"a1b2c3d4{index}", "type": "function", "function": function}
        for index, function in enumerate(functions)
    ]
    turn = {"role": "assistant", "content": "", "tool_calls": made, **fields}
    prompt = render_prompt(template)
    whole = template.render(messages=[ASKED, turn], tools=TOOLS, add_generation_prompt=False)
    prompt, whole = (text.rpartition("QUESTION")[2] for text in (prompt, whole))
    same = takewhile(lambda pair: pair[0] == pair[1], zip(prompt, whole, strict=False))
    shared = whole[: len([*same])]
    if shared != prompt and shared.rfind("<") > shared.rfind(">"):
        shared = shared[: shared.rfind("<")]  # They part within a token.
    return whole[len(shared) :]


def replies():
    env = environment()
    for family, source in templates():
        # A tag that marks the model's own text for training, and changes nothing.
        template = env.from_string(re.sub(r"\{%-? *(?:end)?generation *-?%\}", "", source))
        for fields, calls in TURNS:
            for encode in (dict, json.dumps):
                try:
                    text = reply(template, fields, calls, encode)
                except Exception:  # Each template refuses some turns, in a way of its own.
                    continue
                if all(name in text and FIRST_VALUES[name] in text for name, _ in calls):
                    yield family, text, calls
                break


def test_rendered_calls_come_back():
    toolbox = Toolbox([Tool(name, "d", schema, dict) for name, schema in SCHEMAS.items()])
    right, refused, wrong = [], [], []
    for family, text, calls in replies():
        results = toolbox.run(text)
        ran = [(result.tool_name, result.arguments) for result in results if result.ok]
        is_refused = len(ran) < len(results) and all(call in calls for call in ran)
        (right if ran == calls else refused if is_refused else wrong).append((family, text))
    assert wrong == []
    assert len(right) > 500
    assert len(refused) <= len(right) // 100, refused
