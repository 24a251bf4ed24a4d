"""Quantizes matmul operands to int16, which AVX2 multiplies at twice the rate of float32.

Each vector of a dot product is scaled to a fixed Euclidean norm. Its elements then fit in 16 bits,
and by the Cauchy-Schwarz inequality a dot product of any length fits in 32.

A quantized vector is a sequence of 32-bit words: its float32 scale, then its elements in pairs.
"""

import math
from typing import Any

import numpy as np

from readers.kernels.simd import (
    INTERLEAVED_LANE_ORDER,
    LANES,
    ceil_div,
    create_pack_intrinsic,
    fill_zeros,
    jit_inline,
    jit_kernel,
    load,
    reduce_sum,
    store,
    zeros,
)

SCALE_WORD_COUNT = 1
_QUANTIZED_NORM = 32_000.0
_EPSILON = 1e-30  # gives a vector of zeros a positive norm
_ROUNDING_BIAS = 1.5 * 2**23  # adding it leaves the nearest integer in a float32's low bits

_pack_sequential = create_pack_intrinsic(range(2 * LANES), half="low")
_pack_interleaved = create_pack_intrinsic(INTERLEAVED_LANE_ORDER, half="low")


def get_packed_word_count(depth: int) -> int:
    """Returns the number of 32-bit words in a quantized vector of `depth` elements."""
    return SCALE_WORD_COUNT + ceil_div(depth, 2)


def allocate_quantized_rows(row_count: int, depth: int) -> np.ndarray:
    """Returns an uninitialized buffer for `row_count` quantized vectors of `depth` elements."""
    return np.empty((row_count, get_packed_word_count(depth) + LANES), np.int32)


@jit_inline
def quantize_row(source: Any, target: Any) -> None:
    """Quantizes `source` [depth] into `target`.

    Stores are 16 words wide, so `target` needs the padding that `allocate_quantized_rows` adds.
    """
    depth = len(source)
    squares = zeros()
    for i in range(0, depth, LANES):
        values = load(source, i, depth - i)
        squares = squares + values * values
    scale = math.sqrt(reduce_sum(squares) + _EPSILON) / _QUANTIZED_NORM
    inverse_scale = np.float32(1 / scale)
    store(target, 0, LANES, scale)
    for i in range(0, depth, 2 * LANES):
        first = load(source, i, depth - i) * inverse_scale + _ROUNDING_BIAS
        second = load(source, i + LANES, depth - i - LANES) * inverse_scale + _ROUNDING_BIAS
        store(target, SCALE_WORD_COUNT + i // 2, LANES, _pack_sequential(first, second))


@jit_kernel
def quantize_rows(source: Any, target: Any) -> None:
    """Quantizes each row of `source` [rows, depth] into the same row of `target`."""
    for row in range(len(source)):
        quantize_row(source[row], target[row])


@jit_kernel
def _quantize_columns(source: Any, panels: Any, inverse_scales: Any) -> None:
    """Quantizes the columns of `source` into `panels`. `inverse_scales` is a scratch buffer."""
    depth, column_count = source.shape
    fill_zeros(inverse_scales, len(inverse_scales))
    for row in range(depth):
        for i in range(0, column_count, LANES):
            values = load(source[row], i, column_count - i)
            store(inverse_scales, i, LANES, load(inverse_scales, i, LANES) + values * values)
    for i in range(len(inverse_scales)):
        inverse_scales[i] = _QUANTIZED_NORM / math.sqrt(inverse_scales[i] + _EPSILON)
    for i in range(0, column_count, LANES):
        store(panels[i // LANES, 0], 0, LANES, 1.0 / load(inverse_scales, i, LANES))
    for row in range(0, depth, 2):
        for i in range(0, column_count, LANES):
            count = column_count - i
            inverse_scale = load(inverse_scales, i, LANES)
            first = load(source[row], i, count) * inverse_scale + _ROUNDING_BIAS
            second = load(source[row + 1], i, count) * inverse_scale if row + 1 < depth else zeros()
            pairs = _pack_interleaved(first, second + _ROUNDING_BIAS)
            store(panels[i // LANES, SCALE_WORD_COUNT + row // 2], 0, LANES, pairs)


def quantize_to_panels(source: np.ndarray) -> np.ndarray:
    """Returns the quantized columns of `source` [depth, columns] as [panels, words, 16]."""
    depth, column_count = source.shape
    panel_count = ceil_div(column_count, LANES)
    panels = np.empty((panel_count, get_packed_word_count(depth), LANES), np.int32)
    _quantize_columns(source, panels, np.empty(panel_count * LANES, np.float32))
    return panels


def quantize_to_rows(source: np.ndarray, padding_rows: int) -> np.ndarray:
    """Returns the quantized columns of `source` [depth, columns] as the rows of a matrix.

    Its shape is [at least columns + `padding_rows`, words].
    """
    depth, column_count = source.shape
    word_count = get_packed_word_count(depth)
    # With a stride of an odd number of cache lines, a row's words map to different cache sets.
    cache_line_count = ceil_div(column_count + padding_rows, LANES) | 1
    target = np.empty((word_count, cache_line_count, LANES), np.int32)
    inverse_scales = np.empty(cache_line_count * LANES, np.float32)
    _quantize_columns(source, target.swapaxes(0, 1), inverse_scales)
    return target.reshape(word_count, -1).T
