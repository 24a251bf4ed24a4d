"""Collates a corpus's windows into the batches that a reader takes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from harness.config.settings import Settings
from harness.data.batch_assembly import (
    PASSAGE_LENGTH,
    PASSAGE_START,
    PASSAGE_TEXT,
    QUESTION_LENGTH,
    QUESTION_START,
    QUESTION_TEXT,
    QUESTION_TYPE,
    BatchShape,
    TokenTable,
    WordTable,
    assemble_batch,
    wrap_array,
)
from harness.data.corpus import Corpus, concatenate_ranges
from harness.data.examples import QUESTION_TYPES
from harness.data.preparation import PreparedDataset
from harness.data.preprocessing.annotation import ENTITY_TYPE_COUNT, POS_TAG_COUNT
from harness.data.preprocessing.word_vectors import WordVectors
from harness.runtime.device import CPU, copy_to_device, get_total_memory_bytes
from readers import Batch, Inputs, Text

_MAX_DEVICE_MEMORY_FRACTION = 1 / 32  # for one corpus's tokens; several runs share a GPU


def get_input_dimensions(vectors: WordVectors) -> Inputs:
    """Returns the input sizes that a reader is built with."""
    return Inputs(vectors.table.shape[1], POS_TAG_COUNT, ENTITY_TYPE_COUNT, len(QUESTION_TYPES))


@dataclass(frozen=True)
class CorpusTables:
    """A corpus as tensors. `tokens` stays on the host if it is too large for the device."""

    tokens: TokenTable
    words: WordTable


class BatchCollator:
    """The host only locates a batch's rows. The device gathers and assembles its tensors."""

    def __init__(
        self, corpus: Corpus, surprisal: np.ndarray, vectors: WordVectors, settings: Settings
    ) -> None:
        """`surprisal` has one value, in nats, for each of the corpus's tokens."""
        self.corpus = corpus
        self.settings = settings
        self.inputs = get_input_dimensions(vectors)
        records = corpus.tokens.view(np.int64).reshape(-1, 2)
        words = WordTable(
            lowercase_hashes=wrap_array(corpus.words["lower"].astype(np.int32)),
            spellings=wrap_array(corpus.words["spelling"].copy()),
            vector_rows=wrap_array(vectors.get_row_indices(corpus.words)),
            vectors=wrap_array(vectors.table),
        )
        tokens = TokenTable(wrap_array(records), wrap_array(surprisal))
        self._tables = {CPU: CorpusTables(tokens, words)}

    @classmethod
    def create_train_dev_collators(
        cls, prepared: PreparedDataset, settings: Settings
    ) -> tuple[Self, Self]:
        """Returns the collators of the training set and of the dev set."""
        vectors = WordVectors(prepared.get_path(prepared.vectors))
        derived = prepared.get_path(prepared.derived)
        train, dev = (
            cls(Corpus(prepared.get_path(name)), np.load(derived / file, "r"), vectors, settings)
            for name, file in ((prepared.train, "train.npy"), (prepared.dev, "dev.npy"))
        )
        return train, dev

    def get_window_lengths(self, windows: np.ndarray) -> np.ndarray:
        """Returns the number of tokens that a reader sees of each window."""
        lengths = self.corpus.texts["length"][self.corpus.windows["text"][windows]]
        return _clip_lengths(lengths, self.settings.max_passage_tokens)

    def get_tables(self, device: torch.device) -> CorpusTables:
        """Returns the corpus for `device`, to which it is copied on the first call."""
        if device not in self._tables:
            host = self._tables[CPU]
            tokens = host.tokens
            size = tokens.records.nbytes + tokens.surprisal.nbytes
            if size <= _MAX_DEVICE_MEMORY_FRACTION * get_total_memory_bytes(device):
                tokens = TokenTable(tokens.records.to(device), tokens.surprisal.to(device))
            used_rows, vector_rows = host.words.vector_rows.unique(return_inverse=True)
            words = WordTable(
                lowercase_hashes=host.words.lowercase_hashes.to(device),
                spellings=host.words.spellings.to(device),
                vector_rows=vector_rows.to(device),
                vectors=host.words.vectors.index_select(0, used_rows).to(device),
            )
            self._tables[device] = CorpusTables(tokens, words)
        return self._tables[device]

    def locate_rows(
        self, windows: np.ndarray, first_tokens: np.ndarray | int, lengths: np.ndarray
    ) -> np.ndarray:
        """Returns [fields, batch], with the fields that `batch_assembly` names.

        Each row is `lengths` tokens of a window from `first_tokens`, with the window's question.
        """
        corpus = self.corpus
        questions = corpus.windows["question"][windows]
        rows = np.empty((QUESTION_TYPE + 1, len(windows)), np.int64)
        rows[PASSAGE_TEXT] = corpus.windows["text"][windows]
        rows[QUESTION_TEXT] = corpus.questions["text"][questions]
        rows[PASSAGE_START] = corpus.texts["first"][rows[PASSAGE_TEXT]] + first_tokens
        rows[QUESTION_START] = corpus.texts["first"][rows[QUESTION_TEXT]]
        rows[PASSAGE_LENGTH] = lengths
        rows[QUESTION_LENGTH] = _clip_lengths(
            corpus.texts["length"][rows[QUESTION_TEXT]], self.settings.max_question_tokens
        )
        rows[QUESTION_TYPE] = corpus.questions["type"][questions]
        return rows

    def _measure_rows(self, rows: np.ndarray) -> BatchShape:
        """Returns the smallest shape that holds these rows."""
        starts = rows[PASSAGE_START : QUESTION_START + 1]
        lengths = rows[PASSAGE_LENGTH : QUESTION_LENGTH + 1]
        words = self.corpus.tokens["word"][concatenate_ranges(starts.ravel(), lengths.ravel())]
        words.sort()
        passage_length, question_length = lengths.max(1).tolist()
        word_count = 1 + int(np.count_nonzero(words[1:] != words[:-1]))
        return BatchShape(passage_length, question_length, word_count)

    def collate(self, windows: np.ndarray, device: torch.device = CPU) -> Batch:
        """Returns a batch on `device` with one row for each complete window."""
        rows = self.locate_rows(windows, 0, self.get_window_lengths(windows))
        return self.collate_rows(rows, device)

    def collate_rows(self, rows: np.ndarray, device: torch.device = CPU) -> Batch:
        """Returns the batch that `rows` locates, on `device`, without synchronizing with it."""
        tables = self.get_tables(device)
        shape = self._measure_rows(rows)
        host_rows = torch.from_numpy(rows)
        device_rows = copy_to_device(host_rows, device)
        if tables.tokens.records.is_cpu:
            fields = tables.tokens.gather(host_rows, shape)
            tokens = TokenTable(*(copy_to_device(field, device) for field in fields))
        else:
            tokens = tables.tokens.gather(device_rows, shape)
        batch = assemble_batch(tokens, tables.words, device_rows, shape)

        def add_host_fields(text: Text, texts: int, starts: int, lengths: int) -> Text:
            location = rows[texts], rows[starts], rows[lengths]
            return replace(
                text,
                lengths=host_rows[lengths],
                strings=partial(self._slice_strings, *location),
                offsets=partial(self._compute_offsets, *location),
            )

        return replace(
            batch,
            passage=add_host_fields(batch.passage, PASSAGE_TEXT, PASSAGE_START, PASSAGE_LENGTH),
            question=add_host_fields(
                batch.question, QUESTION_TEXT, QUESTION_START, QUESTION_LENGTH
            ),
        )

    def _get_first_characters(self, texts: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Returns where each row's string begins in its text: 0 unless it is a later excerpt."""
        is_cut = starts > self.corpus.texts["first"][texts]
        return np.where(is_cut, self.corpus.tokens["start"][starts], 0).astype(np.int64)

    def _slice_strings(
        self, texts: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> tuple[str, ...]:
        first_characters = self._get_first_characters(texts, starts)
        end_characters = self.corpus.tokens["end"][starts + lengths - 1]
        return tuple(
            self.corpus.get_text(text)[first:end]
            for text, first, end in zip(texts, first_characters, end_characters, strict=True)
        )

    def _compute_offsets(
        self, texts: np.ndarray, starts: np.ndarray, lengths: np.ndarray
    ) -> Tensor:
        steps = np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        tokens = self.corpus.tokens.take(starts[:, None] + steps)
        offsets = np.stack([tokens["start"], tokens["end"]], -1)
        return torch.from_numpy(offsets - self._get_first_characters(texts, starts)[:, None, None])


def _clip_lengths(lengths: np.ndarray, max_length: int | None) -> np.ndarray:
    lengths = np.maximum(lengths, 1)
    return lengths if max_length is None else np.minimum(lengths, max_length)
