"""A query's result as a table, and lists as a table of the database."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import polars as pl

from spectrarec.data.reading.names import unique_names
from spectrarec.errors import InputError
from spectrarec.storage.databases.address import Address
from spectrarec.storage.databases.drivers import connected
from spectrarec.text import quoted

_LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one short
_OWN_COLUMNS = {
    *("user_id", "cart_id", "item_id", "similar_item_id"),
    *("score", "chance", "rank", "source"),
}
_COLUMNS = {
    "postgresql": "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) "
    "AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
    "sqlite": "SELECT name FROM pragma_table_info($1, $2)",
    "duckdb": "SELECT column_name FROM information_schema.columns WHERE lower(table_name) = "
    "lower($1) AND lower(table_schema) = lower($2) ORDER BY ordinal_position",
}


def read_query(
    query: str, database: str | os.PathLike[str] | None = None, parameters: Sequence[Any] = ()
) -> pl.DataFrame:
    """Run one query, which can only read, and return a table of events or products.

    Args:
        query: A SELECT statement, with $1, $2 and so on in the place of values.
        database: Like `postgresql://user@host/shop`, `sqlite:///shop.db` or
            `duckdb:///shop.duckdb`. By default, the variable SPECTRAREC_DATABASE.
        parameters: The values for $1, $2 and so on.
    """
    with connected(Address.of(database), read_only=True) as (driver, connection):
        cursor = driver.query(connection, query, parameters)
        if cursor is None or not cursor.description:
            raise InputError("The query gives no table. Write it as SELECT ... FROM ...")
        names = unique_names([column[0] for column in cursor.description], True)
        blocks = [
            pl.DataFrame(dict(zip(names, each, strict=True))) for each in driver.frames(cursor)
        ]
    return pl.concat(blocks, how="vertical_relaxed")


def write_table(
    table: pl.DataFrame, name: str, database: str | os.PathLike[str] | None = None
) -> None:
    """Replace the lists in a database's table, in one transaction.

    Args:
        table: What `recommend` or another such method gave.
        name: Such as `lists` or `marketing.lists`. A table that holds anything else is refused.
        database: As for `read_query`.
    """
    address, parts = Address.of(database), name.split(".")
    if len(parts) > 2:
        raise InputError(f"A table is named like lists or marketing.lists, not {name!r}.")
    in_sql = ".".join(map(_quoted, parts))
    table = table.with_columns(pl.selectors.temporal().cast(pl.String))
    columns = ", ".join(f"{_quoted(column.name)} {_type_of(column)}" for column in table)
    where = [in_sql] if address.kind == "postgresql" else [parts[-1], ["main", *parts][-2]]
    with connected(address, read_only=False) as (driver, connection):
        connection.execute(driver.begin)
        if address.kind == "postgresql":  # two jobs at once would each keep the other's rows
            driver.execute(connection, "SELECT pg_advisory_xact_lock(hashtext($1))", [parts[-1]])
        had = [
            row[0] for row in driver.execute(connection, _COLUMNS[address.kind], where).fetchall()
        ]
        if had == table.columns and _are_alike(
            had, table.columns
        ):  # so its indexes, grants and views stay
            connection.execute(f"DELETE FROM {in_sql}")
        elif had and not _are_alike(had, table.columns):
            raise InputError(
                f"The table {name} holds something else ({quoted(had, 5)}), so it is left as it "
                "is. Name another."
            )
        else:
            connection.execute(f"DROP TABLE IF EXISTS {in_sql}")
            connection.execute(f"CREATE TABLE {in_sql} ({columns})")
        driver.insert(connection, in_sql, table)
        connection.execute("COMMIT")


def _are_alike(had: list[str], columns: list[str]) -> bool:
    """Whether both are lists of one kind. Reasons and the catalogue's columns may come and go."""
    own = [*takewhile(_OWN_COLUMNS.__contains__, columns)]
    return "rank" in own and own == [*takewhile(_OWN_COLUMNS.__contains__, had)]


def _quoted(name: str) -> str:
    """A name cannot be a parameter. Quoted like this, all three databases take it only as one."""
    if not 0 < len(name.encode()) <= _LONGEST_NAME or "\0" in name:
        raise InputError(f"{name!r} cannot name a table or a column. Use 1 to 63 characters.")
    return '"' + name.replace('"', '""') + '"'


def _type_of(column: pl.Series) -> str:
    if column.dtype.is_float():
        return "DOUBLE PRECISION"
    fits = (
        column.dtype.is_integer()
        and not column.cast(pl.Int64, strict=False).null_count() - column.null_count()
    )
    return "BIGINT" if fits else "BOOLEAN" if column.dtype == pl.Boolean else "TEXT"
