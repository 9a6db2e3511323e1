#include <atomic>
#include <cstdlib>
#include <new>

#include "lazuli/tests/support/testing.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* counted(void* memory) {
  ++allocations;
  return memory != nullptr ? memory : throw std::bad_alloc();
}

}  // namespace

// These replace the allocator of the whole test program. Inlined, they would look mismatched to GCC.
[[gnu::noinline]] void* operator new(size_t size) { return counted(std::malloc(size + 1)); }
[[gnu::noinline]] void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size + 1);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace lazuli::testing {
namespace {

TEST_CASE("once the largest batch has run, a step allocates nothing") {
  Graph graph;
  const TensorRef features = graph.input("features", {kBatch, 8}, DType::kI32);
  const TensorRef label = graph.input("label", {kBatch}, DType::kI32);
  const TensorRef hidden = screlu(sparse_matmul(features, graph.parameter("table", {300, 256}, Init::normal(0.1))));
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

}  // namespace
}  // namespace lazuli::testing
