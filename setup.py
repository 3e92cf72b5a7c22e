"""Builds the native kernels as plain C libraries. They use neither torch nor Python, so the build needs neither.

A library that cannot be built is left out with a warning, and `lqcd check` reports it. Variables:
    LQCD_REQUIRE=cpu,cuda   fail instead of leaving these out
    LQCD_CUDA_ARCHS=80,90   the GPU architectures to compile for; empty to skip the CUDA kernel
    CXX, CUDA_HOME          where the compilers are
"""

import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

# No -march=native and no fast-math. The last two let loops with float comparisons vectorize; results stay IEEE.
CXX_FLAGS = ["-O3", "-std=c++17", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
LIBRARY_FLAGS = ["-fPIC", "-fvisibility=hidden"]
CUDA_ARCHS = ["80", "90", "100", "120"]


def cpu_commands() -> list[list[str]]:
    """Commands to try in order. Only on Linux is OpenMP's runtime the one that torch has loaded."""
    command = [*shlex.split(os.environ.get("CXX", "c++")), *CXX_FLAGS, *LIBRARY_FLAGS, "-shared", "-pthread"]
    return [[*command, "-fopenmp"], command] if sys.platform == "linux" else [command]


def cuda_commands() -> list[list[str]]:
    homes = [home for home in (os.environ.get("CUDA_HOME"), "/usr/local/cuda") if home]
    folders = [f"{home}/bin" for home in homes]
    nvcc = shutil.which("nvcc", path=os.pathsep.join([*folders[:-1], os.environ.get("PATH", ""), folders[-1]]))
    chosen = os.environ.get("LQCD_CUDA_ARCHS")
    if nvcc is None or chosen == "":
        return []
    known = subprocess.run([nvcc, "--list-gpu-code"], capture_output=True, text=True, check=False).stdout.split()
    archs = chosen.split(",") if chosen else [arch for arch in CUDA_ARCHS if f"sm_{arch}" in known]
    if not archs:
        return []
    targets = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
    targets.append(f"-gencode=arch=compute_{archs[-1]},code=compute_{archs[-1]}")  # PTX, for later GPUs
    host_flags = f"-Xcompiler={','.join(LIBRARY_FLAGS)}"
    return [[nvcc, "-O3", "-std=c++17", "--fmad=false", "--threads=0", "-shared", host_flags, *targets]]


COMMANDS = {"cpu": cpu_commands, "cuda": cuda_commands}


class BuildLibraries(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split("."))) + ".so"

    def build_library(self, ext: Extension) -> bool:
        name = ext.name.rpartition("_")[2]
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        for command in COMMANDS[name]():
            try:
                subprocess.run([*command, *ext.sources, "-o", str(target)], check=True)
                return True
            except (OSError, subprocess.CalledProcessError) as error:
                self.warn(str(error))
        self.warn(f"the {name} kernel was not built")
        return False

    def run(self) -> None:
        # The stock method first looks for the compiler that built Python, and gives up without it.
        inplace, self.inplace = self.inplace, False
        with ThreadPoolExecutor() as pool:
            built = dict(zip(COMMANDS, pool.map(self.build_library, self.extensions), strict=True))
        self.inplace = inplace
        if inplace:
            self.copy_extensions_to_source()
        if missing := [name for name in os.environ.get("LQCD_REQUIRE", "").split(",") if built.get(name) is False]:
            raise SystemExit(f"error: the {missing[0]} kernel could not be built, and LQCD_REQUIRE asks for it")


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    ext_modules=[
        Extension("lqcd_kernels.sampling.lib_cpu", ["csrc/cpu/kernel.cpp"], optional=True),
        Extension("lqcd_kernels.sampling.lib_cuda", ["csrc/cuda/kernel.cu"], optional=True),
    ],
    cmdclass={"build_ext": BuildLibraries, "bdist_wheel": WheelForAnyPython},
)
