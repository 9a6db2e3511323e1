// What a back end compiles: fused kernels in phases, with a place for every tensor.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/operation_list.h"

namespace lazuli {

/// Sets of kinds of kernel, for Limits::kernels.
inline constexpr uint64_t kBasicKernels = LZ_BIT(LZ_CONVOLUTION) - 1;
inline constexpr uint64_t kConvolutionKernels =
    LZ_BIT(LZ_CONVOLUTION) | LZ_BIT(LZ_CONVOLUTION_BACKWARD_DATA) | LZ_BIT(LZ_CONVOLUTION_BACKWARD_FILTER);
inline constexpr uint64_t kAttentionKernels = LZ_BIT(LZ_ATTENTION) | LZ_BIT(LZ_ATTENTION_BACKWARD);
inline constexpr uint64_t kGroupedMatmulKernel = LZ_BIT(static_cast<int>(KernelKind::kGroupedMatmul));
inline constexpr uint64_t kBlockScaledMatmulKernel = LZ_BIT(static_cast<int>(KernelKind::kBlockScaledMatmul));
inline constexpr uint64_t kMaxPoolBackwardKernel = LZ_BIT(static_cast<int>(KernelKind::kMaxPoolBackward));

/// Weights from this size on are not copied without need: they are used in a mapped file, and transposed only by
/// packing.
inline constexpr int64_t kLargeWeightBytes = 256 << 10;

/// What a back end declares about itself, for planning.
struct Limits {
  /// Sets with a bit for each DType, KernelKind, Opcode and layout of plugin.h.
  uint64_t dtypes = ~uint64_t{0};
  uint64_t kernels = kBasicKernels;
  uint64_t opcodes = ~uint64_t{0};
  uint64_t layouts = ~(LZ_BIT(LZ_F16_MATMUL) | LZ_BIT(LZ_BF16_MATMUL));
  /// Fusion keeps a formula within this many instructions beside its loads, and a kernel within this many views.
  int instructions = 96;
  int views = 24;
  /// Longer rows are computed by reduce and map kernels.
  int64_t row_length = int64_t{1} << 16;
  /// Whether the back end runs tiled phases.
  bool tiles = false;
  /// Whether it skips the kernels whose guard is clear, so that a fallback costs it next to nothing.
  bool skips_guarded_kernels = false;
  /// A sum over the batch that is larger than this stays out of tiled phases, where each worker would need a copy.
  int64_t private_sum_bytes = 0;
  /// An SpMM whose table is larger than this, and changes with each step, stays out of them too. It then has the whole
  /// batch, and can take that through one part of the table after another.
  int64_t tiled_table_bytes = INT64_MAX;
  /// Whether it takes an SpMM in f32 with Kernel::has_bias.
  bool adds_bias_to_spmm = false;
  /// Whether one value of 64 bits slows its whole kernel down, so that fusion should keep such kernels apart.
  bool is_slow_with_64_bits = false;
  /// Whether it takes a matmul of f32 with weights of 16 bits.
  bool widens_weights = false;
  /// Whether it takes a matmul of u8 and i8, in that order, which sums in i32, and a gather from a table of either
  /// type.
  bool multiplies_bytes = false;
  /// Whether it keeps the steady matrices of its matmuls in a layout of its own, whichever way round they are stored.
  bool packs_weights = false;
  /// Whether it can do without memory for tables and their gradients, as Region::kOnDemand describes.
  bool computes_rows_on_demand = false;
  /// Whether its attention kernels follow every AttentionRule.
  bool has_plain_attention = false;
  /// As in lz_device_info.
  bool declines_matmuls = false;
  bool runs_waves = false;
  int64_t max_chain_bytes = 0;
  int64_t min_on_demand_bytes = 0;
  bool joins_commit = false;
  /// For the message that says what it lacks.
  std::string device = "this device";
  /// Whether it takes one kernel that Kernel::needs_consent, as lz_device_info::supports says.
  /// It may call the back end, which therefore has to outlive these limits.
  std::function<bool(const Kernel&)> supports;

  bool has(DType dtype) const { return (dtypes >> static_cast<int>(dtype) & 1) != 0; }
  bool has(KernelKind kind) const { return (kernels >> static_cast<int>(kind) & 1) != 0; }
  bool has(Opcode opcode) const { return (opcodes >> static_cast<int>(opcode) & 1) != 0; }
  bool has_strided_matmul() const { return (layouts >> LZ_STRIDED_MATMUL & 1) != 0; }
  bool has_check_limit() const { return (layouts >> LZ_CHECK_LIMIT & 1) != 0; }
  bool has_convolution_epilogue() const { return (layouts >> LZ_CONVOLUTION_EPILOGUE & 1) != 0; }

  bool has_narrow_source() const { return (layouts >> LZ_NARROW_SOURCE & 1) != 0; }
  /// Whether both inputs of a matmul may be of this narrow type.
  bool has_matmul_of(DType narrow) const {
    const int layout = narrow == DType::kF16 ? LZ_F16_MATMUL : LZ_BF16_MATMUL;
    return is_float(narrow) && has(narrow) && has(KernelKind::kMatmul) && (layouts >> layout & 1) != 0;
  }
  /// Whether the back end has the kind of `kernel`, and does not decline this one.
  bool takes(const Kernel& kernel) const {
    const bool is_strided_matmul = kernel.kind == KernelKind::kMatmul && !kernel.gemm;
    const bool may_decline = supports && (kernel.needs_consent() || (declines_matmuls && is_strided_matmul));
    return has(kernel.kind) && (!may_decline || supports(kernel));
  }
};

/// Kernels of a tiled phase that follow each other.
struct TileRun {
  int begin = 0;
  int end = 0;
  /// If so, a part of the tile may go through all of them before the next part does.
  bool in_parts = false;
};

/// Kernels that run in order.
struct Phase {
  /// If so, every kernel is batched and none reads what another sums over the batch. So any tile of samples can go
  /// through the whole phase on its own, and the tiles' sums can be added up afterwards.
  bool tiled = false;
  /// If so, this is the last phase, and the only one that writes state. It is skipped after a fault.
  bool commits = false;
  std::vector<Kernel> kernels;
  /// If it is tiled, these cover the kernels.
  std::vector<TileRun> runs;
  /// As in lz_kernel. In a wave, a tiled phase is a chain, and its tiles consist of slices of samples.
  int wave = 0;
  int64_t slices = 1;

  std::span<const Kernel> kernels_of(const TileRun& run) const {
    return std::span(kernels).subspan(run.begin, run.end - run.begin);
  }
};

/// Offsets in the batched regions are in bytes a sample, so one plan serves every batch size.
enum class Region : uint8_t {
  kNone,       ///< External, or fused away.
  kFixed,      ///< At `offset` in the arena.
  kPerSample,  ///< At `fixed_bytes + offset * batch` in the arena.
  kTile,       ///< Used by one tiled phase alone: at `offset * tile size` in a worker's scratch memory.
  kTilePart,   ///< The same, for one run that goes in parts.
  /// Nowhere. The kernels that read it compute the rows that they need, from the inputs of the kernels that write it.
  /// See passes/compute_rows_on_demand.h.
  kOnDemand,
};

struct Placement {
  Region region = Region::kNone;
  int64_t offset = 0;
};

/// What a check kernel looks at, for the message.
struct Check {
  std::string subject;
  /// The number of valid indices; 0 in a check for finite values.
  int64_t index_limit = 0;
  bool rows_are_samples = false;
  /// If so, the checked value stands for one that does not fit in this type: it is NaN, or the infinity on that side.
  std::optional<DType> cast_to;
  /// For a check of finite values: the whole message, in place of one that names the subject and the value.
  std::optional<std::string> message;
  /// Whether the error needs the name of the node, because neither the subject nor the message says where it is.
  bool needs_place = false;
  /// That name, if there is one.
  std::string place;
};

struct Plan {
  std::vector<TensorInfo> tensors;
  std::vector<Phase> phases;
  std::vector<Check> checks;

  std::vector<Placement> placements;  ///< For each tensor.
  int64_t fixed_bytes = 0;
  int64_t bytes_per_sample = 0;
  /// As in OperationList.
  bool sizes_vary = false;
  bool is_loop_body = false;

  bool is_on_demand(const View& view) const {
    return view.tensor != kPositions && view.tensor < std::ssize(placements) &&
           placements[view.tensor].region == Region::kOnDemand;
  }
};

/// How many views write and read a tensor.
struct Usage {
  int writers = 0;
  int readers = 0;
};

/// For each tensor of the plan.
std::vector<Usage> count_usage(const Plan& plan);

/// "matmul [batch, 784, 256]".
std::string title_of(const Kernel& kernel);
/// The names of the DeviceOperations that `kernel` does work for, each once.
std::string sources_of(const Kernel& kernel, const OperationList& operations);
/// Each kernel with its formula and the DeviceOperations behind it.
std::string describe(const Plan& plan, const OperationList& operations);
/// The runs of each tiled phase and the place of each tensor, as far as the passes have chosen them.
std::string describe_schedule(const Plan& plan);

}  // namespace lazuli
