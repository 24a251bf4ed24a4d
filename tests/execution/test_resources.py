import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.execution.resources import AvailableResources
from harness.utils import memory_limit
from harness.utils.process_pool import get_max_worker_count

GIB = 2**30


@pytest.mark.parametrize(("memory_gib", "expected"), [(2, 1), (3, 1), (4, 2), (6, 4), (64, 16)])
def test_thread_count_is_limited_by_memory(memory_gib, expected):
    assert AvailableResources(16, memory_gib * GIB).get_threads_per_worker(1) == expected


@given(
    core_count=st.integers(1, 128), memory_gib=st.floats(2.5, 512), job_count=st.integers(1, 200)
)
def test_workers_and_threads_fit_the_cores_and_the_memory(core_count, memory_gib, job_count):
    resources = AvailableResources(core_count, memory_gib * GIB)
    worker_count = min(job_count, resources.get_max_workers())
    thread_count = resources.get_threads_per_worker(worker_count)
    assert 1 <= worker_count * thread_count <= core_count
    assert worker_count * (2.5 + thread_count - 1) <= memory_gib


V1_UNLIMITED = 9223372036854771712


@pytest.fixture
def write_cgroups(tmp_path, monkeypatch):
    """Returns a function that replaces the kernel's cgroup files with the given ones."""
    monkeypatch.setattr(memory_limit, "_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(memory_limit, "_CGROUP_ROOT", tmp_path)
    for name in "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU":
        monkeypatch.delenv(name, raising=False)

    def write(contents_by_path):
        for name, content in contents_by_path.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    return write


@pytest.mark.parametrize(
    "contents_by_path",
    [
        {
            "membership": "0::/",
            "memory.max": 900,
            "memory.high": "max",
            "memory.current": 700,
            "memory.stat": "anon 400\nactive_file 100\ninactive_file 200",
        },
        {
            "membership": "0::/slurm/job_7/step_0",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_7/memory.high": 600,
            "slurm/job_7/memory.current": 100,
        },
        {
            "membership": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc",
            "memory/memory.limit_in_bytes": 800,
            "memory/memory.usage_in_bytes": 400,
            "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100",
        },
        {
            "membership": "4:memory:/slurm/job_7/step_0\n0::/",
            "memory/slurm/job_7/step_0/memory.limit_in_bytes": V1_UNLIMITED,
            "memory/slurm/job_7/memory.limit_in_bytes": 500,
        },
    ],
    ids=["v2 container", "v2 Slurm", "v1 container", "v1 Slurm"],
)
def test_available_memory_is_limited_by_the_cgroup(contents_by_path, write_cgroups):
    write_cgroups(contents_by_path)
    resources = AvailableResources.measure()
    assert resources.memory_bytes == 500
    assert resources.get_max_workers() == get_max_worker_count(GIB) == 1


def test_total_memory_without_a_limit_is_the_hosts(write_cgroups):
    write_cgroups({"membership": "4:memory:/", "memory/memory.limit_in_bytes": V1_UNLIMITED})
    assert memory_limit.measure_memory_limit().total_bytes == psutil.virtual_memory().total


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_MEM_PER_NODE": "1024"}, {"SLURM_MEM_PER_CPU": "256", "SLURM_CPUS_ON_NODE": "4"}],
)
def test_memory_is_limited_by_a_slurm_job_without_cgroups(variables, write_cgroups, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert AvailableResources.measure().memory_bytes < GIB
    assert memory_limit.measure_memory_limit().total_bytes == GIB
