"""The on-disk cache. An entry is a directory that is built atomically and named by its inputs.

A manifest beside each entry lists its files' sizes, so that a partly deleted entry is detected.
"""

import json
import logging
import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from harness.utils.atomic_write import atomic_write, remove_partial_writes, remove_path

logger = logging.getLogger(__name__)

# Up to 0.7.0, an entry had no manifest. These are the files of those that are slow to rebuild.
_LEGACY_FILES_BY_CATEGORY = {
    "corpora": "counts.json golds.jsonl questions spans strings texts tokens windows words",
    "derived": "dev.npy held_out.npy language_model.safetensors train.npy",
    "pipelines": "pipeline/config.cfg pipeline/meta.json pipeline/tokenizer pipeline/vocab/vectors",
    "triviaqa": "db qa",
    "vectors": "keys.npy rows.npy table.npy",
}


def get_cache_directory() -> Path:
    """Returns `$HARNESS_CACHE`, or the platform's cache directory if that is not set."""
    if configured_path := os.environ.get("HARNESS_CACHE"):
        return Path(configured_path).expanduser().resolve()
    return user_cache_path("reader-harness")


def _get_manifest_path(directory: Path) -> Path:
    return directory.with_name(f"{directory.name}.manifest")


def _write_manifest(content_directory: Path, manifest_path: Path) -> None:
    sizes = {
        path.relative_to(content_directory).as_posix(): path.stat().st_size
        for path in content_directory.rglob("*")
        if path.is_file() and "__pycache__" not in path.relative_to(content_directory).parts
    }
    with atomic_write(manifest_path) as temporary_path:
        temporary_path.write_text(json.dumps(sizes))


def is_complete_cache_entry(directory: Path) -> bool:
    """Returns whether the entry at `directory` has all of its files, at their original sizes."""
    manifest_path = _get_manifest_path(directory)
    if not manifest_path.exists():
        file_names = _LEGACY_FILES_BY_CATEGORY.get(directory.parent.name, "").split()
        return bool(file_names) and all((directory / name).exists() for name in file_names)
    try:
        sizes = json.loads(manifest_path.read_bytes())
        return directory.is_dir() and all(
            (directory / name).stat().st_size == size for name, size in sizes.items()
        )
    except (FileNotFoundError, ValueError) as error:
        logger.debug("incomplete cache entry %s: %s", directory, error)
        return False


def get_or_build_cache_entry(name: str, build: Callable[[Path], object]) -> Path:
    """Returns the directory of the cache entry `name`, a path relative to the cache.

    If the entry is missing or incomplete, exactly one process calls `build` with an empty
    directory to fill.
    """
    directory = get_cache_directory() / name
    if is_complete_cache_entry(directory):
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if is_complete_cache_entry(directory):
            return directory
        remove_partial_writes(directory)
        with atomic_write(directory) as temporary_directory:
            temporary_directory.mkdir()
            build(temporary_directory)
            remove_path(directory)
            _write_manifest(temporary_directory, _get_manifest_path(directory))
    return directory
