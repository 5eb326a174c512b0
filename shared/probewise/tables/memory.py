"""Refuses a table that would not fit into memory, before any of it is read."""

import os
import sys

from probewise.errors import LimitError


def enforce_memory(needed: int, what: str) -> None:
    """Refuse `what`, such as "5,000 readings", if it needs more bytes than the process can have."""
    if sys.platform == "win32":  # which grows its page file instead
        return
    import resource

    most = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        most = min(most, limit)
    if needed > most:
        raise LimitError(
            f"{what} need about {needed / 1e9:.1f} GB of memory, and there are {most / 1e9:.1f}; "
            "give fewer files"
        )
