"""What the proxy tells its user. Lines hold no header, and no arguments unless asked."""

import json
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TextIO

from aiohttp import ClientError

from toolmend._wire import Json, omit
from toolmend.errors import ResponseError


@dataclass
class Journal:
    """Logs one line for each thing done, and counts them. `file` takes what `audit` reads."""

    report: Callable[[str], object]
    file: TextIO | None = None
    shows_arguments: bool = False
    counts: Counter[str] = field(default_factory=Counter)

    def note(self, kind: str, detail: str, arguments: object = "") -> None:
        """Logs a line. `arguments` is whatever may quote the model."""
        self.counts[kind] += 1
        self.report(f"{kind}: {detail} {arguments if self.shows_arguments else ''}".rstrip())

    def note_fault(self, error: Exception) -> None:
        """Logs an error's type and place. Its message may quote the reply, or a URL with a key.

        A fault is our own; the rest is the server's.
        """
        place = traceback.extract_tb(error.__traceback__)[-1]
        kind = "broken off" if isinstance(error, ClientError | ResponseError) else "fault"
        self.note(kind, f"{type(error).__name__} in {place.name}")

    @contextmanager
    def catch_faults(self) -> Iterator[None]:
        """Logs an error in the place of raising it."""
        try:
            yield
        except Exception as error:
            self.note_fault(error)

    def record(self, tools: list[Json], history: Json, response: Json | None) -> None:
        """Adds a request's tools and history, and its response. Other fields may hold keys."""
        self.counts["replies read"] += 1
        if self.file:
            with self.catch_faults():
                request = {"tools": list(map(_hide_settings, tools)), **history}
                response = omit(response or {}, "tools")
                print(json.dumps({"request": request, "response": response}), file=self.file)

    def write_tally(self) -> str:
        """Returns how often each thing was done."""
        counts = {"replies read": 0, "mended": 0, **self.counts}
        return ", ".join(f"{kind}: {count:,}" for kind, count in counts.items())


def _hide_settings(tool: Json) -> Json:
    """Leaves a hosted tool only its type and name: an MCP server's settings hold its key."""
    if tool.get("type") in (None, "function", "custom"):
        return tool
    return {key: tool[key] for key in ("type", "name") if key in tool}
