"""Builds dist/, then installs toolmend in each documented way and runs its main job.

Every install is made by pip, in a new environment outside the checkout. The git URL installs the
last commit. Run it as `python scripts/dev.py dist [INTERPRETER...]`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"

MAIN_JOB = """
import importlib.resources, sys
import toolmend

def add(a: int, b: int) -> int:
    "Adds two numbers."
    return a + b

toolbox = toolmend.Toolbox([add])
assert toolbox.call("functions.ADD", "{'a': 2, b: '3',}").output == 5
assert not toolbox.call("add", '{"a": 2, "b":').ok
assert toolmend.NameIndex(["web_search"]).resolve("web_serach") == "web_search"
assert [tool.name for tool in toolbox.search("adding a number")] == ["add"]
assert toolmend.BACKEND == sys.argv[1], toolmend.BACKEND
assert importlib.resources.files("toolmend").joinpath("py.typed").is_file()
"""

WITH_RUST = {name: value for name, value in os.environ.items() if not name.startswith("TOOLMEND_")}
WITHOUT_RUST = WITH_RUST | {
    "PATH": os.pathsep.join(
        folder for folder in os.get_exec_path() if not shutil.which("cargo", path=folder)
    )
}
PURE = WITHOUT_RUST | {"TOOLMEND_PURE": "1"}
BROKEN_COMPILER = WITH_RUST | {"RUSTFLAGS": "--no-such-flag"}


def run(*command: object, env: Mapping[str, str] = WITH_RUST, fails: bool = False) -> str:
    done = subprocess.run(
        [*map(str, command)],
        env=env,
        cwd=tempfile.gettempdir(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    if bool(done.returncode) != fails:
        sys.exit(f"{done.stdout}\n{done.args} ended with status {done.returncode}")
    return done.stdout


def build() -> tuple[Path, Path, Path]:
    """Both wheels are built from the source distribution, which proves it complete."""
    shutil.rmtree(DIST, ignore_errors=True)
    uv_build = [sys.executable, "-m", "uv", "build", "--no-cache", "--out-dir", DIST]
    run(*uv_build, "--sdist", ROOT)
    (sdist,) = DIST.glob("*.tar.gz")
    # By default the wheel would be tagged for this machine alone.
    run(*uv_build, "--wheel", sdist, "-Cmaturin.build-args=--compatibility pypi")
    run(*uv_build, "--wheel", sdist, env=PURE)
    (compiled,) = DIST.glob("*-cp310-abi3-*.whl")
    (pure,) = DIST.glob("*-py3-none-any.whl")
    return sdist, compiled, pure


@contextmanager
def clean_environment(interpreter: str, purpose: str) -> Iterator[Path]:
    """Yields the folder of the environment's programs."""
    print(f"  {purpose} ... ", end="", flush=True)
    with tempfile.TemporaryDirectory() as home:
        run(interpreter, "-m", "venv", home)
        yield Path(home, "Scripts" if os.name == "nt" else "bin")
    print("ok")


def main() -> None:
    print("Building dist/", flush=True)
    sdist, compiled, pure = build()
    git_url = f"git+{ROOT.as_uri()}"
    installs = [
        ("compiled wheel", compiled, WITHOUT_RUST, "rust"),
        ("pure wheel", pure, WITHOUT_RUST, "python"),
        ("source distribution", sdist, WITH_RUST, "rust"),
        ("git URL", git_url, WITH_RUST, "rust"),
        ("git URL with TOOLMEND_PURE=1", git_url, PURE, "python"),
        ("clone with TOOLMEND_PURE=1", ROOT, PURE, "python"),
    ]
    failures = [("no Rust", WITHOUT_RUST), ("a failed compile", BROKEN_COMPILER)]
    # pip would otherwise reuse the wheel that it built from the same commit with other settings.
    pip_install = ["-m", "pip", "install", "--no-cache-dir", "--no-compile"]
    for interpreter in sys.argv[1:] or [sys.executable]:
        print(run(interpreter, "--version").strip())
        for purpose, source, env, backend in installs:
            with clean_environment(interpreter, purpose) as programs:
                # In two steps, since older pips refuse `name[extra] @` before a local git URL.
                run(programs / "python", *pip_install, source, env=env)
                run(programs / "python", *pip_install, "toolmend[proxy]", env=env)
                run(programs / "python", "-c", MAIN_JOB, backend)
                for example in ("quickstart.py", "proxy.py"):
                    run(programs / "python", ROOT / "examples" / example)
                assert backend in run(programs / "toolmend", "--version").lower()
        for cause, env in failures:
            with clean_environment(interpreter, f"{cause} names the way out") as programs:
                said = run(programs / "python", *pip_install, sdist, env=env, fails=True)
                assert "set TOOLMEND_PURE=1" in said, said


if __name__ == "__main__":
    main()
