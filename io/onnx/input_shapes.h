// Chooses the shapes of a model's inputs. Each symbolic dimension becomes a free one of the same name, or the batch,
// unless it is fixed: by LoadOptions::dims, or to the size that it has in the data.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/io/graph_file.h"
#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Which symbols stay free. Those that `dims` fixes never do.
enum class Freedom : uint8_t {
  kAll,
  /// The same, but only one symbol is the batch, although several might be.
  kAllApart,
  /// Those of the batch, and any that the data gives no size.
  kBatch,
  /// Only the latter.
  kNone,
};

class InputShapes {
 public:
  /// Refuses a size in `options` for a dimension that the model does not have.
  InputShapes(const Model& model, const LoadOptions& options);

  /// The shape of each input by name. An input is left out if it has a default, and the data does not give it another
  /// shape.
  std::map<std::string, Shape> with(Freedom freedom) const;

  /// The symbols that get no size from `dims` or from the data, with those of the batch last.
  std::vector<std::string> without_size() const;
  bool has_several_batch_symbols() const { return batch_symbols_.size() > 1; }

 private:
  struct Dimension {
    std::string symbol;  ///< Empty if the model or `dims` gives a number.
    std::optional<int64_t> size;
  };

  /// `in_data` is null if the data lacks this input.
  void read_input(const onnx::ValueInfoProto& input, const Shape* in_data, const LoadOptions& options);
  void choose_batch();
  bool is_batch_symbol(const std::string& symbol) const;
  Dim size_of(const Dimension& dimension, Freedom freedom) const;

  std::vector<std::pair<std::string, std::vector<Dimension>>> inputs_;
  /// All that the model has, including those that `dims` fixes.
  std::set<std::string> symbols_;
  /// The size of each symbol in the data.
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> batch_symbols_;
};

}  // namespace lazuli::onnx_import
