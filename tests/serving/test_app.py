import asyncio
import threading
import time
from urllib.parse import quote

import httpx
import polars as pl
import pytest
from fastapi.testclient import TestClient

import spectrarec as sr
from spectrarec.errors import InputError
from spectrarec.serving import batcher
from spectrarec.serving.answers import answer_all
from spectrarec.serving.app import create_app
from spectrarec.serving.schemas import HTTPError, RecommendBody
from spectrarec.serving.server import require_safe_address
from tests.support import listed

CLICKS = [{"item_id": "tea-3", "behavior": "view"}, {"item_id": "tea-4", "behavior": "cart"}]


@pytest.fixture
def serve(tmp_path):
    def start(model, **settings):
        model.save(tmp_path / "model")
        return TestClient(create_app(tmp_path / "model", **settings))

    return start


@pytest.fixture(scope="module")
def unchanging(trained, tmp_path_factory):
    trained("popular").save(folder := tmp_path_factory.mktemp("model"))
    return TestClient(create_app(folder))


def ids(answer):
    answer = answer if isinstance(answer, dict) else answer.raise_for_status().json()
    return [row["item_id"] for row in answer["items"]]


@pytest.mark.parametrize(
    "name", ["hybrid", "spectramb", "pdb4rec", "itemknn", "cascading-rank", "popular"]
)
def test_python_the_command_and_http_give_the_same_lists(cli, serve, trained, name):
    model, client = trained(name), serve(trained(name))
    pl.DataFrame(CLICKS).write_csv("fresh.csv")
    cases = [
        ("user-1", {}, []),
        ("user-1", {"k": 1, "exclude_seen": "all"}, ["-k", 1, "--exclude-seen", "all"]),
        ("user-2", {"events": CLICKS, "explain": True}, ["--events", "fresh.csv", "--explain"]),
        (
            "guest",
            {"events": CLICKS, "at": "last-event"},
            ["--events", "fresh.csv", "--at", "last-event"],
        ),
        ("stranger", {}, []),
    ]
    for user, options, flags in cases:
        expected = model.recommend(user, **options).drop("user_id").to_dicts()
        assert (
            client.post("/v1/recommend", json={"user_id": user, **options}).json()["items"]
            == expected
        )
        printed = cli("recommend", "model", "--user", user, *flags, "--json").json
        assert [row["item_id"] for row in printed] == [row["item_id"] for row in expected]
    assert ids(client.get("/v1/users/user-1/recommendations?k=3")) == listed(
        model.recommend("user-1", 3)
    )
    assert (
        ids(client.get("/v1/items/tea-1/similar"))
        == model.similar("tea-1")["similar_item_id"].to_list()
    )


def test_requests_scored_together_do_not_affect_each_other(trained):
    late = [{"item_id": "toys-160", "behavior": "view", "timestamp": "2030-01-01"}]
    first = listed(trained("hybrid").recommend("user-1", 2))
    bodies = [
        RecommendBody(user_id="user-1"),
        RecommendBody(events=late),
        RecommendBody(exclude_seen="hover"),
        RecommendBody(user_id="user-2", events=CLICKS),
        RecommendBody(user_id="user-2", at="last-event"),
        RecommendBody(user_id="user-3", allow=[]),
        RecommendBody(),
        RecommendBody(user_id="user-1", deny=first[:1]),
        RecommendBody(user_id="user-1", deny=first[1:], k=2, explain=True),
    ]
    together = answer_all(trained("hybrid"), bodies)
    assert isinstance(together.pop(2), HTTPError)
    bodies.pop(2)
    assert together == [answer_all(trained("hybrid"), [body])[0] for body in bodies]
    assert [ids(answer)[0] for answer in together[-2:]] == first[::-1]


def test_unknown_items_are_skipped_and_reported(serve, trained):
    client = serve(trained("recent"))
    answer = client.post(
        "/v1/recommend", json={"events": [*CLICKS, {"item_id": 9, "behavior": "view"}]}
    )
    assert (ids(answer)[0], answer.json()["skipped_items"]) == ("tea-4", ["9"])
    assert len(ids(client.post("/v1/recommend"))) == 10
    assert client.get("/v1/items/unheard/similar").status_code == 404


def test_odd_ids_work_in_a_url(serve):
    odd = "a/b c é?%"
    client = serve(
        sr.Recent().fit(
            {
                "user_id": [odd, odd, "v"],
                "item_id": [odd, "x", "y"],
                "behavior": ["view", "buy", "buy"],
            }
        )
    )
    assert ids(client.get(f"/v1/users/{quote(odd, safe='')}/recommendations"))[0] == odd
    assert ids(client.get(f"/v1/items/{quote(odd, safe='')}/similar")) == ["x"]


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ('{"k": 0}', 422, "k"),
        ('{"k": -1}', 422, "k"),
        ('{"k": 1000000}', 422, "k"),
        ('{"k": NaN}', 422, "k"),
        ('{"user": "u"}', 422, "user"),
        ('{"user_id": true}', 422, "user_id"),
        ('{"user_id": "\\ud800"}', 422, "user_id"),
        ('{"at": "soon"}', 422, "at"),
        ('{"at": Infinity}', 422, "at"),
        ('{"exclude_seen": ["hover"]}', 422, "exclude_seen"),
        ('{"events": [{"item_id": "a"}]}', 422, "events.0.behavior"),
        (
            '{"events": [{"item_id": "a", "behavior": "view", "timestamp": "1/2/24"}]}',
            422,
            "events.timestamp",
        ),
        pytest.param('{"deny": [' + "1," * 50_000 + "1]}", 422, "deny", id="long list"),
        pytest.param('{"deny": ["' + "x" * 2**20 + '"]}', 413, "body", id="large body"),
        ("{", 422, "body"),
    ],
)
def test_a_bad_request_names_its_field(unchanging, body, status, field):
    answer = unchanging.post(
        "/v1/recommend", content=body, headers={"content-type": "application/json"}
    )
    assert (answer.status_code, answer.json()["field"]) == (status, field)


def test_the_key_guards_every_route_that_tells_of_the_shop(serve, trained):
    client = serve(trained("popular"), api_key="secret")
    routes = client.get("/openapi.json").json()["paths"]
    guarded = [(method, path) for path in routes for method in routes[path] if "/v1/" in path]
    assert {method for method, _ in guarded} == {"get", "post"}
    assert {client.request(*route).status_code for route in guarded} == {401}
    for path in ("/v1/model", "/v1/users/user-1/recommendations", "/metrics"):
        assert client.get(path).status_code == 401
        assert client.get(path, headers={"Authorization": "Bearer secre"}).status_code == 401
        assert client.get(path, headers={"Authorization": "Bearer secret"}).status_code == 200
    assert client.get("/health/live").status_code == client.get("/health/ready").status_code == 200


def test_only_loopback_is_open_without_a_key(monkeypatch):
    monkeypatch.setenv("SPECTRAREC_API_KEY", " ")
    for host in ("0.0.0.0", "::", "", "shop.example"):
        with pytest.raises(InputError, match="API key"):
            require_safe_address(host, False)
    for host, allowed in (("127.0.0.1", False), ("::1", False), ("localhost", False), ("::", True)):
        require_safe_address(host, allowed)
    monkeypatch.setenv("SPECTRAREC_API_KEY", "secret")
    require_safe_address("0.0.0.0", False)


def test_metrics_count_routes_and_hold_no_ids(serve, trained):
    client = serve(trained("popular"))
    client.get("/v1/users/private-name/recommendations")
    text = client.get("/metrics").text
    assert 'route="/v1/users/{id:path}/recommendations",status="200"' in text
    assert "private-name" not in text


def test_a_new_model_is_served_and_a_damaged_one_is_not(serve, trained, tmp_path, caplog):
    client, folder = serve(trained("popular")), tmp_path / "model"

    def serving():
        client.app.state.holder.refresh()
        return client.get("/v1/model").json()["model"]

    trained("svd").save(folder)
    weights = next(folder.glob("weights*"))
    whole = weights.read_bytes()
    weights.write_bytes(whole[:99])
    assert serving() == "popular"
    assert "damaged" in caplog.text
    weights.write_bytes(whole)
    assert serving() == "svd"


def test_overload_is_refused_at_once_and_health_still_answers(serve, trained, monkeypatch):
    app, release = serve(trained("lightgcn"), max_pending=2).app, threading.Event()
    monkeypatch.setattr(
        batcher, "answer_all", lambda *given: release.wait(30) and answer_all(*given)
    )

    async def flood():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://app"
        ) as client:
            requests = [
                asyncio.create_task(client.post("/v1/recommend", json={})) for _ in range(5)
            ]
            finishing = asyncio.as_completed(requests)
            early = [(await next(finishing)).status_code for _ in range(3)]
            health = (await client.get("/health/live")).status_code
            release.set()
            return early, health, [(await each).status_code for each in finishing]

    assert asyncio.run(flood()) == ([503] * 3, 200, [200] * 2)


def test_the_bare_address_links_to_the_description(serve, trained):
    client = serve(trained("popular"), api_key="secret")
    assert 'href="docs"' in client.get("/").text
    assert "swagger" in client.get("/docs").text


def test_metrics_give_ages_and_shares(serve, trained):
    model, client = trained("recent"), serve(trained("recent"))

    def read():
        lines = [line.split() for line in client.get("/metrics").text.splitlines()]
        return {
            line[0].removeprefix("spectrarec_"): float(line[-1]) for line in lines if line[0] != "#"
        }

    before = read()
    client.post("/v1/recommend", json={"user_id": "stranger", "k": 3})
    client.post("/v1/recommend", json={"user_id": "user-1", "allow": ["nothing"]})
    events = [*CLICKS, {"item_id": "nothing", "behavior": "view"}]
    client.post("/v1/recommend", json={"events": events, "k": 2})
    after = read()
    for share, part, whole, expected in (
        ("fallback", "fallback_items", "listed_items", [3, 5]),
        ("unknown_user", "unknown_users", "named_users", [1, 2]),
        ("unknown_item", "unknown_items", "given_items", [1, 3]),
        ("short_list", "short_lists", "lists", [1, 3]),
    ):
        assert [after[f"{n}_total"] - before[f"{n}_total"] for n in (part, whole)] == expected
        assert after[f"{share}_share"] == after[f"{part}_total"] / after[f"{whole}_total"]
    assert 0 < after["model_age_seconds"] < 86_400
    newest = time.time() - after["newest_event_age_seconds"]
    assert newest == pytest.approx(model.log.newest / 1e6, abs=600)
