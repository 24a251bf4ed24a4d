"""SOAP (Vyas et al. 2024): AdamW in the eigenbases of each matrix's gradient covariances.

A recurrent layer's inputs are correlated. Adam scales each coordinate alone, so it takes large
steps in the few directions that they share, which saturates the layer, and small steps elsewhere.

Departures from the paper: a covariance is updated every fourth step; the eigenbases are also
refreshed at a few early steps; second moments are carried to a new basis by the squared change of
basis; and on a CPU a refresh is an exact eigendecomposition.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from harness.runtime.device import pin_for_device
from harness.training.eigenbasis import compute_eigenbasis, refine_eigenbasis
from harness.training.executors.protocol import Stage

_MAX_PRECONDITIONER_DIM = 1024  # a longer axis keeps the identity as its basis
_COVARIANCE_INTERVAL = 4  # steps
_EARLY_REFRESH_STEPS = 4, 16, 32, 64, 128, 256, 512  # the eigenvectors change quickly at first
_EPSILON = 1e-8


def _stack(tensors: Sequence[Any]) -> Tensor:
    """Returns a single tensor itself, with no copy and no new axis."""
    return tensors[0] if len(tensors) == 1 else torch.stack(list(tensors))


def _project(x: Tensor, basis: Tensor, axis: int) -> Tensor:
    return x @ basis if axis == -1 else basis.mT @ x


def _create_state(parameter: Tensor) -> dict[str, Tensor]:
    state = {"mean": torch.zeros_like(parameter), "square": torch.zeros_like(parameter)}
    if parameter.ndim < 2 or not parameter.numel():
        return state
    for axis in -1, -2:
        if (size := parameter.shape[axis]) <= _MAX_PRECONDITIONER_DIM:
            identity = torch.eye(size, device=parameter.device).repeat(*parameter.shape[:-2], 1, 1)
            state |= {f"covariance{axis}": torch.zeros_like(identity), f"basis{axis}": identity}
    return state


class _Bucket:
    """Parameters of one shape, which are updated together. Their states are views of a stack."""

    def __init__(self, parameters: list[Tensor], states: list[dict[str, Tensor]]) -> None:
        self._parameters = parameters
        self._state = {name: _stack([state[name] for state in states]) for name in states[0]}
        self.axes = [axis for axis in (-1, -2) if f"basis{axis}" in self._state]
        for name, stacked in self._state.items():
            for state, view in zip(states, self._unstack(stacked), strict=True):
                state[name] = view

    def _unstack(self, stacked: Tensor) -> list[Tensor]:
        return [stacked] if len(self._parameters) == 1 else list(stacked.unbind())

    def _get_gradient(self) -> Tensor:
        return _stack([parameter.grad for parameter in self._parameters])

    def update_covariance(self, axis: int, beta2: float) -> None:
        rows = self._get_gradient() if axis == -1 else self._get_gradient().mT
        self._state[f"covariance{axis}"].lerp_(rows.mT @ rows, 1 - beta2**_COVARIANCE_INTERVAL)

    def refresh_eigenbases(self, is_exact: bool) -> None:
        """Updates each basis from its covariance, and carries Adam's moments over to it."""
        state = self._state
        for axis in self.axes:
            covariance = state[f"covariance{axis}"]
            basis = state[f"basis{axis}"]
            if is_exact:
                new_basis = compute_eigenbasis(covariance)
            else:
                new_basis = refine_eigenbasis(covariance, basis)
            change = basis.mT @ new_basis
            state["mean"].copy_(_project(state["mean"], change, axis))
            state["square"].copy_(_project(state["square"], change.square(), axis))
            basis.copy_(new_basis)

    @torch.no_grad()
    def update_parameters(
        self, betas: tuple[float, float], factors: Tensor, matmul_dtype: torch.dtype
    ) -> None:
        decay_factor, step_size, epsilon = factors
        bases = {axis: self._state[f"basis{axis}"].to(matmul_dtype) for axis in self.axes}
        gradient = self._get_gradient().to(matmul_dtype)
        for axis, basis in bases.items():
            gradient = _project(gradient, basis, axis)
        gradient = gradient.to(self._state["mean"].dtype)
        mean = self._state["mean"].lerp_(gradient, 1 - betas[0])
        square = self._state["square"].lerp_(gradient.square(), 1 - betas[1])
        direction = (mean / square.sqrt().add_(epsilon)).to(matmul_dtype)
        for axis, basis in bases.items():
            direction = _project(direction, basis.mT, axis)
        updated = _stack(self._parameters).mul_(decay_factor).addcmul_(direction, step_size)
        if len(self._parameters) > 1:
            torch._foreach_copy_(self._parameters, self._unstack(updated))


class SOAP(torch.optim.Optimizer):
    def __init__(
        self,
        params: Any,
        lr: float,
        *,
        betas: tuple[float, float],
        weight_decay: float = 0.0,
        refresh_interval: int = 32,
        matmul_dtype: torch.dtype = torch.float32,
        batched: bool = False,
    ) -> None:
        """Every parameter needs a gradient at every step.

        The eigenbases are refreshed every `refresh_interval` steps. Gradients are projected into
        them, and updates out of them, in `matmul_dtype`. `batched` is for a GPU: it updates the
        parameters of one shape together, and refreshes by orthogonal iteration, so that no step
        synchronizes.
        """
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})
        self._refresh_interval = refresh_interval
        self._matmul_dtype = matmul_dtype
        self._batched = batched
        # The numbers that change at each step are on the device, where a CUDA graph reads them.
        device = next(p.device for group in self.param_groups for p in group["params"])
        self._factors = torch.zeros(len(self.param_groups), 3, device=device)
        self._build_stages()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._build_stages()

    def _build_stages(self) -> None:
        """Creates any state that is missing, stacks it, and binds the tasks of a step to it."""
        self._step_count = torch.zeros(())
        covariance_tasks, refresh_tasks, update_tasks = [], [], []
        for group, factors in zip(self.param_groups, self._factors, strict=True):
            members = defaultdict(list)
            for index, parameter in enumerate(group["params"]):
                self.state[parameter] = self.state[parameter] or _create_state(parameter)
                self._step_count.copy_(self.state[parameter].pop("step", self._step_count))
                members[parameter.shape if self._batched else index].append(parameter)
            for parameters in members.values():
                bucket = _Bucket(parameters, [self.state[parameter] for parameter in parameters])
                betas = group["betas"]
                covariance_tasks += [
                    partial(bucket.update_covariance, axis, betas[1]) for axis in bucket.axes
                ]
                refresh_tasks.append(partial(bucket.refresh_eigenbases, not self._batched))
                update_tasks.append(
                    partial(bucket.update_parameters, betas, factors, self._matmul_dtype)
                )
        for state in self.state.values():
            state["step"] = self._step_count
        self._covariance_stage = Stage("covariance", covariance_tasks, is_capturable=True)
        self._refresh_stage = Stage("refresh", refresh_tasks, is_capturable=self._batched)
        self._update_stage = Stage("update", update_tasks, is_capturable=True)

    def build_step_stages(self) -> list[Stage]:
        """Advances the step count, and returns the stages that complete that step."""
        step = int(self._step_count.add_(1))
        factors = []
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            first_correction = 1 - beta1**step
            second_correction = math.sqrt(1 - beta2**step)
            decay_factor = 1 - group["lr"] * group["weight_decay"]
            step_size = -group["lr"] * second_correction / first_correction
            factors.append((decay_factor, step_size, _EPSILON * second_correction))
        host_factors = pin_for_device(torch.tensor(factors), self._factors.device)
        self._factors.copy_(host_factors, non_blocking=True)

        stages = []
        if step % _COVARIANCE_INTERVAL == 0:
            stages.append(self._covariance_stage)
        if step in _EARLY_REFRESH_STEPS or step % self._refresh_interval == 0:
            stages.append(self._refresh_stage)
        return [*stages, self._update_stage]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates every parameter, and returns what `closure` returns, as in torch."""
        loss = closure() if closure else None
        for stage in self.build_step_stages():
            for task in stage.tasks:
                task()
        return loss
