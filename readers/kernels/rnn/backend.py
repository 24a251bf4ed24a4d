"""What the fused scan needs from a device."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor


class ScanBackend(Protocol):
    """Activations are [batch, time, directions, size], and zero on padding.

    `weight` is [directions, gate size, hidden + 1], with the bias as its last column. `memory` is
    the fields of `AttentionMemory`, then the attention weights [batch, directions, time, words].
    `saved` holds each step's activations, and has size 0 if there will be no backward pass.
    """

    def forward(
        self,
        gates: Tensor,
        lengths: Tensor,
        weight: Tensor,
        memory: Sequence[Tensor],
        saved: Tensor,
        /,
    ) -> tuple[Tensor, Tensor]:
        """Fills `saved`, and returns the states and each step's operand of `weight`."""

    def backward(
        self,
        d_states: Tensor,
        lengths: Tensor,
        weight: Tensor,
        memory: Sequence[Tensor],
        previous: Tensor,
        saved: Tensor,
        /,
    ) -> tuple[Tensor, ...]:
        """Returns the gradients of `gates`, `weight`, the keys and the scorer."""
