"""Frozen word vectors, from a spaCy pipeline or a GloVe or word2vec text file.

They are centered, scaled to a root mean square of 1, and cached. An out-of-vocabulary word gets a
random vector that its hash selects, so all of its occurrences have the same vector.
"""

import io
import logging
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
lazy from spacy.strings import hash_string

from harness.data.formats.file_io import open_binary
from harness.data.preprocessing.spacy_pipeline import load_pipeline
from harness.errors import UserError
from harness.utils.cache import get_cache_directory, get_or_build_cache_entry
from harness.utils.hashing import hash_json

logger = logging.getLogger(__name__)

VECTORS_FORMAT_VERSION = 1
_RANDOM_ROW_COUNT = 2**15  # the first rows of the table, for out-of-vocabulary words
_DEFAULT_DIMENSION = 300  # for a pipeline without vectors
_NORMALIZATION_BLOCK_ROWS = 2**14
_MIN_ROOT_MEAN_SQUARE = 1e-6


def search_sorted_keys(keys: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each query's index in the sorted, non-empty `keys`, and whether it is present."""
    indices = keys.searchsorted(queries).clip(max=len(keys) - 1)
    return indices, keys[indices] == queries


class WordVectors:
    """The vectors that `write_vectors` wrote in `directory`, by default memory-mapped."""

    def __init__(self, directory: Path, mmap_mode: Literal["r"] | None = "r") -> None:
        def load_array(name: str) -> np.ndarray:
            return np.asarray(np.load(directory / name, mmap_mode=mmap_mode))

        self.table = load_array("table.npy")  # [rows, dimension], in float16
        self._keys = load_array("keys.npy")
        self._rows = load_array("rows.npy")

    def get_row_indices(self, words: np.ndarray) -> np.ndarray:
        """Returns the row of `table` for each of `words`, an array of `WORD_DTYPE`.

        That is the word's own row, or else its lowercase form's, or else a random row.
        """
        row_indices = (words["lower"] % _RANDOM_ROW_COUNT).astype(np.int64)
        if len(self._keys) == 0:
            return row_indices
        for field in "lower", "key":  # a later match replaces an earlier one
            key_indices, is_present = search_sorted_keys(self._keys, words[field])
            row_indices = np.where(is_present, self._rows[key_indices], row_indices)
        return row_indices


class RawVectors(NamedTuple):
    """Vectors as their source has them, before normalization."""

    row_by_key: dict[int, int]  # a key is spaCy's hash of a word
    matrix: np.ndarray  # [rows, dimension]


def _load_pipeline_vectors(pipeline_name: str) -> RawVectors:
    vectors = load_pipeline(pipeline_name).vocab.vectors
    if not vectors.key2row:
        return RawVectors({}, np.empty((0, _DEFAULT_DIMENSION)))
    return RawVectors(dict(vectors.key2row), vectors.data)


def _parse_vector_line(fields: list[str], dimension: int) -> tuple[str, np.ndarray]:
    """Returns the word and the vector. A few of GloVe's words contain spaces."""
    if not 0 < dimension < len(fields):
        raise ValueError("too few fields")
    vector = np.array(fields[-dimension:], np.float32)
    if not np.isfinite(vector).all():
        raise ValueError("a value is not finite")
    return " ".join(fields[:-dimension]), vector


def _read_vector_file(path: Path) -> RawVectors:
    logger.info("Reading %s (cached for later runs)", path.name)
    row_by_key: dict[int, int] = {}
    buffer = bytearray()
    dimension = 0  # until the first vector is read
    with open_binary(path) as stream:
        try:
            for line_number, line in enumerate(io.TextIOWrapper(stream, "utf-8-sig"), 1):
                fields = line.rstrip().replace("\t", " ").split(" ")
                is_header = dimension == 0 and len(fields) == 2 and "".join(fields).isdigit()
                if fields == [""] or is_header:  # word2vec's header is the matrix's shape
                    continue
                if dimension == 0:
                    dimension = len(fields) - 1
                try:
                    word, vector = _parse_vector_line(fields, dimension)
                except ValueError as error:
                    expected = f"a word and {dimension or 'its'} numbers"
                    raise UserError(f"{path}, line {line_number}: expected {expected}") from error
                row_by_key.setdefault(hash_string(word), len(buffer) // vector.nbytes)
                buffer += vector.tobytes()
        except UnicodeDecodeError as error:
            raise UserError(f"{path}: not UTF-8; vectors must be in the text format") from error
    if not row_by_key:
        raise UserError(f"{path}: the file is empty")
    return RawVectors(row_by_key, np.frombuffer(buffer, np.float32).reshape(-1, dimension))


def write_vectors(
    directory: Path,
    vectors: RawVectors,
    *,
    mean: np.ndarray | None = None,
    random_row_count: int = _RANDOM_ROW_COUNT,
) -> None:
    """Writes the table of `vectors`, centered on `mean` [dimension] or else on their own mean.

    `random_row_count` is 0 for a table that has every word that will be looked up.
    """
    row_count, dimension = vectors.matrix.shape
    table = np.empty((random_row_count + row_count, dimension), np.float16)
    # RandomState's stream is frozen, so a checkpoint gets the same vectors with any NumPy version.
    rng = np.random.RandomState(0)
    table[:random_row_count] = rng.standard_normal((random_row_count, dimension))
    pretrained_rows = table[random_row_count:]
    if mean is None:
        mean = vectors.matrix.mean(0, dtype=np.float64) if row_count else np.zeros(dimension)
    for start in range(0, row_count, _NORMALIZATION_BLOCK_ROWS):
        block = slice(start, start + _NORMALIZATION_BLOCK_ROWS)
        centered = vectors.matrix[block] - mean
        root_mean_square = np.sqrt(np.square(centered).mean(1, keepdims=True))
        pretrained_rows[block] = centered / root_mean_square.clip(min=_MIN_ROOT_MEAN_SQUARE)
    keys = sorted(vectors.row_by_key)
    rows = np.array([vectors.row_by_key[key] for key in keys], np.int64) + random_row_count
    np.save(directory / "table.npy", table)
    np.save(directory / "keys.npy", np.array(keys, np.uint64))
    np.save(directory / "rows.npy", rows)


def _get_entry_name(fingerprint: str) -> str:
    return f"vectors/{hash_json(VECTORS_FORMAT_VERSION, fingerprint)}"


def get_vectors_directory(fingerprint: str) -> Path:
    """Returns the cache directory for the vectors with this `fingerprint`. It may not exist."""
    return get_cache_directory() / _get_entry_name(fingerprint)


def prepare_vectors(pipeline_name: str, vector_file: str | None, fingerprint: str) -> Path:
    """Returns the cache directory of the vectors of `vector_file`, or else of `pipeline_name`.

    `fingerprint` identifies the content of whichever is used.
    """

    def build_vectors(directory: Path) -> None:
        if vector_file:
            vectors = _read_vector_file(Path(vector_file))
        else:
            vectors = _load_pipeline_vectors(pipeline_name)
        write_vectors(directory, vectors)

    return get_or_build_cache_entry(_get_entry_name(fingerprint), build_vectors)
