"""Runs toolmend's demo, tests, linters or benchmarks in a clone, given only Python and Rust.

Each command installs what it needs, and the clone as it is now, into an ignored .venv-* folder.
"""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BACKENDS = ("rust", "python")
# The minor versions of Python on which an extra can be installed, where that is not all of them.
PYTHONS = {"crewai": range(14), "embeddings": range(15), "litellm": range(16)}
PYTHONS.update(dict.fromkeys(("gateway", "langchain", "pydantic-ai"), range(11, 100)))
WHEEL_SOURCES = ["*.toml", "Cargo.lock", "README.md", "build_backend/*.py", "python/**/*"]
WHEEL_SOURCES += ["rust/*/Cargo.toml", "rust/*/src/**/*"]

# CrewAI and LiteLLM hold other packages back, so a second environment does without them.
DEV_EXTRAS = ("crewai", "embeddings", "litellm", "mcp", "proxy")
NEWEST_EXTRAS = ("embeddings", "gateway", "langchain", "mcp", "otel", "proxy", "pydantic-ai")
TESTS_IN_NEWEST = {
    "tests/gateway": "gateway",
    "tests/langchain_integration": "langchain",
    "tests/otel_integration": "otel",
    "tests/proxy": "proxy",
    "tests/pydantic_ai_integration": "pydantic-ai",
}
TESTS_IN_BOTH = [
    "tests/mcp_integration",
    "tests/routes",
    "tests/search/test_meanings.py",
    "tests/wire",
]
MODULES_IN_NEWEST = ("_gateway", "langchain", "otel", "pydantic_ai")

# A command, and the variables to add to its environment.
Job = tuple[Sequence[object], Mapping[str, str]]


def run(*command: object) -> None:
    print("$", *command, flush=True)
    try:
        status = subprocess.run([*map(str, command)]).returncode
    except FileNotFoundError:
        sys.exit(f"{command[0]} is not installed, or not on PATH")
    if status:
        sys.exit(status)


def side_by_side(jobs: Mapping[str, Job], passing: Sequence[int] = (0,)) -> None:
    """Runs the jobs, one on each core. The first prints as it goes, and the others when done."""

    def finish(title: str) -> tuple[int, bytes]:
        command, variables = jobs[title]
        with tempfile.TemporaryFile() as held:
            to = None if title == next(iter(jobs)) else held
            env = {**os.environ, **variables}
            done = subprocess.run([*map(str, command)], env=env, stdout=to, stderr=to)
            held.seek(0)
            return done.returncode, held.read()

    failed = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = pool.map(finish, jobs)
        for title in jobs:
            print(f"{title}:", flush=True)
            status, output = next(outcomes)
            sys.stdout.buffer.write(output)
            if status not in passing:
                failed.append(title)
    if failed:
        sys.stdout.flush()
        sys.exit(f"Failed: {'; '.join(failed)}")


def home_of(name: str) -> Path:
    return ROOT / f".venv-{name}-{sys.version_info.major}.{sys.version_info.minor}"


def python_in(home: Path) -> Path:
    return home / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


@cache
def uv() -> tuple[object, ...]:
    """The command for uv, which has an environment of its own."""
    python = python_in(home_of("uv"))
    if not any(python.parent.glob("uv*")):
        run(sys.executable, "-m", "venv", "--clear", home_of("uv"))
        run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    return python, "-m", "uv"


@cache
def wheel() -> Path:
    """The wheel of the clone as it is now. It is built again only when a source has changed."""
    digest = hashlib.sha256(os.environ.get("TOOLMEND_PURE", "").encode())
    for path in sorted(path for pattern in WHEEL_SOURCES for path in ROOT.glob(pattern)):
        if path.is_file() and path.suffix != ".pyc":
            digest.update(bytes(path) + path.read_bytes())
    folder = ROOT / ".cache" / "wheel" / digest.hexdigest()[:16]
    if not any(folder.glob("*.whl")):
        print("Building the wheel. The first compile takes about a minute.", flush=True)
        shutil.rmtree(folder.parent, ignore_errors=True)
        run(*uv(), "build", "--wheel", f"--python={sys.executable}", f"--out-dir={folder}")
    return next(folder.glob("*.whl"))


def environment(name: str, extras: Iterable[str] = (), *options: str) -> Path:
    """Brings the named environment of this Python version up to date, and returns its program."""
    python = python_in(home_of(name))
    if not python.exists():
        run(*uv(), "venv", "--quiet", "--clear", f"--python={sys.executable}", home_of(name))
    # Dependencies come from pyproject.toml, since only there do they count as direct.
    wanted = [wheel(), "--requirements=pyproject.toml", *(f"--extra={each}" for each in extras)]
    run(*uv(), "pip", "install", "--quiet", f"--python={python}", *wanted, *options)
    return python


def fits(extra: str) -> bool:
    return sys.version_info.minor in PYTHONS.get(extra, range(100))


def installable(extras: Sequence[str]) -> list[str]:
    if missing := ", ".join(extra for extra in extras if not fits(extra)):
        print(f"Leaving out what this Python can't install: {missing}", flush=True)
    return [extra for extra in extras if fits(extra)]


def require_every_extra() -> None:
    if missing := ", ".join(extra for extra in PYTHONS if not fits(extra)):
        sys.exit(f"This command needs {missing}, and so Python 3.11 to 3.13.")


def dev(group: str) -> Path:
    # LiteLLM is held at the declared floor, as CrewAI's own extra holds it.
    floor = ["litellm==1.105.3"] if fits("litellm") else []
    return environment("dev", installable(DEV_EXTRAS), f"--group={group}", *floor)


def newest(group: str) -> Path:
    return environment("newest", installable(NEWEST_EXTRAS), f"--group={group}", "--upgrade")


def pytest_jobs(where: str, python: Path, arguments: Sequence[str]) -> dict[str, Job]:
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    return {
        f"Tests {where}, on the {backend.title()} backend": (command, {"TOOLMEND_BACKEND": backend})
        for backend in BACKENDS
    }


def ignoring(folders: Iterable[str]) -> list[str]:
    return [f"--ignore={folder}" for folder in folders]


def is_within(argument: str, paths: Iterable[str]) -> bool:
    """Whether pytest's argument names one of these paths, or something inside one."""
    return any(Path(argument.partition("::")[0]).is_relative_to(path) for path in paths)


def demo(arguments: Sequence[str]) -> None:
    """send a few messy calls to real functions, and a messy stream through the proxy"""
    python = environment("demo", ["proxy"])
    run(python, "examples/quickstart.py", *arguments)
    run(python, "examples/proxy.py")


def test(arguments: Sequence[str]) -> None:
    """run pytest on both backends, and the Rust tests; with arguments, pytest alone"""
    named = [each for each in arguments if is_within(each, ["tests"])]
    options = [each for each in arguments if each not in named]
    named = [each for each in named if Path(each) != Path("tests")]
    first = [each for each in named if not is_within(each, TESTS_IN_NEWEST)]
    shared = [*(path for path, extra in TESTS_IN_NEWEST.items() if fits(extra)), *TESTS_IN_BOTH]
    present = [each for each in shared if Path(each).exists()]
    second = [each for each in named or present if is_within(each, shared)]
    jobs = {}
    if first or not named:
        selection = [*first, *ignoring(TESTS_IN_NEWEST), *options]
        jobs |= pytest_jobs("beside CrewAI", dev("test"), selection)
    if second:
        jobs |= pytest_jobs("at the newest releases", newest("test-newest"), second + options)
    if not jobs:
        sys.exit("Those tests need an extra that this Python can't install.")
    if not arguments:
        jobs["Tests of the Rust core"] = (
            ["cargo", "test", "--quiet", "--package=toolmend-core"],
            {},
        )
    # With -k, one environment may have no test to run, for which pytest's status is 5.
    side_by_side(jobs, (0, 5) if options and len(jobs) > len(BACKENDS) else (0,))


def test_lowest(arguments: Sequence[str]) -> None:
    """run pytest on the lowest declared version of each dependency, without CrewAI"""
    options = ("--group=test", "--resolution=lowest-direct")
    python = environment("lowest", ["embeddings", "mcp"], *options)
    selection = [*ignoring(TESTS_IN_NEWEST), *arguments]
    side_by_side(pytest_jobs("at the lowest releases", python, selection))


def test_newest(arguments: Sequence[str]) -> None:
    """run all of pytest on the newest releases, which CrewAI and LiteLLM would hold back"""
    unfit = [path for path, extra in TESTS_IN_NEWEST.items() if not fits(extra)]
    selection = [*ignoring(unfit), *arguments]
    side_by_side(pytest_jobs("at the newest releases", newest("test-newest"), selection))


def extras(arguments: Sequence[str]) -> None:
    """install each extra alone, at its newest releases, and run its examples; takes extras"""
    from check_extra import EXTRAS

    if unknown := [each for each in arguments if each not in EXTRAS]:
        sys.exit(f"No extra is named {unknown[0]!r}; choose from {', '.join(EXTRAS)}")
    jobs: dict[str, Job] = {}
    for extra in installable(arguments or [*EXTRAS]):
        shutil.rmtree(home_of(f"only-{extra}"), ignore_errors=True)
        python = environment(f"only-{extra}", [extra])
        jobs[f"The {extra} extra"] = ([python, "scripts/check_extra.py", extra, *uv()], {})
    side_by_side(jobs)


def agents(arguments: Sequence[str]) -> None:
    """drive Codex, Claude Code, crush and llm through the proxy, on Linux; takes their names"""
    run(environment("agents", ["proxy"], "--group=agents"), "scripts/agent_clients.py", *arguments)


def lint(arguments: Sequence[str]) -> None:
    """run ruff, mypy, rustfmt and clippy"""
    require_every_extra()
    python = dev("lint")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check")
    # Each module is judged where its packages are, and read silently in the other place.
    files = sorted([*Path("python").glob("**/*.py*"), *Path("tests/typing").glob("*.py")])
    files = [file for file in files if file.suffix in (".py", ".pyi")]
    second = [f for f in files if any(p.removesuffix(".py") in MODULES_IN_NEWEST for p in f.parts)]
    first = [file for file in files if file not in second]
    second.append(Path("python/toolmend/embeddings.py"))
    mypy = ["-m", "mypy", "--follow-imports=silent"]
    apart = {"MYPY_CACHE_DIR": ".mypy_cache/newest"}
    clippy = ["cargo", "clippy", "--quiet", "--all-targets", "--", "--deny=warnings"]
    side_by_side(
        {
            "mypy beside CrewAI": ([python, *mypy, *first], {}),
            "mypy at the newest releases": ([newest("lint"), *mypy, *second], apart),
            "clippy": (clippy, {"PYO3_PYTHON": str(python)}),
        }
    )
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "fmt", "--manifest-path=rust/fuzz/Cargo.toml", "--check")


def bench(arguments: Sequence[str]) -> None:
    """run the benchmarks; takes section names and --quick"""
    require_every_extra()
    python = dev("bench")
    os.environ["TOOLMEND_NEWEST_PYTHON"] = str(newest("bench-newest"))
    run(python, "-m", "benches", *arguments)


def dist(arguments: Sequence[str]) -> None:
    """build dist/ and try each way to install; takes the interpreters to try"""
    run(uv()[0], "scripts/check_install.py", *arguments)


def main() -> None:
    commands = {
        command.__name__.replace("_", "-"): command
        for command in (demo, test, test_lowest, test_newest, extras, agents, lint, bench, dist)
    }
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{name:13}{command.__doc__}" for name, command in commands.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, default=[])
    options = parser.parse_args(sys.argv[1:] or ["--help"])
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"toolmend needs Python 3.10 or later, and this is {sys.version.split()[0]}")
    os.chdir(ROOT)
    # uv installs no bytecode, so with this set each process would compile CrewAI afresh.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Tests and benchmarks keep out of the user's cache, and ONNX Runtime reports nothing.
    os.environ.update(
        TOOLMEND_CACHE_DIR=str(ROOT / ".cache" / "vectors"), ORT_DISABLE_TELEMETRY="1"
    )
    commands[options.command](options.arguments)


if __name__ == "__main__":
    main()
