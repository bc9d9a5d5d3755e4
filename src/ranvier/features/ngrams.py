"""Text as the sum of a vector for each character n-gram of its words.

A text is read as UTF-8. Its words are the runs of ASCII letters and digits and of bytes above 127,
with ASCII letters in lower case. A word's n-grams are each 3 and each 4 bytes in a row of the word
with a space on either side. An n-gram's key is its bytes as a big-endian number.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ranvier.features.table import Cells
from ranvier.features.text import category_of, factorise

SPACE = ord(" ")
FOLDED = bytes(b if b > 127 or chr(b).isalnum() else SPACE for b in range(256)).lower()
"""For `bytes.translate`."""
BYTES_AT_ONCE = 1 << 18


def distinct_texts(cells: Cells) -> tuple[list[str], NDArray[np.intp]]:
    """A missing value is the empty text. The second result has each row's index among them."""
    distinct, indices = factorise(cells)
    return list(map(category_of, distinct)), indices


def words_of(text: str) -> list[str]:
    return [word.decode() for word in _folded(text).split()]


def _folded(text: str) -> bytes:
    return text.encode(errors="replace").translate(FOLDED)


def ngrams_of(texts: Sequence[str]) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """For every n-gram, the index of its text and its key. The indices never fall."""
    folded = list(map(_folded, texts))
    b = np.frombuffer(b" " + b" ".join(folded) + b"  ", np.uint8).astype(np.uint32)
    three = b[:-3] << 16 | b[1:-2] << 8 | b[2:-1]
    in_word = b[1:-2] != SPACE
    places, is_four = np.nonzero(np.stack([in_word, in_word & (b[2:-1] != SPACE)], axis=1))
    keys = np.where(is_four, three[places] << 8 | b[3:][places], three[places])
    lengths = np.array([len(each) + 1 for each in folded], np.intp)
    return np.arange(len(texts)).repeat(lengths)[places], keys


def count_ngrams(texts: Sequence[str], vocabulary: NDArray[np.uint32]) -> Any:
    """A CSR matrix with an entry of 1 for each known n-gram, so a row may have a column twice."""
    from scipy.sparse import csr_array  # Slow to import, and most tables do without.

    rows, keys = ngrams_of(texts)
    columns = vocabulary.searchsorted(keys)
    known = vocabulary.take(columns, mode="clip") == keys
    starts = rows[known].searchsorted(np.arange(len(texts) + 1))
    ones = np.ones(starts[-1], np.float32)
    return csr_array((ones, columns[known], starts), (len(texts), len(vocabulary)))


@dataclass(frozen=True, eq=False)
class TextEmbedding:
    source: int
    """A place among the schema's `categoricals`."""
    words: tuple[str, ...]
    """The commonest in training, for exports that can only look whole words up."""
    ngrams: NDArray[np.uint32]
    """The keys, rising."""
    vectors: NDArray[np.float32]
    """A row for each n-gram. Its last element is the n-gram's share of a text's squared length."""
    offsets: NDArray[np.float32]

    def __post_init__(self) -> None:
        if not len(self.ngrams) or np.any(self.ngrams[1:] <= self.ngrams[:-1]):
            raise ValueError("a text's n-grams must rise")
        if not np.isfinite(self.vectors).all() or self.vectors[:, -1].min() < 0:
            raise ValueError("the vectors of a text's n-grams must be finite, and have a length")

    @property
    def size(self) -> int:
        return len(self.offsets)

    def sums(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A text's sum is that of its words' sums."""
        sums = np.empty((len(texts), self.size), np.float32)
        step = BYTES_AT_ONCE * len(texts) // (sum(map(len, texts)) + 1) + 1
        for start in range(0, len(texts), step):
            block = slice(start, start + step)
            sums[block] = count_ngrams(texts[block], self.ngrams) @ self.vectors
        return sums

    def read(self, cells: Cells) -> NDArray[np.float32]:
        texts, indices = distinct_texts(cells)
        return self.sums(texts)[indices]

    def normalise(self, sums: Any) -> Any:
        """The inputs: the sums for a text of length 1, and then its length. Exports trace this."""
        squared = sums[:, -1:] + 1
        return np.hstack([sums[:, :-1] / np.sqrt(squared), np.log(squared)]) - self.offsets
