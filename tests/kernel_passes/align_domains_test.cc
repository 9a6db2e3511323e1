#include "lazuli/device/passes/align_domains.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct RepeatingReader : Kernels {
  /// A map over [6, 4], and one that adds `copies` copies of another tensor to its output.
  void record(int64_t copies) {
    const Operand grown = map(temporary("a", {6, 4}), Opcode::kExp, external("w", {6, 4}));
    const int64_t size = 24 / copies;
    recorder.map({copies, size}, {strided_view(grown, {size, 1}), strided_view(external("f", {size}), {0, 1})},
                 strided_view(result("y", {6, 4}), {size, 1}), [](auto x) { return x[0] + x[1]; });
    align_domains(plan());
  }
};

TEST_CASE_FIXTURE(RepeatingReader, "maps that feed each other are split into one domain") {
  record(2);
  const std::vector<Kernel>& kernels = plan().phases[0].kernels;
  CHECK(kernels[0].extents == Sizes{2, 3, 4});
  CHECK(kernels[1].extents == Sizes{2, 3, 4});
  CHECK(kernels[0].inputs[0].strides == Sizes{12, 4, 1});
  CHECK(kernels[1].inputs[1].strides == Sizes{0, 4, 1});
}

TEST_CASE_FIXTURE(RepeatingReader, "domains that no splitting makes equal stay apart") {
  record(4);
  CHECK(plan().phases[0].kernels[0].extents == Sizes{6, 4});
  CHECK(plan().phases[0].kernels[1].extents == Sizes{4, 6});
}

}  // namespace
}  // namespace lazuli::testing
