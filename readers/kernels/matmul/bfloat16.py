"""Matmuls in bfloat16, and a torch function mode that applies them to operands of moderate size.

Torch compiles and caches a kernel for each matmul shape. With batches of every length, that cache
fragments the heap, so a run grows by gigabytes and slows down. This kernel handles every shape.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numba import types
from torch import Tensor
from torch.overrides import TorchFunctionMode

from readers.kernels.matmul.autograd import DifferentiableMatmul, is_tracing_or_checkpointing
from readers.kernels.matmul.microkernel import TILE_ROWS, WORD_BYTES, matmul_tile
from readers.kernels.simd import (
    CPU_FEATURES,
    INTERLEAVED_LANE_ORDER,
    LANES,
    ceil_div,
    create_pack_intrinsic,
    jit_inline,
    jit_kernel,
    load,
    load_int16_pair,
    store,
    to_numpy,
    zeros,
)

# The kernel is fast only with AVX-512 BF16. Where there is AMX, torch uses it and is faster.
IS_SUPPORTED = "+avx512bf16" in CPU_FEATURES and "+amx-bf16" not in CPU_FEATURES

_LEFT_BLOCK_BYTES = 2**17  # the part of the left operand that is packed at a time
_MAX_UNBLOCKED_DEPTH = 1024  # a longer sum is computed in blocks
_DEPTH_BLOCK_SIZE = 256
_MAX_RIGHT_ELEMENTS = 2**19  # a larger right operand does not stay in cache

_pack_bfloat16_pairs = create_pack_intrinsic(INTERLEAVED_LANE_ORDER, half="high")


@jit_inline
def _pack_panels(
    source: Any, is_transposed: bool, first_row: int, first_column: int, panels: Any
) -> None:
    """Packs `source` [depth, columns] from an offset into `panels` [panels, row pairs, 16].

    With `is_transposed`, `source` is [columns, depth]. Rows past its end become zeros.
    """
    depth, column_count = source.shape[::-1] if is_transposed else source.shape
    end_column = min(column_count, first_column + LANES * len(panels))
    pair_count = panels.shape[1]
    full_pair_count = min(pair_count, (depth - first_row) // 2)
    if is_transposed:
        for column in range(first_column, end_column):
            values = source[column, first_row:]
            lane = np.uint64((column - first_column) % LANES)
            panel = panels[(column - first_column) // LANES]
            for pair in range(np.uint64(full_pair_count)):
                panel[pair, lane] = load_int16_pair(values, pair)
            for pair in range(full_pair_count, pair_count):
                panel[pair, lane] = np.uint16(values[2 * pair]) if 2 * pair < len(values) else 0
        return
    for pair in range(pair_count):
        row = first_row + 2 * pair
        for i in range(first_column, end_column, LANES):
            even_row = load(source[row], i, column_count - i) if row < depth else zeros()
            odd_row = load(source[row + 1], i, column_count - i) if row + 1 < depth else zeros()
            pairs = _pack_bfloat16_pairs(even_row, odd_row)
            store(panels[(i - first_column) // LANES, pair], 0, LANES, pairs)


@jit_inline
def _add_rows(first: Any, second: Any, target: Any) -> None:
    for i in range(0, len(target), LANES):
        count = len(target) - i
        store(target, i, count, load(first, i, count) + load(second, i, count))


# With an explicit signature, one compilation handles arrays of every layout.
_KERNEL_PARAMETER_TYPES = {
    "left": types.int16[:, :, :],
    "is_left_transposed": types.boolean,
    "right": types.int16[:, :, :],
    "is_right_transposed": types.boolean,
    "addend": types.int16[:, :, :],
    "output": types.int16[:, :, :],
    "left_panels": types.int32[:, :, ::1],
    "right_panels": types.int32[:, :, ::1],
    "left_tiles": types.int16[:, :, :],
    "tile_output": types.float32[:, ::1],
    "partial_sums": types.float32[:, ::1],
}


@partial(jit_kernel, signature=tuple(_KERNEL_PARAMETER_TYPES.values()))
def _matmul_kernel(
    left: Any,
    is_left_transposed: bool,
    right: Any,
    is_right_transposed: bool,
    addend: Any,
    output: Any,
    left_panels: Any,
    right_panels: Any,
    left_tiles: Any,
    tile_output: Any,
    partial_sums: Any,
) -> None:
    """Writes `left.mT @ right + addend` to `output`. The later parameters are scratch buffers.

    `left_tiles` is a view of `left_panels` as [panels, 16, row pairs].
    """
    batch_size, row_count, _ = output.shape
    depth = right.shape[2 if is_right_transposed else 1]
    block_depth = 2 * right_panels.shape[1]
    block_row_count = LANES * (len(left_panels) - 1)
    for b in range(batch_size):
        for depth_start in range(0, depth, block_depth):
            _pack_panels(right[b], is_right_transposed, depth_start, 0, right_panels)
            for first_row in range(0, row_count, block_row_count):
                _pack_panels(left[b], is_left_transposed, depth_start, first_row, left_panels[:-1])
                for row in range(first_row, min(first_row + block_row_count, row_count)):
                    lane = row % LANES
                    if lane % TILE_ROWS == 0:
                        left_tile = left_tiles[(row - first_row) // LANES, lane:]
                        matmul_tile(left_tile, right_panels, tile_output)
                    tile_row = tile_output[lane % TILE_ROWS]
                    if block_depth >= depth:
                        _add_rows(tile_row, addend[b, row], output[b, row])
                    elif depth_start == 0:
                        _add_rows(tile_row, addend[b, row], partial_sums[row])
                    elif depth_start + block_depth < depth:
                        _add_rows(tile_row, partial_sums[row], partial_sums[row])
                    else:
                        _add_rows(tile_row, partial_sums[row], output[b, row])


def _to_row_major_array(matrices: Tensor) -> tuple[np.ndarray, bool]:
    """Returns an array whose last axis is contiguous, and whether it is `matrices` transposed."""
    if matrices.stride(2) == 1:
        return to_numpy(matrices), False
    if matrices.stride(1) == 1:
        return to_numpy(matrices.mT), True
    return to_numpy(matrices.contiguous()), False


def matmul_bfloat16(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    """Returns `left` [batch, rows, depth] @ `right` [batch, depth, columns] + `addend`.

    All are bfloat16, and `addend` is broadcast. Sums are accumulated in float32.
    """
    batch_size, row_count, depth = left.shape
    column_count = right.shape[2]
    output = left.new_empty(batch_size, row_count, column_count)
    if addend is None:
        addend = left.new_zeros(column_count)
    if addend.ndim == 0 or addend.shape[-1] != column_count or addend.stride(-1) != 1:
        addend = addend.expand(output.shape).contiguous()

    is_blocked = depth > _MAX_UNBLOCKED_DEPTH
    block_count = ceil_div(depth, _DEPTH_BLOCK_SIZE) if is_blocked else 1
    pair_count = ceil_div(depth, 2 * block_count)
    panel_bytes = WORD_BYTES * LANES * pair_count
    left_panel_count = min(ceil_div(row_count, LANES), _LEFT_BLOCK_BYTES // panel_bytes)
    # One extra panel, because a tile may extend past the end of its own.
    left_panels = np.zeros((left_panel_count + 1, pair_count, LANES), np.int32)
    right_panels = np.zeros((ceil_div(column_count, LANES), pair_count, LANES), np.int32)
    left_array, is_left_transposed = _to_row_major_array(left.mT)
    right_array, is_right_transposed = _to_row_major_array(right)
    _matmul_kernel(
        left=left_array,
        is_left_transposed=is_left_transposed,
        right=right_array,
        is_right_transposed=is_right_transposed,
        addend=to_numpy(addend.expand(output.shape)),
        output=to_numpy(output),
        left_panels=left_panels,
        right_panels=right_panels,
        left_tiles=left_panels.view(np.int16)[..., ::2].swapaxes(1, 2),
        tile_output=np.empty((TILE_ROWS, LANES * len(right_panels)), np.float32),
        partial_sums=np.empty((row_count if is_blocked else 0, column_count), np.float32),
    )
    return output


_differentiable_matmul = DifferentiableMatmul(
    matmul=matmul_bfloat16,
    matmul_transposed_left=lambda left, right: matmul_bfloat16(left.mT, right),
)


def _try_batched_matmul(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor | None:
    """Returns `left @ right + addend`, or None for shapes that torch should handle."""
    if not (left.ndim == right.ndim == 3 and left.shape[::2] == right.shape[:2]):
        return None
    if left.numel() == 0 or not 0 < right[0].numel() <= _MAX_RIGHT_ELEMENTS:
        return None
    return _differentiable_matmul(
        left.bfloat16(), right.bfloat16(), None if addend is None else addend.bfloat16()
    )


def _try_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    if inputs.ndim < 2:
        return None
    output = _try_batched_matmul(inputs.flatten(0, -2)[None], weight.t()[None], bias)
    if output is None:
        return None
    return output.view(*inputs.shape[:-1], -1)


def _try_baddbmm(addend: Tensor, left: Tensor, right: Tensor) -> Tensor | None:
    return _try_batched_matmul(left, right, addend)


_OVERRIDES: dict[Callable[..., Any], Callable[..., Tensor | None]] = {
    torch.nn.functional.linear: _try_linear,
    torch.baddbmm: _try_baddbmm,
    torch.bmm: _try_batched_matmul,
    torch.matmul: _try_batched_matmul,
    Tensor.matmul: _try_batched_matmul,
    Tensor.__matmul__: _try_batched_matmul,
}


def _is_supported_argument(argument: Any) -> bool:
    if argument is None:
        return True
    return (
        type(argument) in (Tensor, torch.nn.Parameter)
        and argument.layout == torch.strided
        and argument.is_cpu
        and argument.dtype in (torch.float32, torch.bfloat16)
    )


class Bfloat16MatmulMode(TorchFunctionMode):
    """`torch.autocast` on a CPU, with `matmul_bfloat16` for the matmuls that it supports."""

    def __enter__(self) -> Self:
        self._autocast = torch.autocast("cpu", torch.bfloat16)
        self._autocast.__enter__()
        super().__enter__()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        super().__exit__(*exception_info)
        self._autocast.__exit__(*exception_info)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        can_override = (
            IS_SUPPORTED
            and function in _OVERRIDES
            and torch.is_autocast_enabled("cpu")
            and not kwargs
            and not is_tracing_or_checkpointing()
            and all(map(_is_supported_argument, args))
        )
        if can_override:
            result = _OVERRIDES[function](*args)
            if result is not None:
                return result
        return function(*args, **kwargs)
