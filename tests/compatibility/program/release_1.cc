// A user's program that uses only names which the manual and the examples show. Those names are promised, so if this
// program stops working, mend the library and not the program.
// Usage: release_1 FOLDER [MODEL.onnx]. It writes into the folder.
#include <cmath>
#include <fstream>
#include <iostream>

#include "lazuli/lazuli.h"

namespace lz = lazuli;

namespace {

absl::Status expect(bool holds, const char* what) { return holds ? absl::OkStatus() : lz::invalid("wrong: %s", what); }

absl::Status expect_values(const lz::Array& found, const std::vector<double>& expected, const char* what) {
  bool is_close = found.shape().elements() == std::ssize(expected);
  for (int64_t i = 0; is_close && i < std::ssize(expected); ++i) is_close = std::abs(found.at(i) - expected[i]) < 1e-4;
  return expect(is_close, what);
}

class Cube final : public lz::FormulaOperation {
 public:
  Cube() : FormulaOperation("Cube", "", 1) {}
  lz::Scalar formula(const lz::Point& point) const override { return point[0] * point[0] * point[0]; }
};

class SumOfSquares final : public lz::DeviceOperation {
 public:
  SumOfSquares() : DeviceOperation("SumOfSquares") {}

  absl::StatusOr<lz::TensorType> result_type(lz::Operands inputs) const override {
    LZ_RETURN_IF_ERROR(lz::expect(inputs, {lz::kAnyFloat}));
    return lz::TensorType{inputs[0].type.dtype, {inputs[0].shape()[0], 1}};
  }

  void emit(lz::Recorder& recorder, lz::Operands inputs, const lz::Operand& output) const override {
    const lz::Shape& domain = inputs[0].shape();
    const lz::Operand squares = recorder.temporary(inputs[0].type);
    recorder.map(domain, {lz::dense_view(inputs[0])}, lz::dense_view(squares), [](auto x) { return x[0] * x[0]; });
    recorder.reduce(lz::Opcode::kAdd, domain, lz::dense_view(squares), lz::broadcast_view(output, domain));
  }
};

absl::Status run_a_graph(const lz::Device& device) {
  lz::Graph graph;
  const lz::TensorRef x = graph.input("x", {lz::kBatch, 2});
  const lz::TensorRef cubes = lz::add_formula(std::make_shared<Cube>(), {x});
  const lz::TensorRef norm = lz::add_custom(std::make_shared<SumOfSquares>(), {x}, [](const lz::Backward& backward) {
    return 2 * backward.input() * backward.gradient;
  });
  graph.add_output("y", lz::concat({lz::where(x > 1, cubes, -x), norm}, 1));
  graph.add_output("slope", lz::gradient(lz::sum(cubes, {1}, true) + norm, x));
  LZ_ASSIGN_OR_RETURN(lz::Program program, lz::Program::compile(graph, device, {.optimize = true}));
  const std::vector<float> values = {1, 2};
  LZ_RETURN_IF_ERROR(program.bind("x", values));
  LZ_RETURN_IF_ERROR(program.launch());
  LZ_RETURN_IF_ERROR(program.wait());
  LZ_ASSIGN_OR_RETURN(const lz::Array y, program.read("y"));
  LZ_RETURN_IF_ERROR(expect_values(y, {-1, 8, 5}, "y"));
  std::vector<float> slope(2);
  LZ_RETURN_IF_ERROR(program.read("slope", std::span(slope)));
  LZ_RETURN_IF_ERROR(expect(slope == std::vector<float>{5, 16}, "the slope"));

  LZ_ASSIGN_OR_RETURN(const lz::Buffer logits, lz::Buffer::from<float>(device, {lz::kBatch, 2}, {7, 7}));
  LZ_ASSIGN_OR_RETURN(const lz::Buffer shares, lz::Buffer::zeros(device, logits.type(), 1));
  LZ_RETURN_IF_ERROR(lz::run(lz::Softmax(), {logits}, shares, lz::Write::kAccumulate));
  LZ_ASSIGN_OR_RETURN(const lz::Array halves, shares.read());
  LZ_RETURN_IF_ERROR(expect_values(halves, {0.5, 0.5}, "a DeviceOperation"));

  lz::matmul(x, x);
  return expect(absl::IsInvalidArgument(graph.status()), "an error in building");
}

absl::Status use_the_layers(const lz::Device& device) {
  lz::Graph graph;
  lz::TensorRef x = lz::embedding("table", graph.input("tokens", {lz::kBatch, 4}, lz::DType::kI32), 3, 4);
  x = lz::layer_norm("norm", lz::self_attention("attention", x, 2, {.causal = true}));
  x = lz::conv2d("conv", lz::reshape(x, {lz::kBatch, 1, 4, 4}), 2, 3, {.padding = 1});
  x = lz::max_pool2d(lz::dropout(lz::gelu(lz::batch_norm("bn", x, {.momentum = 0.2})), 0.1), 2);
  graph.add_output("total", lz::sum(lz::softmax(lz::global_avg_pool(lz::resize(lz::pad(x, {1, 1}), 3))), {1}));
  LZ_ASSIGN_OR_RETURN(const lz::Parameters parameters, lz::Parameters::create(graph, device, 7));
  LZ_ASSIGN_OR_RETURN(lz::Evaluator evaluator, lz::Evaluator::create(graph, parameters));
  LZ_ASSIGN_OR_RETURN(const lz::Array tokens, lz::Array::from<int32_t>({2, 4}, {0, 1, 2, -1, 2, 2, 1, 0}));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays results, evaluator.run({{"tokens", tokens}}, 1));
  return expect_values(results.at("total"), {1, 1}, "the layers");
}

/// Points of y = 3x + 1.
class Line final : public lz::RecordSource<float> {
  std::vector<lz::NamedType> inputs() const override {
    return {{"x", {lz::DType::kF32, {lz::kBatch, 1}}}, {"y", {lz::DType::kF32, {lz::kBatch, 1}}}};
  }
  int64_t blocks() const override { return 2; }
  std::string identity() const override { return "line"; }
  absl::StatusOr<std::vector<float>> read(int64_t block) const override {
    return std::vector<float>{-1, static_cast<float>(block)};
  }
  absl::Status encode(std::span<const float> records, double /*progress*/, const lz::Arrays& inputs) const override {
    for (const auto& [name, array] : inputs) {
      for (int64_t i = 0; i < std::ssize(records); ++i) array.set(i, name == "x" ? records[i] : 3 * records[i] + 1);
    }
    return absl::OkStatus();
  }
};

absl::Status train_and_save(const lz::Device& device, const std::filesystem::path& folder) {
  lz::Graph graph;
  graph.add_output("guess", lz::affine("line", graph.input("x", {lz::kBatch, 1}), 1));
  graph.set_loss(lz::abs_power_error(graph.find("guess"), graph.input("y", {lz::kBatch, 1}), 2));
  const lz::Optimizer descent = {.name = "descent", .rate = 0.2, .rule = [](lz::Update& update) {
                                   return update.weight() - update.rate() * update.gradient();
                                 }};
  const lz::TrainerOptions options = {
      .settings = {{.pattern = "*.bias", .rate_factor = 2}}, .clip_norm = 10, .group = lz::Group()};
  LZ_ASSIGN_OR_RETURN(lz::Trainer trainer, lz::Trainer::create(graph, device, descent, options));
  const lz::Data data = std::make_shared<Line>();
  double validation_loss = 1;
  LZ_RETURN_IF_ERROR(lz::fit(trainer, data,
                             {.batch = 4,
                              .steps = 200,
                              .schedule = lz::Schedule{.kind = lz::Schedule::Kind::kCosine, .warmup = 2},
                              .validation = data,
                              .checkpoint = folder / "line.safetensors",
                              .on_step = [&](const lz::Progress& progress) {
                                validation_loss = progress.validation_loss.value_or(validation_loss);
                                return absl::OkStatus();
                              }}));
  LZ_RETURN_IF_ERROR(expect(validation_loss < 1e-6, "the validation loss"));

  LZ_ASSIGN_OR_RETURN(const lz::Graph loaded, lz::load_graph(folder / "line.safetensors"));
  LZ_ASSIGN_OR_RETURN(lz::Trainer resumed, lz::Trainer::create(loaded, device, descent, options));
  LZ_RETURN_IF_ERROR(resumed.restore(folder / "line.safetensors"));
  LZ_RETURN_IF_ERROR(expect(resumed.steps() == 200, "the steps"));
  LZ_ASSIGN_OR_RETURN(const lz::Parameters copy, lz::Parameters::create(graph, device));
  LZ_ASSIGN_OR_RETURN(lz::Blender blender, lz::Blender::create(resumed.parameters(), copy));
  LZ_RETURN_IF_ERROR(blender.copy());
  LZ_RETURN_IF_ERROR(lz::save_graph(folder / "copy.safetensors", graph, copy));
  LZ_ASSIGN_OR_RETURN(const lz::Arrays weights, lz::load_arrays(folder / "copy.safetensors"));
  LZ_RETURN_IF_ERROR(expect_values(weights.at("line.weight"), {3}, "the weight"));

  for (const lz::Optimizer& optimizer :
       std::vector<lz::Optimizer>{lz::Sgd{.momentum = 0}, lz::Adam{.beta1 = 0.8}, lz::AdamW{.weight_decay = 0},
                                  lz::RAdam(), lz::Ranger(), lz::BulletAdamW{.clamp = 4}}) {
    LZ_ASSIGN_OR_RETURN(lz::Trainer other, lz::Trainer::create(graph, copy, optimizer));
    LZ_ASSIGN_OR_RETURN(const auto batches, lz::Batches::open(data, other.program().inputs(), {.batch = 2}));
    LZ_ASSIGN_OR_RETURN(const lz::Batch batch, batches->next());
    LZ_RETURN_IF_ERROR(other.bind(batch.inputs));
    LZ_RETURN_IF_ERROR(other.set_rate(0));
    LZ_RETURN_IF_ERROR(other.step());
    LZ_RETURN_IF_ERROR(expect(other.loss() < 1e-6, "an optimiser's loss"));
  }
  return absl::OkStatus();
}

absl::Status read_chess_positions(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / "positions.txt";
  std::ofstream(file) << "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1 | 0 | 1.0\n";
  const auto has_20_moves = [](const lz::chess::Position& position) {
    return lz::chess::legal_moves(position).size() == 20;
  };
  const lz::chess::PositionOptions options = {.wdl = 0.5, .filter = lz::chess::Filter{"20 moves", has_20_moves}};

  lz::Graph graph;
  LZ_RETURN_IF_ERROR(lz::chess::set_features(graph, {.output_buckets = 4}));
  LZ_ASSIGN_OR_RETURN(const auto source, lz::chess::open_positions({file}, lz::chess::Format::kText, graph, options));
  LZ_ASSIGN_OR_RETURN(const auto batches, lz::Batches::open(source, source->inputs()));
  LZ_ASSIGN_OR_RETURN(const lz::Batch batch, batches->next());
  LZ_RETURN_IF_ERROR(expect_values(batch.inputs.at("bucket"), {3}, "the bucket"));
  return expect_values(batch.inputs.at("target"), {0.75}, "the target");
}

absl::Status use_all(const std::vector<std::string>& arguments) {
  LZ_ASSIGN_OR_RETURN(const lz::Device cpu, lz::open_device("cpu", {.threads = 2}));
  LZ_RETURN_IF_ERROR(run_a_graph(cpu));
  LZ_RETURN_IF_ERROR(use_the_layers(cpu));
  LZ_RETURN_IF_ERROR(train_and_save(cpu, arguments.at(0)));
  if (arguments.size() > 1) LZ_RETURN_IF_ERROR(lz::load_graph(arguments[1], {.dims = {{"length", 2}}}).status());
  return read_chess_positions(arguments.at(0));
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = use_all({argv + 1, argv + argc});
  std::cout << status << '\n';
  return status.ok() ? 0 : 1;
}
