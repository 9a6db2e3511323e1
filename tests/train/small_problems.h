#pragma once

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// (x * w - 1)², with a parameter that the loss does not use and one that is frozen.
inline Graph squares() {
  Graph graph;
  const TensorRef w = graph.parameter("w", floats({3}, {1, -2, 0.5}));
  graph.parameter("unused", {1}, Init::constant(1));
  const TensorRef target = graph.parameter("target", {}, Init::constant(1));
  graph.freeze(target);
  graph.set_loss(square(graph.name("product", graph.input("x", {kBatch, 3}) * w) - target));
  return graph;
}

inline Array two_samples() { return floats({2, 3}, {1, 2, 3, -1, 0, 2}); }

/// Its loss is (w - x)², from w = 0. At a rate of 0.5, each step takes w to the mean of its samples.
inline Trainer follower(double rate) {
  Graph graph;
  graph.set_loss(square(graph.parameter("w", {}) - graph.input("x", {kBatch})));
  return must(Trainer::create(graph, on_cpu().device, Sgd{.rate = rate, .momentum = 0}));
}

inline Trainer classifier_trainer(const Optimizer& optimizer = AdamW{.rate = 0.02}, int64_t hidden = 8) {
  return must(Trainer::create(small_classifier(4, hidden), on_any().device, optimizer));
}

}  // namespace lazuli::testing
