"""The memory that this process and its children may use, in a container or a Slurm job too."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class MemoryLimit(NamedTuple):
    total_bytes: int
    available_bytes: int


class _CgroupFiles(NamedTuple):
    """The names in the kernel's documentation of one version of the memory controller."""

    limits: tuple[str, ...]
    usage: str
    page_cache_keys: tuple[str, ...]  # in `memory.stat`; the usage includes this reclaimable memory


_V1_FILES = _CgroupFiles(
    limits=("memory.limit_in_bytes",),
    usage="memory.usage_in_bytes",
    page_cache_keys=("total_active_file", "total_inactive_file"),
)
_V2_FILES = _CgroupFiles(
    limits=("memory.max", "memory.high"),
    usage="memory.current",
    page_cache_keys=("active_file", "inactive_file"),
)


def _read_text(path: Path) -> str:
    """Returns "" for a file that this system does not have or does not expose."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _read_cgroup_limits(directory: Path, files: _CgroupFiles) -> Iterator[MemoryLimit]:
    statistics = dict(line.split() for line in _read_text(directory / "memory.stat").splitlines())
    page_cache_bytes = sum(int(statistics.get(key, 0)) for key in files.page_cache_keys)
    used_bytes = max(0, int(_read_text(directory / files.usage) or 0) - page_cache_bytes)
    for name in files.limits:
        value = _read_text(directory / name)
        if value.isdigit():  # "max" means unlimited
            yield MemoryLimit(int(value), int(value) - used_bytes)


def _iter_cgroup_limits() -> Iterator[MemoryLimit]:
    """Includes the ancestors: Slurm limits a job's cgroup, and a container's is the mount root."""
    for line in _read_text(_MEMBERSHIP_FILE).splitlines():
        _, controllers, cgroup_name = line.split(":", 2)
        cgroup_path = PurePosixPath(cgroup_name.lstrip("/"))
        for path in cgroup_path, *cgroup_path.parents:
            if not controllers:
                yield from _read_cgroup_limits(_CGROUP_ROOT / path, _V2_FILES)
            elif "memory" in controllers.split(","):
                yield from _read_cgroup_limits(_CGROUP_ROOT / "memory" / path, _V1_FILES)


def _iter_slurm_limits() -> Iterator[MemoryLimit]:
    """A cluster without cgroups enforces `--mem` and `--mem-per-cpu` by polling."""
    megabytes = int(os.environ.get("SLURM_MEM_PER_NODE") or 0)
    if not megabytes:
        cpu_count = int(os.environ.get("SLURM_CPUS_ON_NODE") or 1)
        megabytes = cpu_count * int(os.environ.get("SLURM_MEM_PER_CPU") or 0)
    if megabytes:  # 0 means all of the node's memory
        total_bytes = megabytes * 2**20
        yield MemoryLimit(total_bytes, total_bytes - psutil.Process().memory_info().rss)


def measure_memory_limit() -> MemoryLimit:
    """Returns the minimum of the host's, the cgroups' and the Slurm job's total and free memory."""
    host_memory = psutil.virtual_memory()
    limits = [
        MemoryLimit(host_memory.total, host_memory.available),
        *_iter_cgroup_limits(),
        *_iter_slurm_limits(),
    ]
    return MemoryLimit(
        total_bytes=min(limit.total_bytes for limit in limits),
        available_bytes=max(0, min(limit.available_bytes for limit in limits)),
    )
