#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {

const std::map<std::string_view, const Operator*>& all_operators() {
  static const auto all = [] {
    std::map<std::string_view, const Operator*> named;
    for (const std::span<const Operator> family :
         {activation_operators(), arithmetic_operators(),    attention_operators(), constant_operators(),
          control_operators(),    convolution_operators(),   indexing_operators(),  logic_operators(),
          matmul_operators(),     normalization_operators(), ngram_operators(),     pool_operators(),
          quantized_operators(),  random_operators(),        recurrent_operators(), reduction_operators(),
          resize_operators(),     sampling_operators(),      scatter_operators(),   selection_operators(),
          sequence_operators(),   shape_operators(),         signal_operators(),    slicing_operators(),
          softmax_operators()}) {
      for (const Operator& each : family) named[each.name] = &each;
    }
    return named;
  }();
  return all;
}

}  // namespace lazuli::onnx_import
