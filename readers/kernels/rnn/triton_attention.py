"""A match-LSTM's attention over the question at one step, and its gradient, in Triton.

`memory` is a program's (word count, keys pointer, values pointer, scorer, scratch pointer). Keys
are [words, HIDDEN], values are [words, 4 * HIDDEN], and the scratch has one float for each word.
"""

# Triton builds tuples as it compiles, so their lengths depend on the cell type.
# mypy: disable-error-code="assignment, misc"

from typing import Any

import triton
import triton.language as tl

from readers.kernels.rnn.triton_cells import tanh

_BLOCK_WORDS = tl.constexpr(16)
_VALUE_BLOCKS = tl.constexpr(4)  # one for each of the LSTM's gates
_MASKED_SCORE = tl.constexpr(-1e30)


@triton.jit
def _load_tile(pointer: tl.tensor, offsets: tl.tensor, mask: tl.tensor) -> Any:
    return tl.load(pointer + offsets, mask, 0)


@triton.jit
def _locate_words(
    first_word: tl.tensor, word_count: tl.tensor, units: tl.tensor, HIDDEN: tl.constexpr
) -> Any:
    """Returns a block's word indices, then [units, words] key offsets, value offsets and mask."""
    words = first_word + tl.arange(0, _BLOCK_WORDS)
    key_offsets = words[None, :] * HIDDEN + units[:, None]
    value_offsets = words[None, :] * (_VALUE_BLOCKS * HIDDEN) + units[:, None]
    mask = (units[:, None] < HIDDEN) & (words[None, :] < word_count)
    return words, key_offsets, value_offsets, mask


@triton.jit
def attend(
    query: tl.tensor,
    memory: tl.tuple,
    weights_ptr: tl.tensor,
    units: tl.tensor,
    HIDDEN: tl.constexpr,
) -> Any:
    """Returns the attended question's term of each gate, and stores the weights unless None."""
    word_count, keys_ptr, values_ptr, scorer, scores_ptr = memory
    max_score = tl.full((), _MASKED_SCORE, tl.float32)
    normalizer = 0.0
    for first_word in range(0, word_count, _BLOCK_WORDS):  # an online softmax
        words, key_offsets, _, mask = _locate_words(first_word, word_count, units, HIDDEN)
        hidden = tanh(_load_tile(keys_ptr, key_offsets, mask) + query[:, None])
        scores = tl.where(words < word_count, tl.sum(scorer[:, None] * hidden, 0), _MASKED_SCORE)
        tl.store(scores_ptr + words, scores, words < word_count)
        new_max = tl.maximum(max_score, tl.max(scores))
        normalizer = normalizer * tl.exp(max_score - new_max) + tl.sum(tl.exp(scores - new_max))
        max_score = new_max
    tl.debug_barrier()

    zeros = tl.zeros((units.shape[0], _BLOCK_WORDS), tl.float32)
    sums = zeros, zeros, zeros, zeros
    for first_word in range(0, word_count, _BLOCK_WORDS):
        words, _, value_offsets, mask = _locate_words(first_word, word_count, units, HIDDEN)
        scores = tl.load(scores_ptr + words, words < word_count, _MASKED_SCORE)
        weights = tl.exp(scores - max_score) / normalizer
        if weights_ptr is not None:
            tl.store(weights_ptr + words, weights, words < word_count)
        new_sums = ()
        for gate in tl.static_range(_VALUE_BLOCKS):
            values = _load_tile(values_ptr + gate * HIDDEN, value_offsets, mask)
            new_sums += (sums[gate] + weights[None, :] * values,)
        sums = new_sums
    return tl.sum(sums[0], 1), tl.sum(sums[1], 1), tl.sum(sums[2], 1), tl.sum(sums[3], 1)


@triton.jit
def attend_backward(
    query: tl.tensor,
    memory: tl.tuple,
    weights_ptr: tl.tensor,
    d_gates: tl.tuple,
    d_keys_ptr: tl.tensor,
    units: tl.tensor,
    HIDDEN: tl.constexpr,
) -> Any:
    """Returns the gradients of the query and the scorer, and adds to the gradient of the keys."""
    word_count, keys_ptr, values_ptr, scorer, d_weights_ptr = memory
    zeros = tl.zeros((units.shape[0], _BLOCK_WORDS), tl.float32)
    mean_d_weight = 0.0
    for first_word in range(0, word_count, _BLOCK_WORDS):
        words, _, value_offsets, mask = _locate_words(first_word, word_count, units, HIDDEN)
        terms = zeros
        for gate in tl.static_range(_VALUE_BLOCKS):
            values = _load_tile(values_ptr + gate * HIDDEN, value_offsets, mask)
            terms += d_gates[gate][:, None] * values
        d_weights = tl.sum(terms, 0)
        tl.store(d_weights_ptr + words, d_weights, words < word_count)
        mean_d_weight += tl.sum(tl.load(weights_ptr + words, words < word_count, 0) * d_weights)
    tl.debug_barrier()

    d_query = zeros
    d_scorer = zeros
    for first_word in range(0, word_count, _BLOCK_WORDS):
        words, key_offsets, _, mask = _locate_words(first_word, word_count, units, HIDDEN)
        weights = tl.load(weights_ptr + words, words < word_count, 0)
        d_weights = tl.load(d_weights_ptr + words, words < word_count, 0)
        d_scores = (weights * (d_weights - mean_d_weight))[None, :]
        hidden = tanh(_load_tile(keys_ptr, key_offsets, mask) + query[:, None])
        d_hidden = d_scores * scorer[:, None] * (1 - hidden * hidden)
        d_keys = _load_tile(d_keys_ptr, key_offsets, mask) + d_hidden
        tl.store(d_keys_ptr + key_offsets, d_keys, mask)
        d_query += d_hidden
        d_scorer += d_scores * hidden
    return tl.sum(d_query, 1), tl.sum(d_scorer, 1)
