"""Saved ids, which are parsed only when all are needed. An index finds single ones."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from spectrarec.data.ids import Vocabulary

_DIGEST = 16  # bytes: too many for two ids to share one
_MANY = 0.1  # of the ids: to find more, parsing all is quicker


class SavedVocabulary(Vocabulary):
    def __init__(
        self,
        size: int,
        dtype: Any,
        content: NDArray[np.uint8],
        alias_content: NDArray[np.uint8] | None = None,
        index: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self._size, self.dtype = size, dtype
        self.content, self.alias_content, self.index = content, alias_content, index

    @cached_property
    def ids(self) -> pl.Series:  # type: ignore[override]
        return pl.Series(json.loads(self.content.tobytes()), dtype=self.dtype)

    @cached_property
    def aliases(self) -> Mapping[str, str]:  # type: ignore[override]
        return {} if self.alias_content is None else json.loads(self.alias_content.tobytes())

    @property
    def first(self) -> str:
        return str(json.JSONDecoder().raw_decode(self.content.tobytes().decode(), 1)[0])

    def finder(self, count: int) -> Any:
        if self.index is None or count > _MANY * len(self) or "_positions" in vars(self):
            return super().finder(count)
        return self._looked_up

    def _looked_up(self, text: str) -> int | None:
        assert self.index is not None
        digests, digest = self.index["digests"].view(f"S{_DIGEST}")[:, 0], _digest(text)
        at = digests.searchsorted(digest)
        found = at < len(digests) and self.index["digests"][at].tobytes() == digest
        return int(self.index["positions"][at]) if found else None


def content_of(vocabulary: Vocabulary) -> NDArray[np.uint8]:
    if isinstance(vocabulary, SavedVocabulary):
        return vocabulary.content
    return json_bytes(vocabulary.ids.to_list())


def json_bytes(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value, ensure_ascii=False).encode(), np.uint8)


def index_of(vocabulary: Vocabulary) -> Mapping[str, NDArray[Any]]:
    """The ascending digests of the ids and aliases, [names, 16], and the position of each."""
    if isinstance(vocabulary, SavedVocabulary) and vocabulary.index is not None:
        return vocabulary.index
    names, positions = vocabulary.names
    digests = np.fromiter(map(_digest, names), f"S{_DIGEST}", len(names))
    order = np.argsort(digests, kind="stable")
    table = digests[order].view(np.uint8).reshape(-1, _DIGEST)
    return {"digests": table, "positions": positions[order].astype(np.int32)}


def _digest(text: str) -> bytes:
    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=_DIGEST).digest()
