import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import linear
from torch.utils._python_dispatch import TorchDispatchMode

from readers.kernels.matmul import bfloat16
from readers.kernels.matmul.bfloat16 import Bfloat16MatmulMode, matmul_bfloat16
from readers.kernels.matmul.reference import matmul_reference
from tests.helpers.batches import (
    RECURRENT_READERS,
    collate_all,
    make_collator,
    make_example,
    make_reader,
)

AXIS_ORDERS = {"row_major": (0, 1, 2), "column_major": (0, 2, 1), "batch_minor": (2, 1, 0)}
LAYOUTS = st.sampled_from(list(AXIS_ORDERS))


@pytest.fixture(autouse=True)
def enable_kernel_on_any_cpu(monkeypatch):
    monkeypatch.setattr(bfloat16, "IS_SUPPORTED", True)
    torch.manual_seed(0)


def make_nan_padded_tensor(layout, shape):
    """Returns a random view into a buffer of NaNs, which exposes any out-of-bounds read."""
    axis_order = AXIS_ORDERS[layout]
    buffer = torch.full([shape[axis] + 2 for axis in axis_order], torch.nan, dtype=torch.bfloat16)
    return buffer[1:-1, 1:-1, 1:-1].permute(axis_order).normal_()


@given(
    row_count=st.integers(1, 300),
    depth=st.integers(1, 40) | st.integers(1000, 1600),
    column_count=st.integers(1, 70),
    layouts=st.tuples(LAYOUTS, LAYOUTS, LAYOUTS),
)
def test_matmul_matches_reference_for_any_shape_and_layout(row_count, depth, column_count, layouts):
    shapes = (2, row_count, depth), (2, depth, column_count), (2, row_count, column_count)
    operands = [
        make_nan_padded_tensor(layout, shape) for layout, shape in zip(layouts, shapes, strict=True)
    ]
    torch.testing.assert_close(
        matmul_bfloat16(*operands).double(), matmul_reference(*operands), rtol=2**-8, atol=1e-3
    )


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_non_finite_value_affects_only_its_row_or_column(value):
    left = torch.randn(2, 7, 21).bfloat16()
    right = torch.randn(2, 21, 18).bfloat16()
    left[0, 2, 5] = value
    right[0, 20, 17] = value
    assert matmul_bfloat16(left, right).isfinite().equal(matmul_reference(left, right).isfinite())


@pytest.mark.parametrize(
    "operation, shapes",
    [
        (linear, [(5, 30, 7), (9, 7), (9,)]),
        (linear, [(30, 7), (1, 7)]),
        (linear, [(7,), (9, 7)]),
        (linear, [(3, 7), (7,)]),
        (linear, [(5, 3, 0), (9, 0), (9,)]),
        (torch.baddbmm, [(5, 1, 9), (5, 30, 7), (5, 7, 9)]),
        (torch.baddbmm, [(5, 30, 1), (5, 30, 7), (5, 7, 9)]),
        (lambda *args: torch.baddbmm(*args, beta=2), [(9,), (5, 30, 7), (5, 7, 9)]),
        (lambda left, right: left @ right, [(5, 30, 7), (5, 7, 9)]),
        (lambda left, right: left @ right, [(5, 30, 7), (1, 7, 9)]),
        (torch.matmul, [(2, 5, 30, 7), (7, 9)]),
    ],
)
def test_mode_matches_autocast_in_values_and_gradients(operation, shapes):
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]

    def compute_output_and_gradients(mode):
        with mode:
            output = operation(*inputs)
        return output, *torch.autograd.grad(output.float().sin().sum(), inputs)

    actual_tensors = compute_output_and_gradients(Bfloat16MatmulMode())
    expected_tensors = compute_output_and_gradients(torch.autocast("cpu"))
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert (actual - expected).norm() <= 0.03 * expected.norm()


class MatmulShapeRecorder(TorchDispatchMode):
    """Records the operand shapes of the bfloat16 matmuls that torch itself executes."""

    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function.overloadpacket.__name__.endswith("mm") and result.dtype == torch.bfloat16:
            self.shapes.add(tuple(operand.shape for operand in args))
        return result


@pytest.mark.parametrize("reader_name", RECURRENT_READERS)
def test_torch_matmul_shapes_do_not_depend_on_passage_length(reader_name):
    def record_shapes(extra_token_count):
        context = "Ada is here" + " now" * extra_token_count
        collator = make_collator([make_example("Who is here?", context, "Ada")])
        reader = make_reader(reader_name, collator)
        batch = collate_all(collator)
        with MatmulShapeRecorder() as recorder:
            with Bfloat16MatmulMode():
                pointers = reader(batch)
            sum((pointer.start + pointer.end).sum() for pointer in pointers).backward()
        return recorder.shapes

    assert record_shapes(3) == record_shapes(8)


def test_mode_respects_disabled_autocast():
    matrices = torch.randn(2, 5, 5)
    with Bfloat16MatmulMode(), torch.autocast("cpu", enabled=False):
        actual = matrices @ matrices
    assert actual.equal(matrices @ matrices)
