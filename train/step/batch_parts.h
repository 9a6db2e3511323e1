// Cutting a batch into parts without changing the result.
#pragma once

#include <absl/functional/function_ref.h>

#include "lazuli/compiler/program.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/train/data/data_set.h"

namespace lazuli {

/// A range of samples, and the fraction of all samples that it is.
struct Part {
  int64_t begin = 0;
  int64_t end = 0;
  double share = 1;
};

/// Runs `program` on `data` in order, `batch` samples at a time, or on all at once if `batch` is 0. It makes at least
/// one run, and calls `collect` after each. An index error names its row in `data`.
absl::Status run_in_parts(Program& program, DataSet& data, int64_t batch, uint64_t seed,
                          absl::FunctionRef<absl::Status(const Part&)> collect);

/// Fails if one of `roots` depends on a node in which one sample affects another, and names the first such node. Of the
/// composite operations with a batched result only batch normalisation does that, and it is left to the caller. A root
/// itself may be a mean over labels, whose parts the caller then has to weight by add_label_count.
absl::Status check_divisible(const GraphData& graph, const std::vector<int>& roots);
/// The error for such a node.
absl::Status mixes_samples(const Node& node);

/// If `x` is a mean over labels, adds a scalar that counts those labels. Otherwise the result is not valid.
TensorRef add_label_count(const TensorRef& x);
/// If `x` has a value for each label, as `accuracy` and the classification losses do, returns those labels. Otherwise
/// the result is not valid.
TensorRef labels_behind(const TensorRef& x);

}  // namespace lazuli
