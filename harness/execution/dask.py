"""The backend that executes jobs on a Dask cluster, whose workers need no shared file system."""

import io
import logging
import os
import shutil
import zipfile
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from distributed import Client, KilledWorker, Worker, WorkerPlugin
from threadpoolctl import threadpool_limits

from harness.errors import UserError
from harness.execution.backend import JobResources
from harness.execution.job import Job, JobResult
from harness.plugins.discovery import ReaderPlugin
from harness.plugins.fingerprint import collect_source_files
from harness.utils.cache import get_cache_directory, get_or_build_cache_entry
from harness.utils.hashing import hash_json
from harness.utils.process_pool import SINGLE_THREAD_ENVIRONMENT
from readers.registry import import_file

logger = logging.getLogger(__name__)

_CONNECTION_TIMEOUT_SECONDS = 30


class _ThreadLimitPlugin(WorkerPlugin):
    """Gives each worker a local worker's thread limits, including the workers that join later."""

    name = "harness-thread-limits"

    def setup(self, worker: Worker) -> None:
        os.environ.update(SINGLE_THREAD_ENVIRONMENT)  # for the libraries that are loaded later
        # OpenMP's limit is per thread, and jobs run in the executor's.
        worker.executor.submit(threadpool_limits, 1)
        torch.set_num_threads(1)


class _CacheEntryPlugin(WorkerPlugin):
    """Copies a cache directory to each worker, including the workers that join later."""

    def __init__(self, name: str) -> None:
        self.name = name
        directory = get_cache_directory() / name
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path in directory.rglob("*"):
                archive.write(path, path.relative_to(directory))
        self._archive_bytes = buffer.getvalue()

    def setup(self, worker: Worker) -> None:
        with zipfile.ZipFile(io.BytesIO(self._archive_bytes)) as archive:
            get_or_build_cache_entry(self.name, archive.extractall)


def _copy_plugin_sources(plugin_file: Path, output_directory: Path) -> None:
    for source_path in collect_source_files(import_file(plugin_file)):
        if source_path.is_relative_to(plugin_file.parent):
            target_path = output_directory / source_path.relative_to(plugin_file.parent)
            target_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source_path, target_path)


def _connect_client(address: str) -> Client:
    try:
        client = Client(address, set_as_default=False, timeout=_CONNECTION_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        if not client.nthreads():
            logger.info("Waiting for a worker to join the cluster")
            client.wait_for_workers(1)
        if max(client.nthreads().values()) > 1:
            raise UserError("start each Dask worker with --nthreads 1: runs cannot share a process")
        client.register_plugin(_ThreadLimitPlugin())
    except BaseException:
        client.close()
        raise
    return client


class DaskBackend:
    """An `ExecutionBackend` whose workers are a cluster's single-threaded processes."""

    def __init__(self, address: str, *, worker_count: int | None = None) -> None:
        """`address` is the scheduler's. `worker_count` defaults to the cluster's current size."""
        self._address = address
        self._requested_worker_count = worker_count
        self._client: Client | None = None
        self._staged_entries: set[str] = set()

    @property
    def worker_count(self) -> int:
        client = self._get_client()
        return self._requested_worker_count or max(1, len(client.nthreads()))

    def get_job_resources(self, job_count: int) -> JobResources:
        """Returns one thread, whatever `job_count` is."""
        return JobResources()

    def stage_inputs(self, plugin: ReaderPlugin, cache_entries: Sequence[str]) -> ReaderPlugin:
        """Sends `cache_entries`, and the source of a plugin that is a file, to every worker."""
        entries = set(cache_entries)
        if plugin.file:
            source_entry = f"plugins/{hash_json(plugin.source_hash, plugin.file.name)}"
            get_or_build_cache_entry(source_entry, partial(_copy_plugin_sources, plugin.file))
            entries.add(source_entry)
            plugin = replace(plugin, file=Path(source_entry, plugin.file.name))
        for entry in entries - self._staged_entries:
            self._get_client().register_plugin(_CacheEntryPlugin(entry), name=entry)
            self._staged_entries.add(entry)
        return plugin

    def submit(self, job: Job) -> Future[JobResult]:
        return self._get_client().get_executor(pure=False).submit(job.run)

    def format_error(self, error: BaseException) -> str:
        if isinstance(error, KilledWorker):
            return "each Dask worker that executed the job died; see the workers' logs"
        if isinstance(error, CancelledError):
            return f"the job was cancelled, or the Dask scheduler at {self._address} was lost"
        return f"cannot execute the job on the cluster: {type(error).__name__}: {error}"

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _get_client(self) -> Client:
        if self._client is None:
            self._client = _connect_client(self._address)
        return self._client
