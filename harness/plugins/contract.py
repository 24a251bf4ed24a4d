"""The requirements on the result of a reader's `forward`, which every run and check verifies."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from harness.data.collation import BatchCollator
from harness.errors import UserError
from harness.runtime.context import ComputeContext
from readers import Pointer, Reader

_MAX_PADDING_PROBABILITY = 1e-9
_CHECKED_WINDOW_COUNT = 2


class ContractViolationError(Exception):
    """A reader does not behave as the harness requires."""


def verify_shapes(pointers: Sequence[Pointer], mask: Tensor) -> None:
    """Raises unless `pointers` have valid weights, and logits shaped like `mask` [batch, time]."""
    is_sequence = isinstance(pointers, Sequence) and len(pointers) > 0
    if not (is_sequence and all(isinstance(pointer, Pointer) for pointer in pointers)):
        raise ContractViolationError("forward must return a list of one or more Pointers")
    for pointer in pointers:
        for logits in pointer.start, pointer.end:
            if logits.shape != mask.shape:
                raise ContractViolationError(
                    f"logits are {list(logits.shape)}, not [batch, time] = {list(mask.shape)}"
                )
    weights = [pointer.weight for pointer in pointers]
    if min(weights) < 0 or sum(weights) == 0:
        raise ContractViolationError("the pointers' weights must not be negative, or all zero")


def verify_padding(pointers: Sequence[Pointer], mask: Tensor) -> None:
    """Raises if one of `pointers` has probability where `mask` [batch, time] is false."""
    logits = torch.stack([side for pointer in pointers for side in (pointer.start, pointer.end)])
    padding_probability = (logits.float().softmax(-1).cpu() * ~mask.cpu()).sum(-1).max()
    if padding_probability > _MAX_PADDING_PROBABILITY:
        raise ContractViolationError(
            f"padding has a probability of {padding_probability:.2g}; use Pointer.masked"
        )


def verify_first_batch(reader: Reader, collator: BatchCollator, compute: ComputeContext) -> None:
    """Raises `UserError` if `reader` violates the contract on the first windows of `collator`.

    It runs in evaluation mode, which it leaves set, so that no weight or buffer changes. NaN is
    left to the training loop and the decoder, which report it as divergence.
    """
    windows = np.arange(min(_CHECKED_WINDOW_COUNT, len(collator.corpus.windows)))
    lengths = collator.get_window_lengths(windows)
    # A truncated copy of the longest row gives the batch padding, even if all lengths are equal.
    windows = np.append(windows, lengths.argmax())
    lengths = np.append(lengths, max(1, lengths.max() // 2))
    batch = collator.collate_rows(collator.locate_rows(windows, 0, lengths), compute.device)
    with torch.no_grad(), compute.forward_context():
        pointers = reader.eval()(batch)
    try:
        verify_shapes(pointers, batch.passage.mask)
        verify_padding(pointers, batch.passage.mask)
    except ContractViolationError as error:
        raise UserError(f"the reader violates its contract: {error}") from error
