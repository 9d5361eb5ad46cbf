"""All that the commands read and write. Nothing from a file reaches the terminal unescaped."""

import json
import sys
from collections.abc import Callable
from typing import TextIO, TypeVar

import click

from toolmend._files import UnreadableError, decode
from toolmend.errors import ToolmendError

T = TypeVar("T")

MAX_FILE_BYTES = 128 * 1024 * 1024


def load(path: str, read: Callable[[str], T]) -> T:
    """Applies `read` to the text of a file, or of standard input for "-"."""
    label = "standard input" if path == "-" else path
    try:
        if path == "-" and sys.stdin is None:
            raise UnreadableError("it is closed")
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
    click.echo(escaped(line, sys.stderr if err else sys.stdout), err=err)


def say_json(value: object) -> None:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except ValueError:  # a hexadecimal literal has no limit on its digits
        raise ToolmendError("an integer is too long to print in decimal") from None
    say(text)


def escaped(line: str, stream: TextIO | None) -> str:
    """What the stream can't show is escaped as JSON would, so JSON stays valid."""
    is_unicode = stream is not None and stream.encoding.lower() == "utf-8"

    def is_safe(text: str) -> bool:
        return text.isprintable() and (is_unicode or text.isascii())

    if is_safe(line):
        return line
    return line.translate({ord(c): json.dumps(c)[1:-1] for c in set(line) if not is_safe(c)})
