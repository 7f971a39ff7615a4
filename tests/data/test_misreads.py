"""Exports that could be misread in silence: each gives the right events, or names its fix."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile
from datetime import datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from xopen import xopen

import spectrarec as sr
from spectrarec.data.reading import text as text_module
from spectrarec.data.reading.carts import read_carts
from spectrarec.data.reading.options import ReadOptions
from tests.support import rows_of

pytestmark = pytest.mark.filterwarnings("ignore::spectrarec.DataWarning")


def events(source, **options):
    """Each event as "user item behaviour", in order."""
    return sorted(" ".join(map(str, row[:3])) for row in rows_of(sr.read_events(source, **options)))


def times(source, **options):
    return sorted(
        {f"{t:%Y-%m-%d %H:%M}" for t in sr.read_events(source, **options).to_frame()["timestamp"]}
    )


@pytest.fixture
def write(tmp_path):
    """Lines are separated by a slash between spaces. Several files give their folder."""

    def files(content):
        named = content if isinstance(content, dict) else {"log.csv": content}
        for name, each in named.items():
            (path := tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                each if isinstance(each, bytes) else each.replace(" / ", "\n").encode()
            )
        return tmp_path / "in" if isinstance(content, dict) else path

    return files


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content.replace(" / ", "\n"))
    return buffer.getvalue()


def zstd(content):
    with tempfile.TemporaryDirectory() as folder:
        with xopen(path := Path(folder) / "file.zst", "wb", threads=0) as stream:
            stream.write(content)
        return path.read_bytes()


def one(item):
    return f"user,item,event\nu,{item},buy\n".encode()


WOO = "name:Tea; green|product_id:7|sku:T|quantity:2|total:8"
READ = {
    # Rows that are not purchases
    "negative quantities": (
        "InvoiceNo,StockCode,Quantity,CustomerID / 1,JUG,4,9 / C2,PAN,-1,8 / 3,POT,0,8",
        "8 PAN refund, 9 JUG buy",
    ),
    "an accountant's minus": (
        "customer,sku,qty / 1,a,(2) / 1,b,3- / 1,c,1",
        "1 a refund, 1 b refund, 1 c buy",
    ),
    "a file called returns": (
        {"returns.csv": "user,sku,qty / u,a,1 / u,b,-1"},
        "u a buy, u b refund",
    ),
    "shopify": (
        "Name,Email,Financial Status,Lineitem quantity,Lineitem name,Lineitem sku,Cancelled at"
        " / #7,p@x.org,paid,1,Red jug,JUG, / #7,,,2,Gift box,, / #8,q@x.org,voided,1,Pan,PAN,"
        " / #8,q@x.org,,1,Lid,LID, / #9,r@x.org,paid,1,Pan,PAN,2024-05-01 / #9,r@x.org,,1,Lid,LID,",
        "p@x.org Gift box buy, p@x.org JUG buy",
    ),
    "woocommerce, a row per item": (
        "Order Number,Order Status,Email (Billing),Item #,SKU,Item Name,"
        "Quantity (- Refund),Item Cost"
        " / 1,Completed,p@x.org,1,JUG,Jug,1,4.50 / 1,Completed,p@x.org,2,,Box,1,1"
        " / 2,Failed,q@x.org,1,JUG,Jug,1,4.50",
        "p@x.org Box buy, p@x.org JUG buy",
    ),
    "woocommerce, a row per order": (
        "order_id,status,customer_id,customer_email,line_item_1,line_item_2"
        f" / 1,wc-processing,5,p@x.org,{WOO},{WOO.replace(':7', ':8')}"
        f" / 2,wc-cancelled,5,p@x.org,{WOO.replace(':7', ':9')},"
        f" / 3,wc-completed,0,q@x.org,{WOO}, / 4,wc-completed,0,r@x.org,{WOO},",
        "5 7 buy, 5 8 buy, q@x.org 7 buy, r@x.org 7 buy",
    ),
    "any status": (
        "user,item,status / u,a,Delivered / u,b,CANCELED / u,c,refunded / u,d,payment_failed",
        "u a buy, u c refund",
    ),
    "a status that is not an order's": ("user,item,event,status / u,a,buy,active", "u a buy"),
    "a failed payment": (
        "user,sku,order_status,payment_status / u,a,open,paid / u,b,open,failed",
        "u a buy",
    ),
    "a state that is a place": ("user,sku,qty,state / u,a,1,OK / u,b,1,TX", "u a buy, u b buy"),
    "a placeholder for no order": (
        "user,client_id,item,event,order_id / u,x,a,buy,0 / ,y,b,view,0",
        "u a buy, y b view",
    ),
    "a returned flag": ("user,item,qty,returned / u,a,1,no / u,b,1,yes", "u a buy, u b refund"),
    "labels": ("user,item,label / u,a,1 / u,b,0", "u a buy"),
    "recbole's labels": (
        "user_id:token\titem_id:token\tlabel:float / u\ta\t1.0 / u\tb\t0.0",
        "u a buy",
    ),
    "flags": (
        "user,item,viewed,added_to_cart,purchased / u,a,1,1,0 / u,b,1,0,1 / u,c,0,0,0",
        "u a cart, u a view, u b buy, u b view",
    ),
    "flags as words": (
        "user,item,is_click,isBought / u,a,TRUE,FALSE / u,b,no,yes",
        "u a click, u b buy",
    ),
    "a scale of ten": (
        "user,item,rating / u,a,8 / u,b,4 / u,c,6 / u,d,10",
        "u a like, u b dislike, u c neutral, u d like",
    ),
    "a scale of ten, with colons": (
        "1::01::9::1700000000 / 1::02::3::1700000001",
        "1 01 like, 1 02 dislike",
    ),
    "thumbs": ("user,item,rating / u,a,1 / u,b,0", "u a like, u b dislike"),
    # The wrong column, or merged ids
    "the behaviour first": ("cart,7,30,2024-05-01 / buy,7,30,2024-05-02", "7 30 buy, 7 30 cart"),
    "a brand beside a code": ("user_id,brand_id,product_code,behavior / 1,9,P1,buy", "1 P1 buy"),
    "a session beside a person": (
        "session_id,email,sku,event / s1,p@x,a,view / s2,p@x,b,buy / s3,,c,buy",
        "p@x a view, p@x b buy, s3 c buy",
    ),
    **{
        f"guests called {null}": (
            f"user_id,session_id,sku / {null},s1,a / {null},s2,b / 5,s3,c",
            "5 c buy, s1 a buy, s2 b buy",
        )
        for null in ("NA", "nan", "None", "undefined", "0", "#N/A")
    },
    "guests with nothing else": ("customer_id,sku / NA,a / NA,b / 5,c", "5 c buy"),
    "a real user 0, and an item NA": (
        "user_id,session_id,sku / 0,s1,NA / 1,s2,a",
        "0 NA buy, 1 a buy",
    ),
    "a session numbered like a user": (
        "user_id,session_id,sku / 5,1,a / ,5,b",
        "5 a buy, session:5 b buy",
    ),
    "decimal ids": (parquet(user_id=[Decimal("10.000000")], item_id=[Decimal("7.00")]), "10 7 buy"),
    "a german header": (
        "Kunde;Artikel;Aktion / jo;tee;Ansicht / jo;tee;Kauf",
        "jo tee ansicht, jo tee kauf",
    ),
    "joined files": (
        "\ufeffuser,item,event / u,a,buy / \ufeffuser,item,event / u,b,buy",
        "u a buy, u b buy",
    ),
    "joined and quoted": (
        '\ufeff"user","item" / "u","a" / \ufeff"user","item" / "u","b"',
        "u a buy, u b buy",
    ),
    # Files in a folder
    "copies of orders": (
        {
            "orders.csv": "user,item / u,a",
            "orders (1).csv": "user,item / u,b",
            "orders_new.csv": "user,item / u,c",
        },
        "u a buy, u b buy, u c buy",
    ),
    "months": (
        {"march.csv": "user,item / u,a", "april.csv": "user,item / u,b"},
        "u a buy, u b buy",
    ),
    "behaviours with years": (
        {"views_2024.csv": "user,item / u,a", "orders_2024.csv": "user,item / u,b"},
        "u a view, u b buy",
    ),
    "sheets of orders": (
        workbook(Orders=[("user", "item"), ("u", "a")], Sheet2=[("user", "item"), ("u", "b")]),
        "u a buy, u b buy",
    ),
    "a side sheet": (
        workbook(log=[("user", "item"), ("u", "a")], products=[("item", "name"), ("a", "Tea")]),
        "u a buy",
    ),
    "compressed": (
        {
            "1.csv.gz": gzip.compress(one("a")),
            "2.csv.bz2": bz2.compress(one("b")),
            "3.csv.xz": lzma.compress(one("c")),
            "4.csv.zst": zstd(one("d")),
        },
        "u a buy, u b buy, u c buy, u d buy",
    ),
    "a misleading suffix": (
        {"1.csv.gz": one("a"), "2.csv": gzip.compress(one("b"))},
        "u a buy, u b buy",
    ),
    "partitions": (
        {
            "event=view/0.parquet": parquet(user=["u"], item=["a"]),
            "event=buy/0.snappy.parquet": parquet(user=["u"], item=["b"]),
            "_SUCCESS": "",
        },
        "u a view, u b buy",
    ),
    "shards": (
        {"000000_0": one("a"), "000001_0": "", "000002_0": "user,item,event", "part-3": one("b")},
        "u a buy, u b buy",
    ),
    "a zip with side tables": (
        zipped(
            {
                "ml/ratings.csv": "userId,movieId,rating / 1,2,5",
                "ml/tags.csv": "userId,movieId,tag / 1,3,odd / 1,4,fun",
                "ml/movies.csv": "movieId,title / 2,Up",
            }
        ),
        "1 2 like",
    ),
    "a test file": (
        {
            "shop.train.inter": "user_id:token\titem_id:token / u\ta",
            "shop.test.inter": "user_id:token\titem_id:token / u\tb",
        },
        "u a buy",
    ),
    "a test folder": ({"train/0.csv": one("a"), "test/0.csv": one("b")}, "u a buy"),
    # Ordinary input
    "an odd field": (
        '{"user":"u","item":"a","x":{"y":1}} / {"user":"u","item":"b","x":[]}'
        ' / {"user":"u","item":"c","x":"z"}',
        "u a buy, u b buy, u c buy",
    ),
    "a late field": (
        " / ".join(['{"user":"u","item":"a"}'] * 9000 + ['{"user":"u","item":"b","quantity":-1}']),
        "u a buy, u b refund",
    ),
    "a long field": (
        f'user,item,note / u,a,"{"x" * 3_000_000}" / u,b,"say ""hi""\nthere"',
        "u a buy, u b buy",
    ),
    "a zero date": (
        "user,item,time / u,a,2024-05-01 10:00:00 / u,b,0000-00-00 00:00:00",
        "u a buy",
    ),
}


@pytest.mark.parametrize("case", READ)
def test_it_reads_unaided(write, case):
    content, expected = READ[case]
    assert events(write(content)) == expected.split(", ")


# The message, and then options that settle it with the events that they give.
ASKED = {
    "flags with no header": (
        "1,1,1,0 / 1,2,0,1 / 2,1,1,1",
        "--behavior-column",
        {"behavior_column": 4, "target": 1},
        "1 1 0, 1 2 1, 2 1 1",
    ),
    "numbered behaviours": (
        "user,item,behavior_id / u,a,1 / u,b,4",
        "--target",
        {"target": 4},
        "u a 1, u b 4",
    ),
    "numbered behaviours with no header": (
        "7,30,1 / 7,31,4",
        "'#3'",
        {"behavior_column": 3, "target": 4},
        "7 30 1, 7 31 4",
    ),
    "unknown words": (
        "user,item,step / u,a,seen / u,b,paid",
        "'step'.*--behavior-column none",
        {"behavior_column": "none"},
        "u a buy, u b buy",
    ),
    "a zero rating": (
        "user,item,rating / u,a,9 / u,b,0",
        "--zero-rating",
        {"zero_rating": "unrated"},
        "u a like, u b neutral",
    ),
    "a scale of a hundred": (
        "user,item,rating / u,a,90 / u,b,9",
        "--like-at",
        {"dislike_at": 20, "like_at": 70},
        "u a like, u b dislike",
    ),
    "sales and returns": (
        "order_id,user,sku,line_type / 1,u,a,Sale / 2,u,a,Return",
        "--target",
        {"target": "sale"},
        "u a return, u a sale",
    ),
    "foreign statuses": (
        "user,item,order_status / u,a,versandt / u,b,abgebrochen",
        "--cancelled",
        {"cancelled": ["abgebrochen"]},
        "u a buy",
    ),
    "both ids": (
        "klant,brand_id,prod_nr / u,9,a",
        "no item.*--user-column and --item-column .perhaps 'prod_nr'",
        {"user_column": 1, "item_column": 3, "header": "yes"},
        "u a buy",
    ),
    "two times": (
        "user,item,start,end / u,a,2024-05-01,2024-05-02",
        "'start', 'end'.*--time-column",
        {"time_column": "end"},
        "u a buy",
    ),
    "a header of unknown words": (
        "wie,wat / jo,thee / al,melk",
        "--user-column",
        {"user_column": "wie", "item_column": "wat"},
        "al melk buy, jo thee buy",
    ),
    "an unknown file name": (
        {"buy.csv": "user,item / u,a", "seen.csv": "user,item / u,b"},
        "'seen'.*--rename",
        {"rename": {"seen": "view"}},
        "u a buy, u b view",
    ),
    "shift-jis": (
        "user,item\n1,ケトル\n1,カップ\n".encode("shift_jis"),
        "--encoding",
        {"encoding": "shift_jis"},
        "1 カップ buy, 1 ケトル buy",
    ),
    "koi8-r": (
        "user,item\nюля,щи\n".encode("koi8_r"),
        "--encoding",
        {"encoding": "koi8_r"},
        "юля щи buy",
    ),
    "gbk": (
        "user,item\n1,绿茶\n2,茶杯\n".encode("gbk"),
        "--encoding",
        {"encoding": "gbk"},
        "1 绿茶 buy, 2 茶杯 buy",
    ),
}


@pytest.mark.parametrize("case", ASKED)
def test_it_asks_and_the_answer_settles_it(write, case):
    content, message, options, expected = ASKED[case]
    with pytest.raises(sr.InputError, match=message):
        sr.read_events(write(content))
    assert events(write(content), **options) == expected.split(", ")


REFUSED = {
    "a git lfs pointer": (
        "version https://git-lfs.github.com/spec/v1 / oid sha256:00 / size 9",
        "not an event log",
    ),
    "a web page": ("<!DOCTYPE html> / <p>Please, log in</p>", "not an event log"),
    "a note": ("Export 1 / failed 2 / retry later", "not look like an event log"),
    "a short rounded id": ("user,item / u,4E+12", "rounded"),
    "long ids in a workbook": (
        workbook(log=[("user", "item"), ("u", 9876543210987654321.0)]),
        "rounded",
    ),
    "a damaged shard": (
        {"1.csv": one("a"), "2.csv.zst": zstd(one("b") * 99)[:-9]},
        "2.csv.zst.*cut short",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_refuses(write, case):
    content, message = REFUSED[case]
    with pytest.raises(sr.InputError, match=message):
        sr.read_events(write(content))


INDIA = datetime(2024, 5, 1, 23, 30, tzinfo=timezone(timedelta(hours=5, minutes=30)))
TIMES = {
    "a signup date": "user,signup_date,item,happened / u,2020-01-15,a,2024-05-01 18:00",
    "a delivery date": "user,item,delivery_date,bought_on / u,a,2024-05-09,2024-05-01 18:00",
    "seconds on the page": "user,item,time,date / u,a,35,2024-05-01 18:00",
    "a narrow space": "user,item,time / u,a,May 1 2024 6:00:00\u202fPM",
    "date and time cells": workbook(
        log=[("user", "item", "Date", "Time"), ("u", "a", datetime(2024, 5, 1), time(18))]
    ),
    "an offset in parquet": pd.DataFrame(
        {"user": ["u"], "item": ["a"], "time": [INDIA]}
    ).to_parquet(),
}


@pytest.mark.parametrize("case", TIMES)
def test_the_time_is_the_events(write, case):
    assert times(write(TIMES[case])) == ["2024-05-01 18:00"]


def test_frames_with_an_offset_and_an_odd_column():
    frame = pd.DataFrame({"user": "u", "item": ["a", "b"], "time": INDIA})
    assert times(frame.assign(extra=[{"x": 1}, [2]])) == ["2024-05-01 18:00"]
    assert times(
        pl.from_pandas(frame.assign(time=frame["time"].dt.tz_convert("Asia/Kolkata")))
    ) == ["2024-05-01 18:00"]


def test_a_pattern_and_a_list_leave_the_test_file_out(write):
    folder = write({"s.train.csv": one("a"), "s.valid.csv": one("b"), "s.test.csv": one("c")})
    assert events(folder / "s.*.csv") == events(sorted(folder.iterdir())) == ["u a buy", "u b buy"]
    assert events(folder / "s.test.csv") == ["u c buy"]


def test_whatever_is_skipped_is_named(write):
    others = {
        "logo.png": b"\x89PNG",
        "products.csv": "sku,title / a,Tea",
        "empty.csv": "",
        ".hidden/1.csv": one("z"),
    }
    with pytest.warns(sr.DataWarning) as warned:
        assert events(write({"log.csv": one("a"), **others})) == ["u a buy"]
    assert all(name.split("/")[0] in str(warned[0].message) for name in others)


@pytest.mark.parametrize("size", [64, 100, 256])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_of_any_size_give_the_same_events(write, monkeypatch, size, encoding):
    lines = [
        f'u{n % 7},"item, {n}",{n % 9 + 1}" wide,"one\r\n""two""",{1700000000 + n}'
        for n in range(60)
    ]
    text = "\r\n".join(["user,item,size,note,time", *lines, "zoé,café,,,1700000099"])
    path = write(text.encode(encoding))
    whole = rows_of(sr.read_events(path))
    monkeypatch.setattr(text_module, "BLOCK_BYTES", size)
    assert rows_of(sr.read_events(path)) == whole
    assert (len(whole), whole[-1][:2]) == (61, ("zoé", "café"))


@pytest.mark.parametrize("name", ["orders.2026-01-05.csv", "shop.com-orders.csv", "10.30 AM.csv"])
def test_a_dot_in_a_files_name_does_not_hide_it(tmp_path, name):
    for file, row in ((name, "u,a,buy"), ("more.csv", "v,b,buy"), ("notes.md", "w,c,buy")):
        (tmp_path / file).write_text(f"user_id,item_id,behavior\n{row}\n")
    assert events(tmp_path) == ["u a buy", "v b buy"]


def test_the_order_of_rows_does_not_become_a_time_when_a_log_is_read_again():
    rows = {"user_id": ["u", "u"], "item_id": ["a", "b"], "behavior": ["view", "buy"]}
    assert not sr.read_events(sr.read_events(rows, row_order=True), target="view").dated


def test_a_mistyped_user_column_does_not_make_guests_of_the_carts():
    carts = {"cart_id": [1], "item_id": ["a"], "buyer": ["u"]}
    with pytest.raises(sr.InputError, match="no user_id column"):
        read_carts(carts, ReadOptions(user_column="byer"))


def test_a_logs_fingerprint_follows_its_quantities_and_prices():
    rows = {"user_id": ["u"], "item_id": ["a"], "order_id": [1], "quantity": [1], "price": [2]}
    changes = {}, {"quantity": [3]}, {"price": [3]}
    assert len({sr.read_events(rows | change).fingerprint for change in changes}) == 3
