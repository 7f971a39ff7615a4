"""The options that all graph models share."""

from typing import Literal

from spectrarec.options import option
from spectrarec.training.options import TrainingOptions


class GraphOptions(TrainingOptions):
    dim: int = option(
        64, "The width of user and item vectors.", ge=2, le=4_096, tune=(64, 128, 256)
    )
    layers: int = option(3, "Rounds of propagation.", ge=1, le=64, tune=(1, 2, 3, 4))
    deviation: float = option(0.1, "The standard deviation that embeddings start with.", gt=0)
    loss: Literal["bpr", "softmax"] = option(
        "bpr", "One unbought negative per purchase, or a softmax over negatives shared by a batch."
    )
    negatives: int = option(
        512, "Shared negatives per batch, for the softmax loss.", ge=1, le=1_000_000
    )
    skew: float = option(
        0.5, "Draw shared negatives by their buyers to this power; the loss corrects for it.", ge=0
    )
    temperature: float = option(
        1.0, "Divides the scores in the softmax loss.", gt=0, tune=(0.3, 0.5, 0.7, 1.0)
    )
    negative_pool: Literal["unbought", "unvisited"] = option(
        "unbought", "For BPR: what a negative is."
    )
    fresh_negatives: bool = option(True, "For BPR: draw anew in each epoch, or once for all.")
    output_penalty: float = option(
        0.0, "Times the norms of a batch's output vectors, over the batch size.", ge=0
    )
    most_steps: int | None = option(
        24,
        "Enlarge batches to keep an epoch within this many steps, since each step covers the "
        "whole graph.",
        ge=1,
    )
    most_users: int | None = option(
        250_000,
        "Beyond this many, the least active users stay out of the graph and are scored as guests.",
        ge=1,
    )
