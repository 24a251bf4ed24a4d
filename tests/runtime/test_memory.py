import platform

import pytest

from harness.runtime import memory
from harness.runtime.device import CPU
from harness.utils.process_pool import create_process_pool

BLOCK_MB = 8  # below the size from which the allocator maps each block separately


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tests glibc's allocator")
def test_peak_excludes_the_memory_that_the_worker_retained_from_its_previous_run():
    def measure_run(block_count):
        from harness.runtime.thread_pool import get_thread_pool

        def allocate_blocks():
            return len([b"x" * (BLOCK_MB * 2**20) for _ in range(block_count)])

        memory.reset_peak_memory(CPU)
        get_thread_pool(1).submit(allocate_blocks).result()
        allocate_blocks()
        return memory.get_peak_memory_mb(CPU)

    pool = create_process_pool(1)
    try:
        first_mb, large_mb, second_mb = pool.map(measure_run, [1, 50, 1])
    finally:
        pool.shutdown(kill_workers=True)
    assert large_mb > first_mb + 350
    assert second_mb < first_mb + 80


def test_meter_excludes_an_earlier_peak_that_the_system_cannot_reset(monkeypatch):
    monkeypatch.setattr(memory, "reset_peak_memory", lambda device: None)
    assert b"x" * (200 * 2**20)
    earlier_peak_mb = memory.get_peak_memory_mb(CPU)
    meter = memory.PeakMemoryMeter(CPU)
    initial_mb = meter.get_peak_mb()
    block = b"x" * (50 * 2**20)
    meter.sample()
    del block
    assert initial_mb + 40 < meter.get_peak_mb() < earlier_peak_mb - 100
