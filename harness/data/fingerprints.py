"""Content hashes of files and directories. They are part of cache keys and run ids."""

import hashlib
from functools import partial
from pathlib import Path

from harness.data.formats.file_io import iter_blocks
from harness.utils.cache import get_or_build_cache_entry
from harness.utils.hashing import FINGERPRINT_LENGTH, hash_json

_HASH_FILE = "content"


def hash_file(path: Path) -> str:
    """Returns a hash of the data file at `path`, after decompression if it is gzipped."""
    hasher = hashlib.sha256()
    for block in iter_blocks(path):
        hasher.update(block)
    return hasher.hexdigest()[:FINGERPRINT_LENGTH]


def _list_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    visible_paths = (child for child in path.rglob("[!.]*") if "__pycache__" not in child.parts)
    return sorted(child for child in visible_paths if child.is_file())


def _write_content_hash(path: Path, output_directory: Path) -> None:
    hasher = hashlib.sha256()
    for file_path in _list_files(path):
        with file_path.open("rb") as stream:
            file_digest = hashlib.file_digest(stream, "sha256").digest()
        hasher.update(bytes(file_path.relative_to(path)) + file_digest)
    (output_directory / _HASH_FILE).write_text(hasher.hexdigest()[:FINGERPRINT_LENGTH])


def hash_path_cached(path: Path) -> str:
    """Returns a content hash of the directory or file at `path`, which may be of any size.

    The hash is recomputed only when a file's name, size or timestamps change.
    """
    metadata_hasher = hashlib.sha256(bytes(path.resolve()))
    for file_path in _list_files(path):
        status = file_path.stat()
        metadata = f"{file_path}{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        metadata_hasher.update(metadata.encode())
    entry_name = f"fingerprints/{hash_json(metadata_hasher.hexdigest())}"
    directory = get_or_build_cache_entry(entry_name, partial(_write_content_hash, path))
    return (directory / _HASH_FILE).read_text()
