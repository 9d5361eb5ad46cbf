"""All that the commands read and write. Nothing from a file reaches the terminal unescaped."""

import json
import sys
from collections.abc import Callable
from typing import TypeVar

import click

from toolmend.tools.catalogue import UnreadableError, decode

T = TypeVar("T")

MAX_FILE_BYTES = 128 * 1024 * 1024


def load(path: str, read: Callable[[str], T]) -> T:
    """Applies `read` to the text of a file, or of standard input for "-"."""
    label = "standard input" if path == "-" else path
    try:
        with click.open_file(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UnreadableError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
        return read(decode(content))
    except OSError as error:
        raise UnreadableError(f"can't read {label}: {error.strerror}") from None
    except UnreadableError as error:
        raise UnreadableError(f"can't read {label}: {error}") from None


def say(line: str, *, err: bool = False) -> None:
    """Prints one line. What can't be shown is escaped as JSON would, so JSON stays valid."""
    is_unicode = (sys.stderr if err else sys.stdout).encoding.lower() == "utf-8"

    def is_safe(text: str) -> bool:
        return text.isprintable() and (is_unicode or text.isascii())

    if not is_safe(line):
        line = "".join(char if is_safe(char) else json.dumps(char)[1:-1] for char in line)
    click.echo(line, err=err)


def say_json(value: object) -> None:
    say(json.dumps(value, ensure_ascii=False))
