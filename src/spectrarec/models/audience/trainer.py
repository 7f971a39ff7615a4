"""Training `audience` on moments of the past: who bought, and what, in the horizon after each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Floats, Ints, Mask, distinct, rows_of
from spectrarec.data.events import EventLog
from spectrarec.data.pairs import Pairs
from spectrarec.data.splits import cut_at
from spectrarec.errors import InputError
from spectrarec.models.audience.classifier import log_odds, sigmoid
from spectrarec.models.audience.model import SOURCES, Audience
from spectrarec.models.contract import Model, State
from spectrarec.models.ranking.network import scale_of
from spectrarec.models.registry import create
from spectrarec.pipeline.context import Context
from spectrarec.pipeline.lists import ItemLists
from spectrarec.pipeline.request import Request
from spectrarec.threads import thread_limit
from spectrarec.training.loop import train
from spectrarec.training.options import LoopOptions
from spectrarec.training.run import Run, torch_scope
from spectrarec.training.sampling import shuffled_batches

_USERS_PER_FOLD, _BUYERS_PER_FOLD, _PAIRS_PER_FOLD = 20_000, 3000, 40_000
_MOST_PER_BUYER = 30  # of each kind of pair: bought, touched before, and drawn at random
_STOPPING_SHARE = 0.15
_FEWEST_BUYERS = 20
_OWN_FOLDS = 4
_HALF_LIFE = 0.5  # horizons
_STEPS_PER_EPOCH = 120
_OPTIONS = {"epochs": 15, "patience": 2, "tolerance": 5e-4, "learning_rate": 5e-3, "averaging": 0.5}
_DECAY = 30.0  # divided by the number of examples


class Examples(NamedTuple):
    users: Ints
    features: Floats  # [examples, features]
    labels: Mask
    offset: Floats  # added to the log odds, because positives and negatives are sampled unevenly
    moment: Ints  # of asking


class AudienceTrainer:
    def __init__(self, run: Run, horizon: int, among: Mask | bool = True) -> None:
        """It learns from the [users] `among`, which must be a fair sample of all."""
        self.run, self.horizon, self.rng, self.among = run, horizon, run.rng("audience"), among
        self.examples: dict[str, list[Examples]] = {"user": [], "pair": []}

    def add(self, model: Model[Any], sources: Sequence[Model[Any]], later: EventLog) -> None:
        """`later` holds the purchases of the horizon that follows the log of `model`."""
        log = model.log
        audience = Audience(log, self.horizon, sources, {})
        known, buys = (log.history.lengths > 0) & self.among, later.history.lengths > 0
        buyers = self.rng.permutation(np.flatnonzero(known & buys))[:_BUYERS_PER_FOLD]
        if not (len(buyers) and audience.sources):
            return
        # Where buyers are few among many users, all of them are kept.
        rates = [min(_USERS_PER_FOLD / 2 / max((known & (buys == b)).sum(), 1), 1) for b in (0, 1)]
        drawn = self.rng.random(len(known)) < np.where(buys, rates[1], rates[0])
        users = np.flatnonzero(known & drawn)
        offset = np.full(len(users), np.log(rates[1] / rates[0]))
        features, moment = audience.activity.T[users], np.full(len(users), log.newest)
        self.examples["user"].append(Examples(users, features, buys[users], offset, moment))
        self.examples["pair"].append(self._pairs(audience, buyers, later))

    def train(self) -> State | None:
        """The weights of an `Audience`; None with too few buyers to learn from."""
        if sum(part.labels.sum() for part in self.examples["user"]) < _FEWEST_BUYERS:
            return None
        weights: dict[str, Any] = {}
        for name, parts in self.examples.items():
            examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
            learned = _fit(examples, 16 if name == "user" else 48, self.run.within(name))
            learned["bias"] += _shift_to_the_present(learned, examples, self.horizon)
            weights |= {f"{name}.{part}": array for part, array in learned.items()}
        return weights

    def _pairs(self, audience: Audience, buyers: Ints, later: EventLog) -> Examples:
        """A sample in which each pair has a known chance of being drawn."""
        log, rng, rows = audience.log, self.rng, len(buyers)
        context = Context.of(log, Request.of(log, buyers))
        purchases, history = later.history.take(buyers), context.history
        bought = Pairs.of(rows, purchases.row, purchases.item)
        own = Pairs.of(rows, history.row, history.item)
        each = int(np.clip(_PAIRS_PER_FOLD / 3 / rows, 1, _MOST_PER_BUYER))
        bought_rate = min(each * rows / len(bought), 1)
        own_rate = np.minimum(each / np.maximum(own.lengths, 1), 1)
        weights = log.recent_popularity.astype(np.float64) ** 0.7 + 0.1 / len(log.items) ** 0.7
        weights /= weights.sum()

        some_own = own.keys[rng.random(len(own)) < own_rate[own.row]]
        random_items = rng.choice(len(weights), rows * each, p=weights)
        others = Pairs.of(rows, rows_of(np.full(rows, each)), random_items)
        negatives = Pairs(rows, distinct(np.concatenate([some_own, others.keys])))
        keys = [
            negatives.keys[bought.find(negatives.row, negatives.item) < 0],
            bought.keys[rng.random(len(bought)) < bought_rate],
        ]
        pairs = Pairs(rows, np.sort(np.concatenate(keys)))
        row, item = pairs.row, pairs.item
        missed = (1 - weights[item]) ** each * (1 - own_rate[row] * (own.find(row, item) >= 0))
        features = audience.pair_features(context, ItemLists(pairs.offsets, item.astype(np.int32)))
        offset = np.log(bought_rate / (1 - missed))
        labels = bought.find(row, item) >= 0
        return Examples(buyers[row], features, labels, offset, np.full(len(row), log.newest))


def audience_for(log: EventLog, horizon: int, seed: int) -> Audience:
    """For a model that has not learned one in its own training."""
    trainer, whole = AudienceTrainer(Run(seed, stage="audience"), horizon), log.whole

    def indexed(visible: EventLog) -> list[Model[Any]]:
        sources: list[Model[Any]] = [create(name) for name in SOURCES]
        sources = [source for source in sources if log.catalogue or not source.needs_catalogue]
        for source in sources:
            source.index(visible)
        return sources

    for end in range(log.newest, log.newest - _OWN_FOLDS * horizon, -horizon):
        cut = cut_at(whole, end - horizon + 1, until=end)
        if cut.holds.any() and cut.visible.net.is_target.any():
            sources = indexed(cut.visible.net)
            trainer.add(sources[0], sources, cut.held_out)
    with torch_scope("cpu", True):
        weights = trainer.train()
    if weights is None:
        raise InputError(
            f"Fewer than {_FEWEST_BUYERS} known users came back to buy in the last "
            f"{_OWN_FOLDS} horizons, which is too few to learn their chances from. "
            "Train on a longer log, or with a longer --horizon."
        )
    return Audience(log, horizon, indexed(log), weights)


def _shift_to_the_present(weights: State, examples: Examples, horizon: int) -> float:
    """A shop has busy and quiet seasons. This shift of the log odds fits the latest horizons."""
    recency = np.exp2((examples.moment - examples.moment.max()) / (_HALF_LIFE * horizon))
    odds, shift = log_odds(weights, examples.features) + examples.offset, 0.0
    for _ in range(5):  # Newton's method, with a standard normal prior
        chance = sigmoid(odds + shift)
        slope = recency @ (examples.labels - chance) - shift
        shift += float(np.clip(slope / (recency @ (chance * (1 - chance)) + 1), -1, 1))
    return shift


class _Classifier(nn.Module):
    """It starts out giving every example the overall rate."""

    def __init__(self, features: Tensor, width: int, bias: float) -> None:
        super().__init__()
        count, deviation = features.shape[1], features.std(0).nan_to_num()
        self.register_buffer("center", features.mean(0))
        self.register_buffer("scale", scale_of(deviation))
        self.register_buffer("base", torch.tensor([bias]))
        self.first = nn.Parameter(torch.randn(count, width) / count**0.5)
        self.second = nn.Parameter(torch.randn(width, width // 2) / width**0.5)
        sizes = {"first_bias": width, "second_bias": width // 2, "head": width // 2}
        for name, size in {**sizes, "linear": count, "shift": 1}.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(size)))

    def weights(self) -> dict[str, Tensor]:
        """Weight decay pulls the bias towards the overall rate, and not towards even odds."""
        weights = self.state_dict(keep_vars=True)
        weights["bias"] = weights.pop("base") + weights.pop("shift")
        return weights


@dataclass(frozen=True, eq=False)
class _Objective:
    network: _Classifier
    columns: list[Tensor]  # the features, labels and offsets
    rows: Ints
    warm_up_epochs: int = 0

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        size = max(len(self.rows) // _STEPS_PER_EPOCH, 32)
        return [self.rows[batch] for batch in shuffled_batches(rng, len(self.rows), size)]

    def loss(self, rows: Ints, _: np.random.Generator | None = None) -> Tensor:
        features, labels, offset = (column[torch.from_numpy(rows)] for column in self.columns)
        odds = log_odds(self.network.weights(), features) + offset
        return functional.binary_cross_entropy_with_logits(odds, labels)


def _fit(examples: Examples, width: int, run: Run) -> dict[str, Any]:
    run.seed_torch("weights")
    columns = [torch.from_numpy(np.ascontiguousarray(a, np.float32)) for a in examples[1:4]]
    positives = examples.labels.sum()
    bias = np.log((positives + 1) / (np.exp(examples.offset[~examples.labels]).sum() + 1))
    network = _Classifier(columns[0], width, float(bias)).to(run.device)
    apart = (run.rng("stopping").random(int(examples.users.max()) + 1) < _STOPPING_SHARE)[
        examples.users
    ]
    columns = [column.to(run.device) for column in columns]
    objective, stopping = (
        _Objective(network, columns, np.flatnonzero(~apart)),
        np.flatnonzero(apart),
    )
    options = LoopOptions.parse(_OPTIONS | {"weight_decay": _DECAY / len(apart)})
    validate = (lambda: -objective.loss(stopping).item()) if len(stopping) else None
    with thread_limit(1):
        train(objective, options, run, validate, "log-likelihood")
    return {name: t.detach().cpu().numpy().copy() for name, t in network.weights().items()}
