"""The folders in format-1 stand for users' saved models. Never write them again."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import spectrarec as sr
from spectrarec.models.counting.trending import Trending
from spectrarec.pipeline.candidates import retrieve
from spectrarec.storage.folder import commit
from spectrarec.storage.saved import SavedModel
from tests.support import context_of

SAVED = Path(__file__).parent / "format-1"
# NDCG@10 on the test file beside them, as the release that saved them gave it.
RANKERS = {
    "hybrid-timed": ("timed", 0.9001),
    "hybrid-fast": ("timed", 0.9032),
    "hybrid-other-sources": ("timed", 0.8986),
    "hybrid-untimed": ("untimed", 0.7745),
}


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def opened_whole(name):
    """The model, once it is known to have kept everything, and left its folder alone."""
    folder = SAVED / name
    before, model = files_of(folder), sr.load(folder)
    assert files_of(folder) == before
    manifest, described = json.loads(before["manifest.json"]), model.describe()
    assert manifest["options"].items() <= described["options"].items()
    for field in manifest.keys() & described.keys() - {"validation", "options"}:
        assert described[field] == manifest[field]
    users, items, events = (
        pl.read_parquet(next(folder.glob(f"{part}-*"))) for part in ("users", "items", "events")
    )
    assert not described["lists_repeats"]
    history = model.events.history
    assert (model.log.users.values, model.log.items.values) == (
        users["id"].to_list(),
        items["id"].to_list(),
    )
    assert history.lengths.tolist() == users["events"].to_list()
    assert [*zip(history.item, history.behavior, history.time, strict=True)] == events.rows()
    return model


def lists_like(model, expected):
    users, k = expected["user_id"].unique(maintain_order=True), expected["rank"].max()
    items = model.log.items.text[3:30:9]
    events = {"user_id": "guest", "item_id": items, "behavior": ["view", "cart", "view"]}
    return model.recommend(users, k, events=events if "guest" in users else None)


@pytest.mark.parametrize(
    "name", [*sorted(p.name for p in SAVED.glob("*/") if "hybrid" not in p.name), "hybrid-stand-in"]
)
def test_a_format_1_model_still_gives_its_lists(name, tmp_path):
    expected, model = pl.read_csv(SAVED / f"{name}-lists.csv"), opened_whole(name)
    model.save(tmp_path)
    for each in (model, sr.load(tmp_path)):
        lists = lists_like(each, expected)
        assert lists["source"].to_list() == expected["source"].to_list()
        # The fallback is no part of what was saved: it is now what sells at the log's end.
        own = (frame.filter(source="model") for frame in (lists, expected))
        assert_frame_equal(*own, check_dtypes=False, rel_tol=1e-3, abs_tol=1e-3)


@pytest.mark.parametrize("name", ["hybrid", *RANKERS])
def test_a_format_1_ranker_is_trained_again_and_is_as_good(name):
    with pytest.warns(sr.MigrationWarning, match="trained again.*spectrarec migrate"):
        model = opened_whole(name)
    manifest = json.loads((SAVED / name / "manifest.json").read_bytes())
    assert [source.name for source in model.sources] == [*manifest["sources"]]
    if name in RANKERS:
        kind, earlier = RANKERS[name]
        assert sr.evaluate(model, SAVED / f"{kind}-test.csv")["ndcg@10"] > earlier - 0.02


def test_a_migrated_ranker_still_has_every_item_of_its_old_lists_as_a_candidate():
    """With its old options, each counting source is as it was, so none of them loses an item."""
    with pytest.warns(sr.MigrationWarning):
        model = sr.load(SAVED / "hybrid-fast")
    log, old = (
        model.log,
        pl.read_csv(SAVED / "hybrid-fast-lists.csv").filter(pl.col("user_id") != "guest"),
    )
    wanted = set(zip(log.users.find(old["user_id"]), log.items.find(old["item_id"]), strict=True))

    saved = json.loads((SAVED / "hybrid-fast" / "manifest.json").read_bytes())["sources"]
    as_saved = [sr.create(name, **options).fit(log) for name, options in saved.items()]

    def lost(without=None):
        sources = [source for source in as_saved if source.name != without]
        found = retrieve(sources, context_of(log, log.users.text), model.quota)
        return len(wanted - set(zip(found.row, found.item, strict=True)))

    assert lost() == 0
    assert all(lost(name) for name in ("trending", "itemknn", "cobought", "nextitem", "svd"))


def test_migrate_saves_the_model_that_loading_gives(cli):
    shutil.copytree(SAVED / "hybrid-fast", "model")
    assert "trained again" in (first := cli("recommend", "model")).err
    assert not cli("migrate", "model").failed
    assert (second := cli("recommend", "model")).out == first.out
    assert "trained again" not in second.err
    assert "already" in cli("migrate", "model").err


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    manifest = shutil.copytree(SAVED / "hybrid", tmp_path / "model") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(sr.ModelFolderError, match=r"format 99.*Upgrade"):
        sr.load(tmp_path / "model")


CHANGES = {
    "renamed": lambda names: ["other", *names[1:]],
    "reordered": lambda names: [names[1], names[0], *names[2:]],
    "removed": lambda names: names[:-1],
    "added": lambda names: [*names, "other"],
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_ranker_whose_features_differ_is_refused(trained, tmp_path, monkeypatch, change):
    saved = trained("hybrid").to_saved()
    names = CHANGES[change](saved.manifest["features"])
    changed = SavedModel({**saved.manifest, "features": names}, saved.log, saved.state)
    commit(tmp_path, changed.stage(tmp_path), None)
    with pytest.raises(sr.ModelFolderError, match="ranker's feature"):
        sr.load(tmp_path)

    trained("hybrid").save(tmp_path)
    assert sr.load(tmp_path).ranker.feature_names == trained("hybrid").ranker.feature_names
    own = Trending.feature_names.fget
    monkeypatch.setattr(
        Trending, "feature_names", property(lambda self: CHANGES[change](own(self)))
    )
    with pytest.raises(sr.ModelFolderError, match="ranker's feature"):
        sr.load(tmp_path)
