"""A Numba type for a vector of 16 floats, its intrinsics, and the kernels' JIT decorators.

LLVM splits the vector on processors with narrower registers. NumPy has no bfloat16, so an int16
array represents one: `load` converts it to float32, and `store` rounds to it.

By Numba's convention, an `@intrinsic` receives the types of its arguments, and returns a signature
and a `codegen` function, which receives their LLVM values.
"""

import operator
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import torch
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
# Lane 0 of the first vector, lane 0 of the second, lane 1 of the first, and so on.
INTERLEAVED_LANE_ORDER = [lane + offset for lane in range(LANES) for offset in (0, LANES)]
CPU_FEATURES = frozenset(cpu_target.target_context.codegen().magic_tuple()[2].split(","))

I16 = ir.IntType(16)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
F32_VECTOR = ir.VectorType(F32, LANES)
I32_VECTOR = ir.VectorType(I32, LANES)

BFLOAT16_SHIFT = 16  # a bfloat16 is the high 16 bits of a float32
_BFLOAT16_ROUNDING_BIAS = 0x8000  # half of a bfloat16's least significant bit
_ALIGNMENT_BYTES = 2  # that of the smallest element type
_CACHE_LINE_BYTES = 64
_HAS_FAST_MASKED_ACCESS = "+avx512bw" in CPU_FEATURES
_TANH_INPUT_LIMIT = 8.0

# Kernels allocate nothing, so they do not need Numba's reference counting on every slice.
_JIT_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

# The decorator for a function that only other compiled functions call.
jit_inline: Any = njit(
    forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_JIT_OPTIONS
)


def jit_kernel(function: Callable[..., None], signature: Any = None) -> Any:
    """Returns `function` compiled for calls from Python, eagerly if it has a `signature`.

    The name of its cache file includes a checksum of this package's source. Numba checks only the
    function's own file, and would run stale code for the functions that it calls.
    """
    source_paths = sorted(Path(__file__).parent.rglob("*.py"))
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in source_paths))
    function.__qualname__ += f"_{checksum:08x}"
    return njit(signature, nogil=True, cache=True, **_JIT_OPTIONS)(function)


def to_numpy(tensor: torch.Tensor) -> Any:
    """Returns a NumPy view of a CPU `tensor`. A bfloat16 tensor is viewed as int16."""
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy()
    return tensor.detach().numpy()


def ceil_div(dividend: int, divisor: int) -> int:
    """Returns `dividend / divisor`, rounded up."""
    return (dividend + divisor - 1) // divisor


def round_up(value: int, multiple: int) -> int:
    """Returns the smallest multiple of `multiple` that is at least `value`."""
    return ceil_div(value, multiple) * multiple


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


_VECTOR = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, F32_VECTOR)


def emit_broadcast(builder: Any, scalar: Any) -> Any:
    """Returns an LLVM vector with `scalar` in every lane."""
    zero_vector = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first_lane = builder.insert_element(zero_vector, scalar, I32(0))
    return builder.shuffle_vector(first_lane, zero_vector, ir.Constant(I32_VECTOR, None))


def emit_call(
    builder: Any, name: str, return_type: Any, arguments: Sequence[Any], **options: Any
) -> Any:
    """Returns the result of calling the LLVM intrinsic `name`. `options` go to `builder.call`."""
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **options)


def _get_data_pointer(context: Any, builder: Any, array_type: Any, array: Any) -> Any:
    return context.make_array(array_type)(context, builder, array).data


def _cast_to_vector(context: Any, builder: Any, numba_type: Any, value: Any) -> Any:
    if numba_type == _VECTOR:
        return value
    return emit_broadcast(builder, context.cast(builder, value, numba_type, types.float32))


def _register_operator(python_operator: Callable[..., Any], instruction: str) -> None:
    """Defines `python_operator` on two vectors, or a vector and a scalar, as `instruction`."""

    @type_callable(python_operator)
    def create_typer(context: Any) -> Any:
        return lambda left, right: _VECTOR if _VECTOR in (left, right) else None

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left = _cast_to_vector(context, builder, signature.args[0], arguments[0])
        right = _cast_to_vector(context, builder, signature.args[1], arguments[1])
        return getattr(builder, instruction)(left, right, flags=("contract",))

    lower_builtin(python_operator, _VECTOR, _VECTOR)(codegen)
    lower_builtin(python_operator, _VECTOR, types.Number)(codegen)
    lower_builtin(python_operator, types.Number, _VECTOR)(codegen)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


def _emit_masked_access(builder: Any, count: Any, emit_access: Callable[[Any], Any]) -> Any:
    """Returns the value of `emit_access(mask)`, where the mask selects the first `count` lanes."""
    counts = emit_broadcast(builder, builder.trunc(count, I32))
    mask = builder.icmp_signed("<", ir.Constant(I32_VECTOR, list(range(LANES))), counts)
    if _HAS_FAST_MASKED_ACCESS:
        return emit_access(mask)
    # Masks are slow on other processors, so a full vector gets a constant one, which LLVM removes.
    is_full = builder.icmp_signed(">=", count, I64(LANES))
    with builder.if_else(is_full, likely=True) as (full_branch, partial_branch):
        with full_branch:
            full_value = emit_access(ir.Constant(mask.type, 1))
            full_block = builder.block
        with partial_branch:
            partial_value = emit_access(mask)
            partial_block = builder.block
    if isinstance(full_value.type, ir.VoidType):
        return None
    merged_value = builder.phi(full_value.type)
    merged_value.add_incoming(full_value, full_block)
    merged_value.add_incoming(partial_value, partial_block)
    return merged_value


def _get_vector_pointer(builder: Any, data: Any, dtype: Any, offset: Any) -> tuple[Any, str]:
    """Returns a pointer to 16 elements from `data[offset]`, and its suffix in intrinsics' names."""
    element_type = I16 if dtype == types.int16 else F32
    suffix = "v16i16.p0" if dtype == types.int16 else "v16f32.p0"
    pointer_type = ir.VectorType(element_type, LANES).as_pointer()
    return builder.bitcast(builder.gep(data, [offset]), pointer_type), suffix


@intrinsic
def load(typing_context: Any, array: Any, offset: Any, count: Any) -> Any:
    """Returns min(`count`, 16) elements from `array[offset]`, with zeros in the other lanes."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array_value, offset_value, count_value = arguments
        data = _get_data_pointer(context, builder, array, array_value)
        pointer, suffix = _get_vector_pointer(builder, data, array.dtype, offset_value)
        stored_type = pointer.type.pointee

        def emit_load(mask: Any) -> Any:
            operands = [pointer, I32(_ALIGNMENT_BYTES), mask, ir.Constant(stored_type, None)]
            return emit_call(builder, f"llvm.masked.load.{suffix}", stored_type, operands)

        lanes = _emit_masked_access(builder, count_value, emit_load)
        if stored_type.element == F32:
            return lanes
        bits = builder.shl(builder.zext(lanes, I32_VECTOR), I32_VECTOR(BFLOAT16_SHIFT))
        return builder.bitcast(bits, F32_VECTOR)

    return _VECTOR(array, types.int64, types.int64), codegen


def _emit_partial_store(builder: Any, lanes: Any, pointer: Any, count: Any) -> Any:
    """Stores `count` < 16 lanes as 8 + 4 + 2 + 1. AVX2's masked store is slow on AMD processors."""
    element_type = lanes.type.element
    stack_slot = cgutils.alloca_once(builder, lanes.type)
    instruction = builder.store(lanes, stack_slot)

    def get_chunk_pointer(base: Any, offset: Any, size: int) -> Any:
        element_pointer = builder.gep(builder.bitcast(base, element_type.as_pointer()), [offset])
        return builder.bitcast(element_pointer, ir.VectorType(element_type, size).as_pointer())

    for size in 8, 4, 2, 1:
        with builder.if_then(builder.icmp_signed("!=", builder.and_(count, I64(size)), I64(0))):
            offset = builder.and_(count, I64(-2 * size))  # the total size of the larger chunks
            source = get_chunk_pointer(stack_slot, offset, size)
            target = get_chunk_pointer(pointer, offset, size)
            chunk = builder.load(source, align=_ALIGNMENT_BYTES)
            builder.store(chunk, target, align=_ALIGNMENT_BYTES)
    return instruction


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, count: Any, value: Any) -> Any:
    """Writes min(`count`, 16) lanes of `value`, a vector or a scalar, from `array[offset]`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_value, offset_value, count_value, stored_value = arguments
        data = _get_data_pointer(context, builder, array, array_value)
        pointer, suffix = _get_vector_pointer(builder, data, array.dtype, offset_value)
        lanes = _cast_to_vector(context, builder, value, stored_value)
        if pointer.type.pointee.element == I16:
            bits = builder.bitcast(lanes, I32_VECTOR)
            bits = builder.add(bits, I32_VECTOR(_BFLOAT16_ROUNDING_BIAS))
            bits = builder.lshr(bits, I32_VECTOR(BFLOAT16_SHIFT))
            lanes = builder.trunc(bits, pointer.type.pointee)

        def emit_store(mask: Any) -> Any:
            if _HAS_FAST_MASKED_ACCESS or isinstance(mask, ir.Constant):
                operands = [lanes, pointer, I32(_ALIGNMENT_BYTES), mask]
                return emit_call(builder, f"llvm.masked.store.{suffix}", ir.VoidType(), operands)
            return _emit_partial_store(builder, lanes, pointer, count_value)

        _emit_masked_access(builder, count_value, emit_store)

    return types.void(array, types.int64, types.int64, value), codegen


@intrinsic
def load_int16_pair(typing_context: Any, array: Any, pair_index: Any) -> Any:
    """Returns elements `2 * pair_index` and `2 * pair_index + 1` of `array` as one int32."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = _get_data_pointer(context, builder, array, arguments[0])
        words = builder.bitcast(data, I32.as_pointer())
        return builder.load(builder.gep(words, [arguments[1]]), align=_ALIGNMENT_BYTES)

    return types.int32(array, types.int64), codegen


def create_pack_intrinsic(lane_order: Sequence[int], half: Literal["low", "high"]) -> Any:
    """Returns an intrinsic that packs two vectors into one vector of 16-bit pairs.

    It takes the low or high `half` of each of their 32 lanes, in `lane_order`.
    """
    half_index = 1 if half == "high" else 0

    @intrinsic
    def pack_halves(typing_context: Any, first: Any, second: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            halves_type = ir.VectorType(I16, 2 * LANES)
            first_halves = builder.bitcast(arguments[0], halves_type)
            second_halves = builder.bitcast(arguments[1], halves_type)
            indices = [2 * lane + half_index for lane in lane_order]
            mask = ir.Constant(ir.VectorType(I32, 2 * LANES), indices)
            packed = builder.shuffle_vector(first_halves, second_halves, mask)
            return builder.bitcast(packed, F32_VECTOR)

        return _VECTOR(_VECTOR, _VECTOR), codegen

    return pack_halves


@intrinsic
def prefetch(typing_context: Any, array: Any) -> Any:
    """Prefetches every cache line of the contiguous `array`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row = context.make_array(array)(context, builder, arguments[0])
        data = builder.bitcast(row.data, ir.IntType(8).as_pointer())
        byte_count = builder.mul(row.nitems, row.itemsize)
        hints = [I32(0), I32(2), I32(1)]  # a read, with moderate locality, into the data cache
        step = I64(_CACHE_LINE_BYTES)
        with cgutils.for_range_slice(builder, I64(0), byte_count, step) as (offset, _):
            address = builder.gep(data, [offset])
            emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *hints])

    return types.void(array), codegen


@intrinsic
def zeros(typing_context: Any) -> Any:
    """Returns a vector of zeros."""
    return _VECTOR(), lambda *_: ir.Constant(F32_VECTOR, None)


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Returns the sum of the lanes of `vector`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = "llvm.vector.reduce.fadd.v16f32"
        return emit_call(builder, name, F32, [F32(0), arguments[0]], fastmath=("reassoc",))

    return types.float32(_VECTOR), codegen


@intrinsic
def _clamp(typing_context: Any, vector: Any, limit: Any) -> Any:
    """Returns `vector` clamped to [-`limit`, `limit`]. A NaN remains a NaN."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = arguments[0]
        upper_bound = _cast_to_vector(context, builder, limit, arguments[1])
        lower_bound = builder.fneg(upper_bound)
        lanes = builder.select(builder.fcmp_ordered(">", lanes, upper_bound), upper_bound, lanes)
        return builder.select(builder.fcmp_ordered("<", lanes, lower_bound), lower_bound, lanes)

    return _VECTOR(_VECTOR, limit), codegen


@jit_inline
def tanh(x: Any) -> Any:
    """Returns tanh of the vector `x`, by a minimax rational fit with float32's accuracy."""
    x = _clamp(x, _TANH_INPUT_LIMIT)
    x2 = x * x
    numerator = (
        ((1.520909329e-8 * x2 + 2.187964209e-5) * x2 + 3.570694485e-3) * x2 + 0.1344373989
    ) * x2
    denominator = (
        ((8.513843531e-7 * x2 + 3.409808764e-4) * x2 + 2.616101311e-2) * x2 + 0.4677706774
    ) * x2
    return (x * numerator + x) / (denominator + 1.0)


@jit_inline
def sigmoid(x: Any) -> Any:
    """Returns the logistic function of the vector `x`."""
    return 0.5 * tanh(0.5 * x) + 0.5


@jit_inline
def copy_elements(source: Any, target: Any, count: int) -> None:
    """Copies the first `count` elements of `source` to `target`, converting their type."""
    for i in range(0, count, LANES):
        store(target, i, count - i, load(source, i, count - i))


@jit_inline
def fill_zeros(target: Any, count: int) -> None:
    """Sets the first `count` elements of `target` to zero."""
    for i in range(0, count, LANES):
        store(target, i, count - i, 0.0)
