"""Time and memory on a CPU or a GPU."""

import contextlib
import ctypes
import gc
import re
import sys
import time
from pathlib import Path

import torch

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
ON_GPU = DEVICE.type == "cuda"


def synchronize():
    if ON_GPU:
        torch.cuda.synchronize()


def elapsed_on_host(work):
    """Does not wait for what `work` left queued on a GPU."""
    synchronize()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def elapsed_on_gpu(work):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


@contextlib.contextmanager
def peak_memory():
    """Gives a list, which afterwards holds how many bytes the block added at its peak (None where that is unknown)."""
    result = [None]
    gc.collect()
    if ON_GPU:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        yield result
        result[0] = torch.cuda.max_memory_allocated() - before
    elif sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the resident high-water mark
        before = _high_water_mark()
        yield result
        result[0] = max(0, _high_water_mark() - before)
    else:
        yield result


def _high_water_mark():
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
