"""Inputs that would be misread silently without care."""

import gzip
import uuid

import pandas as pd
import pytest

import spectrarec as sr
from spectrarec.data.reading.reader import read_ids, read_related
from spectrarec.data.splits import shared_purchases
from spectrarec.errors import DataWarning, InputError
from tests.support import log_of, rows_of

T = 1700000000


@pytest.fixture
def write(tmp_path):
    def files(**contents):
        for name, content in contents.items():
            path = tmp_path / ".".join(name.rsplit("_", 1))
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path if len(contents) == 1 else tmp_path

    return files


def test_a_benchmark_folder_gives_the_part_that_is_asked_for(write):
    folder = write(buy_txt="1 5\n", validation_txt="1 6\n", test_txt="1 7\n")
    log = sr.read_events(folder)
    assert [read_related(folder, log, part).items.text for part in ("valid", "test")] == [
        ["6"],
        ["7"],
    ]
    with pytest.warns(DataWarning, match="never trained on"):
        assert sr.read_events(sorted(folder.iterdir())).behaviors == ("buy",)


def test_views_in_a_test_folder_are_not_purchases(write):
    folder = write(view_csv="user,item\nu,a\nu,b\n", buy_csv="user,item\nu,c\n")
    assert sr.evaluate(sr.Popular().fit(log_of("u z buy", "v c buy")), folder).overall.pairs == 1
    with pytest.raises(InputError, match="separate files"):
        sr.read_events(folder, row_order=True)


def test_a_folder_is_read_with_the_folders_inside_it(write):
    row = "user,item,event\nu,{},buy\n".format
    folder = write(all_csv=row("a"), feb_gz=gzip.compress(row("b").encode()))
    (folder / "2024").mkdir()
    (folder / "2024" / "march.csv").write_text(row("c"))
    assert sr.read_events(folder).items.text == ["a", "b", "c"]


def test_overlap_is_found_at_every_time_and_by_the_day():
    log = log_of(f"u a buy {T}", f"u a buy {T + 9}", f"u a buy {T + 99_000}")
    assert shared_purchases(log, log_of(f"u a buy {T}", f"u a buy {T + 9}")).tolist() == [1, 1, 0]
    assert shared_purchases(log, log_of("u a buy 2023-11-16")).tolist() == [0, 0, 1]


def test_overlap_is_cut_from_training_and_reported_in_a_test():
    log, held = log_of("u z buy 1", "u a buy 2", "u a view 3"), log_of("u a buy 2")
    with pytest.warns(DataWarning, match="that follow"):
        assert rows_of(sr.Recent().fit(log, held).log) == [("u", "z", "buy", 1)]
    with pytest.warns(DataWarning, match="not fair"):
        sr.evaluate(sr.Recent().fit(log), held)


def test_a_missing_time_does_not_make_times_items(write):
    with pytest.warns(DataWarning, match="1 with no time"):
        log = sr.read_events(write(log_tsv=f"1\t10\t{T}\n2\t11\t\n3\t12\t{T}\n"))
    assert log.items.text == ["10", "12"]


def test_one_column_of_ids_with_spaces(write):
    assert read_ids(
        write(deny_csv="Item ID\ngreen tea\nblack tea\n"), "item", log_of("u a buy")
    ) == [
        "green tea",
        "black tea",
    ]


def test_a_path_is_not_taken_for_an_id():
    with pytest.raises(InputError, match="not as the file"):
        sr.Popular().fit(log_of("u a buy")).recommend(deny="deny.csv")


def test_reading_a_log_again_keeps_what_it_knew():
    log = log_of("u a pv", "u b cart", "u c buy", target="cart", rename={"pv": "view"})
    again = sr.read_events(log, drop=["view"])
    assert (again.behaviors, again.known_name("pv")) == (("buy", "cart"), None)


def test_a_pandas_index_and_objects():
    user = uuid.UUID(int=1)
    frame = pd.DataFrame({"user_id": user, "item_id": ["a", "b"], "note": [1, "x"], "timestamp": T})
    assert rows_of(sr.read_events(frame.set_index("timestamp")))[0] == (str(user), "a", "buy", T)


def test_positions_in_a_file_with_double_colons(write):
    log = sr.read_events(write(ratings_dat=f"1::10::5::{T}\n"), item_column=2, rating_column=3)
    assert rows_of(log) == [("1", "10", "like", T)]


def test_a_value_that_is_also_a_column_name_is_not_a_header(write):
    assert len(sr.read_events(write(log_csv="u1,i1,view\nu2,i1,rating\nu2,i2,buy\n"))) == 3


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("user,item,rating\nu,a,5\nu,b,nan\n", "1 with no behaviour"),
        ("user,item\nNULL,a\nu,a\n", "1 with no user"),
        ("user,item,status\nu,a,paid\nu,b,at the depot\n", "'at the depot'"),
    ],
)
def test_a_doubt_gets_a_warning(write, text, warning):
    with pytest.warns(DataWarning, match=warning):
        sr.read_events(write(log_csv=text))


def test_a_year_that_could_be_at_either_end():
    with pytest.raises(InputError, match="which number is the year"):
        log_of("u a buy 24-03-15")


def test_damaged_utf8_is_not_taken_for_another_encoding(write):
    text = "user,item\nu,café\n".encode("utf-8-sig")
    assert sr.read_events(write(log_csv=text), encoding="utf-8-sig").items.text == ["café"]
    with pytest.raises(InputError, match="--encoding"):
        sr.read_events(write(log_csv=text[3:] + b"v,\xe9\n"))


def test_ids_that_pandas_wrote_as_floats_are_whole_numbers(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_text("user_id,item_id\n12388.0,1.0\n12388,1.5\n7.0,2.0\n7.0,1.0\n")
    model = sr.create("itemknn").fit(path)
    assert (model.log.users.text, model.log.items.text) == (["12388", "7"], ["1.0", "1.5", "2.0"])
    for user in ("12388.0", "12388", 12388):
        assert model.recommend(user, 1).row(0)[1::3] == ("2.0", "model")
