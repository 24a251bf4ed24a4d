"""Selects the step executor for a device and the setting `kernels`."""

from harness.config.settings import Settings
from harness.errors import UserError
from harness.training.executors.cpu import CpuStepExecutor
from harness.training.executors.cuda import CudaStepExecutor
from harness.training.executors.cuda_graph import CudaGraphStepExecutor
from harness.training.executors.graph_cache import CudaGraphCache
from harness.training.executors.protocol import StepExecutor
from harness.training.gradients import GradientComputer


def build_step_executor(gradients: GradientComputer, settings: Settings) -> StepExecutor:
    """Returns the executor, or raises `UserError` if `kernels=compiled` cannot be honored."""
    compute = gradients.compute
    if compute.device.type == "cpu":
        if compute.kernels == "compiled":
            raise UserError("kernels=compiled captures CUDA graphs, and needs a GPU")
        return CpuStepExecutor(gradients, settings.micro_batch)
    if compute.kernels != "compiled":
        return CudaStepExecutor(gradients)
    executor = CudaGraphStepExecutor(gradients, CudaGraphCache())
    if obstacle := executor.find_obstacle():
        raise UserError(f"kernels=compiled cannot capture this reader: {obstacle}")
    return executor
