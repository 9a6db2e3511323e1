#pragma once

#include <absl/status/status.h>

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/graph/operation.h"

namespace lazuli {

/// The sizes of dimensions that a document leaves free, but that are fixed as it is read.
using FixedDims = std::map<std::string, int64_t>;

/// Reads a size such as "2 * length", whose names are those of `fixed` and of the graph's inputs.
absl::StatusOr<Dim> parse_size(std::string_view text, const Graph& graph, const FixedDims& fixed);

/// What a builder takes an attribute for.
struct AttributeForm {
  enum class Type : uint8_t {
    kFlag,
    kInteger,
    kNumber,
    kSize,
    kNumberOrSize,
    kIntegers,
    kShape,
    kSizePerAxis,
    kText,
    kDType
  };

  Type type;
  /// For a text that has to be one of these.
  std::vector<std::string> choices;
};

/// Hands out a node's inputs and attributes as the types that a builder takes. After a mistake it hands out
/// placeholders, and finish() reports it.
class NodeReader {
 public:
  NodeReader(const Graph& graph, const std::vector<Arg>& inputs, const Attributes& attributes, const FixedDims& fixed)
      : graph_(graph), inputs_(inputs), attributes_(attributes), fixed_(fixed) {}

  Graph graph() const { return graph_; }
  Arg operator[](size_t input);
  size_t input_count() const { return inputs_.size(); }
  std::vector<TensorRef> all_inputs();

  /// Without a default, the attribute is required.
  int64_t integer(const char* name, std::optional<int64_t> otherwise = std::nullopt);
  /// Also "inf", "-inf" and "nan", for which JSON has no numbers.
  double number(const char* name, std::optional<double> otherwise = std::nullopt);
  /// The same without rounding an integer.
  Exact exact_number(const char* name, std::optional<double> otherwise = std::nullopt);
  /// An integer, or an expression of free dimensions.
  Dim size(const char* name);
  /// Whether the attribute is such an expression.
  bool is_size(const char* name);
  bool flag(const char* name, bool otherwise);
  std::string text(const char* name);
  std::vector<int64_t> integers(const char* name);
  /// A list of `count` integers, or one integer for them all.
  Sizes integers(const char* name, size_t count, const std::optional<Sizes>& otherwise = std::nullopt);
  /// The same for a required one whose sizes may be free.
  Sizes sizes(const char* name, size_t count);
  /// Which of `choices` a string is.
  size_t choice(const char* name, std::span<const char* const> choices, std::optional<size_t> otherwise = std::nullopt);
  DType dtype(const char* name, std::optional<DType> otherwise = std::nullopt);
  bool has(const char* name);
  Shape shape(const char* name);

  /// The first mistake, counting inputs and attributes that were not asked for.
  absl::Status finish() const;
  /// How the attribute was first asked for, if it was.
  std::optional<AttributeForm> form_of(const std::string& name) const;

 private:
  void note(const char* name, AttributeForm::Type type, std::span<const char* const> choices = {});
  const Attribute* find(const char* name, bool required);
  void reject(const char* name, const std::string& expected);

  const Graph& graph_;
  const std::vector<Arg>& inputs_;
  const Attributes& attributes_;
  const FixedDims& fixed_;
  size_t inputs_wanted_ = 0;
  std::vector<std::string> attributes_wanted_;
  struct Noted {
    const char* name;
    AttributeForm::Type type;
    std::span<const char* const> choices;
  };
  std::vector<Noted> noted_;
  absl::Status status_;
};

/// The number that an attribute holds or spells.
std::optional<Exact> number_in(const Attribute& attribute);

}  // namespace lazuli
