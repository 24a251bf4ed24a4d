"""Thread pools whose threads each run single-threaded torch operations."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch


def _initialize_thread() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


@cache
def get_thread_pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=_initialize_thread)
