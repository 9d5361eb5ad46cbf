"""`Literals` in Python."""

from collections.abc import Sequence


class Literals:
    def __init__(self, literals: Sequence[str], /) -> None:
        self._literals = tuple(literals)

    def found_in(self, text: str, /) -> list[int]:
        # One character is found much faster than several.
        return [i for i, each in enumerate(self._literals) if each[:1] in text and each in text]
