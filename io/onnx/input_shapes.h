// From the symbolic dimensions of a model's inputs to shapes of ours.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

class InputShapes {
 public:
  /// It refuses a size in `options` for a dimension that the model does not have.
  InputShapes(const Model& model, const LoadOptions& options);

  /// The symbols, other than the batch's, that neither `dims` nor the data gives a size.
  const std::vector<std::string>& missing() const { return missing_; }
  /// The symbols that stand only for first dimensions, and can so be the batch.
  const std::vector<std::string>& batch_symbols() const { return batch_symbols_; }
  /// What the data has for those.
  std::optional<int64_t> batch_in_data() const { return batch_in_data_; }

  /// By name, with `batch`, which may be kBatch, for the batch's symbols. Those with a missing size are left out,
  /// and so are those that have a default, unless the data gives them another shape.
  std::map<std::string, Shape> with_batch(int64_t batch) const;

 private:
  struct Dimension {
    std::string symbol;  ///< Empty for a number.
    std::optional<int64_t> size;
  };

  void read_input(const onnx::ValueInfoProto& input, const Shape* in_data);
  void choose_batch(const LoadOptions& options);

  std::vector<std::pair<std::string, std::vector<Dimension>>> inputs_;
  /// From `dims`, or else from the first input that has the symbol and data.
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> missing_;
  std::vector<std::string> batch_symbols_;
  std::optional<int64_t> batch_in_data_;
};

}  // namespace lazuli::onnx_import
