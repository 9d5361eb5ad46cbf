"""Checks `LLM` against a real model: llama.cpp serving SmolLM2-135M-Instruct on this machine.

Usage: python scripts/local_model/run.py [PYTEST OPTIONS]
Needs micromamba and pytest. The first run downloads about 500 MB into .cache/local-model.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "local-model"
CONVERTER_NEEDS = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
START_SECONDS = 120


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def install_llama() -> Path:
    """Returns the folder of llama.cpp's programs, from conda-forge."""
    programs = CACHE / "llama" / "bin"
    if not (programs / "llama-server").exists():
        if not shutil.which("micromamba"):
            sys.exit("Install micromamba first: it fetches llama.cpp from conda-forge.")
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-qy", "-p", programs.parent, *channel, "llama.cpp=*=cpu*")
    return programs


def download_model(name: str) -> Path:
    """Returns the GGUF file of one of HuggingFaceTB's models, at 16 bits."""
    weights = CACHE / f"{name}.gguf"
    if not weights.exists():
        python = CACHE / "converter" / "bin" / "python"
        run(sys.executable, "-m", "venv", CACHE / "converter")
        run(python, "-m", "pip", "install", "-q", *CONVERTER_NEEDS)
        run(python, HERE / "convert.py", f"HuggingFaceTB/{name}", CACHE / name, weights)
    return weights


def is_ready(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def serve(name: str, *command: str | Path) -> Iterator[str]:
    """Runs a server that takes `--port` and answers `/health`, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command, path = (*command, "--port", str(port)), CACHE / f"{name}.log"
    with path.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start: see {path}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def serve_model(programs: Path, weights: Path, *options: str) -> AbstractContextManager[str]:
    command = [programs / "llama-server", "--model", weights, "--host", "127.0.0.1"]
    return serve(
        "server", *command, "--jinja", "--chat-template-file", HERE / "chat.jinja", *options
    )


def main() -> int:
    options = ["--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    options += ["--temp", "0", "--predict", "80"]  # For the example, which sets neither.
    with serve_model(install_llama(), download_model("SmolLM2-135M-Instruct"), *options) as url:
        command = [sys.executable, "-m", "pytest", "-v", HERE / "checks.py", *sys.argv[1:]]
        return subprocess.run(command, env={**os.environ, "LLM_BASE_URL": f"{url}/v1"}).returncode


if __name__ == "__main__":
    sys.exit(main())
