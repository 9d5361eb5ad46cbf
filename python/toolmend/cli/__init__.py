"""The `toolmend` command."""

from toolmend.cli.commands import main

__all__ = ["main"]
