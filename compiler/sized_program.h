// A program as it is compiled for one choice of sizes, and the cache of those.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <vector>

#include "lazuli/compiler/derived_weights.h"

namespace lazuli {

/// Operations that have been cut from the end of a program, so that their owner can act between the two parts. The
/// program keeps its tail alive and counts it in listings and in memory, but never runs it.
class ProgramTail {
 public:
  virtual ~ProgramTail() = default;
  /// Is called once with the runner of the operations before the cut.
  virtual void attach(Runner& head) = 0;
  virtual const Runner& runner() const = 0;
};

/// Takes a tail out of a program's lowered operations, before they are planned. It is called for each choice of sizes.
using TailCutter = std::function<absl::StatusOr<std::unique_ptr<ProgramTail>>(OperationList& operations)>;

/// Derived weights, with their place in a program.
struct SharedDerivation {
  std::shared_ptr<DerivedWeights> weights;
  /// For each input of the program, its tensor in their runner, or -1.
  std::vector<int> input_tensors;
  /// The TensorInfo::weights_number of the first. The others follow it.
  int first_number = 0;
};

struct SizedProgram {
  /// One for each of Specializer::dims.
  Sizes sizes;
  std::unique_ptr<Runner> runner;
  std::unique_ptr<ProgramTail> tail;
  /// Null if it has no derived weights.
  std::shared_ptr<SharedDerivation> derived;
  /// The runner's tensors for those, for each input (or -1), and for each output.
  std::vector<int> derived_tensors;
  std::vector<int> input_tensors;
  std::vector<int> output_tensors;
};

/// It drops the programs that were used longest ago, once all together take more memory than a fixed budget. They hold
/// no tensors, so their size is that of their lists of operations and kernels.
class SizedProgramCache {
 public:
  /// It gets this share of the budget.
  explicit SizedProgramCache(double share) : share_(share) {}

  /// Null if there is none. Otherwise it becomes the most recent. This allocates nothing.
  SizedProgram* find(std::span<const int64_t> sizes);
  SizedProgram& add(SizedProgram program);

  /// From the most recent on.
  const std::list<SizedProgram>& programs() const { return programs_; }

 private:
  struct Before {
    bool operator()(std::span<const int64_t> a, std::span<const int64_t> b) const {
      return std::ranges::lexicographical_compare(a, b);
    }
  };

  double share_;
  std::list<SizedProgram> programs_;
  /// Each key is the `sizes` of its program.
  std::map<std::span<const int64_t>, std::list<SizedProgram>::iterator, Before> by_sizes_;
  int64_t bytes_ = 0;
};

}  // namespace lazuli
