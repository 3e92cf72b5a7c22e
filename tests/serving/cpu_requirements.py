"""Prints what these tests need besides vLLM itself, or with --vllm the pinned vLLM.

That is what vLLM and this project require, less the packages that only a GPU uses. Those are several gigabytes.
"""

import re
import sys
from importlib.metadata import requires
from pathlib import Path

import tomllib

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


def vllm_requirements():
    for requirement in requires("vllm"):
        name = re.match(r"[\w.-]+", requirement).group().lower()
        if name not in GPU_ONLY and "extra ==" not in requirement:
            # The exact patch release of torch matters to vLLM's compiled kernels, and none of them is loaded here.
            yield re.sub(r"^(torch|torchvision)==(\d+\.\d+)\..*", r"\1==\2.*", requirement)


if __name__ == "__main__":
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    if sys.argv[1:] == ["--vllm"]:
        print(*pyproject["project"]["optional-dependencies"]["vllm"])
    else:
        ours = [*pyproject["build-system"]["requires"], *pyproject["project"]["dependencies"], "pytest"]
        print(*vllm_requirements(), *ours, sep="\n")
