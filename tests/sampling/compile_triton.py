"""Compiles what the Triton backend would launch, for a GPU that need not be there, and prints facts about it as JSON.

It runs as a program because Triton cannot interpret and compile in one process.
Usage: python -m tests.sampling.compile_triton ARCH CASE
"""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from lqcd_kernels.sampling.parameters import Parameters
from lqcd_kernels.sampling.triton_backend import launch


def odd_bfloat16():
    """Nothing aligned; later calls change every value that must not cause a recompile."""
    for rows, vocabulary, start, seed in [(16, 151937, 1, 1), (15, 151936, 0, 2**40), (1, 151665, 3, 16)]:
        logits = torch.empty(rows, vocabulary + start, dtype=torch.bfloat16)[:, start:]
        launch.sample(logits, logits, Parameters(rows / 10, 0.1, 1.0, 0.9, rows, seed, seed), rows > 1)
        launch.contrast(logits, logits, Parameters(rows / 10, 0.1))
    launch.sample(logits, logits, Parameters(0.1, 0.1, seed=torch.tensor(1)), False)  # seed=None in a CUDA graph


def per_row_float32():
    logits = torch.empty(4, 262144)
    launch.sample(logits, logits, Parameters(*[torch.ones(4)] * 4, *[torch.ones(4, dtype=torch.int64)] * 3), True)


def strided_float16():
    logits = torch.empty(2, 2 * 50257, dtype=torch.float16)[:, ::2]
    launch.sample(logits, logits, Parameters(0.1, 0.1), True)


def describe(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin.name]
        usage = dict(re.findall(r"(REG|STACK|LOCAL):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "name": kernel.name,
        "registers": int(usage["REG"]),
        "spilled_bytes": int(usage["STACK"]) + int(usage["LOCAL"]),
        "16_byte_loads": len(re.findall(r"ld\.global\S*\.(?:v4\.b32|v2\.b64)", kernel.asm["ptx"])),
    }


def main(arch, case):
    target = GPUTarget("cuda", int(arch), 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )
    compiled, run = {}, triton.JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        compiled[kernel.hash] = kernel

    triton.JITFunction.run = compile_only
    launch._launching_on = lambda _: contextlib.nullcontext()
    globals()[case]()
    print(json.dumps([describe(kernel) for kernel in compiled.values()]))


if __name__ == "__main__":
    main(*sys.argv[1:])
