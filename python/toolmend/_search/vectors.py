"""Search by meaning. Only this module needs numpy, and only an embedding function loads it."""

from collections.abc import Sequence
from threading import RLock

from tqdm import tqdm

from toolmend._search.bm25 import Fields
from toolmend._search.terms import spelled_out
from toolmend.embeddings import Embed, EmbeddingError

try:
    import numpy as np
    from numpy.typing import NDArray
except ModuleNotFoundError:
    raise EmbeddingError("Searching with embeddings needs numpy: pip install numpy") from None

_MEANING_SHARE = 0.7
_BATCH = 64
_QUIET_SECONDS = 1  # a small catalogue is done before its progress bar would show
_MAX_CHARACTERS = 2_000  # hosted models refuse a long text instead of cutting it


def embedded_text(tool: Fields) -> str:
    """The start of the parameters' text helps. All of it would drown out what the tool does."""
    return (
        f"{spelled_out(tool.name)}: {tool.description} ({spelled_out(tool.parameter_names)}) "
        f"{tool.enum_values[:150]} {tool.parameter_descriptions[:300]}"
    )


class Vectors:
    """The embeddings of a catalogue's tools."""

    def __init__(self, tools: Sequence[Fields], embed: Embed) -> None:
        self._embed = embed
        self._width: int | None = None
        texts = list(map(embedded_text, tools))
        batches = []

        class Bar(tqdm):  # type: ignore[type-arg]
            """Has no thread and shares no lock, which a fork could leave held."""

            monitor_interval = 0

        Bar.set_lock(RLock())
        with Bar(
            desc="Embedding tools",
            total=len(texts),
            unit="tool",
            disable=None,  # on a terminal alone
            delay=_QUIET_SECONDS,
            leave=False,
        ) as progress:
            for start in range(0, len(texts), _BATCH):
                batches.append(self._unit_vectors(texts[start : start + _BATCH]))
                progress.update(len(batches[-1]))
        self._matrix = np.concatenate(batches)

    def best(
        self, query: str, word_scores: list[float], limit: int, among: list[int] | None
    ) -> list[int]:
        """The positions of the tools that lead by both kinds of score, each as a z-score."""
        words = np.array(word_scores, np.float32)
        # Not `@`: BLAS would start threads that then spin on the cores that the model needs.
        meanings = np.einsum("ij,j->i", self._matrix, self._unit_vectors([query])[0])
        blended = _MEANING_SHARE * _standardise(meanings)
        blended += (1 - _MEANING_SHARE) * _standardise(words)
        positions = np.arange(len(blended)) if among is None else np.unique(np.array(among, int))
        best: list[int] = positions[np.argsort(-blended[positions], kind="stable")[:limit]].tolist()
        return best

    def _unit_vectors(self, texts: list[str]) -> NDArray[np.float32]:
        answer = self._embed([text[:_MAX_CHARACTERS] for text in texts])
        problem = "The embedding function must return one vector of numbers for each text"
        try:
            vectors = np.array(list(answer), np.float32)
        except (TypeError, ValueError) as error:
            raise EmbeddingError(f"{problem}: {error}") from error
        self._width = self._width or vectors.shape[-1]
        if vectors.shape != (len(texts), self._width) or not vectors.size:
            raise EmbeddingError(
                f"{problem}, all of one length; for {len(texts)} it returned shape {vectors.shape}"
            )
        if not np.isfinite(vectors).all():
            raise EmbeddingError(f"{problem}; it returned NaN or infinity")
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
        return vectors


def _standardise(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    return (scores - float(scores.mean())) / (float(scores.std()) or 1.0)
