// The files that pass between a trainer and an engine, in bullet's layouts.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/compiler/parameters.h"
#include "lazuli/graph/export_layout.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {

/// l0w and l0b times 255, l1w times 64 and transposed, and l1b times 16320, all as i16. The graph may also call them
/// l0.weight, l0.bias and so on, as Affine does.
std::vector<ExportedTensor> standard_layout(const Graph& graph);

struct Export {
  struct Entry {
    int64_t offset = 0;
    Shape shape;
    /// The largest magnitude that was written.
    double largest = 0;
    /// How much quantising has changed the values, in the units of the parameter.
    double largest_error = 0;
    double mean_error = 0;
    /// The tensor's part of `bytes`, from `offset` on.
    int64_t size = 0;
  };

  std::string_view bytes_of(size_t entry) const {
    return std::string_view(bytes).substr(entries[entry].offset, entries[entry].size);
  }
  /// The values of a tensor of integers, in the file's order.
  std::vector<int32_t> integers_of(size_t entry) const;

  /// The tensors in order, little-endian, and then the letters of "bullet" up to a multiple of 64 bytes.
  std::string bytes;
  std::vector<Entry> entries;
  /// The trainable parameters that the graph's outputs depend on, but no exported tensor does.
  std::vector<std::string> left_out;
  /// The graph with the values that the engine gets as its initial ones. It is empty if the graph's outputs do not
  /// depend on every exported tensor.
  std::optional<Graph> quantized;
};

/// A value that its type cannot hold is an error that names the tensor. So is a tensor that the graph combines with a
/// parameter which is left out, such as a factoriser, before it applies it to the inputs.
absl::StatusOr<Export> export_network(const Graph& graph, const Parameters& parameters,
                                      const std::vector<ExportedTensor>& layout);

/// The index of the node that has `name`, which must exist, or of its input if it only passes that on.
int node_named(const std::vector<NodeInfo>& nodes, const std::string& name);

/// The values in a file of bullet's weights, for Parameters::set_all. It has to hold exactly the graph's trainable
/// parameters, under their names or, for NAME.weight and NAME.bias, as NAMEw and NAMEb.
absl::StatusOr<Arrays> load_bullet_weights(const std::filesystem::path& path, const Graph& graph);

}  // namespace lazuli::chess
