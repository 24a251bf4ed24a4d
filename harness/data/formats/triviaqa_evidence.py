"""Random access to TriviaQA's evidence documents, in its archive or the extracted directory."""

import logging
import re
import shutil
import sqlite3
import tarfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path

from harness.data.fingerprints import hash_path_cached
from harness.data.formats.file_io import open_binary
from harness.errors import UserError
from harness.utils.cache import get_or_build_cache_entry

logger = logging.getLogger(__name__)

EvidenceLoader = Callable[[str], str]  # from a name such as "wikipedia/Alps.txt" to its text

_ARCHIVE_SUFFIXES = ".tar.gz", ".tgz", ".tar"
_ARCHIVE_MEMBER = re.compile(
    r"(?:^|/)(?:qa/(?P<question_file>[\w-]+\.json)|evidence/(?P<document>.+))$"
)
_DATABASE_FILE = "db"
_COMPRESSION_LEVEL = 1


def is_triviaqa_root(path: Path) -> bool:
    """Returns whether `path` is a tar archive, or a directory with TriviaQA's layout."""
    return (path / "qa").is_dir() or (path.is_file() and path.name.endswith(_ARCHIVE_SUFFIXES))


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFD", name)


def _create_name_resolver(
    root: Path, list_names: Callable[[], Iterable[str]]
) -> Callable[[str], str]:
    """Returns a function that finds a document's name in another Unicode form or letter case.

    The official question files have such names, and some file systems change them on extraction.
    """

    @cache
    def index_names() -> dict[str, list[str]]:
        names_by_key: dict[str, list[str]] = {}
        for name in list_names():
            names_by_key.setdefault(_normalize_name(name).casefold(), []).append(name)
        return names_by_key

    def resolve_name(name: str) -> str:
        normalized_name = _normalize_name(name)
        matches = index_names().get(normalized_name.casefold(), [])
        same_case_matches = [
            match for match in matches if _normalize_name(match) == normalized_name
        ]
        matches = same_case_matches or matches
        if not matches:
            raise UserError(f"{root} does not contain evidence/{name}")
        if len(matches) > 1:
            raise UserError(f"{root}: evidence/{name} could be any of {sorted(matches)}")
        return matches[0]

    return resolve_name


def create_directory_loader(root: Path) -> EvidenceLoader:
    """Returns the loader of the documents in the extracted directory `root`."""
    directory = root / "evidence"
    resolve_name = _create_name_resolver(
        root, lambda: (path.relative_to(directory).as_posix() for path in directory.rglob("*"))
    )

    def load_document(name: str) -> str:
        if ".." in Path(name).parts:
            raise UserError(f"{root}: the document {name!r} is outside the evidence directory")
        stored_name = name if (directory / name).exists() else resolve_name(name)
        with open_binary(directory / stored_name) as stream:
            return stream.read().decode(errors="replace")

    return load_document


def _index_archive(archive_path: Path, output_directory: Path) -> None:
    """Extracts the question files, and stores the documents in SQLite, in one sequential read."""
    logger.info("Indexing %s (cached for later runs)", archive_path.name)
    (output_directory / "qa").mkdir()
    try:
        with (
            tarfile.open(archive_path, "r|*") as archive,
            closing(sqlite3.connect(output_directory / _DATABASE_FILE)) as database,
        ):
            database.execute("pragma journal_mode = off")
            database.execute("create table evidence (name text primary key, text blob)")
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header
                match = _ARCHIVE_MEMBER.search(member.name)
                if not (match and member.isfile() and (stream := archive.extractfile(member))):
                    continue
                if match["question_file"]:
                    with (output_directory / "qa" / match["question_file"]).open("wb") as file:
                        shutil.copyfileobj(stream, file)
                else:
                    row = match["document"], zlib.compress(stream.read(), _COMPRESSION_LEVEL)
                    database.execute("replace into evidence values (?, ?)", row)
            database.commit()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{archive_path}: truncated or invalid tar archive ({error})") from error


@contextmanager
def open_evidence(root: Path) -> Iterator[tuple[Path, EvidenceLoader]]:
    """Yields the directory of question files and a loader, for an archive or directory `root`."""
    if root.is_dir():
        yield root / "qa", create_directory_loader(root)
        return
    entry_name = f"triviaqa/{hash_path_cached(root)}"
    index_directory = get_or_build_cache_entry(entry_name, partial(_index_archive, root))
    with closing(sqlite3.connect(index_directory / _DATABASE_FILE)) as database:
        resolve_name = _create_name_resolver(
            root, lambda: (name for (name,) in database.execute("select name from evidence"))
        )

        def load_document(name: str) -> str:
            query = "select text from evidence where name = ?"
            row = database.execute(query, (name,)).fetchone()
            if row is None:
                row = database.execute(query, (resolve_name(name),)).fetchone()
            return zlib.decompress(row[0]).decode(errors="replace")

        yield index_directory / "qa", load_document
