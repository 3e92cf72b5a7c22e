// The CUDA backend: one launch, with a row on a cluster of blocks (sm_90 and later) or on one block (sm_80).
#include <cooperative_groups.h>
#include <cuda_runtime.h>

#include <atomic>

#include "team_head.h"

namespace lqcd {
namespace {

constexpr int kThreads = 384, kWarps = kThreads / 32, kMaxCluster = 8;

struct Warp {
  __device__ int32_t rank() const { return threadIdx.x % 32; }
  __device__ int32_t size() const { return 32; }

  template <class Summary>
  __device__ __forceinline__ Summary reduce(Summary summary) const {
    struct Raw {
      uint32_t words[sizeof(Summary) / 4];
    };
#pragma unroll
    for (int distance = 16; distance; distance /= 2) {
      Raw raw = bit_cast<Raw>(summary);
#pragma unroll
      for (uint32_t& word : raw.words) word = __shfl_xor_sync(~0u, word, distance);
      summary.merge(bit_cast<Summary>(raw));
    }
    return summary;
  }
};

struct Shared {
  // Reductions alternate between two mailboxes, so each needs one barrier: a thread that writes for reduction n + 2
  // has passed barrier n + 1, and so everyone has read reduction n.
  Split mailboxes[2][kMaxCluster * kWarps];
  float group_best[kGroups + 1][kThreads];
  Shortlist shortlist;  // the first block's is the one in use, like `claimed`
  int32_t claimed[2];
};

// The blocks that share a row. Blocks only ever write to each other, before a barrier, so any may exit after one.
class Cluster {
 public:
  __device__ explicit Cluster(Shared& shared) : shared_(shared) {
    if (threadIdx.x < 2) shared.claimed[threadIdx.x] = 0;
#if __CUDA_ARCH__ >= 900
    cooperative_groups::this_cluster().barrier_arrive();
#endif
  }

#if __CUDA_ARCH__ >= 900
  __device__ int32_t blocks() const { return cooperative_groups::this_cluster().num_blocks(); }
  __device__ int32_t block() const { return cooperative_groups::this_cluster().block_rank(); }
  __device__ Shared& of(int block) const { return *cooperative_groups::this_cluster().map_shared_rank(&shared_, block); }
  __device__ void wait_for_start() const { cooperative_groups::this_cluster().barrier_wait(); }
  __device__ void barrier() const { cooperative_groups::this_cluster().sync(); }
#else
  __device__ int32_t blocks() const { return 1; }
  __device__ int32_t block() const { return 0; }
  __device__ Shared& of(int) const { return shared_; }
  __device__ void wait_for_start() const {}
  __device__ void barrier() const { __syncthreads(); }
#endif

  __device__ int32_t rank() const { return block() * kThreads + threadIdx.x; }
  __device__ int32_t size() const { return blocks() * kThreads; }
  __device__ float& group_best(int32_t group) const { return shared_.group_best[group][threadIdx.x]; }
  __device__ Shortlist& shortlist() const { return of(0).shortlist; }
  __device__ int32_t claim_slot(int32_t survey) const { return atomicAdd(&of(0).claimed[survey], 1); }
  __device__ Warp finishers() const { return {}; }
  __device__ bool finishes() const { return rank() < 32; }

  template <class Summary>
  __device__ __forceinline__ Summary reduce(Summary summary) {
    static_assert(sizeof(Summary) <= sizeof(Split));
    const Warp warp;
    summary = warp.reduce(summary);
    // Another block's memory may be written only once that block runs. The wait hides behind the main pass.
    if (reductions_ == 0) wait_for_start();
    const int turn = reductions_++ % 2;
    if (warp.rank() < blocks()) reinterpret_cast<Summary*>(of(warp.rank()).mailboxes[turn])[rank() / 32] = summary;
    barrier();
    Summary total;
    for (int i = warp.rank(); i < blocks() * kWarps; i += 32) {
      total.merge(reinterpret_cast<const Summary*>(shared_.mailboxes[turn])[i]);
    }
    return warp.reduce(total);
  }

 private:
  Shared& shared_;
  int reductions_ = 0;
};

template <class Format>
__device__ __forceinline__ void run_block(const Call& call, Shared& shared) {
  Cluster cluster(shared);
  run_row_on_team<Format>(call, blockIdx.x / cluster.blocks(), cluster);
}

template <class Format>
__global__ void __launch_bounds__(kThreads, 2) lqcd_rows(const __grid_constant__ Call call) {
  alignas(Shared) __shared__ unsigned char memory[sizeof(Shared)];
  run_block<Format>(call, *reinterpret_cast<Shared*>(memory));
}

// How many blocks can run at once in clusters on the current device; 0 where there are no clusters.
cudaError_t cluster_capacity(int device, int& capacity) {
  constexpr int kCachedDevices = 64;
  static std::atomic<int> cached[kCachedDevices];  // capacity + 1, or 0 before the first call
  if (device < kCachedDevices && (capacity = cached[device] - 1) >= 0) return cudaSuccess;
  cudaFuncAttributes attributes;
  int processors;
  if (const auto error = cudaFuncGetAttributes(&attributes, lqcd_rows<Float32>)) return error;
  if (const auto error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device)) return error;
  capacity = attributes.ptxVersion >= 90 ? 2 * processors : 0;
  if (device < kCachedDevices) cached[device] = capacity + 1;
  return cudaSuccess;
}

cudaError_t launch(const Call& call, int device, cudaStream_t stream) {
  int capacity;
  if (const auto error = cluster_capacity(device, capacity)) return error;
  // Split a row while the blocks still fit in one wave and each thread keeps a few vectors.
  unsigned blocks = 1;
  while (blocks < kMaxCluster && 2 * blocks * call.rows <= capacity && blocks * kThreads * 32 < call.vocabulary) {
    blocks *= 2;
  }
  cudaLaunchAttribute clustered{};
  clustered.id = cudaLaunchAttributeClusterDimension;
  clustered.val.clusterDim = {blocks, 1, 1};
  const cudaLaunchConfig_t config{dim3(call.rows * blocks), dim3(kThreads), 0, stream, &clustered, capacity > 0};
  switch (call.neutral.dtype) {
    case Dtype::kFloat16: return cudaLaunchKernelEx(&config, lqcd_rows<Float16>, call);
    case Dtype::kBfloat16: return cudaLaunchKernelEx(&config, lqcd_rows<Bfloat16>, call);
    default: return cudaLaunchKernelEx(&config, lqcd_rows<Float32>, call);
  }
}

}  // namespace
}  // namespace lqcd

// Returns null, or what went wrong. The caller makes `device` current.
LQCD_EXPORT const char* lqcd_cuda_run(const lqcd::Call* call, int device, void* stream) {
  const cudaError_t error = lqcd::launch(*call, device, static_cast<cudaStream_t>(stream));
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
