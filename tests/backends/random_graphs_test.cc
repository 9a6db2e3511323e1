#include "lazuli/tests/backends/random_comparison.h"

namespace lazuli::testing {
namespace {

constexpr GraphFamily kTensorGraphs = {.generate = random_tensor_graph, .default_count = 200, .has_modes = false};
constexpr GraphFamily kSequenceGraphs = {.generate = random_sequence_graph, .default_count = 40, .has_modes = true};

TEST_CASE("random graphs agree with the reference") { check_family(kTensorGraphs); }

TEST_CASE("random graphs with free dimensions and all types agree with the reference, at several sizes in turn") {
  check_family(kSequenceGraphs);
}

TEST_CASE("those have every type, and every use of a size") {
  check_drawn(kSequenceGraphs, {"f16", "bf16", "f32", "f64", "i8", "u8", "i32", "i64", "length 0", "two lengths",
                                "attention", "convolution", "batch on a later axis", "segments"});
}

TEST_CASE("the random graphs have every kind of kernel") {
  check_drawn(kTensorGraphs, {"elementwise", "view", "gather", "SpMM", "matmul", "batched matmul", "reduce",
                              "reduce over the batch", "f64", "f64 within f32", "empty batch"});
}

}  // namespace
}  // namespace lazuli::testing
