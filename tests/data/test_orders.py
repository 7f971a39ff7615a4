"""Orders, returns and linked ids, from the file to the lists."""

import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.data.cells import as_numbers
from spectrarec.data.changes import compact
from spectrarec.data.reading.options import ReadOptions
from spectrarec.data.reading.reader import read
from spectrarec.data.splits import cut_at
from spectrarec.data.summary import inspection
from tests.support import listed, log_of, quick, rows_of


def orders(*rows):
    """From rows of user, item, quantity, time and order."""
    return pl.DataFrame(
        [row.split() for row in rows], ["user", "item", "qty", "time", "order"], orient="row"
    )


def purchase_times(log):
    return [row[3] for row in rows_of(log) if row[2] == "buy"]


@pytest.mark.parametrize(
    ("rows", "standing"),
    [
        (["u a 2 10 A", "u a -2 20 X"], []),
        (["u a 2 10 A", "u a -1 20 X"], [10]),
        (["u a 2 10 A", "u a -1 20 X", "u a -1 30 Y"], []),
        (["u a 1 10 A", "u a 1 20 B", "u a -1 30 X"], [10]),
        (["u a 1 10 A", "u a 1 20 B", "u a -1 30 A"], [20]),
        (["u a 1 10 A", "u a 1 20 B", "u a -2 30 X"], []),
        (["u a -1 10 X", "u a 1 20 A"], [20]),
        (["u a 1 10 A", "v a -1 20 X", "u b -1 20 Y"], [10]),
        (["u a 1 10 A", "u a 2 10 A", "u a -2 20 X"], [10]),  # two lines of one order add up
        (["u a 2 10 A", "u a 2 10 A", "u a -2 20 X"], []),  # and one line twice does not
    ],
)
def test_a_return_undoes_the_purchase_that_it_matches(rows, standing):
    log = sr.read_events(orders(*rows))
    assert purchase_times(log.net) == standing
    assert purchase_times(sr.read_events(log.to_frame()).net) == standing


def test_a_refund_event_undoes_one_purchase_from_its_own_time_on():
    log = log_of("u a buy 10", "u a buy 20", "u a refund 30")
    assert purchase_times(log.net) == purchase_times(log.net.net) == [10]
    assert purchase_times(cut_at(log, 25_000_000).visible.net) == [10, 20]


def test_a_refunded_order_undoes_no_other():
    frame = {"user": "u", "item": "a", "time": [10, 20], "order_status": ["paid", "refunded"]}
    assert purchase_times(sr.read_events(frame).net) == [10]


@pytest.mark.parametrize("name", ["popular", "recent", "hybrid"])
def test_a_returned_item_is_no_best_seller_and_is_not_pushed_back(name, tmp_path):
    returned = [
        f"u{n} vase {quantity} {time} {n}"
        for n in range(3)
        for quantity, time in ((1, 10), (-1, 20))
    ]
    log = sr.read_events(orders(*returned, "v lamp 1 10 9"))
    quick(name).fit(log).save(tmp_path)
    model = sr.load(tmp_path)
    assert listed(model.recommend("stranger", 1)) == listed(model.recommend("u0")) == ["lamp"]
    assert model.events.to_frame().equals(log.to_frame())


def test_a_returned_purchase_is_no_hit():
    model = sr.Popular().fit(log_of("u a buy 1", "v b buy 1"))
    test = log_of("u b buy 5", "u b refund 6", "v a buy 5")
    assert sr.evaluate(model, test).overall.pairs == 1


def test_order_ids_quantities_and_prices_stay_with_their_events():
    frame = orders("v b 3 20 B", "u a 2 10 A", "u c 1 30 C").with_columns(
        price=pl.Series(["€4.50", "1,204.00", None])
    )
    log = sr.read_events(frame)
    expected = [("a", "A", 2, 1204), ("c", "C", 1, None), ("b", "B", 3, 4.5)]

    def lines(log):
        return log.to_frame().select("item_id", "order_id", "quantity", "price").rows()

    assert lines(log) == expected
    early = compact(cut_at(log, 25_000_000).visible)
    assert (lines(early), early.lines.orders.text) == (expected[::2], ["A", "B"])
    assert lines(early.extend(sr.read_events(frame[2]))) == expected


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        ("1,200 3", [1200, 3]),
        ("1.200 3", [1200, 3]),
        ("1.125 3", [1.125, 3]),
        ("1.200 3.000", [1.2, 3]),
        ("1,200 0,5", [1.2, 0.5]),
        ("1.200 0,5 1.234.567,25", [1200, 0.5, 1234567.25]),
        ("1,200 $0.50 (2) x inf", [1200, 0.5, -2, None, None]),
    ],
)
def test_a_columns_numbers_are_read_together(written, numbers):
    assert as_numbers(pl.Series(written.split())).to_list() == numbers


DEVICES = {
    "user_id": [None, "ann", "ann", None, "bo", "cy", None],
    "anonymous_id": ["phone", "phone", "laptop", "family", "family", "family", "other"],
    "item_id": [*"abcdefg"],
    "behavior": ["view", *["buy"] * 6],
}


def test_a_devices_events_join_its_login_unless_several_share_it(tmp_path):
    log = sr.read_events(DEVICES)
    assert [row[0] for row in rows_of(log)] == ["ann", "ann", "ann", "bo", "cy", "family", "other"]
    sr.Recent().fit(log).save(tmp_path)
    model = sr.load(tmp_path)
    own, by_device = (model.recommend(user) for user in ("ann", "laptop"))
    assert by_device.equals(own.with_columns(user_id=pl.lit("laptop")))
    assert (listed(own)[0], own["source"][0]) == ("a", "model")
    assert "laptop" not in compact(log.select(log.history.row != 0)).users.aliases


def test_inspect_reports_repeats_baskets_returns_fees_and_links(cli):
    frame = orders("u a 1 10 A", "u POST 1 10 A", "u a 1 20 B", "u a -1 30 X", "v b 1 40 C")
    frame.with_columns(client_id=pl.Series([*"xxxyz"])).write_csv("orders.csv")
    found = cli("inspect", "orders.csv", "--json").json
    assert found["purchases"] == pytest.approx(
        {
            "repeat_share": 1 / 4,
            "lists_repeats": False,
            "baskets": 3,
            "baskets_of_several_share": 1 / 3,
            "returns": 1,
            "returned_share": 1 / 4,
        }
    )
    assert (found["fees"], found["links"]["linked"]) == ({"POST": 1}, 3)
    assert all(
        word in cli("inspect", "orders.csv").out
        for word in ("Repeats: 25.0%", "'POST'", "Linked ids: 100.0%")
    )
    trained = cli("train", "orders.csv", "--drop-item", "POST", "--model", "popular", "--out", "m")
    assert "quantity = qty" in trained.err
    assert sr.load("m").log.items.text == ["a", "b"]


def test_a_real_month_of_orders_is_accounted_for(real_data):
    path = real_data / "raw" / "online-retail-march.csv.gz"
    raw = pl.read_csv(path, infer_schema=False).with_columns(pl.col("Quantity").cast(int))
    with pytest.warns(sr.DataWarning, match="no user"):
        log = sr.read_events(path)
    known = raw.drop_nulls("CustomerID")
    lines = known.unique(
        ["CustomerID", "StockCode", "InvoiceDate", pl.col("Quantity").gt(0).alias("bought")]
    )
    assert np.bincount(log.history.behavior).tolist() == [
        (lines["Quantity"] < 0).sum(),
        (lines["Quantity"] > 0).sum(),
    ]
    found = inspection(read(path, ReadOptions()))
    assert found["rows"]["read"] == raw.height
    assert {"POST", "D", "M"} <= found["fees"].keys()
