// Tables that are really large: their memory, their checks, and the paths that only large sizes reach.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kTableRows = 18'000;
constexpr int64_t kTableWidth = 128;
constexpr int64_t kTableSlots = 8;

/// Its loss is scale * the sum of a sample's rows. So a row's gradient is the mean of scale over its entries.
struct LargeTable {
  LargeTable() {
    const TensorRef indices = graph.input("indices", {kBatch, kTableSlots}, DType::kI32);
    const TensorRef sums =
        sparse_matmul(indices, graph.parameter("table", {kTableRows, kTableWidth}, Init::uniform(1)));
    graph.set_loss(sum(graph.name("sums", sums) * graph.input("scale", {kBatch, kTableWidth}), {1}));
  }

  /// Low rows are named far more often than high ones.
  static Arrays batch_of(int64_t samples) {
    const Array indices = random_indices({samples, kTableSlots}, 1, kTableRows);
    for (int32_t& index : indices.values<int32_t>()) {
      if (index > 0) index = static_cast<int32_t>(std::pow(static_cast<double>(index) / kTableRows, 3) * kTableRows);
    }
    return {{"indices", indices}, {"scale", random_floats({samples, kTableWidth}, 2)}};
  }

  Trainer trainer(const Optimizer& optimizer, int threads = 2, const TrainerOptions& options = {}) const {
    return must(Trainer::create(graph, must(open_device("cpu", {.threads = threads})), optimizer, options));
  }

  Graph graph;
};

TEST_CASE_FIXTURE(LargeTable,
                  "a large batch gives the sums and the step that plain loops do, on any number of threads") {
  constexpr int64_t kSamples = 33'000;
  const Arrays data = batch_of(kSamples);
  const std::span<const int32_t> indices = data.at("indices").values<int32_t>();
  const std::span<const float> scale = data.at("scale").values();

  std::vector<double> weights = values_of(must(trainer(Sgd()).parameters().get("table")));
  std::vector<double> sums(kSamples * kTableWidth);
  const auto for_each_term = [&](const auto& visit) {
    for (int64_t slot = 0; slot < std::ssize(indices); ++slot) {
      for (int64_t i = 0; i < kTableWidth && indices[slot] >= 0; ++i) {
        visit(weights[indices[slot] * kTableWidth + i], slot / kTableSlots * kTableWidth + i);
      }
    }
  };
  for_each_term([&](double weight, int64_t element) { sums[element] += weight; });
  for_each_term([&](double& weight, int64_t element) { weight -= 100.0 * scale[element] / kSamples; });

  std::vector<Arrays> results;
  for (const int threads : {1, 2, 5}) {
    Trainer own = trainer(Sgd{.rate = 100, .momentum = 0}, threads, {.outputs = {"sums"}});
    must(own.bind(data));
    must(own.step());
    results.push_back({{"sums", must(own.read("sums"))}, {"table", must(own.parameters().get("table"))}});
  }
  check_values(results[0].at("sums"), sums, 2e-6);
  check_values(results[0].at("table"), weights, 2e-6);
  CHECK(same_bits(results[0], results[1]));
  CHECK(same_bits(results[0], results[2]));
}

TEST_CASE("neither a large table's gradient nor its sum with a factoriser takes memory") {
  Graph graph;
  const TensorRef weights = graph.parameter("table", {40'000, 64});
  const TensorRef factor = repeat(graph.parameter("factor", {400, 64}), 0, 100);
  TensorRef table;
  SUBCASE("as it is") { table = weights + factor; }
  SUBCASE("quantised") { table = fake_quantize(weights + factor, 127); }
  SUBCASE("with quantised weights") { table = fake_quantize(weights, 127) + factor; }
  SUBCASE("within the limits of its export") {
    table = graph.name("merged", weights + factor);
    must(set_export_layout(graph, {{{.name = "merged"}}}));
  }
  graph.set_loss(sum(square(sparse_matmul(graph.input("indices", {kBatch, 32}, DType::kI32), table) - 1), {1}));
  for (const std::optional<double> clip_norm : {std::optional<double>(), std::optional(1.0)}) {
    const MemoryUse use =
        must(Trainer::create(graph, on_cpu().device, AdamW(), {.clip_norm = clip_norm})).program().memory_use(64);
    CHECK(use.state == 2 * use.parameters);
    CHECK(use.working < 0.05 * use.parameters);
    CHECK(use.scratch + use.packed_weights < 0.2 * use.parameters);
  }
}

TEST_CASE_FIXTURE(LargeTable,
                  "a gradient that is never stored is still checked exactly, and a bad one changes nothing") {
  // The loss is 0, so that only the gradient can be at fault.
  Trainer own = trainer(AdamW{.weight_decay = 0});
  const Array zeros = filled({kTableRows, kTableWidth}, 0);
  for (const int64_t samples : {4, 3000}) {
    const Arrays data = batch_of(samples);
    must(own.bind(data));
    const auto step_with = [&](double gradient) {
      must(own.parameters().set("table", zeros.values()));
      data.at("scale").set(2 * kTableWidth + 100, gradient * static_cast<double>(samples));
      return own.step();
    };

    // The limit is 2^64. The sample names one row with all of its eight slots.
    std::ranges::fill(data.at("indices").values<int32_t>().subspan(2 * kTableSlots, kTableSlots),
                      samples == 4 ? 17'999 : 0);
    check_error(step_with(0x1.1p61), {"the gradient of \"table\"", "too large"});
    CHECK(same_bits({{"table", must(own.parameters().get("table"))}}, {{"table", zeros}}));
    must(step_with(0x1.ep60));

    // A sample that names no row adds nothing, however large it is.
    std::ranges::fill(data.at("indices").values<int32_t>().subspan(2 * kTableSlots, kTableSlots), -1);
    must(step_with(0x1p100));
  }
}

TEST_CASE("two tables whose products add up each get their own rows of the gradient, and their own check") {
  Graph graph;
  const auto product = [&](const std::string& name) {
    return sparse_matmul(graph.input(name + ".indices", {kBatch, 2}, DType::kI32),
                         graph.parameter(name, {kTableRows, kTableWidth}));
  };
  const TensorRef pieces = product("pieces");
  graph.set_loss(sum(pieces + product("threats"), {1}) * graph.input("scale", {kBatch}));
  Optimizer optimizer = AdamW{.rate = 0.5};
  SUBCASE("all rows") {}
  SUBCASE("lazily") { optimizer = SparseAdam{.rate = 0.5}; }
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, optimizer));

  const auto step_with = [&](const Array& of_pieces, const Array& of_threats, float scale) {
    const Arrays data = {
        {"pieces.indices", of_pieces}, {"threats.indices", of_threats}, {"scale", floats({1}, {scale})}};
    must(trainer.bind(data));
    return trainer.step();
  };
  // Only a row that is named twice reaches the limit of 2^64.
  const Array once = ints({1, 2}, {1, -1});
  const Array twice = ints({1, 2}, {2, 2});
  check_error(step_with(once, twice, 0x1.8p63F), {"the gradient of \"threats\"", "too large"});
  check_error(step_with(twice, once, 0x1.8p63F), {"the gradient of \"pieces\"", "too large"});

  // Adam's first step is the rate, against the gradient's sign.
  must(step_with(once, twice, 1));
  for (const auto& [name, named_row] : {std::pair("pieces", 1), std::pair("threats", 2)}) {
    std::vector<double> expected(kTableRows * kTableWidth);
    std::fill_n(expected.begin() + named_row * kTableWidth, kTableWidth, -0.5);
    check_values(must(trainer.parameters().get(name)), expected);
  }
}

TEST_CASE("a lazy optimiser leaves out a large table's other rows, for stacked sides and for embeddings too") {
  Graph graph;
  const TensorRef table = graph.parameter("table", {70'000, 32}, Init::uniform(1));
  const TensorRef left = graph.input("left", {kBatch, 2}, DType::kI32);
  const TensorRef right = graph.input("right", {kBatch, 2}, DType::kI32);
  SUBCASE("stacked") {
    graph.set_loss(sum(square(concat({sparse_matmul(left, table), sparse_matmul(right, table)}, 1)), {1}));
  }
  SUBCASE("embeddings") {
    graph.set_loss(sum(square(embedding(left, table)) + square(embedding(right, table)), {1, 2}));
  }
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, SparseAdam{.rate = 0.5}));
  CHECK(count_of("in the rows that are present", trainer.program().list_kernels()) == 1);

  // Row 7 has momentum after the first step, but the second does not name it.
  const auto step_with = [&](int32_t row) {
    const Arrays data = {{"left", ints({1, 2}, {row, -1})}, {"right", ints({1, 2}, {-1, 69'999})}};
    const Array before = must(trainer.parameters().get("table"));
    must(trainer.bind(data));
    must(trainer.step());
    const Array after = must(trainer.parameters().get("table"));
    std::vector<int64_t> changed;
    for (int64_t i = 0; i < 70'000; ++i) {
      if (!std::ranges::equal(before.values().subspan(32 * i, 32), after.values().subspan(32 * i, 32)))
        changed.push_back(i);
    }
    return changed;
  };
  CHECK(step_with(7) == std::vector<int64_t>{7, 69'999});
  CHECK(step_with(8) == std::vector<int64_t>{8, 69'999});
}

TEST_CASE_FIXTURE(LargeTable,
                  "a lazy optimiser leaves out the other rows in a batch that is far larger than the table") {
  constexpr int64_t kSamples = 3 * kTableRows;
  Trainer own = trainer(SparseAdam{.rate = 0.5});
  const Arrays data = batch_of(kSamples);
  const auto last_row_after_naming = [&](int32_t row) {
    std::ranges::fill(data.at("indices").values<int32_t>(), row);
    must(own.bind(data));
    must(own.step());
    return values_of(must(must(own.parameters().get("table")).rows(kTableRows - 1, kTableRows)));
  };
  const std::vector<double> with_momentum = last_row_after_naming(kTableRows - 1);
  CHECK(last_row_after_naming(0) == with_momentum);
}

TEST_CASE("a plain optimiser updates every element of a table whose rows fill no whole vectors") {
  constexpr int64_t kRows = 110'003;
  constexpr int64_t kWidth = 21;
  Graph graph;
  const TensorRef table = graph.parameter("table", {kRows, kWidth}, Init::uniform(1));
  graph.set_loss(sum(embedding(graph.input("index", {kBatch}, DType::kI32), table), {1}));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW{.rate = 0.5, .weight_decay = 0.25}));

  // All weights decay, and the first step moves those with a gradient by the rate.
  std::vector<double> expected = values_of(must(trainer.parameters().get("table")));
  for (int64_t i = 0; i < kRows * kWidth; ++i)
    expected[i] = expected[i] * (1 - 0.5 * 0.25) - (i / kWidth == 2 || i / kWidth == kRows - 1 ? 0.5 : 0);

  const Array index = ints({2}, {2, kRows - 1});
  must(trainer.bind("index", index));
  must(trainer.step());
  check_values(must(trainer.parameters().get("table")), expected, 2e-6);
}

TEST_CASE("a lazy optimiser leaves out the other rows of a table of one column") {
  Graph graph;
  graph.set_loss(embedding(graph.input("index", {kBatch}, DType::kI32), graph.parameter("table", {2'200'000, 1})));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, SparseAdam{.rate = 0.5}));
  CHECK(count_of("in the rows that are present", trainer.program().list_kernels()) == 1);
  const Array index = ints({1}, {2});
  must(trainer.bind("index", index));
  must(trainer.step());
  check_values(must(must(trainer.parameters().get("table")).rows(1, 4)), {0, -0.5, 0});
}

}  // namespace
}  // namespace lazuli::testing
