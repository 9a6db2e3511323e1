#pragma once

#include <absl/status/status.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/graph/operation.h"

namespace lazuli {

/// Hands out a node's inputs and attributes as the types that a builder takes. After a mistake it hands out
/// placeholders, and finish() reports it.
class NodeReader {
 public:
  NodeReader(const Graph& graph, const std::vector<Arg>& inputs, const Attributes& attributes)
      : graph_(graph), inputs_(inputs), attributes_(attributes) {}

  Graph graph() const { return graph_; }
  Arg operator[](size_t input);
  size_t input_count() const { return inputs_.size(); }
  std::vector<TensorRef> all_inputs();

  /// Without a default, the attribute is required.
  int64_t integer(const char* name, std::optional<int64_t> otherwise = std::nullopt);
  /// Also "inf", "-inf" and "nan", for which JSON has no numbers.
  double number(const char* name, std::optional<double> otherwise = std::nullopt);
  bool flag(const char* name, bool otherwise);
  std::string text(const char* name);
  std::vector<int64_t> integers(const char* name);
  /// A list of `count` integers, or one integer for them all.
  Sizes integers(const char* name, size_t count, const std::optional<Sizes>& otherwise = std::nullopt);
  /// Which of `choices` a string is.
  size_t choice(const char* name, std::span<const char* const> choices, std::optional<size_t> otherwise = std::nullopt);
  DType dtype(const char* name, std::optional<DType> otherwise = std::nullopt);
  bool has(const char* name);
  Shape shape(const char* name);

  /// The first mistake, counting inputs and attributes that were not asked for.
  absl::Status finish() const;

 private:
  const Attribute* find(const char* name, bool required);
  void reject(const char* name, const std::string& expected);

  const Graph& graph_;
  const std::vector<Arg>& inputs_;
  const Attributes& attributes_;
  size_t inputs_wanted_ = 0;
  std::vector<std::string> attributes_wanted_;
  absl::Status status_;
};

/// The number that an attribute holds or spells.
std::optional<double> number_in(const Attribute& attribute);

}  // namespace lazuli
