"""With few lists to learn from, the ranker is drawn towards the best simple rule."""

from itertools import product

import numpy as np

from spectrarec.models.ranking.training_set import TrainingSet
from spectrarec.pipeline.ranker import Weights

_RULES = ("recent.score", "buy-again.score", "trending.purchases.medium")
_SLOPES = np.geomspace(0.1, 5, 14).tolist()
_RULE_LISTS = 400  # the rule counts as much as a network that learned from this many
_MOST_LISTS = 2000


def shrunk(weights: Weights, names: tuple[str, ...], examples: TrainingSet) -> Weights:
    """`examples` are the standardised lists that the weights were learned from."""
    step = len(examples) // _MOST_LISTS + 1
    labels, log_count = examples.labels[::step], examples.log_count[::step]
    scores = {
        names.index(name): examples.features[::step, :, names.index(name)].float()
        for name in _RULES
        if name in names
    }
    if not scores:
        return weights

    def likelihood(choice: tuple[int, float]) -> float:
        chances = (choice[1] * scores[choice[0]] + log_count).log_softmax(1)
        return float((chances * labels).sum())

    feature, slope = max(product(scores, _SLOPES), key=likelihood)
    share, rule = _RULE_LISTS / (_RULE_LISTS + len(examples)), np.zeros_like(weights.rule)
    rule[feature] = share * slope
    return weights._replace(trust=np.array([1 - share], np.float32), rule=rule)
