#include "lazuli/chess/nets/integer_net.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli::chess {
namespace {

absl::Status has_no_integers(std::string_view reason) { return error(absl::StatusCode::kUnimplemented, "%s", reason); }

bool is_one_of(const NodeInfo& node, std::initializer_list<std::string_view> kinds) {
  return std::ranges::count(kinds, node.kind) > 0;
}

template <typename T>
std::optional<T> attribute_of(const NodeInfo& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &Attributes::value_type::first);
  return found == node.attributes.end() ? std::nullopt : std::optional(std::get<T>(found->second));
}

Rounding rounding_of(const NodeInfo& node) {
  const std::string name = attribute_of<std::string>(node, "rounding").value_or(kRoundingNames[0]);
  return static_cast<Rounding>(std::ranges::find(kRoundingNames, name) - kRoundingNames.begin());
}

FixedPointWeights weights_of(const ExportedTensor& tensor, const Shape& shape, std::vector<int32_t> integers) {
  const int64_t columns = shape.rank() == 0 ? 1 : shape.sizes().back();
  FixedPointWeights weights = {std::move(integers), columns, tensor.multiplier};
  if (!tensor.transpose) return weights;

  const std::vector<int32_t> stored = weights.values;
  const int64_t rows = shape[0];
  for (int64_t i = 0; i < std::ssize(stored); ++i) weights.values[i % rows * columns + i / rows] = stored[i];
  return weights;
}

FixedPoint row_of(const Array& input, int64_t row) {
  const int64_t width = input.shape().elements() / input.shape()[0];
  const std::span values = input.values<int32_t>().subspan(row * width, width);
  return {{values.begin(), values.end()}};
}

}  // namespace

absl::StatusOr<IntegerNet> IntegerNet::create(const Graph& graph, const std::vector<ExportedTensor>& layout,
                                              const Export& exported, const std::string& output) {
  IntegerNet net;
  net.nodes_ = nodes_of(graph);
  net.is_narrow_.resize(net.nodes_.size());
  for (size_t entry = 0; entry < layout.size(); ++entry) {
    const ExportedTensor& tensor = layout[entry];
    if (tensor.type == ExportedTensor::Type::kF32 || tensor.multiplier < 0)
      return has_no_integers(formatted("%s is exported as %s times %g, which is no fixed point", quote(tensor.name),
                                       tensor.type_name(), tensor.multiplier));
    const int node = node_named(net.nodes_, tensor.name);
    net.weights_[node] = std::make_shared<FixedPointWeights>(
        weights_of(tensor, net.nodes_[node].tensor.shape(), exported.integers_of(entry)));
    net.is_narrow_[node] = tensor.type != ExportedTensor::Type::kI32;
  }

  const TensorRef score = graph.find(output);
  if (!score.valid() || !score.shape().batched() || score.shape().count() != kBatch)
    return invalid("%s is no tensor with one value for each position", quote(output));
  LZ_RETURN_IF_ERROR(net.plan_steps(node_named(net.nodes_, output)));
  return net;
}

absl::Status IntegerNet::plan_steps(int output) {
  for (int index = 0; index <= output; ++index) {
    const NodeInfo& node = nodes_[index];
    if (node.inputs.empty() || weights_.contains(index)) continue;

    // An engine does not round its weights a second time.
    const bool passes_on = is_one_of(node, {"fake_quantize", "identity", "stop_gradient"});
    if (passes_on && weights_.contains(node.inputs[0])) weights_[index] = weights_.at(node.inputs[0]);

    const auto is_narrow = [&](int input) { return is_narrow_[input]; };
    const bool keeps_width = weights_.contains(index) || is_one_of(node, {"add", "concat", "identity"});
    is_narrow_[index] = node.kind == "sparse_matmul" ? is_narrow(node.inputs[1])
                                                     : keeps_width && std::ranges::all_of(node.inputs, is_narrow);
  }

  std::vector<bool> is_needed(nodes_.size());
  is_needed[output] = true;
  for (int index = output; index >= 0; --index) {
    const NodeInfo& node = nodes_[index];
    if (!is_needed[index] || node.kind == "constant") continue;
    steps_.insert(steps_.begin(), index);
    if (weights_.contains(index)) continue;

    LZ_RETURN_IF_ERROR(in_node(index, check_operands(node)));
    const bool applies_matrix = is_one_of(node, {"matmul", "sparse_matmul"});
    for (const int input : std::span(node.inputs).first(applies_matrix ? 1 : node.inputs.size()))
      is_needed[input] = true;
  }
  return absl::OkStatus();
}

absl::Status IntegerNet::check_operands(const NodeInfo& node) const {
  if (node.kind == "parameter") return has_no_integers("it is not exported");
  const Shape shape = node.tensor.shape();
  if (!shape.batched() || shape.rank() > 2)
    return has_no_integers("only exported weights and vectors for each position have integers");
  if (node.kind == "input")
    return node.tensor.dtype() == DType::kI32 ? absl::OkStatus() : has_no_integers("it is an input of floats");

  if (is_one_of(node, {"matmul", "sparse_matmul"})) {
    const bool has_weights = node.inputs.size() == 2 && weights_.contains(node.inputs[1]) &&
                             nodes_[node.inputs[1]].tensor.shape().rank() == 2;
    return has_weights ? absl::OkStatus()
                       : has_no_integers("its last input has to be its second, and an exported matrix");
  }

  const bool takes_constant = is_one_of(node, {"add", "sub", "mul", "div"});
  const auto constants = std::ranges::count_if(node.inputs, [&](int input) { return constant_at(input).has_value(); });
  return constants > (takes_constant ? 1 : 0) ? has_no_integers("it has no rule for a constant") : absl::OkStatus();
}

absl::Status IntegerNet::in_node(int index, const absl::Status& status) const {
  if (status.ok()) return status;
  const std::string name = nodes_[index].tensor.name();
  return within(nodes_[index].kind + (name.empty() ? "" : ' ' + quote(name)), status);
}

std::optional<double> IntegerNet::constant_at(int index) const {
  return nodes_[index].kind == "constant" ? attribute_of<double>(nodes_[index], "value") : std::nullopt;
}

absl::StatusOr<int64_t> IntegerNet::score(const Arrays& inputs, int64_t row, double eval_scale) const {
  Values values(nodes_.size());
  for (const int index : steps_) {
    const NodeInfo& node = nodes_[index];
    if (const auto found = weights_.find(index); found != weights_.end()) {
      values[index] = {{found->second->values.begin(), found->second->values.end()}, found->second->scale};
    } else if (node.kind == "input") {
      const auto input = inputs.find(node.tensor.name());
      if (input == inputs.end() ||
          input->second.type() != TensorType{DType::kI32, node.tensor.shape().at_batch(input->second.shape()[0])})
        return in_node(index, invalid("positions have no such input"));
      values[index] = row_of(input->second, row);
    } else {
      LZ_RETURN_IF_ERROR(in_node(index, check_accumulators(node, values)));
      absl::StatusOr<FixedPoint> value = compute(node, values);
      LZ_RETURN_IF_ERROR(in_node(index, value.status()));
      values[index] = *std::move(value);
    }
  }
  LZ_ASSIGN_OR_RETURN(const FixedPoint score,
                      within("the score", rescaled(values[steps_.back()], eval_scale, Rounding::kTruncate)));
  return score.values[0];
}

/// An accumulator may wrap while its terms are added, but the whole sum has to fit when it is activated.
absl::Status IntegerNet::check_accumulators(const NodeInfo& node, const Values& values) const {
  if (is_one_of(node, {"add", "concat", "identity"}) || !is_narrow_[node.inputs[0]]) return absl::OkStatus();
  for (const int64_t value : values[node.inputs[0]].values) {
    if (value < INT16_MIN || value > INT16_MAX)
      return error(absl::StatusCode::kOutOfRange, "its accumulator has %d, which overflows i16", value);
  }
  return absl::OkStatus();
}

absl::StatusOr<FixedPoint> IntegerNet::compute(const NodeInfo& node, const Values& values) const {
  const FixedPoint& x = values[node.inputs[0]];
  const auto size = std::ssize(x.values);
  const int64_t width = node.tensor.shape().elements();

  if (is_one_of(node, {"add", "sub", "mul", "div"})) return compute_arithmetic(node, values);
  if (is_one_of(node, {"identity", "stop_gradient", "reshape"})) return x;
  if (node.kind == "sparse_matmul") return sum_of_rows(x.values, *weights_.at(node.inputs[1]));
  if (node.kind == "matmul") return product_of(x, *weights_.at(node.inputs[1]));
  if (node.kind == "fake_quantize")
    return rescaled(x, std::abs(*attribute_of<double>(node, "scale")), rounding_of(node));

  if (node.kind == "clamp") return clamped(x, *attribute_of<double>(node, "min"), *attribute_of<double>(node, "max"));
  if (node.kind == "relu") return clamped(x, 0, INFINITY);
  if (node.kind == "crelu") return clamped(x, 0, 1);
  if (node.kind == "square") return product_of(x, x);
  if (node.kind == "sqrrelu") return product_of(clamped(x, 0, INFINITY), clamped(x, 0, INFINITY));
  if (node.kind == "screlu") return product_of(clamped(x, 0, 1), clamped(x, 0, 1));
  if (node.kind == "pairwise_mul") return product_of(part_of(x, 0, width), part_of(x, width, size));

  if (node.kind == "slice") {
    const int64_t start = *attribute_of<int64_t>(node, "start");
    const int64_t first = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - width);
    return part_of(x, first, first + width);
  }
  if (node.kind == "select") {
    const int64_t bucket = values[node.inputs[1]].values[0];
    if (bucket < 0 || bucket >= size / width) return invalid("the bucket %d is out of range", bucket);
    return part_of(x, bucket * width, (bucket + 1) * width);
  }
  if (node.kind == "concat") {
    std::vector<FixedPoint> parts;
    parts.reserve(node.inputs.size());
    for (const int input : node.inputs) parts.push_back(values[input]);
    return joined(std::move(parts));
  }
  return has_no_integers("this operation has no form in integers");
}

absl::StatusOr<FixedPoint> IntegerNet::compute_arithmetic(const NodeInfo& node, const Values& values) const {
  const std::array constants = {constant_at(node.inputs[0]), constant_at(node.inputs[1])};
  const std::optional<double> constant = constants[0] ? constants[0] : constants[1];
  const FixedPoint& tensor = values[node.inputs[constants[0] ? 1 : 0]];

  if (is_one_of(node, {"add", "sub"})) {
    // A constant is rounded to the scale of what it is added to.
    const double scaled = constant.value_or(0) * tensor.scale;
    if (!(std::abs(scaled) < 0x1p62)) return has_no_integers("its constant is too large");
    const auto operand = [&](int which) {
      return constants[which] ? FixedPoint{{std::llround(scaled)}, tensor.scale} : values[node.inputs[which]];
    };
    return sum_of(operand(0), operand(1), node.kind == "add" ? 1 : -1);
  }

  if (node.kind == "mul" && !constant) return product_of(tensor, values[node.inputs[1]]);
  const bool only_scales = constant > 0 && std::isfinite(*constant) && (node.kind == "mul" || constants[1]);
  if (!only_scales) return has_no_integers("a divisor, or a factor that is a constant, has to be a number above 0");
  // The integers stay as they are, and stand for other floats.
  return FixedPoint{tensor.values, node.kind == "mul" ? tensor.scale / *constant : tensor.scale * *constant};
}

}  // namespace lazuli::chess
