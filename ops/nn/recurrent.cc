#include "lazuli/ops/nn/recurrent.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/shape/arange.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/zeros.h"

namespace lazuli {
namespace {

bool is_given(const TensorRef& optional) { return GraphData::of(optional) != nullptr; }

TensorRef plus_if_given(const TensorRef& x, const TensorRef& bias) { return is_given(bias) ? x + bias : x; }

/// The columns of `count` gates, from the one numbered `first` on.
TensorRef gate_columns(const TensorRef& all, const RecurrentCell& cell, int64_t first, int64_t count = 1) {
  const Dim hidden = cell.hidden_weights.shape().dim(0);
  return is_given(all) ? slice(all, -1, first * hidden, (first + count) * hidden) : all;
}

// Each of these gives the next state, from the last one and from what the step's input adds to the gates.

Tensors lstm_step(const RecurrentCell& cell, const Tensors& state, const TensorRef& from_input) {
  const TensorRef gates = matmul(state[0], cell.hidden_weights) + from_input;
  const auto gate = [&](int64_t number, int64_t peephole, const TensorRef& seen) {
    const TensorRef sum = gate_columns(gates, cell, number);
    return cell.gate_activation(is_given(cell.peepholes) ? sum + slice(cell.peepholes, 0, peephole, peephole + 1) * seen
                                                         : sum);
  };
  const TensorRef input = gate(0, 0, state[1]);
  const TensorRef forget = cell.couples_gates ? 1 - input : gate(1, 1, state[1]);
  const TensorRef kept = forget * state[1];
  const TensorRef next_cell = kept + input * cell.activation(gate_columns(gates, cell, 2));
  const TensorRef output = gate(3, 2, next_cell);
  return {output * cell.cell_activation(next_cell), next_cell};
}

Tensors gru_step(const RecurrentCell& cell, const Tensors& state, const TensorRef& from_input) {
  const TensorRef& hidden = state[0];
  const auto through_gates = [&](const TensorRef& x, int64_t first, int64_t count) {
    const TensorRef sums =
        matmul(x, count == 3 ? cell.hidden_weights : gate_columns(cell.hidden_weights, cell, first, count));
    return plus_if_given(sums, gate_columns(cell.hidden_bias, cell, first, count));
  };
  const TensorRef from_hidden = through_gates(hidden, 0, cell.resets_first ? 2 : 3);
  const auto gate = [&](int64_t number) {
    const TensorRef own = gate_columns(from_hidden, cell, number);
    return cell.gate_activation(own + gate_columns(from_input, cell, number));
  };
  const TensorRef reset = gate(0);
  const TensorRef update = gate(1);
  const TensorRef remembered =
      cell.resets_first ? through_gates(reset * hidden, 2, 1) : reset * gate_columns(from_hidden, cell, 2);
  const TensorRef candidate = cell.activation(remembered + gate_columns(from_input, cell, 2));
  return {candidate + update * (hidden - candidate)};
}

Tensors rnn_step(const RecurrentCell& cell, const Tensors& state, const TensorRef& from_input) {
  return {cell.activation(matmul(state[0], cell.hidden_weights) + from_input)};
}

struct RecurrentKind {
  const char* name;
  int64_t gates;
  Tensors (*step)(const RecurrentCell& cell, const Tensors& state, const TensorRef& from_input);
};

constexpr RecurrentKind kLstm = {"lstm", 4, lstm_step};
constexpr RecurrentKind kGru = {"gru", 3, gru_step};
constexpr RecurrentKind kRnn = {"rnn", 1, rnn_step};

absl::Status check_recurrent(const RecurrentKind& kind, const Shape& x, const RecurrentCell& cell,
                             const RecurrentOptions& options) {
  if (x.rank() != 3 || (options.axis != 0 && options.axis != 1))
    return invalid("x must be [n, length, inputs], or with axis 0 [length, n, inputs], not %s", x.to_string());
  const Shape weights = cell.hidden_weights.shape();
  if (weights.rank() != 2 || weights.dim(1) != weights.dim(0) * kind.gates)
    return invalid("the hidden weights must be [hidden, %d * hidden], not %s", kind.gates, weights.to_string());
  const Shape lengths = {x.dim(1 - static_cast<int>(options.axis))};
  if (is_given(options.lengths) && (options.lengths.shape() != lengths || !is_integer(options.lengths.dtype())))
    return invalid("the lengths must be integers of %s, not %s", lengths.to_string(),
                   options.lengths.type().to_string());
  return absl::OkStatus();
}

/// For each step of each sequence, whether it lies within the sequence's length. It broadcasts against x.
TensorRef steps_within_lengths(const Shape& x, const RecurrentOptions& options) {
  const auto axis = static_cast<int>(options.axis);
  const TensorRef steps = cast(arange(options.lengths.graph(), x.dim(axis)), widened(options.lengths.dtype()));
  const TensorRef lengths = cast(options.lengths, steps.dtype());
  const TensorRef positions = reshape(steps, with_size({1, 1, 1}, axis, x.dim(axis)));
  return positions < reshape(lengths, with_size({1, 1, 1}, 1 - axis, x.dim(1 - axis)));
}

RecurrentResults run_recurrent(const RecurrentKind& kind, const Arg& x, const RecurrentCell& cell,
                               const RecurrentOptions& options) {
  const Graph graph = x.tensor().graph();
  const Shape shape = x.tensor().shape();
  if (const absl::Status status = check_recurrent(kind, shape, cell, options); !status.ok()) {
    const TensorRef failed = GraphData::of(graph).fail(kind.name, status, x.caller());
    return {failed, failed, failed};
  }

  const auto initial = [&](const TensorRef& given) {
    const Shape state = {shape.dim(1 - static_cast<int>(options.axis)), cell.hidden_weights.shape().dim(0)};
    return is_given(given) ? given : zeros(graph, state, x.tensor().dtype());
  };
  Tensors state = {initial(options.initial_hidden)};
  if (&kind == &kLstm) state.push_back(initial(options.initial_cell));

  // Padding is cleared first, so that a NaN in it cannot reach a gradient.
  const TensorRef is_within = is_given(options.lengths) ? steps_within_lengths(shape, options) : TensorRef();
  const TensorRef inputs = is_given(is_within) ? where(is_within, x, 0) : x.tensor();
  // Only in a GRU does a gate come between the two biases.
  TensorRef bias = cell.input_bias;
  if (&kind != &kGru && is_given(cell.hidden_bias)) bias = plus_if_given(cell.hidden_bias, bias);
  Tensors sequences = {plus_if_given(matmul({inputs, x.caller()}, cell.input_weights), bias)};
  if (is_given(is_within)) sequences.push_back(is_within);

  const auto body = [&](const ScanStep& step) -> StepResults {
    Tensors next = kind.step(cell, step.state, step.elements[0]);
    if (step.elements.size() == 1) return {next, {next[0]}};
    const TensorRef output = where(step.elements[1], next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(step.elements[1], next[i], step.state[i]);
    return {next, {output}};
  };
  const ScanResults results =
      scan(state, sequences, body, {.axis = options.axis, .reverse = options.reverse}, x.caller());
  return {results.outputs[0], results.state[0], &kind == &kLstm ? results.state[1] : TensorRef()};
}

RecurrentResults add_recurrent_layer(const RecurrentKind& kind, std::string_view name, const Arg& x, int64_t hidden,
                                     const RecurrentOptions& options) {
  const Init init = Init::uniform(1 / std::sqrt(static_cast<double>(std::max<int64_t>(hidden, 1))));
  const DType dtype = is_float(x.tensor().dtype()) ? x.tensor().dtype() : DType::kF32;
  const auto add = [&](const char* part, const Shape& shape) {
    return x.tensor().graph().parameter(formatted("%s.%s", name, part), shape, init, dtype, x.caller());
  };
  const Dim columns = Dim(hidden) * kind.gates;
  const RecurrentCell cell = {add("weight_ih", {x.tensor().shape().dim(-1), columns}),
                              add("weight_hh", {hidden, columns}), add("bias_ih", {columns}),
                              add("bias_hh", {columns})};
  return run_recurrent(kind, x, cell, options);
}

}  // namespace

RecurrentResults lstm(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options) {
  return run_recurrent(kLstm, x, cell, options);
}

RecurrentResults lstm(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options) {
  return add_recurrent_layer(kLstm, name, x, hidden, options);
}

RecurrentResults gru(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options) {
  return run_recurrent(kGru, x, cell, options);
}

RecurrentResults gru(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options) {
  return add_recurrent_layer(kGru, name, x, hidden, options);
}

RecurrentResults rnn(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options) {
  return run_recurrent(kRnn, x, cell, options);
}

RecurrentResults rnn(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options) {
  return add_recurrent_layer(kRnn, name, x, hidden, options);
}

}  // namespace lazuli
