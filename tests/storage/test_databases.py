"""SQLite, DuckDB and, in the slow tests, a real PostgreSQL."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import traceback
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest

import spectrarec as sr
from spectrarec.errors import InputError
from spectrarec.storage.databases import drivers
from spectrarec.storage.databases.address import VARIABLE, Address
from tests.support import rows_of

PASSWORD = "s3cr@t/w0rd"
ODD = 'x"; DROP TABLE orders; --'
LISTS = pl.DataFrame(
    {"item_id": ["a'); --", 'b,"\n', ""], "score": [0.5, None, 1e-9], "rank": [1, 2, 3]}
)


@pytest.fixture(scope="module")
def server():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    folder, as_user = Path(tempfile.mkdtemp()), {"user": "postgres"} if os.geteuid() == 0 else {}
    (folder / "password").write_text(PASSWORD)
    if as_user:  # it refuses to run as root
        shutil.chown(folder, "postgres")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def run(program, *arguments):
        command = [programs / program, "-D", folder / "data", *arguments]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **as_user)

    run(
        "initdb", "-U", "shop", "-E", "UTF8", "-A", "scram-sha-256", "--pwfile", folder / "password"
    )
    run("pg_ctl", "start", "-l", folder / "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
    yield f"127.0.0.1:{port}/postgres"
    run("pg_ctl", "stop", "-m", "immediate")
    shutil.rmtree(folder)


def execute(address, *statements):
    with drivers.connected(Address.of(address), read_only=False) as (_, connection):
        for statement in statements:
            connection.execute(statement)


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request, tmp_path):
    address = f"{request.param}:///{tmp_path}/shop"
    if request.param == "postgresql":
        address = f"postgresql://shop:{PASSWORD}@{request.getfixturevalue('server')}"
        execute(address, "DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
    execute(
        address,
        "CREATE TABLE orders (user_id UUID, item_id BIGINT, created_at TIMESTAMPTZ, "
        "price NUMERIC(6, 2))",
        "INSERT INTO orders VALUES "
        "('00000000-0000-0000-0000-00000000000a', 9007199254740993, '2026-01-01 02:00:00+02', 1.5),"
        "('00000000-0000-0000-0000-00000000000b', 7, '2026-01-02 00:00:00+00', NULL)",
        "CREATE TABLE products (id BIGINT, title TEXT, stock INTEGER)",
        "INSERT INTO products VALUES (7, 'Thé 100%', 1), (8, NULL, 0)",
    )
    return address


def test_a_query_gives_events_with_their_ids_and_times_intact(database):
    assert rows_of(sr.read_events(sr.read_query("SELECT * FROM orders;", database))) == [
        ("00000000-0000-0000-0000-00000000000a", 2**53 + 1, "buy", 1_767_225_600),
        ("00000000-0000-0000-0000-00000000000b", 7, "buy", 1_767_312_000),
    ]
    query = "SELECT id FROM products WHERE title LIKE '%' AND title = $1"
    assert sr.read_query(query, database, ["Thé 100%"]).rows() == [(7,)]
    assert sr.read_query(query, database, ["' OR '' = '"]).columns == ["id"]
    assert sr.read_query(query, database, ["' OR '' = '"]).is_empty()


@pytest.mark.parametrize("query", ["DELETE FROM orders", "COMMIT; DELETE FROM orders", "SELEKT"])
def test_a_query_can_only_read(database, query):
    with pytest.raises(InputError):
        sr.read_query(query, database)
    assert len(sr.read_query("SELECT * FROM orders", database)) == 2


def test_lists_replace_lists_and_nothing_else(database):
    sr.write_table(LISTS.head(1), "lists", database)
    execute(database, "CREATE VIEW firsts AS SELECT * FROM lists WHERE rank = 1")
    sr.write_table(LISTS, "lists", database)
    assert sr.read_query("SELECT * FROM lists ORDER BY rank", database).rows() == LISTS.rows()
    assert len(sr.read_query("SELECT * FROM firsts", database)) == 1
    for table in (LISTS, LISTS.with_columns(pl.lit(ODD).alias(ODD))):
        sr.write_table(table, ODD, database)
    escaped = ODD.replace('"', '""')
    assert sr.read_query(f'SELECT * FROM "{escaped}"', database)[ODD][0] == ODD
    for name in ("orders", "ORDERS"):
        with contextlib.suppress(InputError):
            sr.write_table(LISTS, name, database)
        assert "price" in sr.read_query("SELECT * FROM orders", database)
    with pytest.raises(InputError, match="holds something else"):
        sr.write_table(LISTS, "orders", database)
    with pytest.raises(InputError, match="holds something else"):
        sr.write_table(LISTS.select(pl.lit(1).alias("cart_id"), pl.all()), "lists", database)


@pytest.mark.parametrize("changed", [LISTS.head(1), LISTS.with_columns(title=pl.lit("x"))])
def test_a_write_that_fails_leaves_the_earlier_lists(database, monkeypatch, changed):
    sr.write_table(LISTS, "lists", database)
    for kind in drivers.Driver.__subclasses__():
        monkeypatch.setattr(kind, "insert", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sr.write_table(changed, "lists", database)
    assert sr.read_query("SELECT * FROM lists ORDER BY rank", database).rows() == LISTS.rows()


def test_the_routine_runs_on_a_database_that_the_environment_names(cli, database, monkeypatch):
    monkeypatch.setenv(VARIABLE, database)
    products = ("--items-query", "SELECT * FROM products")
    said = cli(
        "train", "--query", "SELECT * FROM orders", *products, "--model", "popular", "--out", "m"
    )
    execute(database, "UPDATE products SET stock = 1 - stock")
    assert not cli("update", "m", *products).failed
    assert not cli("recommend", "m", "--user", "guest", "--out-table", "lists").failed
    assert sr.read_query("SELECT item_id FROM lists ORDER BY rank", database).rows() == [
        (2**53 + 1,),
        (8,),
    ]
    assert "w0rd" not in said.out + said.err + Path("m/manifest.json").read_text()


@pytest.mark.slow
def test_no_message_holds_the_password(cli, server):
    for secret in (PASSWORD, quote(PASSWORD, safe="")):
        assert sr.read_query("SELECT 1", f"postgres://shop:{secret}@{server}").item() == 1
    for address in (
        f"postgresql://shop:wrong@w0rd@{server}",
        f"postgresql://shop@{server}?password=w0rd&sslmode=nonsense",
        f"postgresql://shop:{PASSWORD}@{server}-missing",
        f"mysql://shop:w0rd@{server}",
    ):
        with pytest.raises(InputError) as raised:
            sr.read_query("SELECT 1", address)
        assert "w0rd" not in "".join(traceback.format_exception(raised.value))
        for arguments in (("--query", "SELECT 1", "--database", address), (address,)):
            ended = cli("inspect", *arguments)
            assert ended.failed
            assert "w0rd" not in ended.out + ended.err


def test_a_report_does_not_repeat_the_password(cli, shop, monkeypatch):
    shop.to_frame().write_csv("log.csv")
    words = ["compare", "log.csv", "--model", "popular", "--report", "report.html"]
    words += ["--out", "results.json", "--database", f"postgresql://shop:{PASSWORD}@localhost/shop"]
    monkeypatch.setattr("sys.argv", ["spectrarec", *words])
    assert not cli(*words).failed
    written = Path("report.html").read_text() + Path("results.json").read_text()
    assert "shop:***@localhost" in written
    assert "w0rd" not in written
