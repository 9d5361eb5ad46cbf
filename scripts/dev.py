"""Runs toolmend's demo, tests, linters or benchmarks in a clone, given only Python and Rust.

Each command installs what it needs, and the clone as it is now, into an ignored .venv-* folder.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Each extra, and the first Python on which it can't be installed.
EXTRAS = {"crewai": (3, 14), "embeddings": (3, 15), "litellm": (3, 16), "mcp": (4,)}


def run(*command: object) -> None:
    print("$", *command, flush=True)
    try:
        status = subprocess.run([*map(str, command)]).returncode
    except FileNotFoundError:
        sys.exit(f"{command[0]} is not installed, or not on PATH")
    if status:
        sys.exit(status)


def environment(name: str, *requirements: str) -> Path:
    """Brings the named environment of this Python version up to date, and returns its program."""
    home = Path(f".venv-{name}-{sys.version_info.major}.{sys.version_info.minor}")
    programs = home / ("Scripts" if os.name == "nt" else "bin")
    python = programs / "python"
    if not any(programs.glob("uv*")):
        print("The first run compiles the Rust core, which takes about a minute.", flush=True)
        run(sys.executable, "-m", "venv", "--clear", home)
        run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    if requirements:
        install = ["pip", "install", "--quiet", "--python", home, "--reinstall-package=toolmend"]
        run(python, "-m", "uv", *install, *requirements)
    return python.absolute()


def with_extras(*wanted: str, required: bool = False) -> str:
    """The requirement for this clone, with those of the extras that this Python can install."""
    usable = [extra for extra in wanted if sys.version_info < EXTRAS[extra]]
    if missing := ", ".join(extra for extra in wanted if extra not in usable):
        if required:
            sys.exit(f"This command needs {missing}, and so Python 3.10 to 3.13.")
        print(f"Leaving out what this Python is too new for: {missing}", flush=True)
    return f".[{','.join(usable)}]"


def demo(arguments: Sequence[str]) -> None:
    """send a few messy calls to real functions"""
    run(environment("demo", "."), "examples/quickstart.py", *arguments)


def test(arguments: Sequence[str]) -> None:
    """run the Rust tests, then pytest on both backends; with arguments, pytest alone"""
    python = environment("dev", with_extras(*EXTRAS), "--group=test")
    if not arguments:
        run("cargo", "test", "--quiet", "--package=toolmend-core")
    pytest_on_both_backends(python, arguments)


def test_lowest(arguments: Sequence[str]) -> None:
    """run pytest on the lowest declared version of each dependency, without CrewAI"""
    python = environment("lowest", ".[mcp]", "--group=test", "--resolution=lowest-direct")
    pytest_on_both_backends(python, arguments)


def test_newest(arguments: Sequence[str]) -> None:
    """run pytest on the newest releases, which CrewAI and LiteLLM would hold back"""
    python = environment("newest", with_extras("embeddings", "mcp"), "--group=test", "--upgrade")
    pytest_on_both_backends(python, arguments)


def pytest_on_both_backends(python: Path, arguments: Sequence[str]) -> None:
    """The two run side by side, so the second one's output is held back until the end."""
    command = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    rust, pure = ({**os.environ, "TOOLMEND_BACKEND": name} for name in ("rust", "python"))
    with tempfile.TemporaryFile() as held:
        second = subprocess.Popen(command, env=pure, stdout=held, stderr=held)
        print("Tests on the Rust backend:", flush=True)
        first = subprocess.run(command, env=rust)
        print("Tests on the Python backend:", flush=True)
        second.wait()
        held.seek(0)
        sys.stdout.buffer.write(held.read())
    sys.exit(first.returncode or second.returncode)


def lint(arguments: Sequence[str]) -> None:
    """run ruff, mypy, rustfmt and clippy"""
    python = environment("dev", with_extras(*EXTRAS, required=True), "--group=lint")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "mypy")
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "fmt", "--manifest-path=rust/fuzz/Cargo.toml", "--check")
    os.environ["PYO3_PYTHON"] = str(python)
    run("cargo", "clippy", "--quiet", "--all-targets", "--", "--deny=warnings")


def bench(arguments: Sequence[str]) -> None:
    """run the benchmarks; takes section names and --quick"""
    python = environment("dev", with_extras(*EXTRAS, required=True), "--group=bench")
    run(python, "-m", "benches", *arguments)


def dist(arguments: Sequence[str]) -> None:
    """build dist/ and try each way to install; takes the interpreters to try"""
    run(environment("dist"), "scripts/check_install.py", *arguments)


def main() -> None:
    commands = {
        command.__name__.replace("_", "-"): command
        for command in (demo, test, test_lowest, test_newest, lint, bench, dist)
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
    commands[options.command](options.arguments)


if __name__ == "__main__":
    main()
