"""The catalogue and each placement, through the command and over HTTP."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
from fastapi.testclient import TestClient

import spectrarec as sr
from spectrarec.serving.answers import answer_all
from spectrarec.serving.app import create_app
from spectrarec.serving.schemas import RecommendBody, RerankBody, TogetherBody
from tests.support import boutique, log_of

RULES = {
    "where": ["price<=15", "brand!=brand 0"],
    "max_per": {"brand": 2},
    "show": ["title", "price"],
}
FLAGS = ("--where", "price<=15", "--where", "brand!=brand 0", "--max-per", "brand=2")
FLAGS += ("--show", "title,price", "--json")
OFFERED = ["jam-1", "?", "tea-13", "tea-1", "tea-2", "tea-6"]


@pytest.fixture
def client(cli, stocked):
    stocked.save("model")
    return TestClient(create_app("model"))


@pytest.mark.filterwarnings("ignore:The filters removed")
def test_python_the_command_and_http_agree(cli, client, stocked):
    query = RULES | {"max_per": "brand=2"}
    user, cart = {"user_id": "u8"}, ["lamp-1", "tea-1"]
    cases = [
        (
            stocked.recommend("u8", **RULES),
            ("recommend", "model", "--user", "u8"),
            client.post("/v1/recommend", json=user | RULES),
        ),
        (
            stocked.together(cart, user="u8", **RULES),
            ("together", "model", "--item", *cart, "--user", "u8"),
            client.post("/v1/together", json=user | RULES | {"items": cart}),
        ),
        (
            stocked.rerank("u8", OFFERED, **RULES),
            ("rerank", "model", "--item", *OFFERED, "--user", "u8"),
            client.post("/v1/rerank", json=user | RULES | {"items": OFFERED}),
        ),
        (
            stocked.similar("tea-new", **RULES),
            ("similar", "model", "--item", "tea-new"),
            client.get("/v1/items/tea-new/similar", params=query),
        ),
    ]
    for table, command, response in cases:
        names = ["similar_item_id" if "similar_item_id" in table else "item_id", "title", "price"]
        expected = table.select(names).rows()
        assert len(expected) > 1
        assert pl.DataFrame(cli(*command, *FLAGS).json).select(names).rows() == expected
        served = pl.DataFrame(response.json()["items"])
        assert served.select("item_id", "title", "price").rows() == expected
    printed = cli("audience", "model", "--item", "tea-1", "tea-2", "-k", 5, "--json").json
    assert printed == stocked.audience(["tea-1", "tea-2"], 5).to_dicts()


def test_a_rerank_over_http_is_whole_and_reports_what_was_removed(client):
    many = [f"tea-{n}" for n in range(30)]
    assert len(client.post("/v1/rerank", json={"items": [*many, "?"]}).json()["items"]) == 31
    answer = client.post("/v1/rerank", json={"items": OFFERED, "deny": ["jam-1"], "show": "title"})
    assert (answer.json()["removed_items"], answer.json()["unknown_items"]) == (["jam-1"], ["?"])
    assert [(i["item_id"], i["title"]) for i in answer.json()["items"][-2:]] == [
        ("tea-13", "tea no13"),
        ("?", None),
    ]


def test_bad_rules_name_their_field(client):
    for field, value in (("where", "size=9"), ("max_per", {"size": 1}), ("show", ["size"])):
        answer = client.post("/v1/together", json={"items": ["tea-1"], field: value})
        assert (answer.status_code, answer.json()["field"]) == (422, field)
    assert client.get("/v1/items/tea-1/similar?max_per=brand").status_code == 422
    assert client.post("/v1/rerank", json={}).json()["field"] == "items"


def test_requests_of_every_kind_can_arrive_together(stocked):
    bodies = [
        RecommendBody(user_id="u1"),
        RecommendBody(user_id="u2", include_out_of_stock=True, k=40),
        RecommendBody(user_id="u3", deny=["socks-1"]),
        RecommendBody(user_id="u4", k=40),
        RecommendBody(user_id="u5", **RULES),
        RecommendBody(user_id="u6", max_per={"brand": 2}),
        RecommendBody(user_id="u7", max_per={"category": 1}),
        TogetherBody(items=["lamp-1"]),
        TogetherBody(items=[]),
        TogetherBody(items=["lamp-2", "jam-1"], user_id="u8", where="price<9"),
        RerankBody(items=OFFERED, user_id="u8"),
        RerankBody(items=OFFERED[:3], explain=True),
    ]
    assert answer_all(stocked, bodies) == [answer_all(stocked, [body])[0] for body in bodies]


def test_train_and_inspect_count_the_catalogue(cli):
    log, items = boutique()
    log.to_frame().write_csv("log.csv")
    items.rename({"title": "Ware"}).slice(2).write_csv("items.csv")
    given = ("log.csv", "--items", "items.csv", "--items-column", "title=Ware")
    trained = cli("train", *given, "--model", "popular", "--out", "model")
    for said in (trained.err, cli("inspect", *given).out):
        assert "Without events: 8. Out of stock: 8. In the log alone: 2." in said
    Path("carts.csv").write_text("cart_id,item_id\n007,lamp-1\n")
    assert (
        cli("together", "model", "--carts", "carts.csv")
        .out.splitlines()[1]
        .startswith("007,bulb-1,")
    )
    assert "inputs" in cli("together", "model", "--carts", "carts.csv", "--out", "carts.csv").err
    Path("other.csv").write_text("sku\nx\n")
    assert "No id of" in cli("train", "log.csv", "--items", "other.csv", "--out", "other").err
    assert not Path("other").exists()


TITLES = ["=1+1", "{=SUM(A1)}", "http://localhost/x", "<r><t>x</t></r>", "\x1b[2J[red]Tea", "007"]


@pytest.fixture
def odd_titles(cli):
    ids = [10**17 + n for n in range(len(TITLES))]
    log = sr.read_events({"user_id": [1], "item_id": ids[:1]})
    sr.create("popular").fit(log, items={"id": ids, "title": TITLES}).save("model")


def test_a_workbook_has_titles_and_all_its_text_stays_text(cli, odd_titles):
    for _ in range(2):
        assert not cli("recommend", "model", "--user", "guest", "--out", "lists.xlsx").failed
    sheet = pl.read_excel("lists.xlsx")
    assert [*sheet["title"]] == TITLES
    assert (sheet["item_id"][1], sheet["rank"][1]) == (str(10**17 + 1), 2)
    cells = zipfile.ZipFile("lists.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert [tag for tag in ("<f", "<hyperlink", "<pane", "<autoFilter") if tag in cells] == [
        "<pane",
        "<autoFilter",
    ]
    assert "'=1+1" in cli("recommend", "model", "--user", "guest", "--show", "title").out


def test_a_terminal_gets_a_table_with_titles(cli, odd_titles, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    lines = cli("recommend", "model", "--user", "guest").out.splitlines()
    assert lines[0].split() == ["user_id", "item_id", "score", "rank", "source", "title"]
    assert lines[5].endswith(" [2J[red]Tea")


def test_reasons_use_titles():
    rows = [f"p{n} {item} buy" for n in range(30) for item in "ab"]
    log = log_of(*rows, *(f"q{n} x{n} buy" for n in range(300)), "u a buy")
    model = sr.create("cobought").fit(log, items={"id": ["a"], "title": ["Teapot"]})
    assert model.recommend("u", 1, explain=True)["reason"][0] == "bought by buyers of Teapot"


def test_no_placement_of_the_default_model_needs_torch(client):
    program = (
        "import sys, json, spectrarec as sr; m = sr.load('model'); m.similar('tea-1');"
        "m.together('tea-1'); m.rerank('u1', 'tea-1'); m.audience('tea-1');"
        "print(json.dumps('torch' in sys.modules))"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", program])) is False
