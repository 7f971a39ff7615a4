"""What every registered model must do."""

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.errors import DataWarning, InputError
from spectrarec.models.registry import MODELS, model_class
from tests.support import TRAINED, brief, listed, log_of, quick, untimed

every_model = pytest.mark.parametrize("name", MODELS)
PERSONAL = [name for name in MODELS if name not in ("popular", "trending", "buy-again")]


@every_model
def test_lists_are_full_ordered_and_unbought(trained, name):
    model = trained(name)
    lists = model.recommend(k=7)
    assert lists.columns == ["user_id", "item_id", "score", "rank", "source"]
    assert lists["rank"].to_list() == [*range(1, 8)] * len(model.log.users)
    assert not lists.select("user_id", "item_id").is_duplicated().any()
    assert lists.select(pl.col("score").diff().over("user_id").max()).item() <= 0
    bought = model.log.to_frame().filter(behavior="buy")
    assert lists.join(bought, on=["user_id", "item_id"]).is_empty()


@every_model
def test_filters_and_a_large_k_still_fill_the_list(trained, name):
    model = trained(name)
    items, user = model.log.items.text, model.log.users.text[0]
    touched = set(model.log.to_frame().filter(user_id=user)["item_id"])
    assert set(listed(model.recommend(user, 10**6, exclude_seen="all"))) == set(items) - touched
    assert (
        sorted(listed(model.recommend(user, 50, allow=items[::9], exclude_seen="none")))
        == items[::9]
    )


@pytest.mark.parametrize("name", PERSONAL)
def test_it_recovers_planted_groups(name):
    """Users keep to one of four groups of items, so best-sellers find a quarter at most."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user} i{user % 4}-{item} {behavior} {2 * step + (behavior == 'buy')}"
        for user in range(160)
        for step, item in enumerate(rng.permutation(14)[:7])
        for behavior in ("view", "buy")
    ]
    split = sr.leave_last_out(log_of(*rows))
    model = quick(name, **({"epochs": 8, "patience": 8} if name in TRAINED else {}))
    assert sr.evaluate(model.fit(split.before_test), split.test)["hit_rate@10"] > 0.7


@every_model
def test_a_user_scores_the_same_alone_as_in_a_batch(trained, name):
    model = trained(name)
    together = model.recommend(k=5, at="last-event")
    for user in model.log.users.text[:40:8]:
        alone = model.recommend(user, 5, at="last-event")
        assert_frame_equal(alone, together.filter(user_id=user), rel_tol=1e-3, abs_tol=1e-4)


@pytest.mark.parametrize("name", PERSONAL)
def test_a_guest_is_listed_by_their_events(trained, name):
    model = trained(name)

    def share_of(shelf):
        events = [
            {"item_id": item, "behavior": "view"} for item in model.log.items.text if shelf in item
        ]
        lists = model.recommend("guest", 10, events=events[:12])
        assert "model" in lists["source"]
        return lists["item_id"].str.starts_with("books").mean()

    assert share_of("books") > share_of("tea")


@every_model
def test_a_saved_model_gives_the_same_lists(trained, name, tmp_path):
    model = trained(name)
    model.save(tmp_path)
    loaded = sr.load(tmp_path)
    events = model.log.to_frame().head(20).with_columns(user_id=pl.lit("guest"))
    assert_frame_equal(*(each.recommend(events=events, explain=True) for each in (loaded, model)))
    assert_frame_equal(*(each.similar("tea-1") for each in (loaded, model)))
    assert loaded.describe() == model.describe()


@every_model
def test_similar_items_leave_the_item_itself_out(trained, name):
    similar = trained(name).similar(
        trained(name).log.items.take(trained(name).log.best_sellers[:2]), 5
    )
    assert similar["rank"].to_list() == [1, 2, 3, 4, 5] * 2
    assert not (similar["item_id"] == similar["similar_item_id"]).any()
    with pytest.raises(InputError, match="'nothing'"):
        trained(name).similar("nothing")


@pytest.mark.parametrize("name", [name for name in MODELS if not model_class(name).needs_time])
def test_an_item_that_shares_no_user_has_no_similar_items(name):
    log = log_of("a x buy", "a y buy", "b x buy", "b z buy", "c solo buy")
    model = quick(name, **({"epochs": 1} if name in TRAINED else {})).fit(log)
    assert model.similar("solo").is_empty()
    assert "solo" not in model.similar(["x", "y", "z"])["similar_item_id"]


@every_model
def test_tiny_and_odd_logs(name):
    logs = [("u a view 1", "u a buy 2"), ("u a buy 1", "u b buy 2", "v a buy 1", "w c view 1")]
    for rows in logs:
        model = quick(name, **({"epochs": 1} if name in TRAINED else {})).fit(log_of(*rows))
        assert "a" not in listed(model.recommend("u", explain=True))
        assert listed(model.recommend(["stranger"], 1)) == ["a"]
        assert model.recommend([]).is_empty()
        assert model.recommend("u", at=0, exclude_seen="none").height == len(model.log.items)


@every_model
def test_a_log_without_times_trains_or_names_the_way_out(shop, name):
    if model_class(name).needs_time:
        with pytest.raises(InputError, match="--row-order"):
            quick(name).fit(untimed(shop))
    else:
        assert brief(name).fit(untimed(shop)).recommend(k=3).height == 3 * len(shop.users)


@every_model
def test_an_unknown_option_is_refused(name):
    with pytest.raises(InputError, match="Unknown option 'dimm'"):
        sr.create(name, dimm=3)
    assert getattr(sr, MODELS[name][1]) is model_class(name)


class Interrupted(Exception):
    pass


@pytest.mark.parametrize("name", TRAINED)
def test_a_resumed_run_equals_an_unbroken_one(trained, split, name, tmp_path):
    """Every other epoch is interrupted, in every stage."""
    epochs = []

    def interrupt(epoch):
        epochs.append(epoch)
        if len(epochs) % 2:
            raise Interrupted

    while True:
        try:
            model = quick(name).fit(
                split.before_test, checkpoints=tmp_path, resume=True, on_epoch=interrupt
            )
            break
        except Interrupted:
            continue
    assert len({(epoch.stage, epoch.number) for epoch in epochs}) == len(epochs) > 2
    assert model.recommend().equals(trained(name).recommend())


@pytest.mark.slow  # two threads crawl while other tests hold the cores
@pytest.mark.parametrize("name", ["spectramb", "pdb4rec", "hybrid"])
def test_a_seed_repeats_on_two_threads_and_leaves_torchs_own_alone(shop, name):
    state = torch.get_rng_state()
    first, second, other = (
        quick(name).fit(shop, seed=seed, threads=2).recommend() for seed in (1, 1, 2)
    )
    assert first.equals(second)
    assert not first.equals(other)
    assert torch.equal(state, torch.get_rng_state())


def test_other_events_are_not_resumed(shop, split, tmp_path):
    quick("lightgcn").fit(shop, checkpoints=tmp_path)
    with pytest.raises(InputError, match="other events"):
        quick("lightgcn").fit(split.train, checkpoints=tmp_path, resume=True)


@pytest.mark.parametrize("name", ["spectramb", "sasrec", "hybrid"])
def test_validation_purchases_are_never_learned_from(split, name):
    both = pl.concat([split.train.to_frame(), split.valid.to_frame()])
    with pytest.warns(DataWarning, match="in the training events too"):
        model = brief(name).fit(both, split.valid)
    assert model.log.fingerprint == split.train.fingerprint


@pytest.mark.parametrize("name", ["spectramb", "sasrec", "hybrid"])
def test_without_validation_it_ends_on_every_event(trained, split, name):
    model = trained(name)
    assert model.log.fingerprint == split.before_test.fingerprint
    assert any(epoch.stage.endswith("on all events") for epoch in model.curve)


@pytest.mark.parametrize("name", ["spectramb", "bcipm", "svd"])
def test_exported_vectors_give_the_models_scores(trained, name, tmp_path):
    trained(name).export(tmp_path)
    users, items = (pl.read_parquet(tmp_path / f"{side}.parquet") for side in ("users", "items"))
    scores = items["vector"].to_numpy() @ users["vector"].to_numpy()[3]
    assert listed(trained(name).recommend(users["user_id"][3], 5, exclude_seen="none")) == listed(
        items[np.argsort(-scores)[:5]]
    )


@pytest.mark.parametrize("name", ["itemknn", "sasrec", "hybrid"])
def test_a_bot_with_half_the_events_trains(shop, name):
    frame = shop.to_frame()
    model = brief(name).fit(pl.concat([frame, frame.with_columns(user_id=pl.lit("bot"))]))
    assert model.recommend("bot", 5, exclude_seen="none").height == 5
