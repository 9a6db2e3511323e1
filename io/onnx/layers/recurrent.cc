// LSTM, GRU and RNN. The weights of all directions are stacked, with a row for each unit of each gate, and the gates
// have another order than the graph's.
#include <absl/strings/ascii.h>

#include "lazuli/base/text.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

// The inputs. Only an LSTM has the last two.
constexpr size_t kInputWeights = 1;
constexpr size_t kHiddenWeights = 2;
constexpr size_t kBiases = 3;
constexpr size_t kLengths = 4;
constexpr size_t kInitialHidden = 5;
constexpr size_t kInitialCell = 6;
constexpr size_t kPeepholes = 7;

/// Hands out the node's activations in their order. Each takes an alpha and a beta from those lists if it needs one.
class Activations {
 public:
  explicit Activations(In in)
      : names_(in.get("activations", std::optional(std::vector<std::string>()))),
        alphas_(in.get("activation_alpha", std::optional(std::vector<double>()))),
        betas_(in.get("activation_beta", std::optional(std::vector<double>()))) {}

  /// It limits its input to ±clip.
  RecurrentCell::Activation next(const char* otherwise, double clip = INFINITY) {
    const RecurrentCell::Activation activation = named(absl::AsciiStrToLower(take(names_, std::string(otherwise))));
    return [=](const TensorRef& x) { return activation(std::isinf(clip) ? x : clamp(x, -clip, clip)); };
  }

 private:
  template <typename T>
  static T take(std::vector<T>& list, T otherwise) {
    if (list.empty()) return otherwise;
    T first = list.front();
    list.erase(list.begin());
    return first;
  }

  RecurrentCell::Activation named(const std::string& name) {
    using X = const TensorRef&;
    if (name == "sigmoid") return [](X x) { return sigmoid(x); };
    if (name == "tanh") return [](X x) { return tanh(x); };
    if (name == "relu") return [](X x) { return relu(x); };
    if (name == "softsign") return [](X x) { return x / (1 + abs(x)); };
    if (name == "softplus") return [](X x) { return softplus(x); };
    if (name == "leakyrelu") return [a = take(alphas_, 0.01)](X x) { return leaky_relu(x, a); };
    if (name == "thresholdedrelu") return [a = take(alphas_, 1.0)](X x) { return where(x > a, x, 0); };
    if (name == "elu") return [a = take(alphas_, 1.0)](X x) { return where(x < 0, a * expm1(minimum(x, 0)), x); };
    if (name == "affine") return [a = take(alphas_, 1.0), b = take(betas_, 0.0)](X x) { return a * x + b; };
    if (name == "scaledtanh") return [a = take(alphas_, 1.0), b = take(betas_, 1.0)](X x) { return a * tanh(b * x); };
    if (name == "hardsigmoid") return [a = take(alphas_, 0.2), b = take(betas_, 0.5)](X x) { return crelu(a * x + b); };
    refuse("the activation %s is not supported", quote(name));
  }

  std::vector<std::string> names_;
  std::vector<double> alphas_;
  std::vector<double> betas_;
};

struct LayerKind {
  RecurrentResults (*run)(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options);
  /// For each of the graph's gates, which of ONNX's it is.
  std::vector<int64_t> gates;
};

class RecurrentLayer {
 public:
  RecurrentLayer(In in, LayerKind kind)
      : in_(in),
        kind_(std::move(kind)),
        activations_(in),
        is_batch_first_(in.flag("layout")),
        moves_batch_(!is_batch_first_ && in[0].rank() == 3 && in[0].size(1) == kBatch),
        x_(moves_batch_ ? moved(in[0], 1, 0) : in[0]),
        hidden_(in[kHiddenWeights].fixed_size(2)) {
    if (in.integer("hidden_size", hidden_) != hidden_) refuse("hidden_size is not that of the weights");
  }

  /// The outputs of all steps, the last hidden state, and for an LSTM the last cell.
  Outputs translate() {
    const std::string direction = in_.text("direction", "forward");
    const int64_t directions = direction == "bidirectional" ? 2 : 1;
    if (in_[kInputWeights].size(0) != directions) refuse("its weights are not for %d directions", directions);

    std::vector<std::vector<Value>> parts(is_lstm() ? 3 : 2);
    const int state_axis = is_batch_first_ || moves_batch_ ? 1 : 0;
    for (int64_t which = 0; which < directions; ++which) {
      const RecurrentCell cell = cell_of(which);
      const RecurrentResults results =
          kind_.run(x_.tensor(), cell, options_of(which, direction == "reverse" || which == 1));
      const auto add = [&](size_t output, const Value& x, int axis) {
        parts[output].push_back(reshaped(x, with_axis(x.shape(), axis, 1)));
      };
      add(0, results.outputs, state_axis + 1);
      add(1, results.hidden, state_axis);
      if (is_lstm()) add(2, results.cell, state_axis);
    }
    std::vector<Value> outputs;
    for (const std::vector<Value>& each : parts) {
      const int direction_axis = state_axis + (outputs.empty() ? 1 : 0);
      const Value joined = concatenated(each, direction_axis);
      outputs.push_back(moves_batch_ ? moved(joined, 0, direction_axis) : joined);
    }
    return outputs;
  }

 private:
  bool is_lstm() const { return kind_.gates.size() == 4; }

  Value of_direction(size_t input, int64_t which, int axis = 0) const {
    const Value& all = in_[input];
    return reshaped(sliced(all, all.axis(axis), which, 1), without_axis(all.shape(), axis));
  }

  /// Takes blocks of `hidden` rows from x, in the given order, starting after `skipped` of them.
  Value reordered(const Value& x, const std::vector<int64_t>& order, int64_t skipped = 0) const {
    std::vector<Value> blocks;
    blocks.reserve(order.size());
    for (const int64_t block : order)
      blocks.push_back(
          x.rearranged_as(slice(x.tensor(), 0, (skipped + block) * hidden_, (skipped + block + 1) * hidden_)));
    return concatenated(blocks, 0);
  }

  RecurrentCell cell_of(int64_t which) {
    const auto matrix = [&](size_t input) {
      return transposed(reordered(of_direction(input, which), kind_.gates), {1, 0}).tensor();
    };
    RecurrentCell cell = {matrix(kInputWeights), matrix(kHiddenWeights)};
    if (in_.has(kBiases)) {
      const Value biases = of_direction(kBiases, which);
      cell.input_bias = reordered(biases, kind_.gates).tensor();
      cell.hidden_bias = reordered(biases, kind_.gates, std::ssize(kind_.gates)).tensor();
    }
    if (is_lstm() && in_.has(kPeepholes))
      cell.peepholes = reshaped(reordered(of_direction(kPeepholes, which), {0, 2, 1}), {3, hidden_}).tensor();

    const double clip = in_.number("clip", INFINITY);
    if (kind_.gates.size() > 1) cell.gate_activation = activations_.next("sigmoid", clip);
    cell.activation = activations_.next("tanh", clip);
    if (is_lstm()) cell.cell_activation = activations_.next("tanh");
    cell.couples_gates = in_.flag("input_forget");
    cell.resets_first = !in_.flag("linear_before_reset");
    return cell;
  }

  RecurrentOptions options_of(int64_t which, bool reverse) const {
    const Dim sequences = in_[0].size(is_batch_first_ ? 0 : 1);
    const auto initial = [&](size_t input) {
      return in_.has(input)
                 ? with_equal_size(of_direction(input, which, is_batch_first_ ? 1 : 0), 0, sequences).tensor()
                 : TensorRef();
    };
    return {.axis = is_batch_first_ || moves_batch_ ? 1 : 0,
            .reverse = reverse,
            .lengths = in_.has(kLengths) ? with_equal_size(in_[kLengths], 0, sequences).tensor() : TensorRef(),
            .initial_hidden = initial(kInitialHidden),
            .initial_cell = is_lstm() ? initial(kInitialCell) : TensorRef()};
  }

  In in_;
  LayerKind kind_;
  Activations activations_;
  bool is_batch_first_;
  /// Whether the layer runs with the batch in front although the node has it second, so that it can be cut into parts.
  bool moves_batch_;
  Value x_;
  int64_t hidden_;
};

#define LZ_RECURRENT_ATTRIBUTES                                                                                       \
  "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size layout=0|1 " \
  "output_sequence"

constexpr auto kRecurrentOperators = std::to_array<Operator>({
    {"GRU", [](In in) { return RecurrentLayer(in, {gru, {1, 0, 2}}).translate(); },
     LZ_RECURRENT_ATTRIBUTES " linear_before_reset"},
    {"LSTM", [](In in) { return RecurrentLayer(in, {lstm, {0, 2, 3, 1}}).translate(); },
     LZ_RECURRENT_ATTRIBUTES " input_forget"},
    {"RNN", [](In in) { return RecurrentLayer(in, {rnn, {0}}).translate(); }, LZ_RECURRENT_ATTRIBUTES},
});

}  // namespace

std::span<const Operator> recurrent_operators() { return kRecurrentOperators; }

}  // namespace lazuli::onnx_import
