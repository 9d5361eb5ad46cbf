"""How a command ends: with an exit status that tells the truth, and never with a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from toolmend.cli._terminal import escaped, say
from toolmend.errors import ToolmendError

YES, NO, TROUBLE = 0, 1, 2
# What a shell reports for SIGINT and SIGPIPE. Click would give 1, which here means "no".
INTERRUPTED, PIPE_CLOSED = 130, 141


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
        shown = "\n".join(escaped(line, sys.stderr) for line in message.split("\n"))
        raise error if shown == message else click.UsageError(shown, error.ctx) from None
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except ToolmendError as error:
        _complain(str(error))
        sys.exit(TROUBLE)
    except BrokenPipeError:
        _drop_output()
        sys.exit(PIPE_CLOSED)
    except OSError as error:  # a failure to read is a ToolmendError by now
        _complain(f"can't write the output: {error.strerror}")
        _drop_output()
        sys.exit(TROUBLE)


def _complain(problem: str) -> None:
    with suppress(OSError):
        say(f"Error: {problem}", err=True)


def _drop_output() -> None:
    """Python flushes both streams as it exits, which would fail again."""
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
