"""How much memory this process may use."""

import math
import os
from pathlib import Path, PurePosixPath

# By the controllers that a line of /proc/self/cgroup names: version 2 names none.
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def usable_memory(root: Path = Path("/")) -> float:
    """Bytes: the machine's memory, or the least limit of a container or control group around us."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        own = PurePosixPath(group.lstrip("/"))
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            # A parent's limit binds too, and a container may see its own group as the root.
            for folder in (own, *own.parents):
                file = root / "sys/fs/cgroup" / controller / folder / _LIMIT_FILES[controller]
                if (limit := _text(file).strip()).isdecimal():
                    limits.append(int(limit))
    return min(limits)


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
