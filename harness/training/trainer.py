"""One training step, composed of an optimizer, a moving average and a step executor."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import numpy as np
from torch import Tensor

from harness.data.collation import BatchCollator
from harness.runtime.context import ComputeContext
from harness.training.ema import ExponentialMovingAverage
from harness.training.executors.factory import build_step_executor
from harness.training.executors.protocol import Stage
from harness.training.gradients import GradientComputer
from harness.training.optimizers import build_optimizer, build_step_stages, set_learning_rate
from readers import Reader

# The prefixes of a stored training state's keys.
_READER, _EMA, _OPTIMIZER = "reader/", "average/", "optimiser/"


def _select_prefix(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in tensors.items()
        if name.startswith(prefix)
    }


class Trainer:
    """A step's result depends only on the state, the seed, the step's index and its questions."""

    def __init__(
        self, reader: Reader, collator: BatchCollator, compute: ComputeContext, seed: int
    ) -> None:
        """Moves `reader` to the device. Its settings are those of `collator`."""
        self.reader = reader.to(compute.device).train()
        self.collator = collator
        self.settings = collator.settings
        self.compute = compute
        self.seed = seed
        gradients = GradientComputer(self.reader, collator, compute, seed)
        self.parameters = gradients.parameters
        self.allows_no_answer = gradients.allows_no_answer
        self.optimizer = build_optimizer(self.parameters, self.settings, compute)
        self.ema = ExponentialMovingAverage(self.parameters, self.settings.averaging)
        self.executor = build_step_executor(gradients, self.settings)

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters)

    def train_step(
        self,
        question_indices: np.ndarray,
        step: int,
        learning_rate: float,
        *,
        use_excerpts: bool = False,
    ) -> Tensor:
        """Updates the reader on one batch, and returns its mean loss, still on the device."""
        if not self.reader.training:
            self.reader.train()
        loss = self.executor.forward_backward(question_indices, step, use_excerpts)
        set_learning_rate(self.optimizer, learning_rate)
        ema_stage = Stage("ema", [partial(self.ema.update, step)], is_capturable=False)
        for stage in *build_step_stages(self.optimizer), ema_stage:
            self.executor.run_stage(stage)
        return loss

    @contextmanager
    def use_ema_weights(self) -> Iterator[Reader]:
        """Yields the reader in evaluation mode, with its averaged weights."""
        with self.ema.apply():
            yield self.reader.eval()

    def state_dict(self) -> dict[str, Tensor]:
        """Returns a flat copy, on the host, of all that `load_state_dict` needs."""
        tensors = {_READER + name: value for name, value in self.reader.state_dict().items()}
        tensors |= {_EMA + name: value for name, value in self.ema.state_dict().items()}
        for index, slots in self.optimizer.state_dict()["state"].items():
            tensors |= {f"{_OPTIMIZER}{index}/{slot}": value for slot, value in slots.items()}
        return {
            name: value.detach().to("cpu", copy=True).contiguous()
            for name, value in tensors.items()
        }

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Restores a `state_dict`. Call it before the first step."""
        self.reader.load_state_dict(_select_prefix(tensors, _READER))
        self.ema.load_state_dict(_select_prefix(tensors, _EMA))
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in _select_prefix(tensors, _OPTIMIZER).items():
            index, slot = name.split("/")
            # A copy is aligned as the original was, which decides the order of BLAS's sums.
            state.setdefault(int(index), {})[slot] = value.clone()
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
