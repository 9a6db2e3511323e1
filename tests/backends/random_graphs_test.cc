#include "lazuli/tests/backends/random_comparison.h"

namespace lazuli::testing {
namespace {

constexpr GraphFamily kTensorGraphs = {.generate = random_tensor_graph, .default_count = 200, .has_modes = false};

TEST_CASE("random graphs agree with the reference") { check_family(kTensorGraphs); }

TEST_CASE("the random graphs have every kind of kernel") {
  check_drawn(kTensorGraphs, {"elementwise", "view", "gather", "SpMM", "matmul", "batched matmul", "reduce",
                              "reduce over the batch", "f64", "f64 within f32", "empty batch"});
}

}  // namespace
}  // namespace lazuli::testing
