#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/backends/cpu/schedule/compiled_kernel.h"

namespace lazuli::cpu {

/// Copies of an executable's weights in the layouts that its routines like best. All workers share them, and so do
/// kernels that read the same weights in the same way, also in the other executables of a program.
///
/// Steady weights are those that stay the same from launch to launch, as in inference. They are packed only when their
/// version has changed. The others have to be packed in each step, which pays only if several tiles then read them.
class PackedWeights {
 public:
  static constexpr int kNone = -1;

  /// A copy, and a kernel that can make it.
  struct Use {
    int copy = kNone;
    const CompiledKernel* maker = nullptr;
  };

  /// The memory of many steady copies, which is allocated when the first is needed.
  struct Pool {
    int64_t bytes = 0;
    HostMemory memory;
  };

  struct SteadyCopy {
    std::shared_ptr<Pool> pool;
    int64_t offset = 0;
    /// The Launch::weights_version at its last refresh.
    std::optional<uint64_t> version;
  };

  /// What the executables of a program have in common.
  struct Shared {
    /// By TensorInfo::weights_number and Packing::layout. A copy lasts as long as an executable that reads it.
    std::map<std::pair<int, Sizes>, std::weak_ptr<SteadyCopy>> steady;
    GrowingMemory changing;
  };

  /// `shared` has to outlive this.
  explicit PackedWeights(Shared& shared) : shared_(shared) {}

  /// Registers the copy that the kernel would like, and returns its number. It is kNone if the kernel packs no weights.
  int add(const CompiledKernel& compiled, const Plan& plan);

  /// Brings the copies of one stage up to date. Weights that are not steady are packed only if `is_reread`, and else
  /// read in place. No copy may be in `uses` twice, and the first `count` workers need memory for any of their kernels.
  absl::Status refresh(std::span<const Use> uses, bool is_reread, const Launch& launch, Workers& workers, int count);

  /// The same for all steady copies.
  absl::Status refresh_steady(const Launch& launch, Workers& workers);
  /// Whether one of `uses` is of weights that are not steady.
  bool any_changes(std::span<const Use> uses) const;
  /// The memory of the steady copies, and if `with_changing` of the others too.
  double bytes(bool with_changing) const;

  /// The value for Call::packed, which is null if the last refresh has not made the copy.
  std::byte* find(int copy) const {
    return copy != kNone && copies_[copy].is_valid ? memory_of(copies_[copy]) : nullptr;
  }

 private:
  struct Copy {
    int64_t bytes;
    int64_t parts;
    /// The tensor that it is a copy of.
    int source;
    int64_t source_bytes;
    /// Null if the weights change in each step. The copy then lies at `offset` in Shared::changing.
    std::shared_ptr<SteadyCopy> steady;
    int64_t offset = 0;
    bool is_valid = false;
  };

  std::shared_ptr<SteadyCopy> find_or_add_steady(const TensorInfo& weights, const Packing& packing);

  std::byte* memory_of(const Copy& copy) const {
    return copy.steady ? copy.steady->pool->memory.get() + copy.steady->offset
                       : shared_.changing.memory.get() + copy.offset;
  }

  Shared& shared_;
  std::vector<Copy> copies_;
  /// The number of each copy, by its tensor and Packing::layout.
  std::map<std::pair<int, Sizes>, int> numbers_;
  std::vector<Use> steady_uses_;
  /// For the steady copies that no other executable has.
  std::shared_ptr<Pool> own_pool_ = std::make_shared<Pool>();
  int64_t changing_bytes_ = 0;
};

}  // namespace lazuli::cpu
