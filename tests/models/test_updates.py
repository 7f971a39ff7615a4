"""`update` and `forget`, in Python."""

import json
import time

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.errors import DataWarning, InputError
from spectrarec.models.registry import MODELS
from spectrarec.models.saving import roll_back
from tests.support import boutique, listed, log_of, quick, rows_of

START = 1_700_000_000


@pytest.fixture
def copy_of(tmp_path):
    def loaded(model):
        model.save(tmp_path / "copy")
        return sr.load(tmp_path / "copy")

    return loaded


def popular(events, **options):
    return sr.create("popular").fit(sr.read_events(events, **options))


def table(*rows, header="user_id,item_id,behavior,timestamp"):
    return pl.DataFrame([row.split(",") for row in rows], header.split(","), orient="row")


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_in_users_and_items_and_lets_users_go(trained, copy_of, name):
    model = copy_of(trained(name))
    first, other = (
        model.log.users.text[0],
        model.events.to_frame().filter(behavior="buy")["user_id"][40],
    )
    before, curve = model.recommend(other, 20), model.curve
    own = model.events.to_frame().filter(user_id=other).with_columns(user_id=pl.lit("twin"))
    model.update(pl.concat([own, own.tail(1).with_columns(item_id=pl.lit("launch"))]))
    assert "model" in model.recommend("twin", exclude_seen="none")["source"]
    assert "launch" in listed(model.recommend(first, 10**6))
    assert model.curve == curve
    model.forget([first, "twin"])
    assert first not in model.log.users
    # Another user's vector must not slip into the gap.
    assert len({*listed(model.recommend(other, 20))} & {*listed(before)}) >= 12
    assert_frame_equal(copy_of(model).recommend(), model.recommend(), rel_tol=1e-4, abs_tol=1e-5)


@pytest.mark.parametrize("name", ["itemknn", "trending", "recent", "buy-again"])
def test_an_updated_counting_model_equals_one_trained_on_everything(shop, name):
    frame = shop.to_frame().sort("timestamp")
    model = quick(name).fit(frame.head(5000))
    for start in (4000, 6000, 6000):
        model.update(frame.slice(start, 2500 if start < 6000 else None))
    assert rows_of(model.events) == rows_of(shop)
    users = shop.users.text[:50]
    np.testing.assert_allclose(
        *(m.recommend(users)["score"] for m in (model, quick(name).fit(shop))), rtol=1e-4
    )


@pytest.mark.parametrize("recount", [True, False])
def test_every_placement_follows_an_update(stocked, copy_of, monkeypatch, recount):
    monkeypatch.setattr("spectrarec.models.upkeep.needs_recount", lambda *_: recount)
    model, now = copy_of(stocked), stocked.log.newest // 10**6 + 60
    orders = {"user_id": "new", "item_id": ["jam-1", "jam-2", "unlisted"], "timestamp": now}
    product = {"item_id": ["jam-fig"], "title": ["jam of figs"], "category": ["jam"]}
    model = copy_of(model.update(pl.DataFrame(orders), items=product))
    assert listed(model.recommend("new", 1, exclude_seen="all"))[0].startswith("jam")
    assert model.similar("jam-fig", 1)["similar_item_id"][0].startswith("jam")
    assert listed(model.rerank("new", ["tea-new", "jam-fig"]))[0] == "jam-fig"
    assert listed(model.together(["lamp-1", "unlisted"], 1)) == ["bulb-1"]
    assert "new" in model.audience(["jam-3"], 100)["user_id"]


def test_repeated_views_of_one_day_count_as_often_as_one_export_has_them():
    days = table("u,a,view,2026-01-01", "u,a,buy,2026-01-01", *["u,b,view,2026-01-02"] * 3)
    model = popular(days.head(3)).update(days).update(days.tail(2))
    assert rows_of(model.events) == rows_of(sr.read_events(days))


def test_an_update_is_read_as_the_models_own_file_was(tmp_path):
    header = "wer;was;nr;wann;quelle\n"
    (old := tmp_path / "old.csv").write_text(header + "u;a;1;25/03/2026;x\nv;b;2;26/03/2026;y\n")
    (new := tmp_path / "new.csv").write_text(header + "u;b;3;03/04/2026;x\n0;b;4;03/04/2026;y\n")
    chosen = {"user_column": "wer", "item_column": "was", "order_column": "nr"}
    popular(old, behavior_column="none", **chosen).save(tmp_path / "model")
    frame = sr.load(tmp_path / "model").update(new).events.to_frame()
    assert frame["user_id"].to_list() == ["u", "u", "v"]
    assert (str(frame["timestamp"][1].date()), frame["order_id"][1]) == ("2026-04-03", "3")


def test_a_lone_file_of_views_is_not_taken_for_purchases(tmp_path):
    model = popular(table("u,a,view,1", "u,a,buy,2"))
    for name in ("views.csv", "monday.csv"):
        (tmp_path / name).write_text("user_id,item_id,timestamp\nu,b,3\n")
    assert rows_of(model.update(tmp_path / "views.csv").events)[-1] == ("u", "b", "view", 3)
    with pytest.raises(InputError, match="not clear which of 'view', 'buy'"):
        model.update(tmp_path / "monday.csv")


@pytest.mark.parametrize(
    ("name", "more"), [("views.csv", ""), ("returns_march.csv", ""), ("returns.csv", ",order_id")]
)
def test_a_model_of_purchases_alone_takes_no_views_or_returns_for_purchases(tmp_path, name, more):
    model = popular(table("u,a,buy,1", "v,b,buy,2"))
    (tmp_path / name).write_text(f"user_id,item_id,timestamp{more}\nu,b,3{more and ',7'}\n")
    with pytest.warns(DataWarning, match="are skipped"):
        assert len(model.update(tmp_path / name).events) == 2


def test_a_dropped_item_does_not_come_back_with_the_catalogue():
    log = sr.read_events(table("u,a,buy,1", "u,post,buy,1", "v,b,buy,2"), drop_item=["post"])
    items = {"item_id": ["a", "b", "post", "c"], "title": ["Tea", "Pot", "Postage", "Cup"]}
    for model in (quick("popular").fit(log, items=items), popular(log).update(items=items)):
        assert sorted(listed(model.recommend("guest"))) == ["a", "b", "c"]


def test_fresh_events_and_test_files_are_read_as_the_models_own_file_was(tmp_path):
    header = "user_id,item_id,timestamp,label\n"
    (old := tmp_path / "old.csv").write_text(header + "u,a,25/03/2026,1\nv,b,26/03/2026,1\n")
    (new := tmp_path / "new.csv").write_text(header + "u,b,03/04/2026,1\nv,a,03/04/2026,0\n")
    model = popular(old)
    assert sr.evaluate(model, new).overall.pairs == 1
    assert listed(model.recommend(["u", "v"], events=new)) == ["a"]


def test_a_visitor_who_logs_in_later_has_one_history():
    header = "user_id,anonymous_id,item_id,behavior,timestamp"
    rows = table(",d1,a,view,1", "bob,d2,b,buy,2", "ann,d1,a,buy,3", ",d2,c,view,4", header=header)
    model = popular(rows.head(2)).update(rows.head(3)).update(rows.tail(1))
    assert rows_of(model.events) == rows_of(sr.read_events(rows))
    assert model.log.users.text == ["bob", "ann"]


@pytest.mark.filterwarnings("ignore:.*'refund' are skipped")
def test_an_order_that_was_cancelled_or_refunded_since_is_no_purchase():
    def export(*statuses):
        rows = [
            f"u,{item},{n},{START + n},{s}"
            for n, (item, s) in enumerate(zip("abc", statuses, strict=True))
        ]
        return table(*rows, header="user_id,item_id,order_id,timestamp,order_status")

    model = popular(export("paid", "paid", "paid")).update(export("paid", "cancelled", "refunded"))
    assert [row[1] for row in rows_of(model.log)] == ["a"]


def test_what_an_update_cannot_take_is_reported_or_refused():
    model = popular(table("u,a,view,1", "u,a,buy,2"))
    with pytest.warns(DataWarning, match="1 events of 'hover' are skipped"):
        model.update(table("u,b,hover,3", "u,c,Purchase,4"))
    assert rows_of(model.events)[-1] == ("u", "c", "buy", 4)
    with pytest.raises(InputError, match="knows none of the ids in the new events"):
        model.update(table(*(f"u,sku{n},buy,5" for n in range(30))))
    with pytest.raises(InputError, match="these have none"):
        model.update({"user_id": ["u"], "item_id": ["a"], "behavior": ["buy"]})
    with pytest.raises(InputError, match="order of its rows"):
        popular({"user_id": ["u"], "item_id": ["a"]}, row_order=True).update(table("u,b,buy,3"))
    assert len(model.events) == 3


def test_it_says_when_to_train_again():
    rows = [f"u{n},a,buy,{START + 86_400 * n}" for n in range(200)]
    model = sr.create("popular").fit(table(*rows[:100]), horizon="7d")
    assert model.update(table(*rows[:120])).retraining_due == []
    assert model.update(table(*rows[:140])).retraining_due == [
        "its log has moved on by 40 days since its training"
    ]
    assert "100% more events" in model.update(table(*rows)).retraining_due[1]


@pytest.fixture
def five():
    items = {
        "Variant SKU": [*"abcde"],
        "Title": [*"ABCDE"],
        "Variant Price": [1, 2, 3, 4, 5],
        "Variant Inventory Qty": [1, 0, 1, 1, 1],
        "Status": ["active", "active", "draft", "active", "active"],
    }
    return sr.create("popular").fit(log_of("u a buy", "u z buy"), items=items)


def on_sale(model):
    lists = model.recommend("guest", show=["title", "price"]).sort("item_id")
    return lists.select("item_id", "title", "price").rows()


def test_stock_and_prices_change_only_the_cells_that_are_given(five):
    five.update(items={"sku": ["a"], "stock": [0]})
    five.update(items={"sku": [*"abcd"], "price": [9, 9, 9, 4.5]})
    assert on_sale(five) == [("d", "D", 4.5), ("e", "E", 5), ("z", None, None)]
    five.update(items={"sku": [*"bcf"], "stock": [3, 3, 3]})
    assert [row[0] for row in on_sale(five)] == [*"bdefz"]


def test_an_empty_cell_changes_nothing(five):
    five.update(items={"sku": [*"ab"], "stock": [9, None], "price": [None, 7]})
    assert on_sale(five)[:2] == [("a", "A", 1), ("d", "D", 4)]


def test_changes_go_to_the_column_of_their_name_and_may_go_by_another_id():
    items = {
        "SKU": [*"abcd"],
        "Handle": ["tee", "tee", "cap", "pot"],
        "Name": [*"ABCD"],
        "In stock?": [1, 1, 1, 0],
        "Stock": [1, 1, 1, 0],
        "Sale price": [1, 1, 1, 1],
        "Regular price": [9, 9, 9, 9],
    }
    model = sr.create("popular").fit(log_of("u a buy"), items=items)
    model.update(items={"Handle": ["tee"], "Status": ["draft"]})
    model.update(items={"SKU": ["d"], "Stock": [5], "Sale price": [2]})
    lists = model.recommend("guest", show="Stock,Sale price,price")
    assert lists.drop("user_id", "score", "rank", "source").rows() == [
        ("c", 1, 1, 9),
        ("d", 5, 2, 9),
    ]
    with pytest.raises(InputError, match="No product has the Handle 'hat'"):
        model.update(items={"Handle": ["hat"], "Stock": [1]})


def test_what_a_whole_new_catalogue_lacks_is_no_longer_listed(five):
    five.update(items={"id": [*"abcd"], "title": [*"WXYZ"], "price": [1] * 4, "stock": [1] * 4})
    assert [row[:2] for row in on_sale(five)] == [*zip("abcdz", [*"WXYZ", None], strict=True)]
    with pytest.raises(InputError, match="No id of the catalogue"):
        five.update(items={"id": [1, 2, 3, 4], "stock": [1] * 4})
    with pytest.raises(InputError, match="every product is out of stock"):
        five.update(items={"id": [*"abcd"], "title": [*"WXYZ"], "price": [1] * 4, "stock": [0] * 4})


SECRETS = ("ann@example.org", "device-of-ann", "order-of-ann")


def decoded(folder):
    """The text of everything in every file, and the number of rows of each array."""
    text, sizes = "", set()
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        text += f"{path.name} {content.decode('latin-1')}"
        if path.suffix == ".json":
            text += json.dumps(json.loads(content), ensure_ascii=False)
        elif path.suffix == ".parquet":
            text += pl.read_parquet(content).write_json()
        elif path.suffix == ".safetensors":
            arrays = safetensors.numpy.load(content).items()
            sizes |= {len(a) for name, a in arrays if a.ndim and not name.endswith("offsets")}
        else:
            assert not content, f"{path.name} is of a kind that this test cannot decode"
    return text, sizes


@pytest.fixture(scope="module")
def with_ann():
    log, items = boutique()
    frame = log.to_frame().with_columns(anonymous_id=pl.lit(None, pl.String))
    anns = frame.filter(user_id="u8").with_columns(
        user_id=pl.lit(SECRETS[0]),
        anonymous_id=pl.lit(SECRETS[1]),
        order_id=SECRETS[2] + pl.col("order_id"),
    )
    return pl.concat([frame, anns]), items


@pytest.mark.parametrize("name", ["hybrid", "spectramb"])
@pytest.mark.parametrize("asked", SECRETS[:2])
def test_no_file_holds_a_trace_of_a_forgotten_user(cli, with_ann, tmp_path, name, asked):
    (events, items), folder = with_ann, tmp_path / "model"
    model = quick(name, epochs=1).fit(events, items=items, checkpoints=folder / ".checkpoints")
    model.save(folder)
    other = model.events.to_frame().filter(pl.col("user_id") != SECRETS[0]).tail(1)
    later = other.with_columns(pl.col("timestamp") + pl.duration(seconds=1))
    model.update(later, items={"item_id": ["tea-1"], "stock": [0]}).save(folder)
    (text, sizes), users = decoded(folder), len(model.log.users)
    assert all(secret in text for secret in SECRETS)
    assert {len(model.events), len(model.events) - 1, users} <= sizes
    assert cli("forget", folder, "--user", asked, "--json").json["removed"]["users"] == 1
    text, sizes = decoded(folder)
    assert not any(secret in text for secret in SECRETS)
    events_before = {len(model.events), len(model.events) - 1}
    assert not {*events_before, users, users + len(model.log.items)} & sizes
    roll_back(folder)
    assert "tea-1" in listed(sr.load(folder).recommend("guest", 1000))
    assert len(sr.load(folder).update(events).log.users) == users - 1


def test_old_events_stay_out_however_they_come_back_and_new_ones_are_taken(cli, tmp_path):
    header = "user_id,anonymous_id,item_id,behavior,timestamp"
    rows = table(f"ann,d1,a,buy,{START}", f"bob,d2,b,buy,{START}", header=header)
    (stale := popular(rows)).save("model")
    sr.load("model").forget("ann").save("model")
    later = table(f",d1,b,buy,{START + 9}", f"ann,d3,c,buy,{START + 9}", header=header)
    assert sr.load("model").update(later).log.users.text == ["bob"]
    with pytest.warns(DataWarning, match="told to forget"):
        stale.save("model")
    rows.write_csv("log.csv")
    assert "told to forget" in cli("train", "log.csv", "--model", "recent", "--out", "model").err
    assert "ann" not in decoded(tmp_path / "model")[0]
    tomorrow = table(f"ann,d1,b,buy,{int(time.time()) + 86_400}", header=header)
    assert [row[:2] for row in rows_of(sr.load("model").update(tomorrow).events)] == [
        ("ann", "b"),
        ("bob", "b"),
    ]
    with pytest.raises(InputError, match="No purchase would be left"):
        sr.load("model").forget("bob")
