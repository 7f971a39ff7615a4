"""Adam, with a moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from spectrarec.training.options import LoopOptions


class AveragedAdam:
    """Calls torch's fused Adam directly: `torch.optim.Adam` takes seconds to import a compiler.

    Weight decay spares the parameters of a module whose `decays` is false.
    """

    def __init__(self, network: nn.Module, options: LoopOptions) -> None:
        self.options = options
        self.weights: list[Tensor] = list(network.parameters())
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros(()) for weight in self.weights]
        self.average = [w.detach().clone() for w in self.weights] if options.averaging else []
        parts = (part for part in network.modules() if not getattr(part, "decays", True))
        spared = {weight for part in parts for weight in part.parameters()}
        self.by_decay: dict[float, list[int]] = {}
        for index, weight in enumerate(self.weights):
            decay = 0.0 if weight in spared else options.weight_decay
            self.by_decay.setdefault(decay, []).append(index)

    def tensors(self) -> dict[str, Tensor]:
        """The live state, by name, to save or to copy into."""
        groups = ("means", "squares", "steps", "average")
        return {f"{g}.{n}": tensor for g in groups for n, tensor in enumerate(getattr(self, g))}

    @torch.no_grad()
    def step(self, number: int, steps_per_epoch: int) -> None:
        """`number` counts steps from 1."""
        warmth = min(number / (self.options.warm_up_steps or 1), 1)
        for decay, group in self.by_decay.items():
            weights, means, squares, steps = (
                [tensors[index] for index in group]
                for tensors in (self.weights, self.means, self.squares, self.steps)
            )
            adam(
                weights,
                [torch.zeros_like(w) if w.grad is None else w.grad.contiguous() for w in weights],
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=warmth * self.options.learning_rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
        share = 1 / max(self.options.averaging * steps_per_epoch, 1)
        for average, weight in zip(self.average, self.weights, strict=False):
            average.lerp_(weight, share)
        for weight in self.weights:
            weight.grad = None

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within this block, the network has the averaged weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, weight in zip(self.average, self.weights, strict=False):
            average.data, weight.data = weight.data, average.data
