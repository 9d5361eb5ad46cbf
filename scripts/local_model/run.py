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
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "local-model"
SERVER = CACHE / "llama" / "bin" / "llama-server"
WEIGHTS = CACHE / "smollm2.gguf"
LOG = CACHE / "server.log"
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER_NEEDS = ["gguf", "huggingface-hub", "ml-dtypes", "numpy", "safetensors"]
START_SECONDS = 120


def run(*command: str | Path) -> None:
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")


def download() -> None:
    if not SERVER.exists():
        if not shutil.which("micromamba"):
            sys.exit("Install micromamba first: it fetches llama.cpp from conda-forge.")
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-qy", "-p", CACHE / "llama", *channel, "llama.cpp=*=cpu*")
    if not WEIGHTS.exists():
        python = CACHE / "converter" / "bin" / "python"
        run(sys.executable, "-m", "venv", CACHE / "converter")
        run(python, "-m", "pip", "install", "-q", *CONVERTER_NEEDS)
        run(python, HERE / "convert.py", REPOSITORY, CACHE / "source", WEIGHTS)


def is_ready(port: int) -> bool:
    with suppress(OSError), closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextmanager
def serving() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [SERVER, "--model", WEIGHTS, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    command += ["--temp", "0", "--predict", "80"]  # For the example, which sets neither.
    command += ["--jinja", "--chat-template-file", HERE / "chat.jinja"]
    with LOG.open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"llama-server did not start: see {LOG}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def main() -> int:
    download()
    with serving() as url:
        command = [sys.executable, "-m", "pytest", "-v", HERE / "checks.py", *sys.argv[1:]]
        return subprocess.run(command, env={**os.environ, "LLM_BASE_URL": url}).returncode


if __name__ == "__main__":
    sys.exit(main())
