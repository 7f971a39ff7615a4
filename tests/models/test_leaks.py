"""No source may see a purchase that is a label. Each check is also run with a leak planted."""

import numpy as np
import pytest

import spectrarec as sr
from spectrarec.models.audience.trainer import AudienceTrainer
from spectrarec.models.counting.neighbors import NeighborRecommender
from spectrarec.models.counting.svd import SVD
from spectrarec.models.graph.base import GraphRecommender
from spectrarec.models.hybrid.examples import ExampleBuilder
from spectrarec.models.neural import NeuralRecommender
from spectrarec.models.together.trainer import CartTrainer
from tests.support import QUICK, grocer, quick, random_log, untimed

LEAKS = {
    "neighbours": (NeighborRecommender, "index"),
    "svd": (SVD, "index"),
    "graph edges": (GraphRecommender, "index"),
    "gradients": (NeuralRecommender, "train_from_scratch"),
}
every_leak = pytest.mark.parametrize("leak", [None, *LEAKS])
both_logs = pytest.mark.parametrize("timed", [True, False])


def plant(monkeypatch, leak, whole_log):
    """Hand one kind of source the whole log, whatever it is given."""
    if leak:
        kind, name = LEAKS[leak]
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda self, _, *rest: method(self, whole_log, *rest))


@both_logs
@every_leak
def test_no_source_has_seen_a_label(shop, timed, leak, monkeypatch):
    log, trained_on, seen = shop if timed else untimed(shop), {}, []
    train, draw = NeuralRecommender.train_from_scratch, ExampleBuilder.from_held_out

    def purchases(log):
        return np.bincount(log.pair_keys(log.is_target), minlength=len(log.users) * len(log.items))

    def noting_train(self, visible, *rest):
        trained_on[self.name] = visible
        train(self, visible, *rest)

    def checking_draw(self, model, held, *rest):
        labels = held.users[held.truth.row] * len(log.items) + held.truth.item
        logs = [model.log, *(source.log for source in model.sources)]
        logs += [trained_on[source.name] for source in model.sources if source.name in trained_on]
        seen.extend((purchases(each)[labels] == purchases(log)[labels]).any() for each in logs)
        return draw(self, model, held, *rest)

    monkeypatch.setattr(NeuralRecommender, "train_from_scratch", noting_train)
    monkeypatch.setattr(ExampleBuilder, "from_held_out", checking_draw)
    plant(monkeypatch, leak, log)
    sources = QUICK["hybrid"]["source_options"] | {"sasrec": QUICK["sasrec"] | {"epochs": 1}}
    quick("hybrid", source_options=sources, epochs=1).fit(log)
    assert len(trained_on) == 1 + timed
    assert len(seen) > 20
    assert any(seen) == bool(leak)


def test_carts_and_audiences_are_learned_from_what_their_sources_have_not_seen(monkeypatch):
    gaps = []

    def check(self, model, sources, later):
        newest = max(each.log.history.time.max() for each in (model, *sources))
        gaps.append(later.history.time.min() - newest)

    monkeypatch.setattr(CartTrainer, "add", check)
    monkeypatch.setattr(AudienceTrainer, "add", check)
    quick("hybrid", epochs=1).fit(grocer())
    assert len(gaps) >= 4
    assert min(gaps) > 0


@both_logs
@every_leak
def test_on_random_purchases_it_reports_no_more_than_chance(timed, leak, monkeypatch):
    """With this many items for each event, a source can memorise any purchase that it sees."""
    log = random_log(users=1500, items=1000, events=12, timed=timed)
    plant(monkeypatch, leak, log)
    graph = {"dim": 32, "epochs": 6, "weight_decay": 0, "learning_rate": 0.03, "batch_size": 1024}
    options = {"spectramb": graph, "svd": {"dim": 64}}
    figures = sr.Hybrid(source_options=options, examples=1500, epochs=4).fit(log).validation
    chance = 10 / 1000
    limit = chance + 4 * (chance / figures["users"]) ** 0.5
    assert (figures["hit_rate@10"]["hybrid"] > limit) == bool(leak), figures
