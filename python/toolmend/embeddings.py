"""A small embedding model that runs on the CPU, for `Toolbox(tools, embed=MiniLM())`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolmend._lazy import cached_property
from toolmend.errors import ToolmendError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from toolmend._vector_cache import VectorCache


Embed = Callable[[list[str]], Any]
"""Gives one vector for each text: lists of numbers, or anything else that numpy reads."""

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# A fixed commit: results stay the same, and a cached copy loads without the network.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")  # a quarter of the size, as accurate
_MAX_TOKENS = 256  # the most that the model is meant to read
_PACKAGES = ("huggingface_hub", "onnxruntime", "platformdirs", "tokenizers")


class EmbeddingError(ToolmendError):
    """An embedding model that can't be loaded, or whose vectors can't be used."""


class MiniLM:
    """all-MiniLM-L6-v2 on ONNX Runtime, loaded on first use.

    The model is fetched from the Hugging Face Hub, unless `folder` names a copy.

    `cache` is the folder in which vectors are kept for later processes. `True` means the folder
    that `TOOLMEND_CACHE_DIR` names, or else the user's cache folder. `False` keeps nothing.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        cache: bool | str | os.PathLike[str] = True,
    ) -> None:
        if not all(map(find_spec, _PACKAGES)):
            raise EmbeddingError("MiniLM needs toolmend's embeddings extra to be installed.")
        self.folder = folder
        self.cache = cache

    def __call__(self, texts: Sequence[str]) -> "list[NDArray[np.float32]]":
        """One vector of 384 numbers for each text."""
        import numpy as np

        # The tokenizer rejects lone surrogates, which JSON allows.
        texts = [text.encode(errors="replace").decode() for text in texts]
        # A search embeds its request alone, and what users ask must not end up on disk.
        if not self.cache or len(texts) < 2:
            return [self._vector(text) for text in texts]
        known = self._saved.read(texts)
        new = {text: self._vector(text).tobytes() for text in {*texts} - known.keys()}
        self._saved.write(new)
        known |= new
        return [np.frombuffer(known[text], np.float32).copy() for text in texts]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,), {"cache": self.cache}

    def _vector(self, text: str) -> "NDArray[np.float32]":
        """One text at a time: on a CPU, the padding of a batch costs more than batching saves."""
        import numpy as np

        tokenizer, session = self._model
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)

    @cached_property
    def _saved(self) -> "VectorCache":
        from platformdirs import user_cache_dir

        from toolmend._vector_cache import VectorCache

        folder = (
            os.environ.get("TOOLMEND_CACHE_DIR") if isinstance(self.cache, bool) else self.cache
        )
        with self._loading():
            model = [b"%d" % _MAX_TOKENS, *(Path(path).read_bytes() for path in self._paths)]
        return VectorCache(folder or user_cache_dir("toolmend", appauthor=False), model)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        # ONNX Runtime reports to its maker, unless this is set before it is imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from onnxruntime import InferenceSession  # type: ignore[import-untyped]

        with self._loading():
            vocabulary, weights = self._paths
            tokenizer = _tokenizer(vocabulary)
            return tokenizer, InferenceSession(weights, providers=["CPUExecutionProvider"])

    @cached_property
    def _paths(self) -> list[str]:
        if self.folder is not None:
            return [str(Path(self.folder, file)) for file in _FILES]
        from huggingface_hub import hf_hub_download

        return [hf_hub_download(_REPOSITORY, file, revision=_REVISION) for file in _FILES]

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the libraries raise plain Exceptions
            source = self.folder or _REPOSITORY
            raise EmbeddingError(f"Can't load MiniLM from {source}: {error}") from error


def _tokenizer(path: str) -> Any:
    """A tokenizer that doesn't pad, and cuts long texts."""
    tokenizers: Any = import_module("tokenizers")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    if not hasattr(tokenizer, "compile"):  # Before 1.0, to which CrewAI and LiteLLM hold it.
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_length=_MAX_TOKENS)
    return tokenizer.compile()
