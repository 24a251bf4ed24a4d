"""Reports a job's progress, learning curve and training state to its MLflow run."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from harness.experiments.job_context import JobContext
from harness.records.run import LearningCurvePoint
from harness.runtime.usage_meter import UsageMeter
from harness.tracking.run_writer import RunWriter
from harness.training.loop import TrainingState
from harness.training.schedule import count_epochs
from harness.utils.file_modes import write_with_default_mode

# The time to predict a question, as a fraction of the time to train on it.
RELATIVE_INFERENCE_COST = 1 / 3

# Returns whether to stop a trial that has this learning curve after this fraction of its steps.
PruningPredicate = Callable[[Sequence[LearningCurvePoint], float], bool]


class TrialPrunedError(Exception):
    """Stops the training loop of a trial that has been pruned."""


class ProgressReporter:
    """Combines the progress of training and of evaluation into the run's completed fraction."""

    def __init__(self, writer: RunWriter, context: JobContext) -> None:
        self._writer = writer
        question_count = len(context.training_indices)
        training_cost = count_epochs(question_count, context.config.settings) * question_count
        evaluation_cost = RELATIVE_INFERENCE_COST * len(context.dev_indices)
        self._training_weight = training_cost / (training_cost + evaluation_cost)

    def report_training(self, fraction: float) -> None:
        self._writer.progress = fraction * self._training_weight

    def report_evaluation(self, fraction: float) -> None:
        self._writer.progress = self._training_weight + fraction * (1 - self._training_weight)


class TrackingCallback:
    """The `TrainingCallback` of a job. `state` is the object that the training loop updates."""

    def __init__(
        self,
        writer: RunWriter,
        progress: ProgressReporter,
        state: TrainingState,
        *,
        usage: UsageMeter,
        should_prune: PruningPredicate | None,
    ) -> None:
        self._writer = writer
        self._progress = progress
        self._state = state
        self._usage = usage
        self._should_prune = should_prune
        self._fraction = 0.0

    def on_progress(self, fraction: float) -> None:
        self._fraction = fraction
        self._usage.end_step()
        self._progress.report_training(fraction)

    def on_validation(self, point: LearningCurvePoint, is_last: bool) -> None:
        self._writer.log_curve_point(point)
        should_prune = None if is_last else self._should_prune
        if should_prune and should_prune(self._state.curve, self._fraction):
            raise TrialPrunedError
        self._usage.start_step()

    def on_checkpoint(self, save: Callable[[Path], None]) -> None:
        self._writer.save_training_state(
            partial(write_with_default_mode, write=save), self._usage.cpu_seconds
        )
        self._usage.start_step()
