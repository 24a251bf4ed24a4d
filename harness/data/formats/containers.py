"""Finds the records in a file or in a directory of shards, by the suffix of each file."""

import re
from collections.abc import Iterator
from pathlib import Path

from harness.data.formats.delimited import iter_delimited_records
from harness.data.formats.field_mapping import RecordSchema
from harness.data.formats.file_io import get_format_suffix
from harness.data.formats.json_layouts import iter_json_records
from harness.data.formats.parquet import iter_parquet_directory_records, iter_parquet_records
from harness.data.formats.records import Record
from harness.data.formats.workbook import iter_workbook_records
from harness.errors import UserError

_RECORD_READERS = {
    ".json": iter_json_records,
    ".jsonl": iter_json_records,
    ".ndjson": iter_json_records,
    ".csv": iter_delimited_records,
    ".tsv": iter_delimited_records,
    ".txt": iter_delimited_records,
    ".parquet": iter_parquet_records,
}
_WORKBOOK_SUFFIXES = ".xlsx", ".xlsm"
_SHARD_SUFFIXES = [suffix for suffix in _RECORD_READERS if suffix != ".txt"]
# What Spark, Hugging Face and operating systems write beside shards.
_METADATA_NAME = re.compile(r"[._].*|(dataset_(infos?|dict)|state|metadata)\.json")
_SPLIT_NAME = re.compile(r"(?<![a-z])(train(?:ing)?|dev|val(?:id(?:ation)?)?|eval|test)(?![a-z])")


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Sorts `part-2` before `part-10`."""
    parts = re.split(r"([0-9]+)", path.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_shards(directory: Path) -> list[Path]:
    """Returns the data files under `directory` in order. They must be one split in one format."""
    relative_paths = [
        path.relative_to(directory)
        for path in directory.rglob("*")
        if get_format_suffix(path) in _SHARD_SUFFIXES and not path.is_dir()
    ]
    shards = [path for path in relative_paths if not any(map(_METADATA_NAME.fullmatch, path.parts))]
    if not shards:
        raise UserError(f"{directory}: the directory has no {', '.join(_SHARD_SUFFIXES)} files")
    suffixes = sorted(set(map(get_format_suffix, shards)))
    splits = sorted({" ".join(_SPLIT_NAME.findall(str(path).lower())) for path in shards} - {""})
    for kind, names in ("formats", suffixes), ("splits", splits):
        if len(names) > 1:
            raise UserError(
                f"{directory}: the directory has files of several {kind} ({', '.join(names)}); "
                "give one file, or a directory with the shards of one split"
            )
    return [directory / path for path in sorted(shards, key=_get_natural_sort_key)]


def _iter_directory_records(directory: Path, schema: RecordSchema) -> Iterator[Record]:
    shards = list_shards(directory)
    if all(path.suffix.lower() == ".parquet" for path in shards):
        yield from iter_parquet_directory_records(directory, shards, schema)
        return
    for path in shards:
        if path.stat().st_size:  # Spark and Dask write an empty file for an empty partition
            yield from iter_records(path, schema)


def is_workbook(path: Path) -> bool:
    """Returns whether the suffix of `path` is that of an Excel workbook."""
    return get_format_suffix(path) in _WORKBOOK_SUFFIXES


def iter_records(path: Path, schema: RecordSchema, sheet: str | None = None) -> Iterator[Record]:
    """Returns the records in the file or directory `path`. `sheet` selects one of a workbook's."""
    if path.is_dir():
        return _iter_directory_records(path, schema)
    suffix = get_format_suffix(path)
    if is_workbook(path):
        return iter_workbook_records(path, schema, sheet)
    if suffix in _RECORD_READERS:
        return _RECORD_READERS[suffix](path, schema)
    if not path.exists():
        raise UserError(f"{path}: No such file or directory")
    suffixes = ", ".join([*_RECORD_READERS, *_WORKBOOK_SUFFIXES])
    raise UserError(f"{path}: unsupported file type; use one of {suffixes}")
