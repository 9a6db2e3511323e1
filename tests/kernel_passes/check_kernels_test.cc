#include "lazuli/device/passes/check_kernels.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a view that ends at its tensor's last element passes") {
  recorder.copy({3}, dense_view(external("x", {4}), 1), dense_view(result("y", {3})));
  must(check_kernels(plan(), operations));
}

TEST_CASE_FIXTURE(Kernels, "a view that goes one element further is refused") {
  recorder.copy({4}, dense_view(external("x", {4}), 1), dense_view(result("y", {4})));
  check_error(check_kernels(plan(), operations), {"Test: a view reaches outside its tensor, which is f32[4]"});
}

TEST_CASE_FIXTURE(Kernels, "a view that fits one sample, but outruns a larger batch, is refused") {
  recorder.copy({kBatch, 4}, strided_view(external("x", {kBatch, 4}), {5, 1}), dense_view(result("y", {kBatch, 4})));
  check_error(check_kernels(plan(), operations), {"reaches outside"});
}

TEST_CASE_FIXTURE(Kernels, "a row reduction needs a row") {
  map(result("y", {4}), Opcode::kRowSum, external("x", {4}));
  check_error(check_kernels(plan(), operations), {"row_sum needs a row axis"});
}

}  // namespace
}  // namespace lazuli::testing
