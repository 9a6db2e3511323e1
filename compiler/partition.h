// Planning a graph takes milliseconds, which is too long to repeat for each sentence of a new length. But most of a
// transformer treats each token alike, and the rest is the same in every layer. So a graph for inference is cut into
// segments, which run in turn:
//
//   x: [batch, length, 64] = ...             first     planned for each length
//   q, k, v = matmul x, weights              rows 1    planned once
//   a = attention q, k, v                    mixing    planned for each length
//   y = matmul a, weights ...                rows 2    planned once
//   b = attention ...                        mixing    the same plans again
//
// A row segment has tensors of [batch, 1, 64], and runs with batch * length samples, which have the same layout.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

struct SegmentGraph {
  /// Its roots are its outputs.
  Computation computation;
  /// The names of its inputs.
  std::vector<std::string> inputs;
  /// For a row segment, how many leading axes of each input and output make its samples. Otherwise it is 0.
  int row_axes = 0;
};

/// One run of a segment, with the values that it reads and writes.
struct SegmentCall {
  size_t segment = 0;
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// Free dimensions whose sizes it finds, each with the value that holds it.
  std::vector<std::pair<Dim, int>> measures;
};

struct Partition {
  std::vector<SegmentGraph> segments;
  std::vector<SegmentCall> calls;
  /// The type of each value. The first values are the program's inputs, whose types are left out, and calls write the
  /// rest.
  std::vector<TensorType> types;
  /// The value of each root.
  std::vector<int> results;
};

/// `inputs` names all inputs that `source` reads. There is no result unless cutting saves at least half of the planning
/// for a new size, since kernels are neither fused nor tiled across a cut.
std::optional<Partition> partition_by_sizes(const Computation& source, std::span<const std::string> inputs);

/// Cuts `source` where a size depends on the data. Each call but the last ends with the sizes that the next one needs,
/// and hands on what else it has computed. A graph without such sizes gives one call.
///
/// Gradients need their whole graph, so with those nothing is handed on. With updates there are no `results` either:
/// the last segment is `source` itself.
Partition partition_by_data(const Computation& source, std::span<const std::string> inputs, bool has_updates);

}  // namespace lazuli
