"""What differs between the databases: how to connect, to list columns and to add rows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import polars as pl

from spectrarec.errors import InputError, import_extra
from spectrarec.storage.databases.address import Address

_ROWS_PER_BLOCK = 100_000
_SECONDS_TO_WAIT = 30  # for a connection, or for another writer


class Driver:
    """Statements mark their values as $1, $2 and so on."""

    begin: ClassVar[str] = "BEGIN"
    errors: tuple[type[Exception], ...]

    def connect(self, address: Address, read_only: bool) -> Any:
        raise NotImplementedError

    def execute(self, connection: Any, statement: str, values: Sequence[Any] = ()) -> Any:
        return connection.execute(statement, values)

    def query(self, connection: Any, statement: str, values: Sequence[Any]) -> Any:
        """What `frames` reads, with a `description` of its columns."""
        return self.execute(connection, statement, values)

    def frames(self, cursor: Any) -> Iterator[list[pl.Series]]:
        """The result's columns, in at least one block of rows."""
        rows = cursor.fetchmany(_ROWS_PER_BLOCK)
        while True:
            yield [
                pl.Series([row[n] for row in rows], strict=False)
                for n in range(len(cursor.description))
            ]
            if not (rows := cursor.fetchmany(_ROWS_PER_BLOCK)):
                return

    def insert(self, connection: Any, name: str, table: pl.DataFrame) -> None:
        """`name` is quoted already."""
        raise NotImplementedError


class PostgreSQL(Driver):
    def __init__(self) -> None:
        self.module = import_extra("psycopg", "databases")
        self.errors = (self.module.Error,)

    def connect(self, address: Address, read_only: bool) -> Any:
        from psycopg.types.string import TextLoader

        connection = self.module.connect(
            address.place,
            password=address.password,
            connect_timeout=_SECONDS_TO_WAIT,
            autocommit=True,
            cursor_factory=self.module.RawCursor,
        )
        for kind in ("uuid", "json", "jsonb", "inet", "interval"):
            connection.adapters.register_loader(kind, TextLoader)
        connection.execute("SET TIME ZONE 'UTC'")
        if read_only:
            connection.execute("BEGIN READ ONLY")
        return connection

    def execute(self, connection: Any, statement: str, values: Sequence[Any] = ()) -> Any:
        """Prepared, so that the text is one statement and cannot end the transaction."""
        return connection.execute(statement, values, prepare=True)

    def insert(self, connection: Any, name: str, table: pl.DataFrame) -> None:
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv)") as copy:
            for block in table.iter_slices(_ROWS_PER_BLOCK):
                copy.write(
                    block.write_csv(include_header=False, quote_style="non_numeric", null_value="")
                )


class SQLite(Driver):
    begin = "BEGIN IMMEDIATE"
    errors = (sqlite3.Error,)

    def connect(self, address: Address, read_only: bool) -> Any:
        assert address.file is not None
        uri = f"{address.file.resolve().as_uri()}?mode={'ro' if read_only else 'rwc'}"
        return sqlite3.connect(uri, timeout=_SECONDS_TO_WAIT, isolation_level=None, uri=True)

    def execute(self, connection: Any, statement: str, values: Sequence[Any] = ()) -> Any:
        return connection.execute(statement, {str(n): v for n, v in enumerate(values, 1)})

    def insert(self, connection: Any, name: str, table: pl.DataFrame) -> None:
        marks = ", ".join("?" * table.width)
        connection.executemany(f"INSERT INTO {name} VALUES ({marks})", table.iter_rows())


class DuckDB(Driver):
    def __init__(self) -> None:
        self.module = import_extra("duckdb", "databases")
        self.errors = (self.module.Error,)

    def connect(self, address: Address, read_only: bool) -> Any:
        return self.module.connect(str(address.file), read_only=read_only)

    def query(self, connection: Any, statement: str, values: Sequence[Any]) -> Any:
        return connection.sql(statement, params=[*values])

    def frames(self, cursor: Any) -> Iterator[list[pl.Series]]:
        yield pl.DataFrame(cursor.to_arrow_table()).get_columns()

    def insert(self, connection: Any, name: str, table: pl.DataFrame) -> None:
        connection.register("spectrarec_rows", table)
        connection.execute(f"INSERT INTO {name} SELECT * FROM spectrarec_rows")


@contextmanager
def connected(address: Address, read_only: bool) -> Iterator[tuple[Driver, Any]]:
    """What is not committed by the end is undone. A fault becomes a message without a password."""
    driver = {"postgresql": PostgreSQL, "sqlite": SQLite, "duckdb": DuckDB}[address.kind]()
    if read_only and address.file is not None and not address.file.is_file():
        raise InputError(f"There is no database {address.place}.")
    try:
        with closing(driver.connect(address, read_only)) as connection:
            yield driver, connection
        return
    except driver.errors as error:
        message = f"{address.place}: {str(error).strip().splitlines()[0]}"
    # Raised out here, so that a traceback does not carry the driver's own error along.
    raise InputError(message.replace(address.password, "***") if address.password else message)
