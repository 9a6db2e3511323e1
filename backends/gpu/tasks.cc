#include "lazuli/backends/gpu/tasks.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "lazuli/backends/gpu/blas_matmul.h"
#include "lazuli/backends/gpu/library_convolution.h"
#include "lazuli/backends/gpu/skeletons/matmul.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/skeletons/sorted_sums.h"

namespace lazuli::gpu {
namespace {

/// With fewer, a tile would be nearly empty, and the scores take little memory.
constexpr int64_t kMinQueries = 4;

Routine routine_of(const KernelText& text) {
  // clang-format off
  switch (text.nest().kind) {
    case KernelKind::kMap:
    case KernelKind::kGather: return pointwise_routine(text);
    case KernelKind::kRow: return row_routine(text);
    case KernelKind::kReduce:
    case KernelKind::kSpmm:
    case KernelKind::kSddmm: return reduce_routine(text);
    case KernelKind::kScatter:
    case KernelKind::kSpmmTransposed: return scatter_routine(text);
    case KernelKind::kCheckIndices:
    case KernelKind::kCheckFinite: return check_routine(text);
    case KernelKind::kAttention: return attention_routine(text);
    case KernelKind::kAttentionBackward: return attention_backward_routine(text);
    case KernelKind::kMatmul: return text.tile() == 0 && suits_tiles(text.nest()) ? matmul_routine(text) : reduce_routine(text);
    // A LoopNest has made matmuls of the first three, and the others are not declared.
    case KernelKind::kConvolution:
    case KernelKind::kConvolutionBackwardData:
    case KernelKind::kConvolutionBackwardFilter:
    case KernelKind::kGroupedMatmul:
    case KernelKind::kBlockScaledMatmul:
    case KernelKind::kMaxPoolBackward:
    case KernelKind::kHost: break;
  }
  // clang-format on
  __builtin_unreachable();
}

/// The elements of the smallest of a matmul's three matrices, in which the batch counts as large.
int64_t count_weights(const lz_kernel& kernel) {
  constexpr int64_t kLargeBatch = 1024;
  const LoopNest nest(kernel);
  int64_t fewest = INT64_MAX;
  for (const int view : {0, 1, nest.output()}) {
    const auto is_of_matrix = [&](int axis) {
      return nest.moves(view, axis) && !(nest.moves(0, axis) && nest.moves(1, axis) && nest.moves(nest.output(), axis));
    };
    fewest = std::min(fewest, nest.count(nest.axes_where(is_of_matrix))(kLargeBatch));
  }
  return fewest;
}

class TaskMaker {
 public:
  TaskMaker(std::span<const lz_kernel* const> kernels, Context& context) : kernels_(kernels), context_(context) {}

  /// For the kernels from `begin` up to `end`.
  std::vector<Task> tasks_of_wave(size_t begin, size_t end) {
    const std::map<size_t, size_t> column_sums = pair_column_sums(begin, end);
    const auto is_column_sum = [&](size_t index) {
      return std::ranges::any_of(column_sums, [&](const auto& pair) { return pair.second == index; });
    };

    std::vector<Task> tasks;
    for (size_t index = begin, next = 0; index < end; index = next) {
      const lz_kernel& kernel = *kernels_[index];
      for (next = index + 1; kernel.chain != 0 && next < end && kernels_[next]->chain == kernel.chain;) ++next;
      if (is_column_sum(index)) continue;

      Task& task = tasks.emplace_back(Task{std::vector<size_t>(next - index)});
      std::iota(task.kernels.begin(), task.kernels.end(), index);
      if (kernel.chain != 0) {
        task.routine = chain_routine(kernels_.subspan(index, next - index), context_, routine_of);
      } else if (const auto sum = column_sums.find(index); sum != column_sums.end()) {
        const LoopNest reduction(*kernels_[sum->second]);
        task.kernels.push_back(sum->second);
        task.routine = matmul_routine({LoopNest(kernel), context_}, &reduction);
      } else {
        task.routine = routine_of_single(kernel);
      }
    }
    return tasks;
  }

 private:
  /// For each matmul that can sum its columns on the way, the kernel that it then stands for.
  std::map<size_t, size_t> pair_column_sums(size_t begin, size_t end) const {
    std::multimap<int, size_t> sums_by_input;
    for (size_t index = begin; index < end; ++index) {
      const lz_kernel& kernel = *kernels_[index];
      if (kernel.kind == LZ_REDUCE && kernel.chain == 0 && kernel.input_count == 1)
        sums_by_input.emplace(kernel.inputs[0].tensor, index);
    }

    std::map<size_t, size_t> pairs;
    for (size_t index = begin; index < end; ++index) {
      const LoopNest nest(*kernels_[index]);
      if (context_.assumptions.for_library.contains(nest.kernel)) continue;
      if (!nest.is_contraction() || nest.kernel->chain != 0 || nest.kernel->gemm != nullptr || !suits_tiles(nest))
        continue;
      for (const int view : {0, 1}) {
        const auto sum = sums_by_input.find(nest.views[view].tensor);
        if (sum == sums_by_input.end() || pairs.contains(index)) continue;
        if (can_sum_columns(nest, LoopNest(*kernels_[sum->second]))) pairs[index] = sums_by_input.extract(sum).mapped();
      }
    }
    return pairs;
  }

  Routine routine_of_single(const lz_kernel& kernel) {
    if (kernel.gemm != nullptr) return blas_routine(kernel, context_);
    if (kernel.convolution != nullptr) {
      if (Routine routine = library_convolution_routine(kernel, context_); !routine.empty()) return routine;
    }
    const KernelText text(LoopNest(kernel), context_);
    for (int view = 0; view < text.nest().view_count(); ++view) {
      const int tensor = text.nest().views[view].tensor;
      if (tensor == LZ_POSITIONS || kernel.tensors[tensor].place != LZ_ON_DEMAND) continue;
      if (view == text.nest().output()) return gradients_.try_emplace(tensor, text).first->second.preparing_routine();
      return kernel.kind == LZ_MAP ? gradients_.at(tensor).updating_routine(text)
                                   : gradients_.at(tensor).checking_routine(text);
    }
    return routine_of(text);
  }

  std::span<const lz_kernel* const> kernels_;
  Context& context_;
  /// Those that are summed on demand, by their tensors.
  std::map<int, SortedSums> gradients_;
};

}  // namespace

bool should_generate(const lz_kernel& kernel, const Traits& traits, int64_t blas_threshold) {
  if (kernel.convolution != nullptr) return has_loop_nest(kernel);
  if (kernel.attention != nullptr) return lz_extent(&kernel, kernel.rank - 4, /*batch=*/kMinQueries) >= kMinQueries;
  if (!traits.has_gemm) return true;
  return !is_narrow(dtype_of(kernel.inputs[0])) && count_weights(kernel) < blas_threshold;
}

std::vector<std::vector<Task>> make_tasks(std::span<const lz_kernel* const> kernels, Context& context) {
  TaskMaker maker(kernels, context);
  std::vector<std::vector<Task>> waves;
  for (size_t begin = 0, end = 0; begin < kernels.size(); begin = end) {
    const int32_t wave = kernels[begin]->wave;
    for (end = begin + 1; wave != 0 && end < kernels.size() && kernels[end]->wave == wave;) ++end;
    waves.push_back(maker.tasks_of_wave(begin, end));
  }
  return waves;
}

}  // namespace lazuli::gpu
