import triton
import triton.language as tl

from lqcd_kernels.sampling.triton_backend.rule import gumbel_from_bits


@triton.jit
def gumbel_kernel(bits, out):
    tl.store(out, gumbel_from_bits(tl.load(bits).to(tl.uint32), tl.load(bits + 1).to(tl.uint32)))
