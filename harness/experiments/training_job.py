"""The job that trains one reader in a worker, and stores each run that is decoded from it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from safetensors import SafetensorError

from harness.benchmark.cost_counter import CostCounter
from harness.config.resolution import resolve_config
from harness.data.preparation import LANGUAGE_MODEL_FILE, PreparedDataset
from harness.errors import UserError
from harness.execution.backend import JobResources
from harness.execution.job import JobResult
from harness.experiments.job_callback import (
    ProgressReporter,
    PruningPredicate,
    TrackingCallback,
    TrialPrunedError,
)
from harness.experiments.job_context import JobContext
from harness.experiments.job_evaluator import JobEvaluator
from harness.experiments.run_scoring import ScoredRun, score_nbest_predictions
from harness.inference.checkpoint import (
    CHECKPOINT_DIRECTORY,
    CheckpointMetadata,
    load_weights,
    save_checkpoint,
)
from harness.inference.checkpoint_files import hash_setting_files
from harness.inference.decoding import NanLogitsError
from harness.plugins.contract import verify_first_batch
from harness.plugins.discovery import ReaderPlugin
from harness.records.run import ResourceUsage, RunRecord, RunScores, RunSpec
from harness.runtime.context import ComputeContext
from harness.runtime.hardware import get_hardware_info
from harness.runtime.usage_meter import UsageMeter
from harness.tracking.credentials import redact_credentials
from harness.tracking.run_writer import RunWriter
from harness.tracking.store import RunStore
from harness.training.loop import (
    TrainingDivergedError,
    TrainingState,
    load_training_state,
    run_training_loop,
)
from harness.training.trainer import Trainer
from readers import Reader

logger = logging.getLogger(__name__)

_DIVERGENCE_ERRORS = TrainingDivergedError, NanLogitsError
# A longer message loses its middle, because its end is the location in the reader.
_MAX_ERROR_MESSAGE_LENGTH = 500
# A worker counts once for all the seeds and decodings that it runs.
_flops_by_configuration: dict[str, float | None] = {}


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """A `Job` that trains once for all of `specs`, which differ only in their decoding settings."""

    plugin: ReaderPlugin
    specs: list[RunSpec]
    dataset: PreparedDataset
    store: RunStore
    device_name: str
    resources: JobResources
    save_interval_seconds: float
    parent_run_id: str | None = None  # for a trial, the MLflow run of its tuning
    should_prune: PruningPredicate | None = None  # for a trial

    @property
    def name(self) -> str:
        return f"{self.specs[0].label} seed={self.specs[0].seed}"

    @property
    def training_id(self) -> str:
        return self.specs[0].training_id

    def run(self) -> JobResult:
        """Executes the job. An error is returned, so that it does not stop the other jobs."""
        try:
            return JobResult(completed_run_ids=self._run_unfinished_specs())
        except (Exception, SystemExit) as error:
            return JobResult(
                error_message=self.format_error(error),
                diverged=isinstance(error, _DIVERGENCE_ERRORS),
            )

    def format_error(self, error: BaseException) -> str:
        """Returns one line. For an unexpected `error`, it ends with the reader's last frame."""
        if isinstance(error, (UserError, *_DIVERGENCE_ERRORS)):
            message = str(error)
        else:
            message = self.plugin.format_error(error)
        message = redact_credentials(" ".join(message.split()))
        if len(message) <= _MAX_ERROR_MESSAGE_LENGTH:
            return message
        half_length = _MAX_ERROR_MESSAGE_LENGTH // 2
        return f"{message[:half_length]} ... {message[-half_length:]}"

    def _run_unfinished_specs(self) -> list[str]:
        self.plugin.verify_version()
        with self.store.acquire_training_lease(self.specs[0]) as lease:
            # Another process may have finished some of the runs since they were planned.
            finished_runs = self.store.get_finished_runs_by_id(training=self.training_id)
            pending_specs = []
            for spec in self.specs:
                if spec.id in finished_runs:
                    self.store.attach_to_study(finished_runs[spec.id], spec)
                else:
                    pending_specs.append(spec)
            if pending_specs:
                with RunWriter(
                    self.store,
                    pending_specs[0],
                    parent_run_id=self.parent_run_id,
                    format_error=self.format_error,
                    lease=lease,
                ) as writer:
                    _JobRunner(self, pending_specs, writer).run()
        return [spec.id for spec in pending_specs]


class _JobRunner:
    """Obtains the weights, and evaluates and stores `specs`. `writer` is open for the first."""

    def __init__(self, job: TrainingJob, specs: Sequence[RunSpec], writer: RunWriter) -> None:
        self._job = job
        self._specs = specs
        self._writer = writer
        seed = specs[0].seed
        config = resolve_config(job.plugin.load_spec(), specs[0].settings)
        compute = ComputeContext.from_settings(
            job.device_name, config.settings, job.resources.thread_count
        )
        self._usage = UsageMeter(compute.device)
        self._context = JobContext(config, job.dataset, compute, seed=seed)
        self._trainer = Trainer(
            self._context.build_reader(config), self._context.train_collator, compute, seed=seed
        )
        self._evaluator = JobEvaluator(
            self._context, allows_no_answer=self._trainer.allows_no_answer
        )
        self._progress = ProgressReporter(writer, self._context)
        self._state = TrainingState()
        self._source_run: RunRecord | None = None  # the finished run whose weights are reused

    def run(self) -> None:
        verify_first_batch(self._trainer.reader, self._trainer.collator, self._context.compute)
        self._source_run = self._load_existing_weights()
        if self._source_run:
            self._evaluate_and_store(self._trainer.reader.eval())
            return
        try:
            self._train_reader()
        except TrialPrunedError:
            self._writer.finish(self._create_record(self._specs[0], RunScores()))
            return
        with self._trainer.use_ema_weights() as reader:
            self._evaluate_and_store(reader)

    def _load_existing_weights(self) -> RunRecord | None:
        """Loads the checkpoint of a finished run of the same training, and returns that run."""
        finished_runs = self._job.store.get_finished_runs_by_id(training=self._job.training_id)
        for stored_run in finished_runs.values():
            with stored_run.open_artifact(CHECKPOINT_DIRECTORY) as checkpoint_directory:
                if checkpoint_directory:
                    load_weights(checkpoint_directory, self._trainer.reader)
                    return stored_run.run_record
        return None

    def _train_reader(self) -> None:
        with self._writer.open_training_state() as state_path:
            try:
                if state_path:
                    self._state = load_training_state(self._trainer, state_path)
                    self._usage.cpu_seconds = self._writer.stored_run.state_cpu_seconds
            except SafetensorError as error:
                logger.warning("%s: restarting, as its state is corrupt: %s", self._job.name, error)
        callback = TrackingCallback(
            self._writer,
            self._progress,
            self._state,
            usage=self._usage,
            should_prune=self._job.should_prune,
        )
        self._usage.start_step()
        run_training_loop(
            self._trainer,
            self._context.training_indices,
            validate=self._evaluator.score_curve_point,
            callback=callback,
            state=self._state,
            save_every=self._job.save_interval_seconds,
        )

    def _evaluate_and_store(self, reader: Reader) -> None:
        reader_spec = self._context.config.spec
        configs = [resolve_config(reader_spec, spec.settings) for spec in self._specs]
        decodings = [self._evaluator.create_decoding_config(reader, config) for config in configs]
        if self._specs[0].origin == "trial":  # a trial is never scored on the dev set
            (scores,) = self._evaluator.score_held_out(reader, decodings)
            self._writer.finish(self._create_record(self._specs[0], scores))
            return

        if self._context.config.settings.passes or self._trainer.allows_no_answer:
            held_out_scores = self._evaluator.score_held_out(reader, decodings)
        else:  # nothing was trained, and no threshold is needed
            held_out_scores = [RunScores()] * len(decodings)
        dev = self._evaluator.predict_dev(reader, decodings, self._progress.report_evaluation)
        for spec, held_out, predictions in zip(
            self._specs, held_out_scores, dev.predictions_by_decoding, strict=True
        ):
            scores, question_set = score_nbest_predictions(
                spec, dev.golds, predictions, threshold=held_out.threshold
            )
            scores = scores.replace(totals=scores.totals | held_out.totals)
            scored_run = ScoredRun(
                record=self._create_record(spec, scores, dev.questions_per_second),
                question_set=question_set,
                golds=dev.golds,
                predictions=predictions,
            )
            self._store_run(scored_run, reader)

    def _estimate_training_flops(self) -> float | None:
        configuration_id = self._specs[0].configuration_id
        if configuration_id not in _flops_by_configuration:
            context = self._context
            counter = CostCounter(context.config, context.train_collator, context.training_indices)
            _flops_by_configuration[configuration_id] = counter.try_estimate_training_flops()
        return _flops_by_configuration[configuration_id]

    def _create_record(self, spec: RunSpec, scores: RunScores, infer_qps: float = 0) -> RunRecord:
        if source := self._source_run:
            # Its times were measured on its hardware, so the two are copied together.
            return RunRecord.from_training(
                spec, scores, cost=source.cost, machine=source.machine, curve=source.curve
            )
        state = self._state
        compute = self._context.compute
        cost = ResourceUsage(
            parameters=self._trainer.parameter_count,
            train_questions=state.questions,
            train_seconds=state.seconds,
            train_cpu_seconds=self._usage.cpu_seconds,
            train_qps=state.questions / state.seconds if state.seconds else 0,
            infer_qps=infer_qps,
            peak_megabytes=self._usage.memory.get_peak_mb(),
            train_flops=None if spec.origin == "trial" else self._estimate_training_flops(),
        )
        machine = get_hardware_info(compute, self._job.resources.runs_per_gpu)
        return RunRecord.from_training(spec, scores, cost=cost, machine=machine, curve=state.curve)

    def _store_run(self, run: ScoredRun, reader: Reader) -> None:
        write_artifacts = partial(self._write_artifacts, run, reader)
        if run.record.id == self._writer.stored_run.id:
            self._writer.finish(run.record, run.question_set, write_artifacts)
            return
        with RunWriter(
            self._job.store,
            run.record,
            format_error=self._job.format_error,
            lease=self._writer.lease,
        ) as writer:
            writer.finish(run.record, run.question_set, write_artifacts)

    def _write_artifacts(self, run: ScoredRun, reader: Reader, output_directory: Path) -> None:
        run.write_prediction_files(output_directory)
        dataset = self._job.dataset
        metadata = CheckpointMetadata(
            reader=run.record.reader,
            reader_version=run.record.reader_version,
            reader_probe=run.record.reader_probe,
            settings=run.record.settings,
            vectors=dataset.vectors_fingerprint,
            allows_no_answer=self._trainer.allows_no_answer,
            threshold=run.record.threshold,
            character_tokens=True,
            file_hashes=hash_setting_files(self._context.config),
        )
        language_model_path = dataset.get_path(dataset.derived) / LANGUAGE_MODEL_FILE
        checkpoint_directory = output_directory / CHECKPOINT_DIRECTORY
        save_checkpoint(checkpoint_directory, metadata, reader, language_model_path)
