// Weights that are mapped from a file, and weights of 8 bits.
#include <cmath>

#include "lazuli/base/file_bytes.h"
#include "lazuli/tests/support/data_bytes.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kWidth = 512;

/// A linear layer and a convolution, whose weights are large enough to be packed.
Graph wide_layers() {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, kWidth});
  graph.add_output("y", matmul(x, transpose(graph.parameter("w", {160, kWidth}), {1, 0})));
  graph.add_output("image",
                   conv2d(reshape(x, {kBatch, 32, 4, 4}), graph.parameter("filter", {256, 32, 3, 3}), {.padding = 1}));
  graph.set_loss(sum(graph.find("y"), {1}));
  return graph;
}

struct MappedWeights : Folder {
  Arrays weights = {{"w", random_floats({160, kWidth}, 1)}, {"filter", random_floats({256, 32, 3, 3}, 2)}};
  Arrays data = {{"x", random_floats({3, kWidth}, 3)}};

  /// A file that is large enough to be mapped, in which the weights start at `offset` modulo 4.
  std::filesystem::path write_weights(size_t offset) const {
    const auto bytes = [&](const char* name) {
      const std::span<const float> values = weights.at(name).values();
      return bytes_of(std::vector(values.begin(), values.end()));
    };
    const std::string both = bytes("w") + bytes("filter");
    std::string header = absl::StrFormat(R"({"w":{"dtype":"F32","shape":[160,512],"data_offsets":[0,%1$d]},)"
                                         R"("filter":{"dtype":"F32","shape":[256,32,3,3],"data_offsets":[%1$d,%2$d]},)"
                                         R"("rest":{"dtype":"U8","shape":[%3$d],"data_offsets":[%2$d,%4$d]}})",
                                         bytes("w").size(), both.size(), FileBytes::kMinMappedBytes,
                                         both.size() + FileBytes::kMinMappedBytes);
    while (header.size() % 4 != offset) header += ' ';
    std::filesystem::path file = write("w.safetensors", safetensors(header, both));
    std::filesystem::resize_file(file, std::filesystem::file_size(file) + FileBytes::kMinMappedBytes);
    return file;
  }

  Arrays outputs_of(Program program) const {
    must(program.bind(data));
    must(program.run());
    return {{"y", must(program.read("y"))}, {"image", must(program.read("image"))}};
  }
};

TEST_CASE_FIXTURE(MappedWeights, "mapped weights give the same results at any address, and are copied once") {
  const Parameters copied = must(Parameters::create(wide_layers(), on_reference().device));
  must(copied.set_all(weights));
  const Arrays expected = outputs_of(must(Program::compile(wide_layers(), copied)));
  for (const size_t offset : {0, 1}) {
    Program program = on_cpu().compile(must(with_weights(wide_layers(), write_weights(offset))));
    CHECK(program.memory_use(3).derived_weights == 0);
    check_arrays(outputs_of(std::move(program)), expected, 1e-4);
  }
}

TEST_CASE_FIXTURE(MappedWeights, "setting or training mapped weights leaves their file as it is") {
  const std::filesystem::path file = write_weights(0);
  const std::string before = contents_of(file);
  const Graph graph = must(with_weights(wide_layers(), file));

  Program program = on_cpu().compile(graph);
  must(program.parameters().set_all({{"w", filled({160, kWidth}, 0)}}));
  check_values(outputs_of(std::move(program)).at("y"), std::vector<double>(480, 0));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW{.rate = 0.1}));
  must(fit(trainer, data, {.batch = 3, .steps = 1}));
  CHECK(must(trainer.parameters().get("w")).at(0) != weights.at("w").at(0));
  CHECK((contents_of(file) == before));
}

TEST_CASE_FIXTURE(MappedWeights, "a missing or misshapen tensor is named") {
  const std::filesystem::path file = write_weights(0);
  for (const std::string name : {"w", "other"}) {
    Graph graph;
    graph.parameter(name, {2, 2});
    check_error(with_weights(graph, file), {"w.safetensors", quote(name)});
  }
}

TEST_CASE("i8 weights lie within half a step of their floats, whatever reads them") {
  Graph graph;
  const Array values = random_floats({50, 40}, 1);
  values.set(0, 100);  // It coarsens only its own block.
  const TensorRef identity_matrix = cast(equal(reshape(arange(graph, 50), {50, 1}), arange(graph, 50)), DType::kF32);
  graph.add_output("multiplied", matmul(identity_matrix, graph.parameter("right", values)));
  graph.add_output("looked_up", embedding(arange(graph, 50), graph.parameter("table", values)));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  const Graph narrow = must(with_narrow_weights(graph, parameters, DType::kI8));
  CHECK(narrow.find("right").type() == TensorType{DType::kI8, {40, 64}});

  const Graph reloaded =
      must(parse_graph(must(serialize_graph(narrow, must(Parameters::create(narrow, on_cpu().device))))));
  const Arrays found = must(on_cpu().evaluate(reloaded));
  for (int64_t i = 0; i < 2000; ++i) {
    CHECK(std::abs(found.at("multiplied").at(i) - values.at(i)) <= (i % 40 == 0 && i < 32L * 40 ? 100 : 1) / 253.9);
    CHECK(std::abs(found.at("looked_up").at(i) - values.at(i)) <= (i < 32 ? 100 : 1) / 253.9);
  }

  values.set(7, kInf);
  must(parameters.set_all({{"table", values}}));
  check_error(with_narrow_weights(graph, parameters, DType::kI8), {"\"table\"", "element 7"});
}

}  // namespace
}  // namespace lazuli::testing
