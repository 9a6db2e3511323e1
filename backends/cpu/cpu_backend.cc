#include "lazuli/backends/cpu/cpu_backend.h"

#include <algorithm>
#include <utility>

#include "lazuli/backends/cpu/attention/routines.h"
#include "lazuli/backends/cpu/conv/convolution_method.h"
#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/executable.h"
#include "lazuli/base/platform/thread_count.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// What the workers' copies of one sum over the batch may take together.
constexpr int64_t kPrivateSumBudget = int64_t{16} << 20;
/// A tile reads the rows of a larger table too rarely to find them in the second-level cache.
constexpr int64_t kTiledTableBytes = int64_t{8} << 20;

Limits cpu_limits(const Primitives& simd, int threads) {
  const auto has_method = [lanes = simd.lanes](const Kernel& kernel) {
    if (kernel.attention) return suits_attention_routines(kernel);
    return kernel.convolution ? choose_convolution_method(kernel, lanes).has_value() : is_pool(kernel, lanes);
  };
  return {.kernels = kBasicKernels | kConvolutionKernels | kAttentionKernels | kGroupedMatmulKernel |
                     kBlockScaledMatmulKernel | kMaxPoolBackwardKernel,
          .layouts = Limits().layouts | (simd.bf16_gemm.multiply != nullptr ? LZ_BIT(LZ_BF16_MATMUL) : 0),
          .tiles = true,
          .skips_guarded_kernels = true,
          .private_sum_bytes = kPrivateSumBudget / std::max(threads, 2),
          .tiled_table_bytes = kTiledTableBytes,
          .adds_bias_to_spmm = true,
          .is_slow_with_64_bits = true,
          .widens_weights = true,
          .multiplies_bytes = true,
          .packs_weights = true,
          .computes_rows_on_demand = true,
          .has_plain_attention = true,
          .supports = has_method};
}

BackendInfo describe_cpu(const Primitives& simd, int threads) {
  return {.name = "cpu",
          .description = formatted("%s, %d thread%s", simd.instruction_set, threads, threads == 1 ? "" : "s"),
          .limits = cpu_limits(simd, threads),
          .reads_host_memory = true};
}

class CpuBackend final : public HostBackend {
 public:
  CpuBackend(const Primitives& simd, std::unique_ptr<ThreadPool> pool)
      : HostBackend(describe_cpu(simd, pool->size())), simd_(simd), pool_(std::move(pool)) {}

  absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) override {
    std::shared_ptr<SharedResources> own;
    return compile_sharing(plan, own);
  }

  absl::StatusOr<std::unique_ptr<Executable>> compile_sharing(const Plan& plan,
                                                              std::shared_ptr<SharedResources>& shared) override {
    return make_executable(plan, simd_, *pool_, shared);
  }

 private:
  Primitives simd_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Backend>> open_backend(int threads, InstructionSet set) {
  if (threads < 0 || threads > platform::kMaxThreads)
    return invalid("threads must be 0 to %d, not %d", platform::kMaxThreads, threads);
  if (threads == 0) threads = platform::default_thread_count();
  LZ_ASSIGN_OR_RETURN(std::unique_ptr<ThreadPool> pool, ThreadPool::create(threads));
  return open_backend(std::move(pool), set);
}

std::shared_ptr<Backend> open_backend(std::unique_ptr<ThreadPool> pool, InstructionSet set) {
  return std::make_shared<CpuBackend>(primitives_for(set), std::move(pool));
}

}  // namespace lazuli::cpu
