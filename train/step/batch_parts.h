#pragma once

#include <absl/functional/function_ref.h>

#include "lazuli/compiler/program.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/train/data/data_set.h"

namespace lazuli {

/// A run of samples, and its share of all of them.
struct Part {
  int64_t begin = 0;
  int64_t end = 0;
  double share = 1;
};

/// Runs `program` on `data` in order, `batch` samples at a time or with 0 all at once, and calls `collect` after each
/// run. There is at least one. An index error names its row in `data`.
absl::Status run_in_parts(Program& program, const DataSet& data, int64_t batch, uint64_t seed,
                          absl::FunctionRef<absl::Status(const Part&)> collect);

/// Refuses the first node behind `roots` in which one sample affects another. No composite with a batched output does,
/// except batch normalisation, which is left to the caller. A root may be a mean over labels, whose parts the caller
/// then weights by add_label_count.
absl::Status check_divisible(const GraphData& graph, const std::vector<int>& roots);
/// The error for such a node.
absl::Status mixes_samples(const Node& node);

/// If `x` is a mean over labels, a scalar that counts them. Otherwise not valid.
TensorRef add_label_count(const TensorRef& x);
/// If `x` has a value for each label, as `accuracy` and the losses of classes do, those labels. Otherwise not valid.
TensorRef labels_behind(const TensorRef& x);

}  // namespace lazuli
