// Learns exclusive or.
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

absl::Status learn_xor() {
  lz::Graph graph;  // Building computes nothing.
  const lz::TensorRef x = graph.input("x", {lz::kBatch, 2});
  const lz::TensorRef y = lz::sigmoid(lz::affine("out", lz::tanh(lz::affine("hidden", x, 8)), 1));
  graph.add_output("y", y);
  graph.set_loss(lz::square(y - graph.input("target", {lz::kBatch, 1})));

  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu"));
  LZ_ASSIGN_OR_RETURN(auto trainer, lz::Trainer::create(graph, cpu, lz::AdamW{.rate = 0.05}, {.outputs = {"y"}}));
  const std::vector<float> inputs = {0, 0, 0, 1, 1, 0, 1, 1}, targets = {0, 1, 1, 0};
  LZ_RETURN_IF_ERROR(trainer.bind("x", inputs));  // Four samples, read in place.
  LZ_RETURN_IF_ERROR(trainer.bind("target", targets));
  while (trainer.steps() < 300) LZ_RETURN_IF_ERROR(trainer.step());

  LZ_ASSIGN_OR_RETURN(const lz::Array answers, trainer.read("y"));
  for (const float answer : answers.values()) absl::PrintF("%.1f ", answer);  // 0.0 1.0 1.0 0.0
  return absl::OkStatus();
}

int main() {
  const absl::Status status = learn_xor();
  std::cout << '\n' << status << '\n';
  return status.ok() ? 0 : 1;
}
