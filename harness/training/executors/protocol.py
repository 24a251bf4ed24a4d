"""What a `Trainer` needs from a device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from torch import Tensor

type Task = Callable[[], object]


class Stage(NamedTuple):
    """Part of a parameter update, as tasks that share no tensor and may run concurrently."""

    name: str
    tasks: Sequence[Task]
    is_capturable: bool  # it does the same device operations every time, and never synchronizes


class StepExecutor(Protocol):
    def forward_backward(
        self, question_indices: np.ndarray, step: int, use_excerpts: bool
    ) -> Tensor:
        """Gives each parameter its clipped gradient, and returns the mean loss on the device."""

    def run_stage(self, stage: Stage) -> None:
        """Runs the stage's tasks, after everything that was run before."""
