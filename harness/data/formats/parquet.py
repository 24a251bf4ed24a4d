"""Parquet files, and directories of them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

lazy import pyarrow as pa
lazy import pyarrow.dataset as ds
lazy import pyarrow.parquet as pq

from harness.data.formats.field_mapping import QuestionSchema, RecordSchema
from harness.data.formats.file_io import check_file_size, read_bytes
from harness.data.formats.json_layouts import find_records
from harness.data.formats.records import Record
from harness.errors import UserError

_BATCH_ROWS = 1024


@contextmanager
def _convert_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UserError(f"{path}: not a readable Parquet file ({error})") from error


def _count_uncompressed_bytes(metadata: pq.FileMetaData) -> int:
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(row_group.total_byte_size for row_group in row_groups)


def _select_columns(column_names: list[str], schema: RecordSchema) -> list[str] | None:
    """Returns the columns to read, or None for all. A flat table may have large unused ones."""
    field_map = schema.map_fields(column_names)
    if field_map.missing_field is not None or not isinstance(schema, QuestionSchema):
        return None
    return [*field_map.used_columns, *field_map.unread_columns]


def _iter_batch_records(
    batches: Iterable[pa.RecordBatch], schema: RecordSchema, path: Path
) -> Iterator[Record]:
    rows = (row for batch in batches for row in batch.to_pylist())
    for row_number, row in enumerate(rows, 1):
        location = f"{path}, row {row_number}"
        if row.keys() & {"qas", "paragraphs", "data"}:
            yield from find_records(row, schema, location)
        else:
            yield Record(row, location)


def iter_parquet_records(path: Path, schema: RecordSchema) -> Iterator[Record]:
    """Yields the records of the Parquet file at `path`."""
    with _convert_errors(path):
        file = pq.ParquetFile(pa.BufferReader(read_bytes(path)))
        check_file_size(path, _count_uncompressed_bytes(file.metadata))
        columns = _select_columns(file.schema_arrow.names, schema)
        yield from _iter_batch_records(
            file.iter_batches(_BATCH_ROWS, columns=columns), schema, path
        )


def iter_parquet_directory_records(
    directory: Path, shard_paths: Sequence[Path], schema: RecordSchema
) -> Iterator[Record]:
    """Yields the records of `shard_paths`. A subdirectory `KEY=VALUE` adds the column `KEY`."""
    with _convert_errors(directory):
        dataset = ds.dataset(
            list(map(str, shard_paths)), partitioning="hive", partition_base_dir=str(directory)
        )
        fragments = list(dataset.get_fragments())
        byte_count = sum(_count_uncompressed_bytes(fragment.metadata) for fragment in fragments)
        check_file_size(directory, byte_count)
    for fragment in fragments:
        path = Path(fragment.path)
        with _convert_errors(path):
            # Each shard keeps its own types: a column that is all null in one has no type there.
            partition_values = ds.get_partition_keys(fragment.partition_expression)
            partition_fields = [
                dataset.schema.field(name)
                for name in partition_values
                if name not in fragment.physical_schema.names
            ]
            shard_schema = pa.schema([*fragment.physical_schema, *partition_fields])
            columns = _select_columns(shard_schema.names, schema)
            batches = fragment.to_batches(shard_schema, columns=columns, batch_size=_BATCH_ROWS)
            yield from _iter_batch_records(batches, schema, path)
