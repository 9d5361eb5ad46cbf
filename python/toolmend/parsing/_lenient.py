"""Guesses by other parsers, for callers who will not execute the result."""

import json
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

# Both libraries take more than linear time on some inputs.
MAX_GUESSED_LENGTH = 32 * 1024


def guesses(text: str, max_depth: int) -> Iterator[tuple[str, Any]]:
    """What json5, then json-repair, make of a text, each with the name of its repair."""
    steps = (1 if bracket in "[{" else -1 for bracket in text if bracket in "[]{}")
    depths = accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0)
    if len(text) > MAX_GUESSED_LENGTH or max(depths) > max_depth:
        return

    import json5
    import json_repair

    for name, library in ("guessed_by_json5", json5), ("guessed_by_json_repair", json_repair):
        try:
            value = library.loads(text)
            json.dumps(value)  # only JSON types may leave
        except Exception:  # on hostile text they fail in many ways, RecursionError among them
            continue
        yield name, value
