// Chooses the shapes of a model's inputs. An ONNX input may have a symbolic dimension on any axis, whereas a Graph has
// only one, the batch, which is always the first axis. Every other symbol needs a size, which comes from
// LoadOptions::dims or from the shapes of the data.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

class InputShapes {
 public:
  /// Refuses a size in `options` for a dimension that the model does not have.
  InputShapes(const Model& model, const LoadOptions& options);

  /// The symbols, other than those of the batch, that get no size from `dims` or from the data.
  const std::vector<std::string>& missing() const { return missing_; }
  /// The symbols that stand for the batch. They occur only on first axes, and agree in the data.
  const std::vector<std::string>& batch_symbols() const { return batch_symbols_; }
  /// The size that the data has for those symbols.
  std::optional<int64_t> batch_in_data() const { return batch_in_data_; }

  /// The shape of each input by name, with `batch`, which may be kBatch, in place of the batch symbols. An input is
  /// left out if one of its sizes is missing, or if it has a default and the data does not give it another shape.
  std::map<std::string, Shape> with_batch(int64_t batch) const;

 private:
  struct Dimension {
    std::string symbol;  ///< Empty if the model gives a number.
    std::optional<int64_t> size;
  };

  /// `in_data` is null if the data lacks this input.
  void read_input(const onnx::ValueInfoProto& input, const Shape* in_data);
  void choose_batch(const LoadOptions& options);
  /// Gives each symbolic dimension its size, or lists it as missing. Returns all the symbols.
  std::set<std::string> resolve_symbols(const LoadOptions& options);
  bool is_batch_symbol(const std::string& symbol) const;

  std::vector<std::pair<std::string, std::vector<Dimension>>> inputs_;
  /// The size of each symbol: from `dims`, or else from the first input that has both the symbol and data.
  std::map<std::string, int64_t> sizes_;
  std::vector<std::string> missing_;
  std::vector<std::string> batch_symbols_;
  std::optional<int64_t> batch_in_data_;
};

}  // namespace lazuli::onnx_import
