"""The training loop. Interrupted at any step and resumed from its state, it ends the same."""

import math
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from pydantic import BaseModel
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from harness.records.run import LearningCurvePoint
from harness.training.schedule import compute_learning_rate, count_steps, iter_batch_indices
from harness.training.trainer import Trainer
from readers import Reader

SAVE_INTERVAL_SECONDS = 60.0
_LOSS_READ_INTERVAL = 20  # steps; each read synchronizes with the device
_STEPS_PER_VALIDATION = 250
_MIN_VALIDATIONS, _MAX_VALIDATIONS = 4, 12
_STATE_METADATA_KEY = "position"


class TrainingDivergedError(Exception):
    """The loss or a gradient is not finite."""


class TrainingState(BaseModel):
    """The loop's progress, which is stored beside the trainer's tensors."""

    format: int = 1
    step: int = 0
    questions: int = 0
    seconds: float = 0.0  # in steps alone: validation and saving are left out
    losses: list[float] = []  # since the curve's last point
    curve: list[LearningCurvePoint] = []


class TrainingCallback(Protocol):
    def on_progress(self, fraction: float, /) -> None:
        """Receives the fraction of the steps that are done."""

    def on_validation(self, point: LearningCurvePoint, is_last: bool, /) -> None:
        """Receives each point of the learning curve, and may raise to stop the training."""

    def on_checkpoint(self, save: Callable[[Path], None], /) -> None:
        """Calls `save` with a path, and stores that file for `load_training_state`."""


def load_training_state(trainer: Trainer, path: Path) -> TrainingState:
    """Restores `trainer` from a saved state, and returns the loop's progress."""
    trainer.load_state_dict(load_file(path))
    with safe_open(path, "pt") as file:
        return TrainingState.model_validate_json(file.metadata()[_STATE_METADATA_KEY])


def _select_validation_steps(step_count: int) -> set[int]:
    count = min(max(_MIN_VALIDATIONS, step_count // _STEPS_PER_VALIDATION), _MAX_VALIDATIONS)
    return {math.ceil(step_count * (index + 1) / count) for index in range(count)}


def run_training_loop(
    trainer: Trainer,
    question_indices: np.ndarray,
    validate: Callable[[Reader], tuple[float, float]],
    callback: TrainingCallback,
    state: TrainingState,
    save_every: float = SAVE_INTERVAL_SECONDS,
) -> None:
    """Trains from `state`, which it updates, and saves it every `save_every` seconds.

    `validate` returns the exact match and the F1 for a point of the learning curve.
    """
    settings = trainer.settings
    step_count = count_steps(len(question_indices), settings)
    excerpt_steps = round(settings.excerpts * step_count)
    validation_steps = _select_validation_steps(step_count)
    pending_losses: list[torch.Tensor] = []
    last_save_time = start_time = time.perf_counter()

    def save(path: Path) -> None:
        save_file(trainer.state_dict(), path, {_STATE_METADATA_KEY: state.model_dump_json()})

    batches = iter_batch_indices(trainer.collator, question_indices, trainer.seed)
    for batch in islice(batches, state.step, None):
        learning_rate = compute_learning_rate(state.step, step_count, settings)
        use_excerpts = state.step < excerpt_steps
        loss = trainer.train_step(batch, state.step, learning_rate, use_excerpts=use_excerpts)
        pending_losses.append(loss)
        state.step += 1
        state.questions += len(batch)
        callback.on_progress(state.step / step_count)

        is_last = state.step == step_count
        should_save = is_last or time.perf_counter() - last_save_time >= save_every
        should_validate = state.step in validation_steps
        if not (should_save or should_validate or len(pending_losses) == _LOSS_READ_INTERVAL):
            continue
        state.losses += torch.stack(pending_losses).tolist()
        state.seconds += time.perf_counter() - start_time
        pending_losses.clear()
        if not math.isfinite(sum(state.losses)):
            raise TrainingDivergedError(f"the loss turned NaN or infinite by step {state.step}")
        if should_validate:
            with trainer.use_ema_weights() as reader:
                exact_match, f1 = validate(reader)
            point = LearningCurvePoint(
                questions=state.questions,
                seconds=state.seconds,
                loss=float(np.mean(state.losses)),
                exact_match=exact_match,
                f1=f1,
            )
            state.losses = []
            state.curve.append(point)
            callback.on_validation(point, is_last)
        if should_save:
            callback.on_checkpoint(save)
            last_save_time = time.perf_counter()
        start_time = time.perf_counter()
