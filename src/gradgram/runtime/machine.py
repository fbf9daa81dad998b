"""The cores and the memory that this process may use, within the limits of a container, a service or a Slurm job."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path("/")
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")  # of cgroups version 2, and of version 1
_CPU_LIMITS = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")  # either version gives a quota, then its period


def _cgroup_files(controller: str, names: tuple[str, ...]) -> Iterator[str]:
    """The text of some files of this process's control group and of each above it. Any of them can set a limit."""
    groups = {"/"}
    with suppress(OSError):
        for line in (ROOT / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                groups |= {group, *map(str, Path(group).parents)}
    for group in groups:
        for mount in ("", controller):
            for name in names:
                with suppress(OSError):
                    yield (ROOT / "sys/fs/cgroup" / mount / group.lstrip("/") / name).read_text().strip()


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def free_memory() -> int:
    limits = [int(text) for text in _cgroup_files("memory", _MEMORY_LIMITS) if text.isdecimal()]
    megabytes = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")  # Slurm may use no cgroup
    return min([int(psutil.virtual_memory().available), *filter(None, [*limits, megabytes << 20])])


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    figures = " ".join(_cgroup_files("cpu", _CPU_LIMITS)).split()
    quotas = zip(figures[::2], figures[1::2], strict=False)
    limits = [math.ceil(int(quota) / int(period)) for quota, period in quotas if quota.isdecimal()]
    return min([allowed, *filter(None, [*limits, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")])])
