from collections.abc import Callable, Collection, Container, Sequence
from typing import Any, final

from typing_extensions import Self

from toolmend.names import Match

def similarity(a: str, b: str) -> float: ...
def snake_case(text: str) -> str: ...
def is_clean(
    value: Any, screen: ScreenBase, is_doubtful: Callable[[str], object] | None, /
) -> bool: ...

class ScreenBase:
    def __new__(cls, *_arguments: Any) -> Self: ...

@final
class Ranker:
    def __new__(
        cls, names: Sequence[str], key: Callable[[str], str], match_type: type[Match]
    ) -> Ranker: ...
    def rank(
        self, asked: str, limit: int, cutoff: float, among: Container[str] | None = None
    ) -> list[Match]: ...
    def rank_many(self, asked: Sequence[str], limit: int, cutoff: float) -> list[list[Match]]: ...

@final
class Vocabulary:
    def __new__(cls, words: Sequence[str]) -> Vocabulary: ...
    def near(self, written: str) -> list[str]: ...

@final
class Postings:
    def __new__(
        cls,
        fields: Sequence[tuple[Sequence[str], float, Collection[str]]],
        terms: Callable[[str], list[str]],
        term_weights: dict[str, float],
        saturation: float,
        length_penalty: float,
    ) -> Postings: ...
    def scores(self, terms: list[str]) -> list[float]: ...
    def best(
        self, terms: list[str], limit: int, among: Sequence[int] | None = None
    ) -> list[int]: ...

class Refusal(Exception): ...

def scan(
    text: str, cut_off: bool, exact: tuple[Any, Any] | None = None, /
) -> tuple[list[tuple[Any, int, int]], list[tuple[str, int]]]: ...
def sole_object_or(
    otherwise: Callable[..., dict[str, Any]], /, text: str, *, lenient: bool = False
) -> dict[str, Any]: ...

@final
class Scanner:
    def __new__(cls, text: str, cut_off: bool, exact: tuple[Any, Any] | None = None) -> Scanner: ...
    @staticmethod
    def set_markers(
        tags: Sequence[str],
        pairs: Sequence[tuple[str, str]],
        lone: Sequence[str],
        ends: Sequence[str],
        /,
    ) -> None: ...
    def value(self, start: int) -> tuple[Any, int, list[tuple[str, int]]]: ...
    def call_arguments(self, start: int) -> tuple[dict[str, Any], int, list[tuple[str, int]]]: ...

@final
class Preview:
    def __new__(cls, max_depth: int) -> Preview: ...
    def feed(self, text: str, /) -> int | None: ...
    @property
    def depth(self) -> int: ...
    @property
    def value(self) -> Any: ...

class Stream:
    _shown: Preview
    _following: bool
    _pieces: list[str]
    _room: int
    def feed(self, text: str) -> None:
        """Reads `text`, the next piece. Raises `ParseError` past the limit of size or depth."""
    @property
    def value(self) -> Any:
        """A preview of the value, or None until it begins. Later feeds don't change it."""
