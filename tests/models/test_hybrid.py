import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.errors import InputError
from spectrarec.models.hybrid.folds import plan_folds
from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.models.validation import Validation
from spectrarec.pipeline.candidates import Quota, retrieve
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.selection import top_k
from tests.support import QUICK, context_of, listed, log_of, quick, random_log


def test_row_order_changes_nothing_and_ids_only_the_noise(trained, split):
    frame = split.before_test.to_frame().sample(fraction=1, shuffle=True, seed=0)
    assert quick("hybrid").fit(frame).recommend().equals(trained("hybrid").recommend())
    renamed = pl.col("user_id", "item_id").str.reverse()
    model = quick("hybrid").fit(frame.with_columns(renamed))
    quality = sr.evaluate(model, split.test.to_frame().with_columns(renamed))["ndcg@10"]
    assert quality == pytest.approx(sr.evaluate(trained("hybrid"), split.test)["ndcg@10"], abs=0.04)


def test_it_tells_a_live_visitor_from_a_mailing(trained):
    model = trained("hybrid")
    events = [
        {"item_id": "toys-170", "behavior": b, "timestamp": 1_767_300_000 + n}
        for n, b in enumerate(("view", "cart"))
    ]
    live, later = (
        model.recommend("guest", 200, events=events, at=at) for at in ("last-event", None)
    )
    assert listed(live)[0] == "toys-170"
    assert later.filter(item_id="toys-170")["score"].item() < live["score"][0]


def test_it_learns_that_groceries_are_bought_again():
    rng = np.random.default_rng(0)
    rows = [
        f"u{u} i{staple} buy {1000 * day + u}"
        for u, staple in enumerate(rng.integers(80, size=150))
        for day in range(5)
    ]
    rows += [
        f"u{rng.integers(150)} i{rng.integers(80)} view {rng.integers(5000)}" for _ in range(900)
    ]
    model = quick("hybrid").fit(log_of(*rows))
    first = model.recommend(k=1, explain=True)
    assert first["reason"].str.starts_with("bought about every 17 minutes").mean() > 0.9


@pytest.mark.parametrize(("baskets", "size"), [(1, 4), (2, 1)])
def test_it_learns_from_a_log_of_few_orders_per_user(baskets, size, tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"u{user} i{user % 30}-{item} buy {1000 * (step // size) + user}"
        for user in range(600)
        for step, item in enumerate(rng.permutation(6)[: baskets * size])
    ]
    model = quick("hybrid").fit(log_of(*rows))
    assert model.validation["hit_rate@10"]["hybrid"] > 0.7  # chance is 0.06
    model.save(tmp_path)
    assert sr.load(tmp_path).recommend().equals(model.recommend())


def test_reasons_are_true(trained):
    model = trained("hybrid")
    events, checked = model.log.to_frame(), set()
    did = set(events.select("user_id", "item_id", "behavior").rows())
    touched = {(user, item) for user, item, _ in did}
    users = model.log.users.text
    for user, item, *_, reason in model.recommend(users[:30], 15, explain=True).rows():
        anchor = reason.split()[-1]
        if reason in ("added to the cart", "viewed before"):
            assert (user, item, "cart" if "cart" in reason else "view") in did
        elif reason.startswith("bought by buyers of"):
            assert (user, anchor) in touched
            assert any((u, item, "buy") in did and (u, anchor, "buy") in did for u in users)
        elif "chosen" in reason:
            assert (user, anchor) in touched
            assert any((u, item) in touched and (u, anchor) in touched for u in users)
        checked.add(reason.split()[0])
    assert checked >= {"added", "viewed", "also"}


def test_with_few_purchases_it_says_so_and_uses_a_simple_source(tmp_path):
    model = sr.Hybrid().fit(sr.simulate_shop(users=15, events_per_user=20))
    assert model.validation == {"stand_in": "recent"}
    model.save(tmp_path)
    assert sr.load(tmp_path).recommend().equals(model.recommend())


@pytest.mark.parametrize(
    "sources", ["recent", "popular,cascading-rank", "trending,pdb4rec,lightgcn"]
)
def test_any_registered_model_is_a_source(shop, sources):
    briefly = {name: {"epochs": 1} for name in ("pdb4rec", "lightgcn") if name in sources}
    model = sr.Hybrid(sources=sources, source_options=briefly, epochs=1, examples=400).fit(shop)
    assert [source.name for source in model.sources] == sources.split(",")
    assert model.recommend(k=3).height == 3 * len(shop.users)


def test_a_source_that_answers_with_torch_is_there_only_if_asked_for(trained, shop, tmp_path):
    assert not trained("hybrid").answers_with_torch
    options = {"spectramb": QUICK["spectramb"], "sasrec": QUICK["sasrec"]}
    model = quick("hybrid", source_options=options).fit(shop)
    assert model.answers_with_torch
    assert model.ranker.feature_names[-1] == "sasrec.pointer_below_best"
    model.save(tmp_path)
    assert sr.load(tmp_path).recommend().equals(model.recommend())


def test_bad_sources_are_refused_before_training():
    with pytest.raises(InputError, match="Unknown model 'knn'"):
        sr.Hybrid(sources=["knn"])
    with pytest.raises(InputError, match="Unknown option 'dimm'"):
        sr.Hybrid(source_options={"svd": {"dimm": 3}})
    with pytest.raises(InputError, match="needs timestamps"):
        sr.Hybrid(sources=["sasrec"]).fit(random_log(timed=False))


@pytest.mark.parametrize("timed", [True, False])
def test_where_each_buyer_buys_once_the_sources_still_see_most_purchases(timed):
    frame = sr.simulate_shop(users=600, items=60, events_per_user=8, conversion=1).to_frame()
    once = (pl.col("behavior") == "buy").cum_sum().over("user_id") <= 1
    log = sr.read_events(frame.filter(once).drop([] if timed else ["timestamp"]))
    rng = np.random.default_rng(0)
    plan = plan_folds(Validation.of(log, None, rng), None, 60_000, rng)
    folds = plan.by_user + plan.latest[:1]
    assert sum(len(each.held) for each in folds) > 0.9 * log.is_target.sum()
    before = plan.latest[0].visible & log.is_target
    assert min(each.visible[before].mean() for each in folds) > 0.7


def test_a_disliked_item_is_never_the_reason():
    users, items = np.arange(100).repeat(2), [*"xy" * 10, *"pq" * 90]
    ratings = {"user_id": users, "item_id": items, "rating": [1] + [5] * 199}
    model = sr.create("cobought").fit(ratings)

    def reason(behavior):
        events = [{"item_id": "y", "behavior": behavior}]
        return model.recommend("guest", events=events, explain=True)["reason"][0]

    assert (reason("like"), reason("dislike")) == ("liked by people who liked y", "a best-seller")


@pytest.mark.parametrize("name", ["trending", "itemknn", "cobought", "nextitem", "svd"])
def test_each_sources_candidates_reach_the_ranker(trained, name):
    model = trained("hybrid")
    context = context_of(model.log, model.log.users.text[:50])

    def found(sources):
        lists = retrieve(sources, context, Quota(25, 25))
        return set(zip(lists.row.tolist(), lists.item.tolist(), strict=True))

    assert found([source for source in model.sources if source.name != name]) < found(model.sources)


def test_a_short_history_gets_fewer_candidates():
    own = [f"u{count} item{n} buy" for count in (1, 2, 9) for n in range(count)]
    model = sr.create("trending").fit(log_of(*own, *(f"other x{n} buy" for n in range(50))))
    context = context_of(model.log, ["u1", "u2", "u9"], k=3)
    assert retrieve([model], context, Quota(25, 5)).lengths.tolist() == [1 + 10, 2 + 15, 9 + 25]


def test_a_guests_short_list_is_a_prefix_of_a_longer_one(trained):
    model = trained("hybrid")
    for item in model.log.items.text[:20]:
        events = [{"item_id": item, "behavior": "view"}]
        short, long = (listed(model.recommend("guest", k, events=events)) for k in (10, 25))
        assert (short, len(long)) == (long[:10], 25)


def test_a_filter_takes_a_vector_source_beyond_its_best_sellers(shop):
    model = sr.SVD(dim=8).fit(shop)
    model.searched_items = 20
    allowed = shop.items.take(shop.best_sellers[15:35])
    context = context_of(shop, ["user-1"], k=5, allow=allowed)
    found = shop.items.take(
        top_k(model.candidates(context, context.constraints), context.constraints).item
    )
    assert found.to_list() == listed(model.recommend("user-1", 5, allow=allowed))


@pytest.mark.parametrize("discovery", [False, True])
def test_a_sampled_list_keeps_its_label_and_stands_for_every_candidate(discovery):
    log = log_of(*(f"u i{n:03} view" for n in range(40)), *(f"v i{n:03} buy" for n in range(200)))
    candidates = ItemLists(np.array([0, 200]), np.arange(200, dtype=np.int32))
    label, seen = ItemLists(np.array([0, 1]), np.array([77], np.int32)), set()
    for seed in range(200):
        lists = TrainingSet.sample(
            context_of(log, ["u"]),
            candidates,
            np.float32([candidates.item]),
            np.array([0, -1]),
            label,
            np.array([discovery]),
            16,
            np.random.default_rng(seed),
        )
        items, counts = lists.features[0, :, 0], lists.log_count[0].exp()
        assert items[lists.labels[0] > 0].tolist() == [77]
        assert lists.features[0, :, 1].isnan().all()
        assert counts[items < 40].sum() == pytest.approx(0 if discovery else 40)
        assert counts[items >= 40].sum() == pytest.approx(160)
        seen |= set(items.tolist())
    assert seen == set(range(40 * discovery, 200))
