"""Detects operations that make the host wait for a device, or that mix it with the device."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_aten = torch.ops.aten
_VALUE_DEPENDENT_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_INDEXING_OPERATIONS = {_aten.index, _aten.index_put, _aten.index_put_, _aten._index_put_impl_}
_UNTAGGED_READS = {_aten._linalg_check_errors, _aten._linalg_eigh}


class HostAccessError(RuntimeError):
    """An operation synchronizes with the device, or needs a tensor that is on the host."""


class HostAccessDetector(TorchDispatchMode):
    """Raises `HostAccessError` before such an operation runs. Any device but the CPU counts."""

    def __init__(self, allow_uploads: bool = False) -> None:
        """`allow_uploads` permits non-blocking copies to the device, which no graph can hold."""
        super().__init__()
        self._allow_uploads = allow_uploads

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if problem := self._find_problem(func, args, kwargs):
            raise HostAccessError(f"{func.overloadpacket.__name__} {problem}")
        return func(*args, **kwargs)

    def _find_problem(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        operation = func.overloadpacket
        if operation is _aten._to_copy:
            target = kwargs.get("device") or args[0].device
            return self._check_copy(args[0].device, target, kwargs.get("non_blocking", False))
        if operation is _aten.copy_:
            return self._check_copy(args[1].device, args[0].device, args[2:] == (True,))
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if all(tensor.is_cpu for tensor in tensors):
            return None
        if operation is _aten.lift_fresh:
            return "makes a device tensor from Python values"
        if any(tensor.is_cpu and tensor.ndim > 0 for tensor in tensors):
            return "mixes a host tensor with device tensors"
        if operation in _INDEXING_OPERATIONS:
            reads_values = any(i is not None and i.dtype == torch.bool for i in args[1])
        else:
            is_tagged = not _VALUE_DEPENDENT_TAGS.isdisjoint(func.tags)
            reads_values = is_tagged or operation in _UNTAGGED_READS
        return "reads a device tensor's values on the host" if reads_values else None

    def _check_copy(self, source: torch.device, target: torch.device, is_async: bool) -> str | None:
        if source.type == target.type:
            return None
        if target.type == "cpu":
            return "copies a tensor to the host"
        return None if self._allow_uploads and is_async else "copies a tensor from the host"
