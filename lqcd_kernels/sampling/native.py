"""The `cpu` and `cuda` backends: the libraries built from csrc/, called through their plain C interface."""

from __future__ import annotations

import ctypes
import itertools
import struct
from pathlib import Path

import torch
from torch import Tensor

from .parameters import DTYPES, Numbers, Parameters

# lqcd::Call in csrc/call.h is the tensors and then the parameters. Numbers have zeros in place of their arrays.
_TENSORS = struct.Struct("=" + "Qqqq" * 2 + "qq" + "QQQ")
_PARAMETERS = struct.Struct("=" + "Qqd" * 4 + "Qqq" * 3 + "q")
_NUMBERS = struct.Struct("=" + "16xd" * 4 + "16xq" * 3 + "8x")
_DTYPE_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_CPU_TOKENS = torch.empty(0, dtype=torch.int64, device="cpu")  # its new_empty has no keywords to parse


class NativeKernel:
    def sample(
        self, neutral: Tensor, leading: Tensor, parameters: Parameters, logprobs: bool
    ) -> tuple[Tensor, Tensor | None]:
        rows, device = neutral.shape[0], neutral.device
        tokens = _CPU_TOKENS.new_empty(rows) if neutral.is_cpu else torch.empty(rows, dtype=torch.int64, device=device)
        logprob = torch.empty(rows, dtype=torch.float32, device=device) if logprobs else None
        logprob_address = 0 if logprob is None else logprob.data_ptr()
        self._run(_pack(neutral, leading, tokens.data_ptr(), logprob_address, 0, parameters), device)
        return tokens, logprob

    def contrast(self, neutral: Tensor, leading: Tensor, parameters: Parameters) -> Tensor:
        z = torch.empty(neutral.shape, dtype=torch.float32, device=neutral.device)
        self._run(_pack(neutral, leading, 0, 0, z.data_ptr(), parameters), neutral.device)
        return z

    def _run(self, call: bytes, device: torch.device) -> None:
        raise NotImplementedError


class CpuKernel(NativeKernel):
    def __init__(self) -> None:
        library = _load("cpu", "a C++17 compiler (g++ or clang++)")
        library.lqcd_cpu_variant.restype = library.lqcd_cpu_run.restype = ctypes.c_char_p
        names = itertools.takewhile(bool, map(library.lqcd_cpu_variant, itertools.count()))
        self.instruction_sets = [name.decode() for name in names]
        self.variant = len(self.instruction_sets) - 1
        self._entry = library.lqcd_cpu_run

    def _run(self, call: bytes, device: torch.device) -> None:
        if error := self._entry(call, torch.get_num_threads(), self.variant):
            raise RuntimeError(f"the cpu kernel failed: {error.decode()}")


class CudaKernel(NativeKernel):
    def __init__(self) -> None:
        self._entry = _load("cuda", "nvcc").lqcd_cuda_run
        self._entry.restype = ctypes.c_char_p
        self._entry.argtypes = ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p

    def _run(self, call: bytes, device: torch.device) -> None:
        # The raw handle is what Triton and Inductor launch on; a torch.cuda.Stream takes microseconds to build.
        with torch.cuda._DeviceGuard(device.index):
            error = self._entry(call, device.index, torch._C._cuda_getCurrentRawStream(device.index))
        if error:
            raise RuntimeError(f"the cuda kernel failed to launch: {error.decode()}")


def _load(name: str, compiler: str) -> ctypes.CDLL:
    path = Path(__file__).with_name(f"lib_{name}.so")
    if not path.exists():
        raise ImportError(f"its library was not built; install {compiler}, then reinstall lqcd_kernels")
    return ctypes.CDLL(str(path))


def _pack(neutral: Tensor, leading: Tensor, tokens: int, logprobs: int, z: int, parameters: Parameters) -> bytes:
    """`tokens`, `logprobs` and `z` are addresses, or 0. Spelled out, as unpacking into a call doubles its cost."""
    first, second = neutral.data_ptr(), leading.data_ptr()
    if not (first and second):
        raise _no_memory(leading if first else neutral)
    rows, vocabulary = neutral.shape
    (first_row, first_token), (second_row, second_token) = neutral.stride(), leading.stride()
    tensors = _TENSORS.pack(
        first, first_row, first_token, _DTYPE_CODES[neutral.dtype],
        second, second_row, second_token, _DTYPE_CODES[leading.dtype],
        rows, vocabulary, tokens, logprobs, z,
    )  # fmt: skip
    if type(parameters) is Numbers:
        return tensors + _NUMBERS.pack(*parameters)
    fields: list[float] = []
    for value in parameters:
        if isinstance(value, (float, int)):
            fields += 0, 0, value
        elif address := value.data_ptr():
            fields += address, value.stride(0) if value.ndim else 0, 0
        else:
            raise _no_memory(value)
    return tensors + _PARAMETERS.pack(*fields, parameters.seed_per_row)


def _no_memory(tensor: Tensor) -> TypeError:
    return TypeError(f"a {type(tensor).__name__} has no memory of its own for the kernel to read; pass a plain tensor")
