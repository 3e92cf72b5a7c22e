"""`make gpu`: builds, tests, sanitizes and benchmarks, in under ten minutes and with no network.

A stage that fails or runs out of time does not stop the rest. Without a GPU it is a rehearsal, and saves no figures.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

ON_GPU = torch.cuda.is_available()
LOGS = Path("build/gpu")
PYTEST = [sys.executable, "-m", "pytest", "-q"]
CHECK_SECONDS = 130
GRACE = 5  # seconds for an interrupted benchmark to save what it has


def stage(name, seconds, command, **environment):
    """Returns whether it passed. A rehearsal has no time limit."""
    start, log = time.monotonic(), LOGS / f"{name}.log"
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", **environment}
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)
        try:
            verdict = "ok" if process.wait(seconds if ON_GPU else None) == 0 else "FAILED"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME"
        finally:
            _stop(process)
    print(f"{name:<10} {verdict:<12} {time.monotonic() - start:4.0f} s  {log}", flush=True)
    return verdict == "ok"


def _stop(process):
    for request in (signal.SIGINT, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, request)
            try:
                process.wait(GRACE)
            except subprocess.TimeoutExpired:
                continue


def checks():
    workers = ["-n", "5", "--dist", "worksteal"] if ON_GPU else []
    files = ["gpu", "rule", "edges", "randomness"] if ON_GPU else ["gpu"]
    suites = [f"tests/sampling/test_{name}.py" for name in files]
    for backend in ("triton", "cuda"):  # apart, as one CUDA error spoils the rest of a process
        yield backend, CHECK_SECONDS, [*PYTEST, *workers, "-k", backend, *suites]
    yield (
        "decoding",
        CHECK_SECONDS,
        [*PYTEST, "-n", "3" if ON_GPU else "0", "-m", "gpu", "tests/decoding/test_models.py"],
    )
    yield "check", CHECK_SECONDS, [sys.executable, "-m", "lqcd_kernels.cli", "check"]
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=f"{home}/bin")
    if not (sanitizer and ON_GPU):
        print("memcheck and racecheck are skipped: they need compute-sanitizer and a GPU")
        return
    for tool in ("memcheck", "racecheck"):
        flags = ["--tool", tool, "--error-exitcode", "1"]
        flags += [f"--kernel-name=kns={kernel}" for kernel in ("lqcd_rows", "tile_peaks", "draw", "write_contrast")]
        # Without torch's allocator each tensor is its own allocation, so a read past its end is seen.
        uncached = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
        yield (
            tool,
            CHECK_SECONDS,
            [*uncached, sanitizer, *flags, *PYTEST, "tests/sampling/test_gpu.py", "-k", "every_path"],
        )


def main():
    deadline = time.monotonic() + 570
    LOGS.mkdir(parents=True, exist_ok=True)
    print(torch.cuda.get_device_name() if ON_GPU else "No GPU: this is a rehearsal.")
    build = [sys.executable, "setup.py", "build_ext", "--inplace"]
    archs = {"LQCD_CUDA_ARCHS": "".join(map(str, torch.cuda.get_device_capability()))} if ON_GPU else {}
    passed = {"build": stage("build", 70, build, LQCD_REQUIRE="cpu,cuda" if ON_GPU else "cpu", **archs)}
    stages = list(checks())
    with ThreadPoolExecutor(len(stages)) as pool:
        passed |= pool.map(lambda arguments: (arguments[0], stage(*arguments)), stages)
    rehearse = [] if ON_GPU else ["--rehearse", "-k", "not SmolVLM"]
    sampler = [*PYTEST, "bench/sampler", *rehearse, "--headline"]
    passed["sampler"] = stage("sampler", 150, sampler, LQCD_BENCH_SKIP_CUDA="" if passed["cuda"] else "1")
    passed["generate"] = stage("generate", deadline - time.monotonic(), [*PYTEST, "bench/generate", *rehearse])
    for name in ("sampler", "generate"):
        print(*(line for line in (LOGS / f"{name}.log").read_text().splitlines() if line[:1] in "|="), sep="\n")
    return int(not all(passed.values()))


if __name__ == "__main__":
    sys.exit(main())
