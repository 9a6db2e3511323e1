// Two operations of your own, with their gradients. Each says which kernels compute it, so it runs on every back end.
// Usage: custom_operation [DEVICE]
#include <iostream>
#include <memory>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

/// x above 0, else eˣ - 1. A formula is all that it takes: the gradient is derived from it.
class Elu final : public lz::FormulaOperation {
 public:
  Elu() : FormulaOperation("Elu", /*settings=*/"", /*arity=*/1) {}

  lz::Scalar formula(const lz::Point& point) const override {
    const lz::Scalar x = point[0];
    return where(x > 0, x, exp(x) - 1);
  }
};

lz::TensorRef elu(const lz::Arg& x) { return lz::add_formula(std::make_shared<Elu>(), {x}); }

/// Reverses each row of a matrix, by reading it through a view that runs backwards.
class Mirror final : public lz::DeviceOperation {
 public:
  Mirror() : DeviceOperation("Mirror") {}

  absl::StatusOr<lz::TensorType> result_type(lz::Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {lz::kAnyFloat}));
    if (inputs[0].shape().rank() != 2) return lz::invalid("takes a matrix, not %s", inputs[0].type.to_string());
    return inputs[0].type;
  }

  void emit(lz::Recorder& recorder, lz::Operands inputs, const lz::Operand& output) const override {
    const int64_t width = output.shape()[1];
    recorder.copy(output.shape(), strided_view(inputs[0], {width, -1}, /*offset=*/width - 1), dense_view(output));
  }
};

lz::TensorRef mirror(const lz::Arg& x) {
  return lz::add_custom(std::make_shared<Mirror>(), {x},
                        [](const lz::Backward& backward) { return mirror(backward.gradient); });
}

absl::Status demonstrate(const char* device_name) {
  lz::Graph graph;
  const lz::TensorRef x = graph.input("x", {lz::kBatch, 3});
  const lz::TensorRef y = mirror(elu(x));
  graph.add_output("y", y);
  graph.add_output("gradient", lz::gradient(y * graph.input("weights", {3}), x));

  LZ_ASSIGN_OR_RETURN(const lz::Device device, lz::open_device(device_name));
  LZ_ASSIGN_OR_RETURN(lz::Program program, lz::Program::compile(graph, device));
  const std::vector<float> values = {-1, 0, 200};
  const std::vector<float> weights = {1, 10, 100};
  LZ_RETURN_IF_ERROR(program.bind("x", values));
  LZ_RETURN_IF_ERROR(program.bind("weights", weights));
  LZ_RETURN_IF_ERROR(program.run());
  for (const lz::NamedType& output : program.outputs()) {
    LZ_ASSIGN_OR_RETURN(const lz::Array array, program.read(output.name));
    absl::PrintF("%s:", output.name);
    for (const float value : array.values()) absl::PrintF(" %.3f", value);
    absl::PrintF("\n");
  }
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = demonstrate(argc > 1 ? argv[1] : "cpu");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
