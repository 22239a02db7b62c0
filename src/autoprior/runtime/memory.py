"""Returns freed memory to the operating system between the stages of a large job."""

import ctypes
import sys

MIN_TRIMMED_VALUES = 2**20
"""For a smaller signal, the page faults after trimming cost more than the memory is worth."""


def release_freed_memory(value_count: int) -> None:
    """Trim glibc's heaps, if the signal has at least `MIN_TRIMMED_VALUES` values.

    glibc keeps freed arrays of up to 32 MB in one heap per thread, where no other thread can reuse
    them. Other C libraries have no such call.
    """
    if value_count >= MIN_TRIMMED_VALUES and sys.platform == "linux":
        c_library = ctypes.CDLL(None)
        if hasattr(c_library, "malloc_trim"):
            c_library.malloc_trim(0)
