"""The manual's examples run, and its reference is current."""

import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import spectrarec as sr
from docs import make_reference

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def files(cli, trained):
    split = sr.leave_last_out(sr.simulate_shop(users=200, items=100, events_per_user=25))
    split.before_test.to_frame().write_csv("events.csv")
    ids = pl.DataFrame({"item_id": split.before_test.items.ids}).with_row_index("price")
    shelf = pl.col("item_id").str.extract(r"\w+", 0)
    ids.with_columns(title="item_id", category=shelf).write_csv("products.csv")
    split.test.to_frame().write_csv("test.csv")
    split.test.to_frame().write_csv("today.csv")
    ids.head(3).select("item_id", stock=pl.Series([0, 5, 9])).write_csv("stock.csv")
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE events (user_id, item_id, behavior, created_at)")
        rows = split.test.to_frame().cast(pl.String).rows()
        database.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
    trained("hybrid").save("model")


@pages_with("python")
def test_python_examples(files, page):
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names) > 2


@pytest.mark.slow
@pages_with("sh")
def test_commands(cli, files, page):
    """The service's and Ray's commands have tests of their own."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["spectrarec"] and not {"serve", "--workers"} & set(words):
            finished = cli(*words[1:])
            assert not finished.failed, finished.err


def test_the_reference_is_current():
    assert make_reference.PATH.read_text("utf-8") == make_reference.reference()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
