"""The layouts of known exports, and what behaviours mean."""

import json

import pytest

import spectrarec as sr
from spectrarec.data.reading.files import published_split
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.reader import read
from spectrarec.errors import InputError
from tests.support import log_of, rows_of

T = 1700000000


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


EXPORTS = {
    "personalize": (
        f"ITEM_ID,USER_ID,TIMESTAMP,EVENT_TYPE\ni,u,{T},Purchase\n",
        [("u", "i", "purchase", T)],
    ),
    "retailrocket": (
        f"timestamp,visitorid,event,itemid,transactionid\n{T}000,1,view,5,\n{T}000,1,transaction,5,9\n",
        [("1", "5", "transaction", T), ("1", "5", "view", T)],
    ),
    "rees46": (
        "event_time,event_type,product_id,category_id,brand,user_id,user_session\n"
        "2023-11-14 22:13:20 UTC,purchase,5,2.10381E+18,,1,abc\n",
        [("1", "5", "purchase", T)],
    ),
    "taobao": (
        f"1,5,77,pv,{T}\n1,5,77,buy,{T + 1}\n",
        [("1", "5", "buy", T + 1), ("1", "5", "pv", T)],
    ),
    "recbole": (
        f"user_id:token\titem_id:token\ttimestamp:float\n1\t5\t{T}.0\n",
        [("1", "5", "buy", T)],
    ),
    "movielens 1m": (
        f"1::5::2::{T}\n1::6::3::{T}\n2::5::4::{T}\n",
        [("1", "5", "dislike", T), ("1", "6", "neutral", T), ("2", "5", "like", T)],
    ),
    "movielens": (f"userId;movieId;rating;timestamp\n1;5;4,5;{T}\n", [("1", "5", "like", T)]),
    "otto": (
        lines(
            {"session": 0, "events": [{"aid": a, "ts": T * 1000, "type": "orders"} for a in (0, 1)]}
        ),
        [(0, 0, "orders", T), (0, 1, "orders", T)],
    ),
    "ga4": (
        lines(
            *(
                {
                    "event_date": "20231114",
                    "event_timestamp": str(T * 10**6),
                    "event_name": "purchase",
                    "user_id": login,
                    "user_pseudo_id": "1.10",
                    "event_params": [{"key": "a"}, {"key": "b"}],
                    "items": [{"item_id": item} for item in items],
                }
                for login, items in (("ann", "ab"), (None, "c"))
            )
        ),
        [("ann", item, "purchase", T) for item in "abc"],
    ),
    "segment": (
        "type,user_id,anonymous_id,event,product_id,products,timestamp\n"
        "track,,x,Product Viewed,5,,2023-11-14T22:13:20.000Z\n"
        'track,u,x,Order Completed,,"[{""product_id"":""5""},{""product_id"":""6""}]",'
        "2023-11-14T22:13:20.000Z\n",
        [
            ("u", "5", "order completed", T),
            ("u", "5", "product viewed", T),
            ("u", "6", "order completed", T),
        ],
    ),
    "date and time apart": (
        "Customer,SKU,Date,Time\nu,i,14/11/2023,22:13:20\n",
        [("u", "i", "buy", T)],
    ),
    "an unusual behaviour column": (
        "user,item,kind\nu,i,view\nu,j,buy\n",
        [("u", "i", "view"), ("u", "j", "buy")],
    ),
    "a user and all their items": (
        "1 5 6 7\n2 5\n",
        [("1", i, "buy") for i in "567"] + [("2", "5", "buy")],
    ),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_needs_no_options(tmp_path, export):
    text, expected = EXPORTS[export]
    (tmp_path / "export").write_text(text)
    assert rows_of(sr.read_events(tmp_path / "export")) == expected


def test_columns_by_name_or_position(tmp_path):
    (tmp_path / "log.csv").write_text("who,what,code\nu1,i1,0\nu2,i2,1\n")
    log = sr.read_events(
        tmp_path / "log.csv", 1, user_column="WHO", item_column=2, behavior_column="code"
    )
    assert rows_of(log) == [("u1", "i1", "0"), ("u2", "i2", "1")]
    with pytest.raises(InputError, match="no column 'whom'"):
        sr.read_events(tmp_path / "log.csv", user_column="whom")


def test_a_benchmark_folder_keeps_its_splits_apart(tmp_path):
    for name, text in {
        "view": "1 5\n",
        "buy": "1 6\n",
        "validation": "1 7\n",
        "test": "1 8\n",
    }.items():
        (tmp_path / f"{name}.txt").write_text(text)
    (tmp_path / "count.txt").write_text('{"user": 1}')
    assert rows_of(sr.read_events(tmp_path)) == [("1", "5", "view"), ("1", "6", "buy")]
    assert published_split(tmp_path, "valid").name == "validation.txt"


def test_names_are_cleaned_but_never_guessed_alike():
    frame = {"user_id": "u", "item_id": [*"abcde"]}
    frame["behavior"] = ["Purchase", "purchase ", "cart", "remove_from_cart", "view_cart"]
    assert sr.read_events(frame).behaviors == ("cart", "remove_from_cart", "view_cart", "purchase")


def test_rename_merge_and_drop():
    log = log_of(
        "u a pv",
        "u b click",
        "u c 1",
        "u d spam",
        rename={"PV": "view", "click": "view", "1": "buy"},
        drop=["spam"],
    )
    assert rows_of(log) == [("u", "a", "view"), ("u", "b", "view"), ("u", "c", "buy")]
    with pytest.raises(InputError, match="--drop names 'spma'"):
        log_of("u a buy", drop=["spma"])


def test_rating_thresholds():
    frame = {"user_id": "u", "item_id": [*"abc"], "rating": [3, 4, 5]}
    log = sr.read_events(frame, dislike_at=3, like_at=5)
    assert [row[2] for row in rows_of(log)] == ["dislike", "neutral", "like"]


@pytest.mark.parametrize("names", [("view", "cart"), ("buy", "order")])
def test_a_doubtful_target_lists_the_behaviours(names):
    with pytest.raises(InputError, match=f"--target.*'{names[0]}' \\(1\\)"):
        log_of(*(f"u i {name}" for name in names), target=None)


def test_a_purchase_logged_twice_counts_once_and_a_rebuy_again():
    assert rows_of(log_of("u a buy 5", "u a buy 5", "u a buy 9")) == [
        ("u", "a", "buy", 5),
        ("u", "a", "buy", 9),
    ]


def test_views_on_one_date_are_not_duplicates():
    assert len(log_of(*["u a view 2024-01-01", "u a buy 2024-01-02"] * 2)) == 3


def test_row_order_as_time():
    log = log_of("u b buy", "u a buy", row_order=True)
    assert log.to_frame()["item_id"].to_list() == ["b", "a"]


@pytest.mark.parametrize(
    ("name", "options", "events", "target"),
    [
        ("brands-2014.csv", {"year": 2014, "target": "1"}, 3000, "1"),
        ("jdata-actions.csv", {"target": "2"}, 2262, "2"),
        ("movielens-ratings.csv", {}, 100_004, "like"),
        ("otto-train.jsonl", {}, 862, "orders"),
        ("rees46-saved-from-excel.csv", {}, 22, "view"),
        ("taobao-UserBehavior.csv", {}, 10_000, "buy"),
        ("tmall-benchmark-folder", {}, 14_056, "buy"),
    ],
)
def test_real_exports(real_data, name, options, events, target):
    reading = read(real_data / "raw" / name, ReadOptions(**options))
    assert (reading.rows, reading.log.target) == (events, target)
