"""Large matmuls in int16, and a torch function mode that applies them to linear layers."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from readers.kernels.matmul.autograd import DifferentiableMatmul, is_tracing_or_checkpointing
from readers.kernels.matmul.microkernel import TILE_ROWS, matmul_tile
from readers.kernels.matmul.quantization import (
    allocate_quantized_rows,
    quantize_rows,
    quantize_to_panels,
    quantize_to_rows,
)
from readers.kernels.simd import LANES, ceil_div, jit_kernel, load, store

_RIGHT_BLOCK_BYTES = 2**18  # a block of the right operand stays in cache while all rows use it
_DEPTH_BLOCK_SIZE = 512  # terms of a sum that `matmul_transposed_left` quantizes together
# Below these sizes, quantization takes more time than it saves.
_MIN_ROW_COUNT = 128
_MIN_WEIGHT_DIMENSION = 64

_int16_mode_active: ContextVar[bool] = ContextVar("int16_mode_active", default=False)


def is_int16_mode_active() -> bool:
    """Returns whether the current thread is inside an `Int16MatmulMode`."""
    return _int16_mode_active.get()


@jit_kernel
def _matmul_kernel(left: Any, panels: Any, addend: Any, output: Any, tile_output: Any) -> None:
    """Writes `left` @ `panels` + `addend` to `output`. An `addend` of one row is broadcast."""
    row_count, column_count = output.shape
    panels_per_block = tile_output.shape[1] // LANES
    for first_panel in range(0, len(panels), panels_per_block):
        first_column = first_panel * LANES
        end_column = min(first_column + panels_per_block * LANES, column_count)
        for first_row in range(0, row_count, TILE_ROWS):
            block = panels[first_panel : first_panel + panels_per_block]
            matmul_tile(left[first_row:], block, tile_output)
            for row in range(first_row, min(first_row + TILE_ROWS, row_count)):
                addend_row = addend[min(row, len(addend) - 1)]
                tile_row = tile_output[row - first_row]
                for i in range(first_column, end_column, LANES):
                    count = column_count - i
                    total = load(addend_row, i, count) + load(tile_row, i - first_column, LANES)
                    store(output[row], i, count, total)


def _launch_matmul(
    *, quantized_left: np.ndarray, right: np.ndarray, addend: np.ndarray, output: np.ndarray
) -> None:
    panels = quantize_to_panels(right)
    block_count = min(ceil_div(panels.nbytes, _RIGHT_BLOCK_BYTES), len(panels))
    panels_per_block = ceil_div(len(panels), block_count)
    _matmul_kernel(
        left=quantized_left,
        panels=panels,
        addend=addend,
        output=output,
        tile_output=np.empty((TILE_ROWS, panels_per_block * LANES), np.float32),
    )


def _to_row_major_array(tensor: Tensor) -> np.ndarray:
    if tensor.stride(-1) != 1:
        tensor = tensor.contiguous()
    return tensor.detach().numpy()


def matmul_int16(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Returns `left` [rows, depth] @ `right` [depth, columns] + `bias` [columns], in float32."""
    row_count, depth = left.shape
    column_count = right.shape[1]
    # The last tile may extend past the last row.
    quantized_left = allocate_quantized_rows(row_count + TILE_ROWS, depth)
    output = left.new_empty(row_count, column_count)
    quantize_rows(_to_row_major_array(left), quantized_left)
    if bias is None:
        bias = left.new_zeros(column_count)
    _launch_matmul(
        quantized_left=quantized_left,
        right=_to_row_major_array(right),
        addend=_to_row_major_array(bias[None]),
        output=output.numpy(),
    )
    return output


def matmul_transposed_left(left: Tensor, right: Tensor) -> Tensor:
    """Returns `left.T @ right` in float32, for `left` [depth, rows], `right` [depth, columns]."""
    output = left.new_zeros(left.shape[1], right.shape[1])
    output_array = output.numpy()
    left_array = _to_row_major_array(left)
    right_array = _to_row_major_array(right)
    for start in range(0, len(left), _DEPTH_BLOCK_SIZE):
        block = slice(start, start + _DEPTH_BLOCK_SIZE)
        _launch_matmul(
            quantized_left=quantize_to_rows(left_array[block], padding_rows=TILE_ROWS),
            right=right_array[block],
            addend=output_array,
            output=output_array,
        )
    return output


def _compute_weight_gradient(inputs: Tensor, grad_output: Tensor) -> Tensor:
    """Returns `inputs.T @ grad_output`, in the memory layout of a transposed linear weight."""
    return matmul_transposed_left(grad_output, inputs).T


_differentiable_matmul = DifferentiableMatmul(matmul_int16, _compute_weight_gradient)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Replaces `torch.nn.functional.linear`, whose parameter names it must keep."""
    use_kernel = (
        not is_tracing_or_checkpointing()
        and type(input) is Tensor
        and input.dtype == weight.dtype == torch.float32
        and weight.ndim == 2
        and min(weight.shape) >= _MIN_WEIGHT_DIMENSION
        and input.shape[:-1].numel() >= _MIN_ROW_COUNT
    )
    if not use_kernel:
        return torch.nn.functional.linear(input, weight, bias)
    output = _differentiable_matmul(input.flatten(0, -2), weight.T, bias)
    return output.unflatten(0, input.shape[:-1])


class Int16MatmulMode(TorchFunctionMode):
    """A context in which linear layers and the scan multiply in int16. Tensors stay float32."""

    def __enter__(self) -> Self:
        self._token = _int16_mode_active.set(True)
        super().__enter__()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        super().__exit__(*exception_info)
        _int16_mode_active.reset(self._token)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.nn.functional.linear:
            return _linear(*args, **kwargs)
        return function(*args, **kwargs)
