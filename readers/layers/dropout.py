"""Variational dropout (Gal and Ghahramani 2016): one mask per sequence, not one per token."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

_generator: ContextVar[torch.Generator | None] = ContextVar("generator", default=None)


@contextmanager
def use_dropout_generator(generator: torch.Generator) -> Iterator[None]:
    """Draws the current thread's masks from `generator`, independently of other threads."""
    token = _generator.set(generator)
    try:
        yield
    finally:
        _generator.reset(token)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        """Returns `x` [batch, time, width] with the same features dropped at every step."""
        if not self.training or self.rate == 0:
            return x
        noise = torch.rand(len(x), 1, x.shape[-1], device=x.device, generator=_generator.get())
        return x * ((noise >= self.rate) / (1 - self.rate)).to(x.dtype)
