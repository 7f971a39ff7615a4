"""What a cell or a column's name says, however it is spelled."""

import re

import polars as pl


def plain_name(name: str) -> str:
    """`User ID`, RecBole's `user_id:token` and a nested `context.userId` are all `userid`."""
    name = re.sub(r":(token|float)(_seq)?$", "", name.strip().lower())
    return re.sub(r"[\W_]", "", name.rpartition("/")[2])


def as_numbers(text: pl.Series) -> pl.Series:
    """Null where it is no number. The whole column tells whether `1,200` is over a thousand."""
    text = text.str.normalize("NFKC").str.strip_chars().str.replace("\u2212", "-")
    text = text.str.replace_all(r"[\p{Sc}\s'\u2019]|^[A-Z]{3}|[A-Z]{3}$", "")
    text = text.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^(.*\d)-$", "-$1")
    doubtful = text.str.contains(r"^-?[1-9]\d{0,2}([,.]\d{3})+$")
    decimal_marks = set(text.filter(~doubtful).str.extract(r"([,.])\d+$").drop_nulls())
    if not decimal_marks and not (
        text.str.contains(r"^-?\d+$").any() and text.filter(doubtful).str.contains(",|0$").any()
    ):
        decimal_marks = {"."}  # no whole numbers beside them, or no zeros that a float would drop
    for mark in {",", "."} - decimal_marks:
        text = text.str.replace_all(rf"\{mark}(\d{{3}})\b", "$1")
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(False), None)
