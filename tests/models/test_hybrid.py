import numpy as np
import polars as pl
import pytest

import spectrarec as sr
from spectrarec.errors import InputError
from spectrarec.models.hybrid.rounds import plan_rounds
from spectrarec.models.neural import NeuralRecommender
from tests.support import listed, log_of, quick, random_log, untimed


@pytest.mark.parametrize("timed", [True, False])
def test_on_random_purchases_it_does_no_better_than_chance(timed):
    """A leak from any source would lift its own figure far above one in ten."""
    log = random_log(users=2500, items=110, events=14, timed=timed)
    split = sr.leave_last_out(log) if timed else sr.random_holdout(log)
    model = quick("hybrid", examples=2500).fit(split.before_test)
    chance = 10 / (110 - 4.5)
    for figure, users in (
        (model.validation["hit_rate@10"]["hybrid"], model.validation["users"]),
        (sr.evaluate(model, split.test)["hit_rate@10"], len(split.test.users)),
    ):
        assert figure < chance + 3 * (chance / users) ** 0.5


def test_row_order_changes_nothing_and_ids_only_the_noise(trained, split):
    frame = split.before_test.to_frame().sample(fraction=1, shuffle=True, seed=0)
    assert quick("hybrid").fit(frame).recommend().equals(trained("hybrid").recommend())
    renamed = pl.col("user_id", "item_id").str.reverse()
    model = quick("hybrid").fit(frame.with_columns(renamed))
    quality = sr.evaluate(model, split.test.to_frame().with_columns(renamed))["ndcg@10"]
    assert quality == pytest.approx(sr.evaluate(trained("hybrid"), split.test)["ndcg@10"], abs=0.04)


@pytest.mark.parametrize("timed", [True, False])
def test_no_source_has_seen_a_label(shop, timed, monkeypatch):
    log, seen = shop if timed else untimed(shop), []
    plan = plan_rounds(log, 600, np.random.default_rng(0))
    rounds = [each for kind in plan for each in kind]
    monkeypatch.setattr("spectrarec.models.hybrid.teacher.plan_rounds", lambda *_: plan)
    train_anew = NeuralRecommender.train_anew
    monkeypatch.setattr(
        NeuralRecommender,
        "train_anew",
        lambda self, *given: seen.append(given[0]) or train_anew(self, *given),
    )
    quick("hybrid").fit(log)

    def purchases(log):
        return np.bincount(log.pair_keys(log.is_target), minlength=len(log.users) * len(log.items))

    assert len(seen) == 1 + timed
    assert len(rounds) > 2
    for each in rounds:
        labels = each.held.users[each.held.truth.row] * len(log.items) + each.held.truth.item
        for visible in [log.select(each.visible), *(seen if each.neural else [])]:
            assert (purchases(visible)[labels] < purchases(log)[labels]).all()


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
    first = model.recommend(k=1, exclude_seen="none", explain=True)
    assert (first["reason"] == "bought before").mean() > 0.9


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


def test_one_wrong_clock_changes_no_other_list(trained):
    model, users = trained("hybrid"), ["user-1", "user-2"]
    odd = [{"user_id": "user-2", "item_id": "tea-1", "behavior": "view", "timestamp": "2099-01-01"}]
    assert listed(model.recommend(users, events=odd))[:10] == listed(model.recommend("user-1"))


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
    assert checked >= {"added", "viewed", "bought"}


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
    rounds = plan_rounds(log, 60_000, np.random.default_rng(0))[0]
    assert sum(len(each.held) for each in rounds) > 0.9 * log.is_target.sum()
    assert min(each.visible[log.is_target].mean() for each in rounds) > 0.7


def test_a_disliked_item_is_never_the_reason():
    ratings = {"user_id": [*"aabb"], "item_id": [*"xyxy"], "rating": [5, 5, 5, 1]}
    model = sr.create("cobought").fit(ratings)

    def reason(behavior):
        events = [{"item_id": "y", "behavior": behavior}]
        return model.recommend("guest", events=events, explain=True)["reason"][0]

    assert (reason("like"), reason("dislike")) == ("liked by people who liked y", "a best-seller")
