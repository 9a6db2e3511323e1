// Recurrent layers, with PyTorch's meaning and its order of gates. Each is a matmul for all steps, and then a scan.
#pragma once

#include <functional>
#include <string_view>

#include "lazuli/ops/control/scan.h"
#include "lazuli/ops/elementwise/unary.h"

namespace lazuli {

struct RecurrentOptions {
  /// That of the steps: 1 for x [n, length, inputs], and 0 for x [length, n, inputs].
  int64_t axis = 1;
  /// From the last step to the first.
  bool reverse = false;
  /// Optionally [n] integers. The steps of a sequence beyond its length change no state, and give zeros.
  TensorRef lengths;
  /// These are [n, hidden], and zeros by default.
  TensorRef initial_hidden;
  TensorRef initial_cell;
};

struct RecurrentResults {
  /// The hidden state after each step, in the layout of x.
  TensorRef outputs;
  /// After the last step. Only an LSTM has a cell.
  TensorRef hidden;
  TensorRef cell;
};

/// What one direction of a layer computes with. An LSTM has 4 gates, a GRU 3, and a plain RNN 1.
struct RecurrentCell {
  using Activation = std::function<TensorRef(const TensorRef& x)>;

  /// [inputs, gates * hidden] and [hidden, gates * hidden].
  TensorRef input_weights;
  TensorRef hidden_weights;
  /// Optionally [gates * hidden].
  TensorRef input_bias;
  TensorRef hidden_bias;

  Activation gate_activation = [](const TensorRef& x) { return sigmoid(x); };
  /// Of the new cell in an LSTM, and of the new hidden state in the others.
  Activation activation = [](const TensorRef& x) { return tanh(x); };
  /// Of the cell, on its way to the hidden state.
  Activation cell_activation = [](const TensorRef& x) { return tanh(x); };

  /// Optionally [3, hidden]: how an LSTM's input, forget and output gates see its cell.
  TensorRef peepholes;
  /// Whether an LSTM forgets as much as it takes in, instead of having a forget gate.
  bool couples_gates = false;
  /// Whether a GRU's reset gate applies to the hidden state before its matmul, as in the first paper, and not after.
  bool resets_first = false;
};

/// The gates are input, forget, cell and output.
RecurrentResults lstm(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options = {});
/// The gates are reset, update and new.
RecurrentResults gru(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options = {});
RecurrentResults rnn(const Arg& x, const RecurrentCell& cell, const RecurrentOptions& options = {});

/// The same with parameters of their own: NAME.weight_ih, NAME.weight_hh, NAME.bias_ih and NAME.bias_hh, which start
/// uniform within ±1/√hidden. For both directions, concatenate the outputs of two.
RecurrentResults lstm(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options = {});
RecurrentResults gru(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options = {});
RecurrentResults rnn(std::string_view name, const Arg& x, int64_t hidden, const RecurrentOptions& options = {});

}  // namespace lazuli
