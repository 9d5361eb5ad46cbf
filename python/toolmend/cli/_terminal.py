"""All that the commands read and write, and how they end.

Nothing from a file reaches the terminal unescaped. A command ends with an exit status that tells
the truth, and never with a traceback.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, TypeVar

import click

from toolmend._files import UnreadableError, decode
from toolmend.errors import ToolmendError

T = TypeVar("T")

MAX_FILE_BYTES = 128 << 20

YES, NO, TROUBLE = 0, 1, 2
# What a shell reports for SIGINT and SIGPIPE. Click would give 1, which here means "no".
INTERRUPTED, PIPE_CLOSED = 130, 141


@contextmanager
def open_input(path: str) -> Iterator[IO[bytes]]:
    """Opens a file, or standard input for "-". Any failure to read it is raised with its name."""
    try:
        if path == "-" and sys.stdin is None:
            raise UnreadableError("it is closed")
        with click.open_file(path, "rb") as file:
            yield file
    except (OSError, UnreadableError) as error:
        label = "standard input" if path == "-" else path
        raise UnreadableError(f"can't read {label}: {getattr(error, 'strerror', error)}") from None


def decode_input(content: bytes) -> str:
    """Returns the text of a file or a line, unless it is past the limit."""
    if len(content) > MAX_FILE_BYTES:
        raise UnreadableError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return decode(content)


def load(path: str, read: Callable[[str], T]) -> T:
    """Applies `read` to the text of a file, or of standard input for "-"."""
    with open_input(path) as file:
        return read(decode_input(file.read(MAX_FILE_BYTES + 1)))


def say(line: str, err: bool = False) -> None:
    click.echo(_escape(line, err), err=err)


def remark(line: str) -> None:
    """Says a line on standard error. If that is closed, the work goes on."""
    with suppress(OSError):
        say(line, err=True)


def say_json(value: object) -> None:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except ValueError:  # a hexadecimal literal has no limit on its digits
        raise ToolmendError("an integer is too long to print in decimal") from None
    say(text)


def _escape(line: str, err: bool) -> str:
    """What the stream can't show is escaped as JSON would, so JSON stays valid."""
    stream = sys.stderr if err else sys.stdout
    is_unicode = stream and stream.encoding.lower() == "utf-8"

    def is_safe(text: str) -> bool:
        return text.isprintable() and (is_unicode or text.isascii())

    if is_safe(line):
        return line
    return line.translate({ord(c): json.dumps(c)[1:-1] for c in set(line) if not is_safe(c)})


class Commands(click.Group):
    """A group of commands, each of which returns whether its answer is yes."""

    def make_context(self, *args: Any, **kwargs: Any) -> click.Context:
        with _exit_on_trouble():  # --help and --version print while the context is made
            return super().make_context(*args, **kwargs)

    def invoke(self, context: click.Context) -> None:
        with _exit_on_trouble():
            sys.exit(YES if super().invoke(context) else NO)


@contextmanager
def _exit_on_trouble() -> Iterator[None]:
    try:
        yield
    except click.UsageError as error:
        # Click quotes arguments as they are, and a shell's * makes file names into arguments.
        message = error.format_message()
        shown = "\n".join(_escape(line, err=True) for line in message.split("\n"))
        raise error if shown == message else click.UsageError(shown, error.ctx) from None
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except ToolmendError as error:
        remark(f"Error: {error}")
        sys.exit(TROUBLE)
    except OSError as error:  # a failure to read is a ToolmendError by now
        status = PIPE_CLOSED
        if not isinstance(error, BrokenPipeError):
            remark(f"Error: can't write the output: {error.strerror}")
            status = TROUBLE
        for descriptor in (1, 2):  # Python flushes both as it exits, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(status)
