"""Creates training jobs, with their data prepared and available to the workers."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.config.resolution import resolve_config
from harness.execution.backend import ExecutionBackend
from harness.experiments.data_cache import PreparedDataCache
from harness.experiments.training_job import TrainingJob
from harness.plugins.discovery import ReaderPlugin
from harness.records.run import RunSpec
from harness.tracking.store import RunStore


@dataclass(frozen=True, kw_only=True)
class TrainingJobFactory:
    data_cache: PreparedDataCache
    backend: ExecutionBackend
    store: RunStore
    device_name: str
    save_interval_seconds: float

    def create_job(
        self, plugin: ReaderPlugin, specs: Sequence[RunSpec], *, job_count: int
    ) -> TrainingJob:
        """Returns the job for `specs`, which share one training.

        `job_count` is the number of jobs among which the backend's resources are divided.
        """
        settings = resolve_config(plugin.load_spec(), specs[0].settings).settings
        data = self.data_cache.get_or_prepare(settings)
        self.store.connect()  # so that an unusable store fails the command, and not each job
        return TrainingJob(
            plugin=self.backend.stage_inputs(plugin, data.dataset.directories),
            specs=[spec.replace(data=data.info) for spec in specs],
            dataset=data.dataset,
            store=self.store,
            device_name=self.device_name,
            resources=self.backend.get_job_resources(job_count),
            save_interval_seconds=self.save_interval_seconds,
        )
