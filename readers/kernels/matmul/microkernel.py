"""A matmul of a few rows by a packed weight, with its accumulators in registers.

For a matmul as small as one recurrent step, BLAS spends longer on setup than on arithmetic.
"""

import platform
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from readers.kernels.matmul.quantization import SCALE_WORD_COUNT, quantize_to_panels
from readers.kernels.simd import (
    BFLOAT16_SHIFT,
    CPU_FEATURES,
    F32_VECTOR,
    I16,
    I32,
    I32_VECTOR,
    I64,
    LANES,
    emit_broadcast,
    emit_call,
    jit_inline,
)

WORD_BYTES = 4  # a word is one float32, or two adjacent 16-bit elements
_WORD_BYTES_LOG2 = 2
_HIGH_HALF_MASK = -(2**BFLOAT16_SHIFT)  # 0xFFFF0000 as an int32

# The dtypes of the arrays that represent 16-bit operands.
_BFLOAT16_DTYPE = types.int16
_QUANTIZED_DTYPE = types.int32


def _select_tile_shape() -> tuple[int, int]:
    """Returns the rows and panels of a tile that leaves enough registers for the operands."""
    if "+avx512f" in CPU_FEATURES:
        return 8, 3
    if platform.machine() in ("aarch64", "arm64"):
        return 4, 1
    return 6, 1


TILE_ROWS, TILE_PANELS = _select_tile_shape()


def pack_weight(weight: Tensor, quantize: bool) -> Tensor:
    """Returns `weight` [directions, outputs, inputs] as the panels that `matmul_tile` reads.

    The result is [directions, ceil(outputs / 16), ...]. With `quantize`, it is in int16.
    """
    if quantize:
        matrices = weight.detach().mT.contiguous()
        return torch.from_numpy(
            np.stack([quantize_to_panels(matrix.numpy()) for matrix in matrices])
        )
    direction_count, output_size, input_size = weight.shape
    elements_per_word = WORD_BYTES // weight.element_size()
    input_padding = -input_size % elements_per_word
    output_padding = -output_size % LANES
    padded = torch.nn.functional.pad(weight, (0, input_padding, 0, output_padding))
    # Transposing 32-bit words is faster than transposing pairs of 16-bit elements.
    words = padded.detach().contiguous().view(torch.int32)
    panels = words.view(direction_count, -1, LANES, words.shape[-1])
    return panels.transpose(2, 3).flatten(2).contiguous().view(weight.dtype)


class _BFloatType(ir.Type):
    """LLVM's `bfloat`, which llvmlite does not define."""

    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _BFloatType)

    def __hash__(self) -> int:
        return hash(_BFloatType)


class _WordMatrix(NamedTuple):
    """An array as a matrix of 32-bit words. The fields are LLVM values, and strides count words."""

    data: Any
    row_stride: Any
    column_stride: Any

    def get_pointer(self, builder: Any, row: Any, column: Any, pointee_type: Any) -> Any:
        row_offset = builder.mul(row, self.row_stride)
        offset = builder.add(row_offset, builder.mul(column, self.column_stride))
        return builder.bitcast(builder.gep(self.data, [offset]), pointee_type.as_pointer())


def _view_as_words(builder: Any, array: Any, has_contiguous_rows: bool) -> _WordMatrix:
    def get_stride(axis: int) -> Any:
        return builder.lshr(builder.extract_value(array.strides, axis), I64(_WORD_BYTES_LOG2))

    return _WordMatrix(
        data=builder.bitcast(array.data, I32.as_pointer()),
        row_stride=get_stride(0),
        column_stride=I64(1) if has_contiguous_rows else get_stride(1),
    )


def _emit_int16_multiply_add(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    """LLVM combines everything but the final addition into one instruction."""
    int16_type = ir.VectorType(I16, 2 * LANES)
    int32_type = ir.VectorType(I32, 2 * LANES)
    products = builder.mul(
        builder.sext(builder.bitcast(left, int16_type), int32_type),
        builder.sext(builder.bitcast(right, int16_type), int32_type),
    )
    even = builder.shuffle_vector(products, products, I32_VECTOR(list(range(0, 2 * LANES, 2))))
    odd = builder.shuffle_vector(products, products, I32_VECTOR(list(range(1, 2 * LANES, 2))))
    return builder.add(accumulator, builder.add(even, odd))


def _emit_float32_multiply_add(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    operands = [builder.bitcast(left, F32_VECTOR), builder.bitcast(right, F32_VECTOR), accumulator]
    return emit_call(builder, "llvm.fmuladd.v16f32", F32_VECTOR, operands)


def _emit_bfloat16_multiply_add(builder: Any, accumulator: Any, left: Any, right: Any) -> Any:
    if "+avx512bf16" in CPU_FEATURES:
        pairs_type = ir.VectorType(_BFloatType(), 2 * LANES)
        pairs = [builder.bitcast(left, pairs_type), builder.bitcast(right, pairs_type)]
        name = "llvm.x86.avx512bf16.dpbf16ps.512"
        return emit_call(builder, name, F32_VECTOR, [accumulator, *pairs])
    low_halves = [builder.shl(words, I32_VECTOR(BFLOAT16_SHIFT)) for words in (left, right)]
    high_halves = [builder.and_(words, I32_VECTOR(_HIGH_HALF_MASK)) for words in (left, right)]
    accumulator = _emit_float32_multiply_add(builder, accumulator, *low_halves)
    return _emit_float32_multiply_add(builder, accumulator, *high_halves)


@intrinsic(prefer_literal=True)
def _compute_tile(
    typing_context: Any, left: Any, panels: Any, output: Any, first_panel: Any, panel_count: Any
) -> Any:
    """Writes `left` @ `panel_count` panels from `first_panel` to their columns of `output`."""
    tile_columns = range(panel_count.literal_value)
    is_quantized = left.dtype == _QUANTIZED_DTYPE
    if is_quantized:
        emit_multiply_add = _emit_int16_multiply_add
    elif left.dtype == _BFLOAT16_DTYPE:
        emit_multiply_add = _emit_bfloat16_multiply_add
    else:
        emit_multiply_add = _emit_float32_multiply_add

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def view_argument(index: int, has_contiguous_rows: bool) -> _WordMatrix:
            array = context.make_array(signature.args[index])(context, builder, arguments[index])
            return _view_as_words(builder, array, has_contiguous_rows)

        left_words = view_argument(0, has_contiguous_rows=left.layout == "C")
        panel_words = view_argument(1, has_contiguous_rows=True)
        output_words = view_argument(2, has_contiguous_rows=True)
        panel_indices = [builder.add(arguments[3], I64(column)) for column in tile_columns]

        def iter_operands(word_index: Any) -> Iterator[tuple[tuple[int, int], Any, Any]]:
            """Yields each tile position, its row's word in every lane, and its panel's words."""
            offset = builder.mul(word_index, I64(LANES))
            right_vectors = []
            for panel_index in panel_indices:
                pointer = panel_words.get_pointer(builder, panel_index, offset, I32_VECTOR)
                right_vectors.append(builder.load(pointer, align=WORD_BYTES))
            for row in range(TILE_ROWS):
                pointer = left_words.get_pointer(builder, I64(row), word_index, I32)
                left_vector = emit_broadcast(builder, builder.load(pointer))
                for column in tile_columns:
                    yield (row, column), left_vector, right_vectors[column]

        zero_vector = ir.Constant(I32_VECTOR if is_quantized else F32_VECTOR, None)
        accumulators = {
            (row, column): cgutils.alloca_once_value(builder, zero_vector)
            for row in range(TILE_ROWS)
            for column in tile_columns
        }
        first_word = I64(SCALE_WORD_COUNT if is_quantized else 0)
        word_count = builder.udiv(panel_words.row_stride, I64(LANES))
        with cgutils.for_range(builder, word_count, start=first_word) as loop:
            for position, left_vector, right_vector in iter_operands(loop.index):
                partial_sum = builder.load(accumulators[position])
                partial_sum = emit_multiply_add(builder, partial_sum, left_vector, right_vector)
                builder.store(partial_sum, accumulators[position])

        results = {position: builder.load(pointer) for position, pointer in accumulators.items()}
        if is_quantized:
            for position, left_scale, right_scale in iter_operands(I64(0)):
                scale = builder.fmul(
                    builder.bitcast(left_scale, F32_VECTOR),
                    builder.bitcast(right_scale, F32_VECTOR),
                )
                integer_sum = builder.sitofp(results[position], F32_VECTOR)
                results[position] = builder.fmul(integer_sum, scale)
        for (row, column), result in results.items():
            output_column = builder.mul(panel_indices[column], I64(LANES))
            pointer = output_words.get_pointer(builder, I64(row), output_column, F32_VECTOR)
            builder.store(result, pointer, align=WORD_BYTES)

    return types.void(left, panels, output, types.int64, panel_count), codegen


@jit_inline
def matmul_tile(left: Any, panels: Any, output: Any) -> None:
    """Writes `left` [TILE_ROWS, depth] @ `panels` to `output` [TILE_ROWS, 16 * len(panels)].

    `panels` is a packed matrix, such as one direction of `pack_weight`'s result.
    """
    remainder_start = len(panels) - len(panels) % TILE_PANELS
    for first_panel in range(0, remainder_start, TILE_PANELS):
        _compute_tile(left, panels, output, first_panel, TILE_PANELS)
    for first_panel in range(remainder_start, len(panels)):
        _compute_tile(left, panels, output, first_panel, 1)
