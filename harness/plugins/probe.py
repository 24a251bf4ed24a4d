"""Runs a reader on a fixed batch, to detect a change of behaviour under an unchanged version.

Stored probes are compared with new ones, so the batch and the perturbation must never change.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from harness.config.settings import Settings
from harness.plugins.factory import build_reader
from readers import Batch, Inputs, ReaderConfig, ReaderSpec, Text
from readers.batch import MAX_WORD_LENGTH

PROBE_INPUTS = Inputs(vector_width=300, pos_tags=128, entity_types=32, question_types=11)

_PASSAGES = ("the mill at Balby was built in 1820 by Dara Kelsen", "herons nest by the weir")
_QUESTIONS = ("who built the mill", "where do herons nest in spring")
_PERTURBATION_SCALE = 0.02
# Relative to the largest output. Rounding in float32 differs between processors by far less.
_TOLERANCE = 1e-3


def _create_text(
    strings: Sequence[str], other_strings: Sequence[str], vocabulary: list[str]
) -> Text:
    rows = [string.split() for string in strings]
    lengths = torch.tensor([len(tokens) for tokens in rows])
    time = int(lengths.max())
    word_ids = []
    offsets = []
    matches = []
    for tokens, other_string in zip(rows, other_strings, strict=True):
        starts = accumulate((len(token) + 1 for token in tokens), initial=0)
        spans = [(start, start + len(token)) for token, start in zip(tokens, starts, strict=False)]
        indices = [min(index, len(tokens) - 1) for index in range(time)]
        word_ids.append([vocabulary.index(tokens[index]) for index in indices])
        offsets.append([spans[index] for index in indices])
        matches.append([[tokens[index] in other_string.split()] * 3 for index in indices])
    words = torch.tensor(word_ids)
    return Text(
        words=words,
        mask=torch.arange(time) < lengths[:, None],
        lengths=lengths,
        pos=words % 7,
        entity=words % 3,
        term_frequency=(1 + words % 2) / lengths[:, None],
        surprisal=2.0 + words % 10,
        exact_match=torch.tensor(matches).float(),
        strings=tuple(strings),
        offsets=torch.tensor(offsets),
    )


def _sample_normal(rng: np.random.RandomState, shape: Sequence[int]) -> Tensor:
    return torch.as_tensor(rng.standard_normal(shape), dtype=torch.float32)


def create_probe_batch() -> Batch:
    """Returns two padded rows for `PROBE_INPUTS`, which depend on no data preparation."""
    vocabulary = sorted({word for text in (*_PASSAGES, *_QUESTIONS) for word in text.split()})
    rng = np.random.RandomState(0)  # its stream is the same in every NumPy release
    character_codes = [
        [ord(character) + 1 for character in word] + [0] * (MAX_WORD_LENGTH - len(word))
        for word in vocabulary
    ]
    return Batch(
        passage=_create_text(_PASSAGES, _QUESTIONS, vocabulary),
        question=_create_text(_QUESTIONS, _PASSAGES, vocabulary),
        question_type=torch.tensor([2, 5]),
        vectors=_sample_normal(rng, (len(vocabulary), PROBE_INPUTS.vector_width)),
        spellings=torch.tensor(character_codes),
    )


def compute_probe_outputs(spec: ReaderSpec, config: ReaderConfig) -> list[float]:
    """Returns each pointer's weight and unmasked logits on the fixed batch, in float32 on the CPU.

    The model has the initial weights of seed 0 plus fixed noise, which exposes the branches that
    are initialised to zero. A value that is not finite is returned as 0.
    """
    batch = create_probe_batch()
    rng = np.random.RandomState(1)
    with torch.random.fork_rng(devices=[]):
        reader = build_reader(spec, config, Settings(kernels="stock"), PROBE_INPUTS, seed=0)
        with torch.no_grad():
            for parameter in reader.parameters():
                if parameter.requires_grad:
                    parameter.add_(_sample_normal(rng, parameter.shape), alpha=_PERTURBATION_SCALE)
            pointers = reader.eval()(batch)
    outputs = []
    for pointer in pointers:
        logits = torch.stack([pointer.start, pointer.end])[:, batch.passage.mask].float()
        outputs += [pointer.weight, *logits.nan_to_num(0, 0, 0).flatten().tolist()]
    return [float(f"{output:.6g}") for output in outputs]


def are_outputs_close(actual: Sequence[float], expected: Sequence[float]) -> bool:
    """Returns whether two results of `compute_probe_outputs` differ by no more than rounding."""
    if len(actual) != len(expected):
        return False
    scale = max(map(abs, expected), default=0.0)
    return bool(np.allclose(actual, expected, rtol=0, atol=_TOLERANCE * scale))
