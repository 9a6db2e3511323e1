#include <algorithm>
#include <atomic>
#include <numeric>
#include <set>

#include "lazuli/tests/support/testing.h"
#include "lazuli/train/data/batch_kinds.h"

namespace lazuli::testing {
namespace {

/// The numbers from 0, in blocks of the given sizes. A size of -1 is a block that cannot be read.
class Numbers final : public RecordSource<int32_t> {
 public:
  explicit Numbers(std::vector<int> sizes) : sizes_(std::move(sizes)) {}

  std::vector<NamedType> inputs() const override {
    return {{"x", {DType::kF32, {kBatch}}}, {"progress", {DType::kF32, {kBatch}}}};
  }
  int64_t blocks() const override { return std::ssize(sizes_); }
  std::string identity() const override { return "numbers"; }

  absl::StatusOr<std::vector<int32_t>> read(int64_t block) const override {
    ++reads;
    if (sizes_[block] < 0) return absl::DataLossError("a bad block");
    std::vector<int32_t> numbers(sizes_[block]);
    std::iota(numbers.begin(), numbers.end(), std::accumulate(sizes_.begin(), sizes_.begin() + block, 0));
    return numbers;
  }

  absl::Status encode(std::span<const int32_t> numbers, double progress, const Arrays& inputs) const override {
    std::ranges::copy(numbers, inputs.at("x").values().begin());
    if (inputs.contains("progress")) std::ranges::fill(inputs.at("progress").values(), progress);
    return absl::OkStatus();
  }

  mutable std::atomic<int> reads = 0;

 private:
  std::vector<int> sizes_;
};

std::shared_ptr<Numbers> numbers_in(std::vector<int> sizes) { return std::make_shared<Numbers>(std::move(sizes)); }
std::shared_ptr<Numbers> uneven_numbers() { return numbers_in({0, 40, 7, 0, 0, 100, 1, 33, 19, 0}); }

struct Taken {
  std::vector<double> numbers;
  std::vector<int64_t> sizes;
  Place end;
};

Taken take_batches(const std::shared_ptr<Numbers>& source, const BatchOptions& options, int count) {
  const auto batches = must(Batches::open(source, source->inputs(), options));
  Taken taken;
  for (int i = 0; i < count; ++i) {
    const Batch batch = must(batches->next());
    std::ranges::copy(batch.inputs.at("x").values(), std::back_inserter(taken.numbers));
    taken.sizes.push_back(batch.samples);
    taken.end = batch.end;
  }
  return taken;
}

Trainer stream_trainer(const std::vector<std::string>& outputs = {}) {
  Graph graph;
  graph.set_loss(square(graph.parameter("w", {}) - graph.input("x", {kBatch})));
  graph.input("progress", {kBatch});
  return must(Trainer::create(graph, on_any().device, Sgd{.rate = 0.1}, {.outputs = outputs}));
}

TEST_CASE("an epoch has each sample once, and keeps its short last batch") {
  std::vector<double> all(200);
  std::iota(all.begin(), all.end(), 0);
  CHECK(take_batches(uneven_numbers(), {.batch = 64, .shuffle = false}, 4).numbers == all);
  CHECK(values_of(must(read_all(uneven_numbers(), {{"x", {DType::kF32, {kBatch}}}})).at("x")) == all);
  for (const int64_t buffer : {1, 50, 1000}) {
    const Taken taken = take_batches(uneven_numbers(), {.batch = 64, .shuffle_buffer = buffer}, 8);
    CHECK(taken.sizes == std::vector<int64_t>{64, 64, 64, 8, 64, 64, 64, 8});
    const std::vector first(taken.numbers.begin(), taken.numbers.begin() + 200);
    const std::vector second(taken.numbers.begin() + 200, taken.numbers.end());
    CHECK(std::ranges::is_permutation(first, all));
    CHECK(std::ranges::is_permutation(second, all));
    CHECK(first != second);
  }
}

TEST_CASE("the seed decides the order, and threads do not") {
  const auto order = [](uint64_t seed, int threads) {
    return take_batches(uneven_numbers(), {.batch = 9, .seed = seed, .shuffle_buffer = 50, .decode_threads = threads},
                        70)
        .numbers;
  };
  for (const int threads : {1, 2, 7}) CHECK(order(1, threads) == order(1, 0));
  CHECK(order(2, 0) != order(1, 0));
}

TEST_CASE("a batch mixes the blocks of a buffer, which come from all over the source") {
  const auto source = numbers_in(std::vector(1000, 100));
  std::set<int> blocks;
  std::set<int> positions;
  for (const double number :
       take_batches(source, {.batch = 200, .shuffle_buffer = 2000, .decode_threads = 0}, 1).numbers) {
    blocks.insert(static_cast<int>(number) / 100);
    positions.insert(static_cast<int>(number) % 100);
  }
  CHECK(blocks.size() == 20);
  CHECK(*blocks.rbegin() - *blocks.begin() > 500);
  CHECK(positions.size() > 70);
  CHECK(source->reads == 21);
}

TEST_CASE("batches go on from any place") {
  BatchOptions options = {.batch = 25, .shuffle_buffer = 45};
  const Taken whole = take_batches(uneven_numbers(), options, 20);
  for (int done = 1; done < 20; ++done) {
    options.start = {};
    Taken taken = take_batches(uneven_numbers(), options, done);
    options.start = taken.end;
    std::ranges::copy(take_batches(uneven_numbers(), options, 20 - done).numbers, std::back_inserter(taken.numbers));
    CHECK(taken.numbers == whole.numbers);
  }
  const auto source = uneven_numbers();
  for (const Place start : {Place{0, 10, 0}, {0, 0, 201}})
    check_error(must(Batches::open(source, source->inputs(), {.start = start}))->next(), {"outside the data"});
}

TEST_CASE("fit counts a source for its epochs, validates on one, and gives it the progress") {
  Trainer trainer = stream_trainer({"progress"});
  std::vector<double> progress;
  std::vector<int64_t> validated;
  const auto on_step = [&](const Progress& at) {
    progress.push_back(must(trainer.read("progress")).at(0));
    if (!at.validation_loss) return absl::OkStatus();
    validated.push_back(at.step);
    const double w = must(trainer.parameters().get("w")).at(0);
    CHECK(*at.validation_loss == doctest::Approx((w - 99.5) * (w - 99.5) + (200 * 200 - 1) / 12.0));
    return absl::OkStatus();
  };
  must(fit(trainer, uneven_numbers(), {.batch = 70, .epochs = 3, .validation = uneven_numbers(), .on_step = on_step}));
  CHECK(validated == std::vector<int64_t>{3, 6, 9});
  CHECK(progress == std::vector<double>{0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1});
}

TEST_CASE("a block that cannot be read ends the run when it is needed, and the work is saved") {
  const Folder folder;
  Trainer trainer = stream_trainer();
  const FitOptions options = {.batch = 10, .steps = 9, .shuffle = false, .checkpoint = folder / "run.safetensors"};
  check_error(fit(trainer, numbers_in({20, 15, -1}), options), {"training data", "a bad block"});
  Trainer restored = stream_trainer();
  must(restored.restore(options.checkpoint));
  CHECK(restored.steps() == 3);
}

TEST_CASE("a source that does not fit is refused") {
  Trainer trainer = stream_trainer();
  check_error(fit(trainer, numbers_in({})), {"no samples"});
  check_error(fit(trainer, numbers_in({0, 0}), {.steps = 1}), {"no samples"});
  check_error(fit(trainer, std::shared_ptr<Numbers>()), {"null"});
  check_error(fit(trainer, uneven_numbers(), {.shuffle_buffer = 0}), {"shuffle buffer"});
  check_error(read_all(uneven_numbers(), {{"y", {}}}), {"no input \"y\"", "\"x\""});
  check_error(read_all(uneven_numbers(), {{"x", {DType::kI32, {kBatch}}}}), {"i32[batch]", "f32[batch]"});
}

}  // namespace
}  // namespace lazuli::testing
