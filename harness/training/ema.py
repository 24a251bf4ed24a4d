"""An exponential moving average (EMA) of a model's parameters."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

_WARMUP_STEPS = 10


class ExponentialMovingAverage:
    def __init__(self, parameters: list[Tensor], decay: float) -> None:
        self._parameters = parameters
        self._decay = decay
        self._averages = [parameter.detach().clone() for parameter in parameters]

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Averages in the parameters' values after `step`, which counts from 0."""
        # Without a warm-up of the decay, a short run would be scored on its initialization.
        decay = min(self._decay, step / (step + _WARMUP_STEPS))
        torch._foreach_lerp_(self._averages, self._parameters, 1 - decay)

    @contextmanager
    def apply(self) -> Iterator[None]:
        """Gives the parameters their averaged values inside the context."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        """Exchanges values, not storage: a CUDA graph holds each parameter's address."""
        values = [parameter.clone() for parameter in self._parameters]
        torch._foreach_copy_(self._parameters, self._averages)
        torch._foreach_copy_(self._averages, values)

    def state_dict(self) -> dict[str, Tensor]:
        """Returns each average under its parameter's index."""
        return {str(index): average for index, average in enumerate(self._averages)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, average in self.state_dict().items():
            average.copy_(state[name])
