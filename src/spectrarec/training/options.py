"""The options of the training loop, which every trained model has."""

from typing import Literal

from spectrarec.options import Options, option


class LoopOptions(Options):
    epochs: int = option(100, "The most passes over the data.", ge=1)
    patience: int = option(3, "Stop after this many epochs without a better validation.", ge=1)
    tolerance: float = option(0.0, "A validation gain below this does not renew patience.", ge=0)
    batch_size: int = option(1024, "Examples per step.", ge=1)
    learning_rate: float = option(
        3e-3, "Adam's step size.", gt=0, tune=(1e-3, 2e-3, 3e-3, 5e-3, 1e-2, 2e-2)
    )
    warm_up_steps: int = option(
        0, "Raise the learning rate from 0 over this many steps, before patience counts.", ge=0
    )
    weight_decay: float = option(
        0.0, "L2 on all parameters, inside Adam.", ge=0, tune=(0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2)
    )
    averaging: float = option(
        0.0, "Keep a moving average of the weights, over about this many epochs.", ge=0
    )


class TrainingOptions(LoopOptions):
    monitor: Literal["ndcg@50", "ndcg@10", "hit_rate@10"] = option(
        "ndcg@50", "The validation metric. A deep list is less noisy than a short one."
    )
    validation_users: int = option(4000, "The most users to validate on.", ge=1)
