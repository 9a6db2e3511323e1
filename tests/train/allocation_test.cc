#include <malloc.h>
#include <cerrno>

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <new>

#include "lazuli/tests/chess/games.h"

namespace {

std::atomic<int64_t> allocations = 0;
std::atomic<int64_t> failing_allocation = -1;
/// Of operator new.
std::atomic<int64_t> live_bytes = 0;

bool is_granted() { return allocations++ != failing_allocation; }

void* counted(size_t size) {
  void* const memory = is_granted() ? std::malloc(size + 1) : nullptr;
  live_bytes += static_cast<int64_t>(malloc_usable_size(memory));
  return memory;
}

}  // namespace

// These replace the allocator of the whole test program. Inlined, they would look mismatched to GCC.
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return counted(size); }
[[gnu::noinline]] void* operator new(size_t size) {
  void* const memory = counted(size);
  return memory != nullptr ? memory : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  live_bytes -= static_cast<int64_t>(malloc_usable_size(memory));
  std::free(memory);
}
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }

/// Tensors come from this.
extern "C" int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  *memory = is_granted() ? memalign(alignment, size) : nullptr;
  return *memory == nullptr ? ENOMEM : 0;
}

namespace lazuli::testing {
namespace {

TEST_CASE("a size that has run allocates nothing, and all sizes share the weights") {
  constexpr int64_t kWidth = 256;
  Graph graph;
  TensorRef x = graph.input("x", {1, Dim("length"), 2});
  for (int layer = 0; layer < 24; ++layer)
    x = tanh(affine(std::to_string(layer), x, layer == 1 || layer == 2 ? kWidth : 2));
  graph.add_output("y", sum(x, {1}));
  Program program = on_cpu().compile(graph);

  const std::vector<float> values(2 * 400);
  std::vector<float> y(2);
  const auto run = [&](size_t length) {
    return program.bind("x", std::span(values).first(2 * length)).ok() && program.run().ok() &&
           program.read("y", y).ok();
  };
  for (const size_t length : {7, 400, 30}) REQUIRE(run(length));
  const int64_t before = allocations;
  const bool has_run = run(400) && run(7) && run(30) && run(7);
  CHECK(allocations == before);
  CHECK(has_run);

  const double packed = program.memory_use(0).packed_weights;
  for (size_t length = 100; length < 110; ++length) REQUIRE(run(length));
  CHECK(program.memory_use(0).packed_weights == packed);
  CHECK(packed < 2 * kWidth * kWidth * sizeof(float));
}

TEST_CASE("memory is bounded however many sizes run") {
  Graph graph;
  TensorRef x = graph.input("x", {Dim("rows"), Dim("columns")});
  for (int layer = 0; layer < 20; ++layer) x = softmax(x, layer % 2);
  graph.add_output("y", x);
  Program program = on_cpu().compile(graph);

  const std::vector<float> values(40 * 40);
  const auto held_after_rows = [&](int64_t first, int64_t end) {
    for (int64_t rows = end - 1; rows >= first; --rows) {
      for (int64_t columns = 2; columns < 40; ++columns) {
        must(program.bind("x", std::span(values).first(rows * columns), {rows, columns}));
        must(program.run());
      }
    }
    return static_cast<double>(live_bytes);
  };
  const auto at_start = static_cast<double>(live_bytes);
  const double when_full = held_after_rows(22, 40) - at_start;
  CHECK(when_full < 64e6);
  CHECK(held_after_rows(8, 22) - at_start < 1.1 * when_full);
}

TEST_CASE("once the largest batch has run, a step allocates nothing") {
  Graph graph;
  const TensorRef features = graph.input("features", {kBatch, 8}, DType::kI32);
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  TensorRef table;
  SUBCASE("a small table") { table = graph.parameter("table", {300, 256}, Init::normal(0.1)); }
  SUBCASE("a large one with a factoriser") {
    table =
        graph.parameter("table", {9000, 256}) + repeat(graph.parameter("factor", {300, 256}, Init::normal(0.1)), 0, 30);
  }
  const TensorRef hidden = screlu(sparse_matmul(features, table));
  graph.set_loss(softmax_cross_entropy(select(affine("out", hidden, 40), label, 4), label));
  constexpr int64_t kLargest = 2000;
  const Array all_features = random_indices({kLargest, 8}, 1, 300);
  const Array all_labels = random_indices({kLargest}, 2, 4);

  Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW()));
  const auto step = [&](size_t batch) {
    absl::Status status = trainer.bind("features", all_features.values<int32_t>().first(batch * 8));
    status.Update(trainer.bind("label", all_labels.values<int32_t>().first(batch)));
    status.Update(trainer.set_rate(1e-3));
    status.Update(trainer.step());
    return status.ok();
  };
  REQUIRE(step(kLargest));
  const int64_t before = allocations;
  const bool succeeded = step(kLargest) && step(1024) && step(700) && step(1) && step(0) && step(kLargest);
  const int64_t after = allocations;
  CHECK(succeeded);
  CHECK(before > 0);
  CHECK(after == before);
}

/// The loss of one step on a net whose weights are all 0.
absl::StatusOr<double> build_and_step(const Device& device, const Arrays& data) {
  Graph graph;
  const TensorRef logits = matmul(relu(graph.input("x", {kBatch, 4})), graph.parameter("a rather long name", {4, 3}));
  graph.add_output("y", softmax(logits));
  graph.set_loss(softmax_cross_entropy(logits, graph.input("label", {kBatch}, DType::kI32)));
  LZ_ASSIGN_OR_RETURN(Trainer trainer, Trainer::create(graph, device, Sgd()));
  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(graph, trainer.parameters()));
  LZ_RETURN_IF_ERROR(program.bind(data));
  LZ_RETURN_IF_ERROR(program.run());
  LZ_RETURN_IF_ERROR(trainer.bind(data));
  LZ_RETURN_IF_ERROR(trainer.step());
  return trainer.loss();
}

TEST_CASE("whichever allocation fails in building, compiling or a first step, it is reported and nothing leaks") {
  const Device device = on_cpu().device;
  const Arrays data = classifier_data(5);
  must(build_and_step(device, data));
  for (int64_t spared = 0;; ++spared) {
    CAPTURE(spared);
    const int64_t bytes_before = live_bytes;
    const int64_t failing = failing_allocation = allocations + spared;
    bool is_sound = true;
    try {
      const absl::StatusOr<double> loss = build_and_step(device, data);
      is_sound = loss.ok() ? std::abs(*loss - std::log(3)) < 1e-6 : absl::IsResourceExhausted(loss.status());
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): that is a report too.
    }
    failing_allocation = -1;
    const bool was_last = allocations <= failing;
    const int64_t leaked = live_bytes - bytes_before;
    REQUIRE(is_sound);
    REQUIRE(leaked == 0);
    if (!was_last) continue;
    CHECK(spared > 1000);
    break;
  }
}

TEST_CASE("memory is flat over 150,000 steps, an hour's worth for a chess network, with all that a run does") {
  Graph graph;
  const TensorRef eval = Affine(graph, "l0", 768, 1).sparse(graph.input("stm", {kBatch, 32}, DType::kI32));
  graph.set_loss(square(sigmoid(eval) - graph.input("target", {kBatch, 1})));
  const Folder folder;
  const Data games = must(chess::open_positions({folder.write("games", games_in(chess::Format::kBulletformat))},
                                                chess::Format::kBulletformat, graph));
  Trainer trainer = must(Trainer::create(graph, on_cpu().device, AdamW()));
  std::array<int64_t, 3> least = {INT64_MAX, INT64_MAX, INT64_MAX};
  const auto note_memory = [&](const Progress& progress) {
    int64_t& of_third = least.at((progress.step - 1) / 50'000);
    of_third = std::min<int64_t>(of_third, live_bytes);
    return absl::OkStatus();
  };
  must(fit(trainer, games,
           {.batch = 4,
            .steps = 150'000,
            .decode_threads = 0,
            .validation = games,
            .validate_every = 1000,
            .checkpoint = folder / "net.safetensors",
            .checkpoint_every = 5000,
            .keep = 2,
            .best = folder / "best.safetensors",
            .on_step = note_memory}));
  CHECK(least[2] - least[1] < 1000);
}

}  // namespace
}  // namespace lazuli::testing
