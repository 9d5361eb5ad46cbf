"""The `toolmend` command."""

from toolmend.cli._commands import main

__all__ = ["main"]
