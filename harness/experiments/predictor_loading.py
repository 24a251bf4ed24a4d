"""Loads a predictor from the runs or checkpoint directories that a user names."""

from pathlib import Path

from harness.inference.checkpoint import METADATA_FILE
from harness.inference.checkpoint_files import FilePaths
from harness.inference.predictor import LoadedCheckpoint, Predictor

# A checkpoint directory needs no store, and MLflow takes seconds to import.
lazy from harness.experiments.transfer_evaluation import load_stored_predictor
lazy from harness.tracking.run_lookup import resolve_run_names
lazy from harness.tracking.store import RunStore


def _is_checkpoint_path(name: str) -> bool:
    """A bare name can be both a run's and a directory's, so it must hold a checkpoint to count."""
    return Path(name, METADATA_FILE).exists() or ("/" in name and Path(name).is_dir())


def load_predictor(
    names: str,
    *,
    dataset: str | None,
    budget: str | None,
    reader_file: str | None,
    device: str,
    file_paths: FilePaths,
) -> Predictor:
    """Returns the ensemble of the comma-separated `names`: checkpoint directories, ids or names.

    A name that has several seeds gives its first. `dataset` and `budget` disambiguate names, and
    `reader_file` defines a reader that is not installed. `file_paths` are the values of `--set`.
    """
    checkpoints = []
    for name in [names] if Path(names).is_dir() else names.split(","):
        if _is_checkpoint_path(name):
            checkpoints.append(LoadedCheckpoint(Path(name), reader_file, device, file_paths))
        else:
            store = RunStore()
            (runs,) = resolve_run_names(store, [name], dataset, budget)
            checkpoints += load_stored_predictor(
                store, runs[0], reader_file, device_name=device, file_paths=file_paths
            ).members
    return Predictor(checkpoints)
