"""Sentence embeddings, computed on this machine and cached by content."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scalejudge.analyzer.llm.cache import Cache
from scalejudge.analyzer.support import extras
from scalejudge.analyzer.support.errors import InputError
from scalejudge.analyzer.support.files import write_atomically
from scalejudge.analyzer.support.phrases import one_line
from scalejudge.analyzer.support.settings import cache_folder, setting

MODEL = "Xenova/all-MiniLM-L6-v2"  # sentence-transformers/all-MiniLM-L6-v2, as ONNX
DIMENSIONS = 384
Vectors = NDArray[np.float32]
_NAME, _FILE = "scalejudge/embedding", "onnx/model.onnx"


class Embedder:
    def __init__(self) -> None:
        extras.require("ask", "search by meaning")
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        self._source = setting("embedding") or MODEL
        if all(known["model"] != _NAME for known in TextEmbedding.list_supported_models()):
            TextEmbedding.add_custom_model(
                _NAME, PoolingType.MEAN, True, ModelSource(hf=MODEL), DIMENSIONS, _FILE
            )
        try:
            self._model = TextEmbedding(_NAME, specific_model_path=self._folder())
        except Exception as error:  # of the hub's client, of its HTTP library, or of ONNX Runtime
            cause = one_line(str(error), 150)
            raise InputError(f"the embedding model {self._source} cannot be loaded ({cause})") from None

    def _folder(self) -> str:
        """A cluster's nodes are often offline, so a copy at hand is used without asking the hub."""
        from huggingface_hub import snapshot_download

        if Path(self._source).is_dir():
            return self._source
        fetch = partial(snapshot_download, self._source, allow_patterns=["*.json", _FILE])
        with suppress(OSError):
            if Path(folder := fetch(local_files_only=True), _FILE).exists():
                return str(folder)
        return str(fetch())

    def embed(self, texts: Sequence[str]) -> Vectors:
        return np.array(list(self._model.embed(list(texts), batch_size=16)), np.float32)

    def cached(self, texts: Sequence[str]) -> Vectors:
        path = cache_folder("embeddings") / f"{Cache.key(self._source, texts)}.npy"
        with suppress(OSError, ValueError, EOFError):
            if len(stored := np.load(path, allow_pickle=False)) == len(texts):
                return np.asarray(stored, np.float32)
        vectors, content = self.embed(texts), io.BytesIO()
        np.save(content, vectors)
        with suppress(InputError):
            write_atomically(path, content.getvalue())
        return vectors
