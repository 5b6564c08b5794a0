"""How much memory a compiled program may still take."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

# A container's limit and use, which the system's own figures do not show.
_CGROUP = Path("/sys/fs/cgroup")


def free_bytes(device: Any) -> int:
    """What is free on a JAX device. For a CPU, the least that any limit on this process leaves."""
    if (stats := device.memory_stats()) and "bytes_limit" in stats:
        return stats["bytes_limit"] - stats["bytes_in_use"]
    process = psutil.Process()
    free = [psutil.virtual_memory().available]
    # Only some systems have these limits, and a container without one holds the word "max".
    with suppress(AttributeError):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    with suppress(OSError, ValueError):
        free.append(int((_CGROUP / "memory.max").read_text()) - process.memory_info().rss)
    return max(0, min(free))


def working_bytes(compiled: Any) -> int:
    """What one run of a compiled program takes on each device, beyond its arguments."""
    plan = compiled.memory_analysis()
    return plan.temp_size_in_bytes + plan.output_size_in_bytes if plan else 0
