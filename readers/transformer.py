"""Any Hugging Face encoder with a span head, as in BERT (Devlin et al. 2019).

It encodes the batch's text with its own tokenizer, in overlapping chunks where the text is long.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import pad

from readers import (
    Added,
    Batch,
    Inputs,
    Mark,
    Pinned,
    Pointer,
    Range,
    Reader,
    ReaderConfig,
    ReaderSpec,
)
from readers.interface import SettingValue

try:
    from huggingface_hub import HfApi
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer
except ImportError as error:
    raise ImportError('transformers is not installed: pip install ".[transformer]"') from error

_OVERLAP_DIVISOR = 3  # consecutive chunks share max_length // 3 subwords
_QUESTION_DIVISOR = 6  # a question is truncated to max_length // 6 subwords
_CPU_CHUNKS_PER_CALL = 6
_PASSAGE_SEQUENCE_ID = 1
_DEFAULT_BRANCH = "main"
_SURROGATE = re.compile("[\ud800-\udfff]")

_tokenizer_lock = Lock()  # a tokenizer mutates its own state in each call


def _resolve_commit(config: Any) -> str | None:
    """Returns the commit hash of the hub model of `config`. Offline, it is the cached one."""
    if Path(config.model).exists():
        return None
    try:
        return HfApi().resolve_revision(config.model, revision=config.revision).resolved
    except Exception:  # loading the model fails too, with the cause, and other runs can proceed
        return config.revision or _DEFAULT_BRANCH


class TransformerConfig(ReaderConfig):
    # A name on the hub, or a directory.
    model: Annotated[str, Mark.FILE] = "distilbert/distilbert-base-uncased"
    # A branch, tag or commit of a hub model. None is its default branch.
    revision: Annotated[str | None, Added(previous=None), Pinned(_resolve_commit)] = None
    max_length: Annotated[int, Field(ge=32)] = 384  # subwords in a chunk
    # Subtract the logits of [CLS], which a model trained on SQuAD 2.0 selects for "no answer".
    null_piece: bool = False


class TransformerReader(Reader):
    def __init__(self, config: TransformerConfig, inputs: Inputs) -> None:
        super().__init__()
        self.config = config
        options = {"revision": config.revision or _DEFAULT_BRANCH, "trust_remote_code": False}
        self.tokenizer: Any = AutoTokenizer.from_pretrained(config.model, **options)
        self.tokenizer.padding_side = "right"
        self.encoder: Any = AutoModelForQuestionAnswering.from_pretrained(
            config.model, dtype=torch.float32, **options
        )

    def forward(self, batch: Batch) -> list[Pointer]:
        """Returns each token's logits: its first subword's for the start, its last for the end."""
        device = batch.passage.mask.device
        chunks = self._tokenize_batch(batch)
        logits = self._encode_chunks(chunks, device)
        if self.config.null_piece:
            logits = logits - logits[:, :1]
        indices = torch.from_numpy(_map_tokens_to_subwords(chunks, batch)).to(device)
        token_logits = logits.flatten(0, 1).gather(0, indices.flatten(0, 1)).view_as(indices)
        start, end = token_logits.unbind(-1)
        return [Pointer.masked(start, end, batch.passage.mask)]

    def _encode_chunks(self, chunks: Any, device: torch.device) -> Tensor:
        """Returns start and end logits [chunks, subwords, 2].

        On a CPU, chunks are encoded in small groups of similar length, to skip most padding.
        """
        inputs = {name: torch.tensor(chunks[name]) for name in self.tokenizer.model_input_names}
        lengths, order = inputs["attention_mask"].sum(1).sort(stable=True)
        max_length = int(lengths[-1])
        group_size = _CPU_CHUNKS_PER_CALL if device.type == "cpu" else len(order)
        logits = []
        for rows, row_lengths in zip(
            order.split(group_size), lengths.split(group_size), strict=True
        ):
            length = int(row_lengths[-1])
            group_inputs = {name: ids[rows, :length].to(device) for name, ids in inputs.items()}
            output = self.encoder(**group_inputs)
            group_logits = torch.stack([output.start_logits, output.end_logits], -1).float()
            logits.append(pad(group_logits, (0, 0, 0, max_length - length)))
        return torch.cat(logits)[order.argsort()]

    def _truncate_questions(self, questions: list[str]) -> list[str]:
        max_subwords = self.config.max_length // _QUESTION_DIVISOR
        encoded = self.tokenizer(questions, add_special_tokens=False, return_offsets_mapping=True)
        truncated = []
        for question, offsets in zip(questions, encoded["offset_mapping"], strict=True):
            if offsets:
                _, end = offsets[:max_subwords][-1]
                question = question[:end].strip()
            truncated.append(question)
        return truncated

    def _tokenize_batch(self, batch: Batch) -> Any:
        """Returns the tokenizer's encoding, with one row for each chunk of each passage."""
        with _tokenizer_lock:
            return self.tokenizer(
                self._truncate_questions(_replace_surrogates(batch.question.strings)),
                _replace_surrogates(batch.passage.strings),
                truncation="only_second",
                max_length=self.config.max_length,
                stride=self.config.max_length // _OVERLAP_DIVISOR,
                padding=True,
                return_overflowing_tokens=True,
                return_offsets_mapping=True,
            )


def _replace_surrogates(strings: Sequence[str]) -> list[str]:
    """A tokenizer rejects a lone surrogate. U+FFFD has the same length, so offsets still hold."""
    return [_SURROGATE.sub("\ufffd", string) for string in strings]


def _map_tokens_to_subwords(chunks: Any, batch: Batch) -> np.ndarray:
    """Returns [batch, time, 2]: each token's first and last subword in the flattened `chunks`.

    Where chunks overlap, the one that gives the token the most context on both sides is used.
    """
    token_offsets = batch.passage.offsets.numpy()
    subword_offsets = np.array(chunks["offset_mapping"])
    chunk_length = subword_offsets.shape[1]
    indices = np.zeros_like(token_offsets)
    best_context = np.full(token_offsets.shape[:2], -np.inf)  # in characters
    for chunk, row in enumerate(chunks["overflow_to_sample_mapping"]):
        positions = np.flatnonzero(
            [sequence_id == _PASSAGE_SEQUENCE_ID for sequence_id in chunks.sequence_ids(chunk)]
        )
        if not len(positions):
            continue
        subword_starts, subword_ends = subword_offsets[chunk, positions].T
        token_starts, token_ends = token_offsets[row].T
        first = np.searchsorted(subword_ends, token_starts, side="right")
        last = np.searchsorted(subword_starts, token_ends) - 1
        context = np.minimum(token_starts - subword_starts[0], subword_ends[-1] - token_ends)
        is_better = context > best_context[row]
        subwords = positions[np.stack([first, last], -1).clip(0, len(positions) - 1)]
        indices[row, is_better] = chunk * chunk_length + subwords[is_better]
        best_context[row, is_better] = context[is_better]
    return indices


# Fine-tuning overrides every training setting of the budgets, which are for randomly initialized
# readers.
_FINE_TUNING_RECIPE: dict[str, SettingValue] = {
    "min_steps": 0,
    "excerpts": 0.0,
    "excerpt_tokens": 48,
    "batch_size": 16,
    "micro_batch": 24,
    "optimizer": "adamw",
    "learning_rate": 5e-5,
    "weight_decay": 0.01,
    "clip": 1.0,
}

TRANSFORMER = ReaderSpec(
    name="transformer",
    version="f7f0772d2fd2b745",
    model=TransformerReader,
    config=TransformerConfig(),
    citation="Devlin et al. 2019, BERT: Pre-training of Deep Bidirectional Transformers",
    downloads=True,
    search_space={"learning_rate": Range(1e-5, 1e-4, log=True), "batch_size": [16, 32]},
    recipes={
        "quick": _FINE_TUNING_RECIPE | {"passes": 1},
        "standard": _FINE_TUNING_RECIPE | {"passes": 1},
        "full": _FINE_TUNING_RECIPE | {"passes": 2},
    },
    unanswerable_recipe={"null_piece": True},
)
