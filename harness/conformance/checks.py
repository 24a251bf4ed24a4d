"""The checks of `harness check`. Each raises `ContractViolationError` if the reader fails it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from harness.config.resolution import ResolvedConfig
from harness.conformance.context import CheckContext
from harness.conformance.device_agreement import check_device_agreement
from harness.inference.checkpoint import load_weights, save_weights
from harness.inference.engine import InferenceEngine
from harness.plugins.contract import ContractViolationError, verify_padding, verify_shapes

_PROBABILITY_TOLERANCE = 1e-4
_OVERFIT_QUESTION_COUNT = 6
_OVERFIT_MAX_STEPS = 150
_OVERFIT_EVALUATION_INTERVAL = 5  # steps
_OVERFIT_LEARNING_RATE_FACTOR = 2.5


@dataclass(frozen=True)
class CheckResult:
    name: str
    error_message: str  # empty if the check passed


def check_output_shapes(context: CheckContext) -> None:
    """`forward` returns pointers with finite logits [batch, time] and valid weights."""
    pointers = context.compute_pointers(context.build_reader(), context.indices)
    verify_shapes(pointers, context.collator.collate(context.indices).passage.mask)
    for pointer in pointers:
        for logits in pointer.start, pointer.end:
            if logits.isnan().any() or logits.isposinf().any():
                raise ContractViolationError("logits are NaN or infinite")


def check_padding_mask(context: CheckContext) -> None:
    """Padding has no probability."""
    pointers = context.compute_pointers(context.build_reader(), context.indices)
    verify_padding(pointers, context.collator.collate(context.indices).passage.mask)


def check_batch_invariance(context: CheckContext) -> None:
    """A row's probabilities depend neither on its padding nor on the other rows."""
    reader = context.train_reader()
    batched = context.compute_probabilities(reader, context.indices)
    for row in context.indices:
        unbatched = context.compute_probabilities(reader, context.indices[[row]])[:, 0]
        difference = (unbatched - batched[:, row, : unbatched.shape[-1]]).abs().max()
        if not difference <= _PROBABILITY_TOLERANCE:
            raise ContractViolationError(
                f"a probability differs by {difference:.2g}: it depends on padding or another row"
            )


def check_gradients(context: CheckContext) -> None:
    """Every trainable parameter has a finite gradient that is not all zeros."""
    for name, gradient in context.compute_gradients(context.train_reader().train()).items():
        if gradient is None or not gradient.any():
            raise ContractViolationError(f"{name} has no gradient")
        if not gradient.isfinite().all():
            raise ContractViolationError(f"the gradient of {name} is not finite")


def check_checkpoint_round_trip(context: CheckContext) -> None:
    """A reader that loads another's saved weights gives identical probabilities."""
    saved_reader = context.train_reader()
    loaded_reader = context.build_reader(seed=1)
    with TemporaryDirectory() as directory:
        save_weights(Path(directory), saved_reader)
        load_weights(Path(directory), loaded_reader)
    expected = context.compute_probabilities(saved_reader, context.indices)
    if not context.compute_probabilities(loaded_reader, context.indices).equal(expected):
        raise ContractViolationError(
            "a loaded copy gives other probabilities: keep all state in parameters or buffers"
        )


def check_determinism(context: CheckContext) -> None:
    """Two trainings from one seed agree: exactly on a CPU, and up to rounding on a GPU."""
    first = context.compute_probabilities(context.train_reader(), context.indices)
    second = context.compute_probabilities(context.train_reader(), context.indices)
    tolerance = 0 if context.compute.device.type == "cpu" else _PROBABILITY_TOLERANCE
    if not torch.allclose(first, second, rtol=0, atol=tolerance):
        raise ContractViolationError(
            "two trainings from one seed differ: use only torch's random number generators"
        )


def check_overfitting(context: CheckContext) -> None:
    """Training on a few questions ends with all of them answered exactly."""
    settings = context.config.settings
    questions = context.indices[-_OVERFIT_QUESTION_COUNT:]
    golds = context.collator.corpus.load_gold_answers(questions)
    trainer = context.build_trainer()
    engine = InferenceEngine(trainer.reader, context.collator, context.compute)
    correct_count = 0
    for step in range(_OVERFIT_MAX_STEPS):
        trainer.train_step(questions, step, _OVERFIT_LEARNING_RATE_FACTOR * settings.learning_rate)
        if (step + 1) % _OVERFIT_EVALUATION_INTERVAL:
            continue
        trainer.reader.eval()
        decoding = engine.create_decoding_config(settings, allows_no_answer=False)
        (predictions,) = engine.predict(questions, [decoding])
        correct_count = sum(
            prediction.get_answer_text() in (gold.answers or ())
            for prediction, gold in zip(predictions, golds, strict=True)
        )
        if correct_count == len(questions):
            return
    raise ContractViolationError(
        f"after {_OVERFIT_MAX_STEPS} steps on {len(questions)} questions, "
        f"it answers {correct_count} of them correctly"
    )


_CHECKS: dict[str, Callable[[CheckContext], None]] = {
    "shapes": check_output_shapes,
    "no probability on padding": check_padding_mask,
    "the same result alone and in a batch": check_batch_invariance,
    "a gradient for every parameter": check_gradients,
    "saving and loading": check_checkpoint_round_trip,
    "the same result for the same seed": check_determinism,
    "overfitting a few questions": check_overfitting,
}
_ACCELERATOR_CHECKS = {"the same outputs and gradients as on the CPU": check_device_agreement}


def run_reader_checks(
    config: ResolvedConfig,
    device: str = "auto",
    format_error: Callable[[Exception], str] = repr,
) -> Iterator[CheckResult]:
    """Yields the result of each check, and stops after the first if the output shapes are wrong.

    `format_error` describes an exception that the reader raises.
    """
    context = CheckContext.from_config(config, device)
    checks = _CHECKS if context.compute.device.type == "cpu" else _CHECKS | _ACCELERATOR_CHECKS
    for name, check in checks.items():
        error_message = ""
        try:
            check(context)
        except ContractViolationError as error:
            error_message = str(error)
        except Exception as error:
            error_message = format_error(error)
        yield CheckResult(name, error_message)
        if error_message and check is check_output_shapes:
            return
