"""Writes that are never visible until they are complete."""

import glob
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TOKEN_BYTES = 4


def remove_path(path: Path) -> None:
    """Deletes the file or directory at `path`, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yields a temporary path for a file or directory, and renames it to `target` on success.

    Each call has its own path, so that the last of several concurrent writers wins.
    """
    temporary_path = target.with_name(f".{target.name}.part-{secrets.token_hex(_TOKEN_BYTES)}")
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        remove_path(temporary_path)


def remove_partial_writes(target: Path) -> None:
    """Deletes what killed writers of `target` left. The caller must hold the writers' lock."""
    for path in target.parent.glob(f".{glob.escape(target.name)}.part*"):
        remove_path(path)
