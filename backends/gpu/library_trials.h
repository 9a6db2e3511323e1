// Decides which convolutions go to the driver's library. Each form is first computed both there and by the generated
// kernel, on whole numbers and one infinity, so that the two have to agree exactly. If they do not, or the library
// fails, the generated kernel stays.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "lazuli/backends/gpu/shared_parts.h"

namespace lazuli::gpu {

class LibraryTrials {
 public:
  /// The first two outlive it. The library gets no convolution with fewer weights.
  LibraryTrials(Driver& driver, SharedParts& shared, int64_t min_weights)
      : driver_(driver), shared_(shared), min_weights_(min_weights) {}

  /// Whether the kernel would be tried if it had no epilogue.
  bool is_candidate(const lz_kernel& kernel) const;
  /// Those of the kernels that have passed.
  std::set<const lz_kernel*> choose(std::span<const lz_kernel* const> kernels);

 private:
  absl::StatusOr<std::vector<float>> result_of(const lz_kernel& kernel, bool with_library);
  bool passes(const lz_kernel& kernel);

  Driver& driver_;
  SharedParts& shared_;
  int64_t min_weights_;
  /// By the kind of the kernel and its geometry.
  std::map<std::vector<int64_t>, bool> verdicts_;
};

inline bool has_epilogue(const lz_kernel& kernel) { return kernel.instruction_count > 1 || kernel.output_count > 1; }

}  // namespace lazuli::gpu
