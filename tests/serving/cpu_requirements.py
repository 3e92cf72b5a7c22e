"""Prints what the installed vLLM requires, less the packages that only a GPU uses. They are several gigabytes."""

import re
from importlib.metadata import requires

GPU_ONLY = {
    "fastsafetensors",
    "flashinfer-python",
    "humming-kernels",
    "instanttensor",
    "nvidia-cudnn-frontend",
    "nvidia-cutlass-dsl",
    "pynvvideocodec",
    "quack-kernels",
    "tilelang",
    "tokenspeed-mla",
    "torchaudio",
    "torchcodec",
}

if __name__ == "__main__":
    for requirement in requires("vllm"):
        name = re.match(r"[\w.-]+", requirement).group().lower()
        if name not in GPU_ONLY and "extra ==" not in requirement:
            print(requirement)
