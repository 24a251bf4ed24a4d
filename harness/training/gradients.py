"""The parts of a training step that are the same on every device: seeds, samples and gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harness.data.collation import BatchCollator
from harness.runtime.context import ComputeContext
from harness.training.loss import SpanTargets, compute_span_loss
from harness.training.sampling import BatchSampler
from readers import Batch, Reader


class GradientComputer:
    """Fills the `grad` of a reader's parameters. Each `grad` keeps its address, for CUDA graphs."""

    def __init__(
        self, reader: Reader, collator: BatchCollator, compute: ComputeContext, seed: int
    ) -> None:
        self.reader = reader
        self.compute = compute
        self.sampler = BatchSampler(collator)
        self.allows_no_answer = bool(collator.corpus.questions["unanswerable"].any())
        self.parameters: list[Tensor] = [p for p in reader.parameters() if p.requires_grad]
        self._max_gradient_norm = collator.settings.clip
        self._seed = seed
        for parameter in self.parameters:
            parameter.grad = torch.zeros_like(parameter)

    def derive_seed(self, step: int, stream: int) -> int:
        """Returns the seed of one of a step's random streams, such as a micro-batch's."""
        return int(np.random.SeedSequence([self._seed, step, stream]).generate_state(1)[0])

    def compute_gradients(
        self, batch: Batch, targets: SpanTargets, batch_size: int
    ) -> list[Tensor]:
        """Returns a micro-batch's term of the mean loss, and then of each parameter's gradient."""
        with self.compute.forward_context():
            pointers = self.reader(batch)
        loss = compute_span_loss(pointers, targets, self.allows_no_answer).sum() / batch_size
        return [loss.detach(), *torch.autograd.grad(loss, self.parameters, materialize_grads=True)]

    @torch.no_grad()
    def reduce_and_clip(self, results: Sequence[list[Tensor]]) -> Tensor:
        """Sums the results of `compute_gradients` into each `grad`, and returns the loss."""
        gradients: list[Any] = [parameter.grad for parameter in self.parameters]
        loss, *first_terms = results[0]
        torch._foreach_copy_(gradients, [term.contiguous() for term in first_terms])
        for loss_term, *terms in results[1:]:
            loss = loss + loss_term
            torch._foreach_add_(gradients, terms)
        norm = torch.nn.utils.get_total_norm(gradients)
        torch.nn.utils.clip_grads_with_norm_(self.parameters, self._max_gradient_norm, norm)
        return loss + 0 * norm  # a gradient that is not finite shows in the loss
