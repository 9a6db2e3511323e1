// Random sparse nets, trained on the optimised CPU and on the reference at -O0. They are small, so the CPU is also told
// that every table is large, which sends them down the paths that a net of millions of weights takes.
#include <map>

#include "lazuli/base/random.h"
#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

class WithOnlyLargeTables final : public Backend {
 public:
  explicit WithOnlyLargeTables(const Device& cpu) : cpu_(cpu.backend()), info_(cpu_->info()) {
    info_.limits.private_sum_bytes = 512;
    info_.limits.tiled_table_bytes = 512;
  }

  const BackendInfo& info() const override { return info_; }
  absl::StatusOr<void*> allocate(int64_t bytes) override { return cpu_->allocate(bytes); }
  void release(void* memory) override { cpu_->release(memory); }
  absl::StatusOr<std::unique_ptr<Queue>> make_queue() override { return cpu_->make_queue(); }
  absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) override { return cpu_->compile(plan); }

 private:
  std::shared_ptr<Backend> cpu_;
  BackendInfo info_;
};

Device with_only_large_tables(const Device& cpu) { return Device(std::make_shared<WithOnlyLargeTables>(cpu)); }

class RandomSparseNet {
 public:
  explicit RandomSparseNet(uint64_t seed) : random_(seed, "sparse net") {
    batch_ = one_of({1, 9, 70, 300, 560});
    const int64_t width = one_of({2, 16, 34, 64, 80, 130, 192});
    const bool has_bias = chance(0.8);
    const TensorRef bias = graph.parameter("bias", {width}, Init::uniform(0.3));
    std::vector<Table> tables = {add_table("first", width)};
    if (chance(0.4)) tables.push_back(add_table("second", width));

    const int64_t activation = one_of({0, 1, 2, 3});
    std::vector<TensorRef> sides(one_of({1, 2, 2, 3}));
    for (TensorRef& side : sides) {
      side = add_product(tables[0]);
      if (has_bias) side = side + bias;
      if (tables.size() > 1) side = side + add_product(tables[1]);
      side = activate(side, activation);
    }

    // A side that is used elsewhere too keeps the sides from being stacked.
    TensorRef x = concat(sides, 1);
    const TensorRef extra = chance(0.25) ? 0.01 * sum(square(sides[0]), {1}) : graph.constant(0);
    const int64_t buckets = one_of({1, 3, 8});
    data["bucket"] = random_indices({batch_}, random_.below(1000), buckets);
    const TensorRef bucket = graph.input("bucket", {kBatch}, DType::kI32);
    x = tanh(select(affine("hidden", x, buckets * one_of({1, 5, 16, 20})), bucket, buckets));
    graph.set_loss(sum(square(x - 0.5), {1}) + extra);

    if (chance(0.2)) options.clip_norm = 0.5;
    if (chance(0.15)) options.parts = 2;
    // With this epsilon, Adam does not magnify the rounding errors of gradients that are near 0.
    optimizer = chance(0.35) ? Optimizer(SparseAdam{.rate = 0.05, .epsilon = 0.05}) : Optimizer(Sgd{.rate = 0.3});
  }

  /// What two steps add to each parameter, and the last loss.
  Arrays train(const Device& device, bool optimize, std::string* kernels = nullptr) const {
    TrainerOptions own = options;
    own.optimize = optimize;
    Trainer trainer = must(Trainer::create(graph, device, optimizer, own));
    const Arrays before = must(trainer.parameters().get_all());
    must(trainer.bind(data));
    must(trainer.step());
    for (const auto& [name, indices] : later_indices_) must(trainer.bind(name, indices));
    must(trainer.step());
    if (kernels != nullptr) *kernels = trainer.program().list_kernels();

    Arrays changes = must(trainer.parameters().get_all());
    for (const auto& [name, values] : changes) {
      std::ranges::transform(values.values(), before.at(name).values(), values.values().begin(), std::minus());
    }
    changes["loss"] = floats({}, {static_cast<float>(trainer.loss())});
    return changes;
  }

  Graph graph;
  Arrays data;
  Optimizer optimizer;
  TrainerOptions options;

 private:
  struct Table {
    TensorRef weights;
    int64_t slots;
    bool has_values;
    /// The higher, the more often the first rows are named.
    double skew;
  };

  bool chance(double probability) { return random_.uniform() < probability; }
  int64_t one_of(std::initializer_list<int64_t> choices) { return choices.begin()[random_.below(std::ssize(choices))]; }

  Table add_table(const std::string& name, int64_t width) {
    const int64_t rows = one_of({12, 90, 600});
    TensorRef weights = graph.parameter(name, {rows, width}, Init::uniform(0.2));
    if (chance(0.5))
      weights = weights + repeat(graph.parameter(name + ".factor", {rows / 3, width}, Init::uniform(0.1)), 0, 3);
    if (chance(0.3)) weights = tanh(weights);
    return {weights, one_of({1, 8, 19}), chance(0.3), chance(0.7) ? 4.0 : 1.0};
  }

  TensorRef add_product(const Table& table) {
    const std::string name = "indices" + std::to_string(data.size());
    data[name] = random_indices({batch_, table.slots}, 0, 1);
    for (int32_t& index : data[name].values<int32_t>()) {
      const double row = std::pow(random_.uniform(), table.skew) * static_cast<double>(table.weights.shape()[0]);
      index = chance(0.2) ? -1 : static_cast<int32_t>(row);
    }
    later_indices_[name] = random_indices({batch_, table.slots}, random_.below(1000), table.weights.shape()[0] / 2);
    const TensorRef indices = graph.input(name, {kBatch, table.slots}, DType::kI32);
    if (!table.has_values) return sparse_matmul(indices, table.weights);
    data[name + ".values"] = random_floats({batch_, table.slots}, random_.below(1000));
    return sparse_matmul(indices, table.weights, graph.input(name + ".values", {kBatch, table.slots}));
  }

  /// Their derivatives are continuous, or nearly so, so that rounding cannot flip a large term of a gradient.
  static TensorRef activate(const TensorRef& x, int64_t which) {
    if (which == 0) return sqrrelu(x);
    if (which == 1) return screlu(0.2 * x);
    if (which == 2) return pairwise_mul(tanh(x));
    return slice(x, 1, 0, x.shape()[1] / 2) * sigmoid(slice(x, 1, x.shape()[1] / 2, x.shape()[1]));
  }

  Random random_;
  int64_t batch_;
  /// Those of the second step. They leave out half of each table, whose rows have momentum by then.
  Arrays later_indices_;
};

TEST_CASE("random sparse nets train as on the reference, with small tables and as if they were large") {
  constexpr int kNets = 60;
  const std::vector<Device> cpus = cpu_of_each_instruction_set(3);
  std::map<std::string, int> seen;
  for (int seed = 0; seed < kNets; ++seed) {
    CAPTURE(seed);
    const RandomSparseNet net(seed);
    const Arrays expected = net.train(on_reference().device, /*optimize=*/false);
    const Device& cpu = cpus[seed % cpus.size()];
    std::string kernels;
    check_distances(net.train(cpu, /*optimize=*/true), expected, 2e-5);
    check_distances(net.train(with_only_large_tables(cpu), /*optimize=*/false), expected, 2e-5);
    check_distances(net.train(with_only_large_tables(cpu), /*optimize=*/true, &kernels), expected, 2e-5);
    for (const char* feature : {"StackIndices", "grouped_matmul", "rows that are present", "reduce [3, ", "+= spmm("}) {
      seen[feature] += count_of(feature, kernels) > 0 ? 1 : 0;
    }
  }
  for (const auto& [feature, nets] : seen) {
    INFO(feature);
    CHECK(nets >= 3);
  }
}

}  // namespace
}  // namespace lazuli::testing
