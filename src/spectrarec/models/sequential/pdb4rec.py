"""PDB4Rec, a reconstruction from the published description: events in frequency bands."""

from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor, nn
from torch.nn import functional

from spectrarec.arrays import Ints
from spectrarec.data.events import EventLog
from spectrarec.models.sequential.bands import Balancer, BandAttention
from spectrarec.models.sequential.base import MixerRecommender
from spectrarec.models.sequential.encoder import NO_SCORE, Encoder
from spectrarec.models.sequential.examples import Batch
from spectrarec.models.sequential.fourier import along_time, band_slots, transforms
from spectrarec.models.sequential.miner import SpectrumMiner, compactness
from spectrarec.models.sequential.objective import SequenceObjective
from spectrarec.models.sequential.options import ONE_PASS_PER_LABEL, SequenceOptions
from spectrarec.options import option
from spectrarec.training.losses import dot

_MINED_SHARE = 0.1  # beside the gain, so that both paths start small


class PDB4RecOptions(SequenceOptions):
    DEFAULTS: ClassVar[dict[str, Any]] = (
        SequenceOptions.DEFAULTS | ONE_PASS_PER_LABEL | {"dropout": 0.5, "averaging": 3.0}
    )
    PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "loss": "bce",
            "window": 50,
            "layers": 2,
            "expansion": 4,
            "dropout": 0.2,
            "batch_size": 256,
            "learning_rate": 1e-3,
            "weight_decay": 2e-6,
            "warm_up_steps": 0,
            "averaging": 0.0,
            "patience": 10,
            "monitor": "ndcg@10",
            "warm_up_epochs": 5,
            "regularized_windows": None,
            "windows_per_user": None,
            "most_steps": None,
            "auxiliary_weight": 0.0,
            "lookahead": 1,
            "repeat": False,
            "band_gain": False,
        }
    }

    preset: Literal["default", "paper"] = option(
        "default", "The tuned form, or the paper's: BCE, and none of our extensions."
    )
    miner: bool = option(True, "The Efficient Spectrum Miner. Off is the paper's `w/o lsm`.")
    esm_mixing: Literal["both", "channel", "bins"] = option(
        "both", "What the miner's blocks mix: features, the bins of a band, or both."
    )
    blocks: int = option(8, "Feature blocks in the miner.", ge=1, tune=(1, 2, 4, 8))
    compactness: float = option(
        0.005, "Weight of compactness. 0 is `w/o camp`.", ge=0, tune=(0.0, 0.001, 0.005, 0.01)
    )
    compactness_epsilon: float = option(1.0, "The precision in the compactness term.", gt=0)
    compactness_rescale: bool = option(True, "Scale each spectrum before measuring compactness.")
    global_modeling: bool = option(True, "Band attention and the balancer. Off is `w/o gsm`.")
    balancer: bool = option(True, "The Bootstrapping Balancer. Off is `w/o bb`.")
    alpha: float = option(
        0.5, "The balancer's final weight on high bands.", ge=0, le=1, tune=(0.3, 0.5, 0.7)
    )
    warm_up_epochs: int = option(2, "Epochs until the balancer reaches `alpha`.", ge=1)
    contrast: float = option(
        0.1, "Weight of target-behaviour contrast. 0 is `w/o cl`.", ge=0, tune=(0.0, 0.03, 0.1, 0.3)
    )
    temperature: float = option(0.2, "The temperature of the contrast.", gt=0)
    regularized_windows: int | None = option(
        48, "Measure compactness and contrast on this many windows of a batch.", ge=1
    )
    band_gain: bool = option(
        True, "Extension: beside the miner, a complex gain per band and feature."
    )

    @property
    def uses_bands(self) -> bool:
        return True

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if self.dim % self.blocks:
            raise ValueError(f"dim ({self.dim}) must be a multiple of blocks ({self.blocks})")
        return self


class BandMixer(nn.Module):
    to_spectrum: Tensor
    to_time: Tensor
    filled: Tensor

    def __init__(self, options: PDB4RecOptions, window: int) -> None:
        super().__init__()
        self.options, self.bins = options, window // 2 + 1
        dim, slots = options.dim, band_slots(window, options.bands)
        forward, inverse = transforms(window, slots)
        self.register_buffer("to_spectrum", forward, persistent=False)
        self.register_buffer("to_time", inverse, persistent=False)
        self.register_buffer("filled", (slots >= 0).float()[..., None], persistent=False)
        self.miner = self.attention = self.balancer = self.gain = None
        if options.miner:
            self.miner = SpectrumMiner(dim, slots.shape[1], options.blocks, options.esm_mixing)
        if options.global_modeling:
            self.attention = BandAttention(dim, options.bands, options.heads)
            self.balancer = Balancer(options.bands, options.alpha) if options.balancer else None
        if options.band_gain:
            # Real and imaginary parts, in the shape that saved models have.
            self.gain = nn.Parameter(0.02 * torch.randn(2, options.bands, 1, 1, dim))
        self.inputs: Tensor | None = None  # of the last pass in training

    def spectrum(self, states: Tensor) -> Tensor:
        """[windows, bands, slots, dim], complex."""
        dft = self.to_spectrum[..., -states.shape[1] :]
        dft = self.miner.fold_into(dft) if self.miner else dft
        return along_time(dft.flatten(0, 1), states).view(len(states), *dft.shape[:2], -1)

    def compactness(self) -> Tensor | float:
        """Of the mined spectra of the last training batch's first windows."""
        options = self.options
        if self.miner is None or self.inputs is None or not options.compactness:
            return 0.0
        mined = self.miner(self.spectrum(self.inputs[: options.regularized_windows]), self.filled)
        form = options.compactness_epsilon, options.compactness_rescale
        return compactness(mined, self.bins, *form)

    def forward(self, states: Tensor, last_only: bool) -> Tensor:
        self.inputs = states if self.training else None
        spectrum = self.spectrum(states)
        gain = None if self.gain is None else torch.complex(*self.gain[:, :, 0])
        share = 1 if gain is None else _MINED_SHARE
        if self.miner:
            spectrum = self.miner(spectrum, self.filled, share, gain)
        elif gain is not None:
            spectrum = spectrum * (share + gain)
        readout = self.to_time[-1 if last_only else -states.shape[1] :]
        if self.balancer:
            readout = readout * self.balancer()[:, None]
        if self.attention is None:
            return along_time(readout.flatten(1), spectrum.flatten(1, 2)).real
        mixed: Tensor = self.attention(spectrum, self.filled.sum((1, 2)), readout)
        return mixed


class PDB4RecObjective(SequenceObjective):
    options: PDB4RecOptions

    def __init__(self, network: Encoder, log: EventLog) -> None:
        super().__init__(network, log)
        self.mixers = [part for part in network.modules() if isinstance(part, BandMixer)]
        self.balancers = [mixer.balancer for mixer in self.mixers if mixer.balancer]
        self.warm_up_epochs = self.options.warm_up_epochs - 1 if self.balancers else 0

    def batches(self, rng: np.random.Generator) -> list[Ints]:
        batches = super().batches(rng)
        self.warm_up_steps = self.options.warm_up_epochs * len(batches)
        return batches

    def penalty(self, batch: Batch, states: Tensor) -> Tensor | float:
        options, total = self.options, states.new_zeros(())
        for mixer in self.mixers:  # before the contrast, whose pass replaces their inputs
            total = total + options.compactness * mixer.compactness() / len(self.mixers)
        # With one behaviour, the target view is the whole view, and there is nothing to contrast.
        if options.contrast and len(self.log.behaviors) > 1 and not options.causal:
            total = total + options.contrast * self.contrast(batch, states[:, -1])
        for balancer in self.balancers:
            balancer.progress += 1 / self.warm_up_steps
        return total

    def contrast(self, batch: Batch, whole: Tensor) -> Tensor | float:
        """InfoNCE between a window's two views, against other users' whole views."""
        has_purchases = self.examples.purchases_before(batch.users, batch.ends).real[:, -1]
        rows = np.flatnonzero(has_purchases)[: self.options.regularized_windows]
        if not len(rows):
            return 0.0
        windows = self.examples.purchases_before(batch.users[rows], batch.ends[rows])
        target = functional.normalize(self.network(windows, self.network.embed(windows))[:, -1])
        whole = functional.normalize(whole)
        anchors = whole.index_select(0, self.on_device(rows)) / self.options.temperature
        same_user = self.on_device(batch.users[rows, None] == batch.users)
        of_negatives = (anchors @ whole.T).masked_fill(same_user, NO_SCORE).logsumexp(1)
        return functional.softplus(of_negatives - dot(anchors, target)).mean()


class PDB4Rec(MixerRecommender[PDB4RecOptions]):
    """Each user's events in frequency bands, with band attention and contrastive learning."""

    name = "pdb4rec"
    options_type = PDB4RecOptions
    objective_type = PDB4RecObjective

    def mixer(self, window: int) -> nn.Module:
        return BandMixer(self.options, window)
