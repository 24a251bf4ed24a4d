"""Captures and replays CUDA graphs. A step's kernels take longer to launch than to run."""

from collections.abc import Hashable, Sequence
from functools import cache

import torch

from harness.training.executors.protocol import Task

_MAX_GRAPHS = 300  # a task with a new key then runs eagerly
_SIDE_STREAM_COUNT = 6


@cache
def _get_stream(index: int) -> torch.cuda.Stream:
    """Every run uses the same streams, because cuBLAS keeps a workspace for each one."""
    return torch.cuda.Stream()


def run_on_parallel_streams(tasks: Sequence[Task]) -> None:
    """Runs independent tasks on side streams, which become the branches of a captured graph."""
    main_stream = torch.cuda.current_stream()
    side_streams = [_get_stream(1 + index) for index in range(min(_SIDE_STREAM_COUNT, len(tasks)))]
    for index, stream in enumerate(side_streams):
        stream.wait_stream(main_stream)
        with torch.cuda.stream(stream):
            for task in tasks[index :: len(side_streams)]:
                task()
    for stream in side_streams:
        main_stream.wait_stream(stream)


class CudaGraphCache:
    """Runs the task of a key eagerly the first time, and as a graph from then on.

    A task's inputs and outputs must be tensors that outlive it, since all the graphs share their
    other memory. Use one thread: the eager run initializes that thread's library handles.
    """

    def __init__(self) -> None:
        self._warm_keys: set[Hashable] = set()
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._memory_pool = torch.cuda.graph_pool_handle()

    def run_or_replay(self, key: Hashable, task: Task) -> None:
        if key not in self._graphs:
            stream = _get_stream(0)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                if key in self._warm_keys and len(self._graphs) < _MAX_GRAPHS:
                    self._graphs[key] = self._capture(task)
                else:
                    self._warm_keys.add(key)
                    task()
            torch.cuda.current_stream().wait_stream(stream)
        if key in self._graphs:
            self._graphs[key].replay()

    def _capture(self, task: Task) -> torch.cuda.CUDAGraph:
        """Unlike `torch.cuda.graph`, this neither synchronizes nor empties the memory cache."""
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._memory_pool, capture_error_mode="thread_local")
        try:
            task()
        finally:
            graph.capture_end()
        return graph
