"""Shows a file in the terminal while a model writes it. It is saved once the call is whole.

python examples/llm_write_file.py qwen3 http://localhost:11434/v1    # Ollama
python examples/llm_write_file.py gpt-6-luna --task "Write a haiku to haiku.txt."
"""

import argparse
import sys
import tempfile
import unicodedata
from pathlib import Path

from toolmend import LLM, Injected
from toolmend.llm import LLMError, PartialCallEvent, TextEvent, ToolResultEvent


def write_file(name: str, content: str, folder: Injected[Path]) -> str:
    """Write a new text file. `name` is a file's name without a folder."""
    if Path(name).name != name:
        raise ValueError("Give a name without a folder.")
    with (folder / name).open("x", encoding="utf-8") as file:
        file.write(content)
    return f"Saved {name}."


def plain(text: str) -> str:
    """A model's text must not move the cursor or set a colour, so control characters are named."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") and char not in "\n\t"
        else char
        for char in text
    )  # fmt: skip


def show(text: str) -> None:
    print(plain(text), end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("base_url", nargs="?")
    parser.add_argument("--task", default="Write a Python script, primes.py, that prints primes.")
    parser.add_argument("--folder", type=Path, help="where to write; by default a new folder")
    options = parser.parse_args()
    folder = options.folder or Path(tempfile.mkdtemp(prefix="toolmend-"))

    llm = LLM(options.model, base_url=options.base_url)
    shown: dict[tuple[str | None, int], int] = {}  # characters, by reply and call
    try:
        for event in llm.stream(options.task, [write_file], context={"folder": folder}):
            match event:
                case TextEvent(text=text):
                    show(text)
                case PartialCallEvent(arguments={"content": str(content)}):
                    if (call := (event.call_id, event.index)) not in shown:
                        show(f"\n--- {event.arguments.get('name', 'a file')} ---\n")
                    show(content[shown.get(call, 0) :])
                    shown[call] = len(content)
                case ToolResultEvent(result=result):
                    show(f"\n--- {result.text} ---\n")
    except LLMError as error:
        sys.exit(plain(str(error)))
    print(f"\nThe files are in {folder}.")


if __name__ == "__main__":
    main()
