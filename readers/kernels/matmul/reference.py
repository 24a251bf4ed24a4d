"""Matrix multiplication in float64, against which the 16-bit kernels are tested."""

from torch import Tensor


def matmul_reference(left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    """Returns `left` [..., rows, depth] @ `right` [..., depth, columns] + `addend`, in float64."""
    result = left.double() @ right.double()
    if addend is None:
        return result
    return result + addend.double()
