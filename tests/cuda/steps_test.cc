// Whole steps of training on the fake: what they ask of the device, and what they keep in its memory.
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/tests/cuda/on_fake.h"

namespace lazuli::testing {
namespace {

/// Sparse features through a table, one of whose rows is in most samples, and then through dense layers.
struct SparseNet {
  SparseNet(int64_t table_rows, int64_t width) : rows(table_rows) {
    const TensorRef table = graph.parameter("table", {rows, width}, Init::uniform(0.1));
    const TensorRef sums = sparse_matmul(graph.input("indices", {kBatch, 6}, DType::kI32), table);
    graph.set_loss(
        square(affine("out", tanh(affine("hidden", tanh(sums), 72)), 1) * graph.input("scale", {kBatch, 1}) - 1));
  }

  Arrays batch_of(int64_t samples) const {
    const Array indices = random_indices({samples, 6}, samples, rows);
    for (int64_t sample = 1; sample < samples; ++sample) indices.values<int32_t>()[6 * sample] = 7;
    return {{"indices", indices}, {"scale", random_floats({samples, 1}, 2)}};
  }

  Arrays trained_on(const Device& device, const Optimizer& optimizer, const std::vector<int64_t>& batches) const {
    Trainer trainer = must(Trainer::create(graph, device, optimizer));
    for (const int64_t samples : batches) {
      must(trainer.bind(batch_of(samples)));
      must(trainer.step());
    }
    return must(trainer.parameters().get_all());
  }

  int64_t rows;
  Graph graph;
};

/// Its table has 32 MiB.
SparseNet net_with_large_table() { return {1 << 17, 64}; }

void check_launches_are_as_described(const Device& device, const fake::Controls& cuda, int64_t samples) {
  const SparseNet net(300, 64);
  Trainer trainer = must(Trainer::create(net.graph, device, AdamW()));
  must(trainer.bind(net.batch_of(samples)));
  must(trainer.step());
  CHECK(cuda.launches == CompiledProgram::of(trainer.program()).describe_run(samples).launches);
}

TEST_CASE_FIXTURE(OnFake, "the launches that a step is described with are those that the driver receives") {
  SUBCASE("generated kernels") {
    cuda.max_grid = INT32_MAX;
    check_launches_are_as_described(open(), cuda, 1100);
  }
  SUBCASE("grids that are split, and the BLAS") {
    const PreferLibraries libraries;
    check_launches_are_as_described(open(), cuda, 4200);
  }
}

TEST_CASE_FIXTURE(OnFake, "a step is one replayed graph and one read-back") {
  const auto third_loss = [&](const Device& device) {
    Trainer trainer = must(Trainer::create(small_classifier(), device, AdamW()));
    must(trainer.bind(classifier_data(8)));
    for (int step = 0; step < 3; ++step) {
      cuda.launches = cuda.replays = cuda.downloads = 0;
      must(trainer.step());
    }
    return trainer.loss();
  };
  const double expected = third_loss(on_reference().device);
  CHECK(third_loss(open()) == doctest::Approx(expected));
  CHECK(std::array{cuda.launches, cuda.replays, cuda.downloads} == std::array<int64_t, 3>{0, 1, 1});
}

TEST_CASE_FIXTURE(OnFake, "training gives the same bits whatever the order of the blocks") {
  const SparseNet net(300, 64);
  const Device device = open();
  const Arrays first = net.trained_on(device, AdamW(), {500, 500});
  cuda.runs_last_block_first = false;
  CHECK(same_bits(net.trained_on(device, AdamW(), {500, 500}), first));
}

TEST_CASE_FIXTURE(OnFake, "a large table's gradient is never stored, and gives the CPU's update") {
  const SparseNet net = net_with_large_table();
  const Device device = open();
  CHECK(must(Trainer::create(net.graph, device, AdamW())).program().memory_use(100).working < 1 << 20);
  for (const Optimizer& optimizer : {Optimizer(Sgd{.rate = 1}), Optimizer(SparseAdam{.epsilon = 1e-3})})
    check_arrays(net.trained_on(device, optimizer, {100, 70}), net.trained_on(on_cpu().device, optimizer, {100, 70}),
                 1e-5);
}

TEST_CASE_FIXTURE(OnFake, "a gradient that is never stored is still checked, and only by its own elements") {
  Graph graph;
  const TensorRef sums = sparse_matmul(graph.input("indices", {kBatch, 1}, DType::kI32),
                                       graph.parameter("table", {1 << 17, 64}, Init::constant(0)));
  graph.set_loss(sum(sums * graph.input("scale", {kBatch, 1}), {1}));
  Trainer trainer = must(Trainer::create(graph, open(), AdamW()));

  // The limit is 2^64. The mean halves each term, and the two add up only if they meet in one row.
  must(trainer.bind(Arrays{{"indices", ints({2, 1}, {5, 5})}, {"scale", filled({2, 1}, 0x1.8p64F)}}));
  check_error(trainer.step(), {"step 1", "table", "too large"});
  must(trainer.bind("indices", ints({2, 1}, {5, 6})));
  must(trainer.step());
}

TEST_CASE_FIXTURE(OnFake, "a program with a tensor of more than 2^30 elements has wide indices") {
  constexpr int64_t kElements = (int64_t{1} << 30) + 4;
  SparseNet net(300, 64);
  const TensorRef last = slice(net.graph.input("huge", {kElements}, DType::kU8), 0, kElements - 4, kElements);
  net.graph.add_output("last", cast(last, DType::kF32));
  Arrays data = net.batch_of(40);
  data["huge"] = must(Array::zeros(DType::kU8, {kElements}));
  data["huge"].values<uint8_t>().back() = 9;

  const Arrays found = must(Setup{open()}.evaluate(net.graph, data));
  check_values(found.at("last"), {0, 0, 0, 9});
  check_arrays(found, must(on_cpu().evaluate(net.graph, data)), 1e-5);
  check_text(contents_of(*std::filesystem::directory_iterator(cache.path())), {"typedef i64 idx;"});
}

TEST_CASE_FIXTURE(OnFake, "attention's memory is linear in the length") {
  const auto bytes_at = [&](int64_t length) {
    Graph graph;
    graph.set_loss(
        mean(self_attention("attention", graph.input("x", {kBatch, length, 16}), 2, {.causal = true}), {1, 2}));
    return must(Trainer::create(graph, must(open_device("cuda", {.allow_absent = true})), Sgd()))
        .program()
        .memory_use(1)
        .total();
  };
  cuda.has_driver = false;
  CHECK(bytes_at(8192) < 2.1 * bytes_at(4096));
}

TEST_CASE_FIXTURE(OnFake, "a card that is not there can be planned for, but runs nothing") {
  cuda.has_driver = false;
  Program program = must(Program::compile(doubling_graph(), must(open_device("cuda", {.allow_absent = true}))));
  const Description run = CompiledProgram::of(program).describe_run(1000);
  CHECK(run.launches == 1);
  CHECK(run.bytes_moved == 8000);
  must(program.bind("x", filled({1}, 3)));
  check_error(program.run(), {"not there"});
}

TEST_CASE_FIXTURE(OnFake, "kernels conform in blocks of two warps") {
  cuda.max_block = 64;
  for (const char* cases : {"chain/a sparse", "sparse/spmm_transposed [40", "attention/long, wide"})
    check_conforms(open(), cases);
}

}  // namespace
}  // namespace lazuli::testing
