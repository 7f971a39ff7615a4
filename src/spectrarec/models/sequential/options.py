"""The options that all sequential models share."""

from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from spectrarec.options import option
from spectrarec.training.options import TrainingOptions

# An encoder that is not causal reads a whole window for each cut, so it makes more of each.
ONE_PASS_PER_LABEL = {"batch_size": 512, "lookahead": 3}
ALL_POSITIONS_PER_PASS = {
    "batch_size": 2048,
    "learning_rate": 8e-3,
    "dropout": 0.5,
    "averaging": 3.0,
}


class SequenceOptions(TrainingOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = {
        "learning_rate": 4e-3,
        "warm_up_steps": 100,
        "averaging": 1.0,
        "patience": 3,
    }
    # Whether the mixer's output at a position ignores all later positions.
    CAUSAL: ClassVar[bool] = False

    dim: int = option(64, "The width of item vectors.", ge=2, le=4_096, tune=(32, 64, 128))
    layers: int = option(1, "Encoder layers.", ge=1, le=64, tune=(1, 2, 3))
    window: int | None = option(
        None,
        "How many of the newest events are read. By default it follows the log.",
        ge=2,
        le=2_048,
    )
    heads: int = option(2, "Attention heads, where the mixer has attention.", ge=1)
    expansion: int = option(2, "The feed-forward width, as a multiple of `dim`.", ge=1, le=64)
    dropout: float = option(0.4, "Dropout rate.", ge=0, le=0.95, tune=(0.1, 0.2, 0.3, 0.4, 0.5))
    mixing: bool = option(True, "Without the mixer, the encoder sees the last event alone.")
    bands: int = option(8, "The number of frequency bands.", ge=2, le=1_024)
    only_band: int | None = option(
        None, "Keep only this band of the input, 0 being the lowest, as in the pilot study.", ge=0
    )
    positions: Literal["all", "last"] | None = option(
        None, "Predict after all positions of a window or its last. By default all, if causal."
    )
    loss: Literal["softmax", "bce", "gbce"] = option(
        "softmax", "Sampled softmax; BCE with one negative; or generalised BCE."
    )
    negatives: int = option(
        1024, "Negatives shared by a batch. The catalogue's size gives the full softmax.", ge=1
    )
    auxiliary_weight: float = option(
        0.3,
        "Extension: the weight of predicting events other than the target; 0 turns it off.",
        ge=0,
        tune=(0.0, 0.1, 0.3, 1.0),
    )
    lookahead: int = option(
        1,
        "Extension: also predict this many coming events, with falling weights.",
        ge=1,
        le=1_024,
        tune=(1, 2, 4, 8),
    )
    repeat: bool = option(
        True, "Extension: let the model point at an item in the window, if the log has repeats."
    )
    windows_per_user: int | None = option(
        32, "The most windows of one user in an epoch, so that heavy users do not rule it.", ge=1
    )
    most_steps: int | None = option(1000, "End an epoch after this many batches.", ge=1)

    @property
    def causal(self) -> bool:
        return (self.CAUSAL or not self.mixing) and self.only_band is None

    @property
    def all_positions(self) -> bool:
        return self.causal and self.positions != "last"

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.positions == "all" and not self.causal:
            raise ValueError(
                "positions=all would let this encoder read its own labels, because a frequency "
                "transform mixes later events into earlier positions"
            )
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        if self.only_band is not None and self.only_band >= self.bands:
            raise ValueError(f"only_band must be below bands ({self.bands})")
        if self.uses_bands and self.window is not None and self.window // 2 + 1 < self.bands:
            raise ValueError(f"{self.bands} bands need a window of at least {2 * self.bands - 2}")
        return self

    @property
    def uses_bands(self) -> bool:
        return self.only_band is not None
