"""Each item as weighted terms: the words of its text, its categories and its brand."""

from typing import NamedTuple

import numpy as np
import polars as pl

from spectrarec.arrays import Floats, Ints, offsets_of
from spectrarec.data.catalogue import Catalogue

WORD, CATEGORY, BRAND = 0, 1, 2
_WEIGHTS = {"title": 1.0, "tags": 1.0, "category": 1.0, "brand": 1.0, "description": 0.3}
_PAIR_WEIGHT = 0.5  # of two words that follow each other in a title
_MOST_CHARACTERS = 400  # of a cell; a long description goes on about care and shipping
_MOST_TERMS = 32  # of an item, in one field
# These scripts have no spaces between words, so every two characters stand for one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"


class Terms(NamedTuple):
    """TF-IDF, of unit length in each field. A term that only one item has is left out."""

    offsets: Ints  # [items + 1]
    term: Ints  # within an item, the heaviest first
    weight: Floats
    field: Ints  # [terms]: WORD, CATEGORY or BRAND


def terms_of(catalogue: Catalogue) -> Terms:
    parts = [_part(pl.DataFrame(schema={"item": pl.UInt32, "term": pl.String}), WORD, 1)]
    for role, weight in _WEIGHTS.items():
        if (column := catalogue.role(role)) is None:
            continue
        words, pieces = _words(column.text)
        parts += [_part(words, WORD, weight), _part(pieces, WORD, weight)]
        if role == "title":
            following = pl.when(pl.col("item") == pl.col("item").shift(-1)).then("term")
            pairs = words.with_columns(term=following + " " + pl.col("term").shift(-1))
            parts.append(_part(pairs, WORD, _PAIR_WEIGHT))
        elif role != "description":
            entries = column.entries.rename({"entry": "term"})
            parts.append(_part(entries, BRAND if role == "brand" else CATEGORY, 1))

    items, each = pl.len().over("field", "term"), ("item", "field")
    rarity = ((int(catalogue.described.sum()) + 1) / items).log()
    table = (
        pl.concat(parts)
        .group_by("item", "field", "term")
        .agg(pl.col("weight").max())
        .with_columns(pl.col("weight") * rarity, shared=items > 1)
        .sort("item", "weight", "field", "term", descending=[False, True, False, False])
        .with_columns(pl.col("weight") / pl.col("weight").pow(2).sum().sqrt().over(each))
        .filter("shared")
        .filter(pl.int_range(pl.len()).over(each) < _MOST_TERMS)
    )
    key = table.select(pl.concat_str("field", "term").rank("dense") - 1).to_series().to_numpy()
    field = np.zeros(key.max() + 1 if len(key) else 0, np.int8)
    field[key] = table["field"].to_numpy()
    return Terms(
        offsets_of(np.bincount(table["item"].to_numpy(), minlength=len(catalogue.ids))),
        key.astype(np.int32),
        table["weight"].to_numpy().astype(np.float32),
        field,
    )


def terms_if_unchanged(terms: Terms, old: Catalogue, new: Catalogue) -> Terms | None:
    """The `terms` of the old catalogue, for a new one whose text is the same."""
    added = len(new.ids) - len(old.ids)
    for role in _WEIGHTS:
        before, after = (each.role(role) for each in (old, new))
        if (before or after) and not (
            before and after and after.text.equals(before.text.extend_constant(None, added))
        ):
            return None
    return terms._replace(offsets=np.pad(terms.offsets, (0, added), "edge"))


def _part(terms: pl.DataFrame, field: int, weight: float) -> pl.DataFrame:
    constants = {"field": pl.lit(field, pl.Int8), "weight": pl.lit(weight, pl.Float64)}
    return terms.drop_nulls().select("item", "term", **constants)


def _words(text: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`item` and `term`, in order: of the words, and of the pieces of unspaced text."""
    text = text.str.replace_all(r"(?is)<style.*?</style>|</?[a-z][^<>]*>|&#?\w+;", " ")
    text = text.str.head(_MOST_CHARACTERS).str.normalize("NFKC").str.to_lowercase()

    def found(pattern: str) -> pl.DataFrame:
        table = pl.DataFrame({"term": text.str.extract_all(pattern)}).with_row_index("item")
        return table.explode("term", empty_as_null=False).drop_nulls()

    runs = found(f"[{_UNSPACED}]+")
    starts = pl.int_ranges(pl.max_horizontal(pl.col("term").str.len_chars() - 1, 1))
    pieces = runs.with_columns(start=starts).explode("start", empty_as_null=False)
    pieces = pieces.select("item", pl.col("term").str.slice("start", 2))
    return found(rf"[\w--[_{_UNSPACED}]]+"), pieces
