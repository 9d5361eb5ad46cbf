"""A small embedding model that runs on the CPU, for `Toolbox(tools, embed=MiniLM())`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolmend.errors import ToolmendError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Embed = Callable[[list[str]], Any]
"""Gives one vector for each text: lists of numbers, or anything else that numpy reads."""

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# A fixed commit: results stay the same, and a cached copy loads without the network.
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")  # a quarter of the size, as accurate
_MAX_TOKENS = 256  # the most that the model is meant to read


class EmbeddingError(ToolmendError):
    """An embedding model that can't be loaded, or whose vectors can't be used."""


class MiniLM:
    """all-MiniLM-L6-v2 on ONNX Runtime, loaded on first use.

    It is fetched from the Hugging Face Hub and cached, unless `folder` names a copy.
    """

    def __init__(self, folder: str | PathLike[str] | None = None) -> None:
        if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
            raise EmbeddingError("MiniLM needs toolmend's embeddings extra to be installed.")
        self.folder = folder

    def __call__(self, texts: Sequence[str]) -> "list[NDArray[np.float32]]":
        """One vector of 384 numbers for each text."""
        import numpy as np

        tokenizer, session = self._model
        vectors = []
        # One text at a time: on a CPU, the padding of a batch costs more than batching saves.
        for text in texts:
            # The tokenizer rejects lone surrogates, which JSON allows.
            ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            mean = session.run(None, inputs)[0][0].mean(axis=0)
            vectors.append(mean / np.linalg.norm(mean))
        return vectors

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        from onnxruntime import InferenceSession  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        try:
            vocabulary, weights = map(self._path, _FILES)
            tokenizer = Tokenizer.from_file(vocabulary)
            session = InferenceSession(weights, providers=["CPUExecutionProvider"])
        except Exception as error:  # both libraries raise plain Exceptions
            source = self.folder or _REPOSITORY
            raise EmbeddingError(f"Can't load MiniLM from {source}: {error}") from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        return tokenizer, session

    def _path(self, file: str) -> str:
        if self.folder is not None:
            return str(Path(self.folder, file))
        from huggingface_hub import hf_hub_download

        return hf_hub_download(_REPOSITORY, file, revision=_REVISION)
