"""How a trained model compares, on validation, with rules that need no training."""

from typing import Any

from spectrarec.evaluation.heldout import HeldOut
from spectrarec.models.contract import Model
from spectrarec.models.registry import create

FEWEST_USERS = 30  # below this, a validation figure is noise
SIMPLE_RULES = ("recent", "popular")


def beside_simple_rules(model: Model[Any], valid: HeldOut) -> dict[str, Any]:
    if not len(valid):
        return {}
    rules = [create(name) for name in SIMPLE_RULES]
    for rule in rules:
        rule.index(model.log)
    figures = {each.name: valid.measures(each, 10) for each in (model, *rules)}
    return {
        "users": len(valid),
        "hit_rate@10": {name: row["hit_rate"] for name, row in figures.items()},
        "ndcg@10": {name: row["ndcg"] for name, row in figures.items()},
    }
