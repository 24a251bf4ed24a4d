"""Creates the SQLite databases of MLflow and Optuna."""

from collections.abc import Callable
from pathlib import Path

from sqlalchemy import URL

from harness.utils.atomic_write import atomic_write, remove_partial_writes


def build_sqlite_uri(path: Path) -> str:
    """Returns the SQLAlchemy URI of the database file at `path`."""
    return URL.create("sqlite", database=str(path)).render_as_string()


def create_database(path: Path, create_schema: Callable[[str], object]) -> None:
    """Creates the database at `path` atomically, unless it exists. The caller must hold a lock.

    `create_schema` is called with the URI of a temporary file.
    """
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_partial_writes(path)
    with atomic_write(path) as temporary_path:
        create_schema(build_sqlite_uri(temporary_path))
