"""Reads bytes, text and JSON from a plain or gzipped file. Every failure is a `UserError`."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from harness.errors import UserError

MAX_FILE_BYTES = 2 * 2**30  # after decompression
_BLOCK_BYTES = 2**24
_MAX_UNCHECKED_BYTES = 2**27  # a larger file's size is checked before it is kept in memory
_NON_WHITESPACE = re.compile(r"\S")


class DecimalText(str):
    """A JSON number with a fraction or an exponent, as it was written: 1.50 is not 1.5."""

    __slots__ = ()


def get_format_suffix(path: Path) -> str:
    """Returns the suffix that identifies the format of `path`: `.csv` for `Data.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_file_size(path: Path, byte_count: int) -> None:
    """Raises `UserError` if `byte_count`, the size of `path`, exceeds `MAX_FILE_BYTES`."""
    if byte_count > MAX_FILE_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_FILE_BYTES / 2**30:g} GB")


@contextmanager
def convert_resource_errors(path: Path) -> Iterator[None]:
    """Raises `UserError` if reading `path` exhausts the memory or the call stack."""
    try:
        yield
    except MemoryError as error:
        raise UserError(f"{path}: not enough memory to read the file") from error
    except RecursionError as error:
        raise UserError(f"{path}: its lists or objects are nested too deeply") from error


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Yields a stream of the content of `path`, decompressed if its suffix is `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield cast(IO[bytes], stream)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def iter_blocks(path: Path) -> Iterator[bytes]:
    """Yields the decompressed content of `path`, which must be within `MAX_FILE_BYTES`."""
    with open_binary(path) as stream:
        size_on_disk = path.stat().st_size
        while block := stream.read(_BLOCK_BYTES):
            check_file_size(path, max(size_on_disk, stream.tell()))
            yield block


def read_bytes(path: Path) -> bytes:
    """Returns the decompressed content of `path`."""
    blocks = []
    for block in iter_blocks(path):
        blocks.append(block)
        if len(blocks) * _BLOCK_BYTES > _MAX_UNCHECKED_BYTES:
            break
    else:
        return b"".join(blocks)
    blocks.clear()
    byte_count = sum(map(len, iter_blocks(path)))
    with open_binary(path) as stream:
        return stream.read(byte_count)


def read_text(path: Path) -> str:
    """Returns the UTF-8 text of `path`. Line endings are preserved, because offsets count them."""
    try:
        with convert_resource_errors(path):
            text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line_number}: not UTF-8; save the file as UTF-8") from error
    if not _NON_WHITESPACE.search(text):
        raise UserError(f"{path}: the file is empty")
    return text


def iter_json_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Yields the line number and value of each top-level value in a JSON or JSON Lines file."""
    text = read_text(path)
    decoder = json.JSONDecoder(parse_float=DecimalText)
    line_number = 1
    value_start = 0
    value_end = 0
    while match := _NON_WHITESPACE.search(text, value_end):
        line_number += text.count("\n", value_start, match.start())
        value_start = match.start()
        try:
            value, value_end = decoder.raw_decode(text, value_start)
        except json.JSONDecodeError as error:
            location = f"{path}, line {error.lineno}, column {error.colno}"
            raise UserError(f"{location}: invalid JSON ({error.msg})") from error
        except (RecursionError, ValueError) as error:
            raise UserError(f"{path}, line {line_number}: invalid JSON ({error})") from error
        yield line_number, value
