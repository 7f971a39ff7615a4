import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from spectrarec.errors import InputError, NumericalError
from spectrarec.training.loop import train
from spectrarec.training.losses import log_partition
from spectrarec.training.options import LoopOptions
from spectrarec.training.run import Run, choose_device
from spectrarec.training.sampling import SharedSampler, UnseenSampler
from tests.support import quick


class Slope:
    """Adam moves the one weight by its learning rate at each step."""

    def __init__(self, warm_up_epochs=0):
        self.network, self.warm_up_epochs = torch.nn.Linear(1, 1, bias=False), warm_up_epochs
        torch.nn.init.zeros_(self.network.weight)

    def batches(self, rng):
        return [np.arange(1)]

    def loss(self, batch, rng):
        return -self.network.weight.sum()


@pytest.mark.parametrize(("warm_up", "epochs", "best"), [(0, 4, 2), (2, 7, 5)])
def test_it_stops_early_and_keeps_the_best_epoch_after_the_warm_up(warm_up, epochs, best):
    scores, slope = iter([0.1, 0.9, 0.2, 0.3, 0.4, 0.4, 0.1, 1.0]), Slope(warm_up)
    curve = train(slope, LoopOptions(learning_rate=1, patience=2), Run(), lambda: next(scores))
    assert (len(curve), slope.network.weight.item()) == (epochs, pytest.approx(best))


@pytest.mark.parametrize(("decays", "weight"), [(True, 0.1), (False, 2)])
def test_weight_decay_spares_a_module_that_asks_for_it(decays, weight):
    slope = Slope()
    slope.network.decays = decays
    train(slope, LoopOptions(learning_rate=0.01, weight_decay=10, epochs=200), Run())
    assert slope.network.weight.item() == pytest.approx(weight, rel=0.01)


def test_a_dip_while_the_learning_rate_rises_does_not_stop_training():
    scores = iter([0.5, 0.4, 0.3, 0.4, 0.9, 0.1, 0.1, 1.0])
    curve = train(Slope(), LoopOptions(patience=2, warm_up_steps=2), Run(), lambda: next(scores))
    assert len(curve) == 7


def test_averaging_and_warm_up():
    slope = Slope()
    train(slope, LoopOptions(learning_rate=1, epochs=2, averaging=2, warm_up_steps=2), Run())
    assert slope.network.weight.item() == pytest.approx(0.5 * 0.25 + 0.5 * 1.5)


def test_divergence_stops_with_advice_and_leaves_no_model(shop):
    model = quick("lightgcn", learning_rate=1e30)
    with pytest.raises(NumericalError, match="learning_rate below"):
        model.fit(shop)
    with pytest.raises(InputError, match="not trained"):
        model.recommend()


def test_log_partition_equals_logsumexp():
    queries, keys = (torch.randn(n, 4, dtype=torch.float64, requires_grad=True) for n in (700, 9))
    bias, skip, weights = (
        torch.randn(9).double(),
        torch.randint(-1, 9, (700,)),
        torch.randn(700).double(),
    )
    plain = (
        (queries @ keys.T + bias)
        .masked_fill(skip[:, None] == torch.arange(9), -torch.inf)
        .logsumexp(1)
    )
    fused = log_partition(queries, keys, bias, skip)
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(x @ weights, [queries, keys]) for x in (fused, plain))
    )


def test_shared_negatives_are_distinct_and_unbiased():
    sampler, rng = (
        SharedSampler(np.array([100.0, 1, 2, 3, 4, 5, 6, 7]), 3),
        np.random.default_rng(0),
    )
    totals = np.zeros(8)
    for _ in range(8000):
        items, correction = sampler.draw(rng)
        assert len(set(items)) == 3
        totals[items] += np.exp(correction)
    assert totals / 8000 == pytest.approx(np.ones(8), abs=0.12)


def test_unseen_negatives_avoid_a_users_items_and_end_when_there_are_none():
    sampler = UnseenSampler(csr_array(np.array([[1, 0, 1, 0], [1, 1, 1, 1]])))
    drawn = sampler.draw(np.repeat([0, 1], 200), np.random.default_rng(0))
    assert set(drawn[:200]) == {1, 3}


def test_a_missing_gpu_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto") == "cpu"
    with pytest.raises(InputError, match="no CUDA GPU"):
        choose_device("cuda")
