"""Builds a `Batch` from corpus tensors, on any device, with no read of a tensor's values.

The caller supplies the batch's shape, so these functions can be captured in a CUDA graph.
"""

import warnings
from typing import NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from harness.data.preprocessing.annotation import TOKEN_DTYPE
from readers import Batch, Text

# The fields of `rows`, the [fields, batch] array that locates a batch in its corpus.
PASSAGE_START, QUESTION_START = 0, 1  # indices into the corpus's tokens
PASSAGE_LENGTH, QUESTION_LENGTH = 2, 3
PASSAGE_TEXT, QUESTION_TEXT = 4, 5  # indices into the corpus's texts
QUESTION_TYPE = 6


class BatchShape(NamedTuple):
    """Each size may be larger than the batch needs. The excess is padding."""

    passage_length: int
    question_length: int
    word_count: int  # distinct words


def wrap_array(array: np.ndarray) -> Tensor:
    """Returns a tensor that shares the memory of `array`, which may be mapped read-only."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)


def _take_rows(table: Tensor, indices: Tensor) -> Tensor:
    """Returns `table[indices]`, by the operation that copies complete rows."""
    return table.index_select(0, indices.flatten()).unflatten(0, indices.shape)


class TokenTable(NamedTuple):
    """Tokens in any leading shape: a whole corpus [tokens], or a batch [batch, time]."""

    records: Tensor  # [..., 2] int64, which holds the bytes of one TOKEN_DTYPE record
    surprisal: Tensor  # [...]

    def gather(self, rows: Tensor, shape: BatchShape) -> TokenTable:
        """Returns the tokens [batch, passage_length + question_length] that `rows` locates.

        Padding repeats a text's last token.
        """
        steps = torch.arange(max(shape.passage_length, shape.question_length), device=rows.device)
        starts = rows[PASSAGE_START : QUESTION_START + 1, :, None]
        lengths = rows[PASSAGE_LENGTH : QUESTION_LENGTH + 1, :, None]
        passage, question = starts + torch.minimum(steps, lengths - 1)
        positions = torch.cat(
            [passage[:, : shape.passage_length], question[:, : shape.question_length]], 1
        )
        return TokenTable(_take_rows(self.records, positions), self.surprisal.take(positions))

    def get_field(self, name: str, dtype: torch.dtype) -> Tensor:
        """Returns a view of one field of the records. `dtype` has the field's size."""
        assert TOKEN_DTYPE.fields is not None
        return self.records.view(dtype)[..., TOKEN_DTYPE.fields[name][1] // dtype.itemsize]


class WordTable(NamedTuple):
    """What a batch needs of each word in a corpus's vocabulary."""

    lowercase_hashes: Tensor  # [words] int32
    spellings: Tensor  # [words, MAX_WORD_LENGTH]
    vector_rows: Tensor  # [words]: rows of `vectors`
    vectors: Tensor


def _reject_text_access() -> NoReturn:
    raise RuntimeError("it reads `strings` or `offsets`, which are on the host")


def _find_distinct(values: Tensor, capacity: int) -> tuple[Tensor, Tensor]:
    """Returns `torch.unique(values, return_inverse=True)`, zero-padded to `capacity` values."""
    ordered, order = values.flatten().sort()
    ranks = pad((ordered[1:] != ordered[:-1]).cumsum(0), (1, 0))
    distinct = ordered.new_zeros(capacity).scatter_(0, ranks, ordered)
    return distinct, torch.empty_like(ranks).scatter_(0, order, ranks).view_as(values)


def assemble_batch(tokens: TokenTable, words: WordTable, rows: Tensor, shape: BatchShape) -> Batch:
    """Returns the batch of `tokens`, which are the result of `TokenTable.gather(rows, shape)`.

    Its `lengths` are on the device of `rows`, and it has no `strings` or `offsets`.
    """
    word_indices = tokens.get_field("word", torch.int32)
    distinct, word_ranks = _find_distinct(word_indices, shape.word_count)
    lemmas = tokens.get_field("lemma", torch.int32)
    forms = torch.stack([word_indices, _take_rows(words.lowercase_hashes, word_indices), lemmas])
    passage = slice(None, shape.passage_length)
    question = slice(shape.passage_length, None)
    is_match = forms[:, :, None, passage] == forms[:, :, question, None]
    matches = is_match.view(torch.uint8)  # on a CPU, `amax` is vectorized and `any` is not

    def convert(tensor: Tensor, dtype: torch.dtype) -> Tensor:
        return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)

    def build_text(columns: slice, lengths: Tensor, exact_match: Tensor) -> Text:
        frequency = tokens.get_field("frequency", torch.float16)
        return Text(
            words=convert(word_ranks[:, columns], torch.int64),
            mask=torch.arange(exact_match.shape[-1], device=rows.device) < lengths[:, None],
            lengths=lengths,
            pos=convert(tokens.get_field("pos", torch.uint8)[:, columns], torch.int64),
            entity=convert(tokens.get_field("entity", torch.uint8)[:, columns], torch.int64),
            term_frequency=convert(frequency[:, columns], torch.float32),
            surprisal=convert(tokens.surprisal[:, columns], torch.float32),
            exact_match=convert(exact_match.permute(1, 2, 0), torch.float32),
            strings=_reject_text_access,
            offsets=_reject_text_access,
        )

    return Batch(
        passage=build_text(passage, rows[PASSAGE_LENGTH], matches.amax(2)),
        question=build_text(question, rows[QUESTION_LENGTH], matches.amax(3)),
        question_type=rows[QUESTION_TYPE],
        vectors=_take_rows(words.vectors, _take_rows(words.vector_rows, distinct)).float(),
        spellings=_take_rows(words.spellings, distinct).long(),
    )
