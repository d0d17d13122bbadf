"""Finds the passages that bear on a question: by their words with BM25, and by their meaning with FAISS."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN_PLUS

from scalejudge.analyzer.data.citations import Passage
from scalejudge.analyzer.knowledge.embedding import Embedder
from scalejudge.analyzer.knowledge.passages import built_in, documents
from scalejudge.analyzer.support.errors import InputError

_CANDIDATES = 50
_LEAST_SIMILARITY = 0.15
_WORD_WEIGHT = 0.2  # of the best match by words, in units of cosine similarity
_STOP_WORDS = frozenset(STOPWORDS_EN_PLUS)


def _words(text: str) -> list[str]:
    """An identifier counts whole, and in its parts."""
    whole = re.findall(r"\w+", text.lower())
    parts = [part for word in whole if "_" in word for part in word.split("_") if part]
    return [
        re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in whole + parts if word not in _STOP_WORDS
    ]


class Index:
    """Each group of passages is embedded, and cached, on its own."""

    def __init__(self, groups: Sequence[Sequence[Passage]], embedder: Embedder | None) -> None:
        self.passages, self.embedder = [passage for group in groups for passage in group], embedder
        texts = [[f"{passage.title}. {passage.text}" for passage in group] for group in groups if group]
        self._by_words = bm25s.BM25()
        self._by_words.index([_words(text) or [""] for group in texts for text in group], show_progress=False)
        if embedder:
            import faiss

            vectors = np.concatenate([embedder.cached(group) for group in texts])
            self._by_meaning = faiss.IndexFlatIP(vectors.shape[1])
            self._by_meaning.add(vectors)

    def search(self, query: str, count: int, word_weight: float = _WORD_WEIGHT) -> list[Passage]:
        """The best first; none that has neither a word nor any meaning in common with the query."""
        scores: dict[int, float] = Counter()  # type: ignore[assignment]
        if words := _words(query):
            matches = self._by_words.get_scores(words)
            for at in np.argsort(-matches, kind="stable")[:_CANDIDATES].tolist():
                if matches[at] > 0 and word_weight:
                    scores[at] += word_weight * matches[at] / matches.max()
        if self.embedder:
            found = self._by_meaning.search(
                self.embedder.embed([query]), min(_CANDIDATES, len(self.passages))
            )
            for similarity, at in zip(found[0][0].tolist(), found[1][0].tolist(), strict=True):
                if similarity >= _LEAST_SIMILARITY or at in scores:
                    scores[at] += similarity
        return [self.passages[at] for at in sorted(scores, key=lambda at: -scores[at])[:count]]


def open_notes(own: Sequence[str], warn: Callable[[str], None]) -> Index:
    """The built-in notes, and the user's documents."""
    groups = [built_in(), *documents(own, warn)]
    try:
        return Index(groups, Embedder())
    except InputError as error:
        warn(f"passages are found by their words alone: {error}")
        return Index(groups, None)
