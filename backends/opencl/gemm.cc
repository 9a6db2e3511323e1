#include "lazuli/backends/opencl/gemm.h"

#include <clblast.h>

#include <algorithm>

#include "lazuli/device/status.h"

namespace lazuli::opencl {
namespace {

/// CLBlast adds up all of k in one register. Longer sums, such as those over a large batch, go in parts for accuracy.
constexpr int64_t kLongestSum = 2048;

int64_t first_element(const gpu::Matrices& matrices) { return matrices.start.offset / int64_t{sizeof(float)}; }

/// CLBlast's kernels count in 32 bits, from the start of the buffer.
bool is_in_reach(const gpu::Matrices& matrices, int64_t stack, int64_t rows, int64_t columns) {
  const int64_t lines = matrices.transposed ? columns : rows;
  return first_element(matrices) + (stack - 1) * matrices.stride + lines * matrices.leading <= INT32_MAX;
}

clblast::Transpose transposition(const gpu::Matrices& matrices) {
  return matrices.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

}  // namespace

absl::Status enqueue_gemm(cl_command_queue queue, const gpu::Gemm& gemm) {
  const auto& [stack, m, n, k, a, b, c, accumulate] = gemm;
  if (!is_in_reach(a, stack, m, k) || !is_in_reach(b, stack, k, n) || !is_in_reach(c, stack, m, n)) {
    return invalid("a matrix product reaches past 2^31 elements of working memory; use a smaller batch");
  }
  for (int64_t done = 0; done < k; done += kLongestSum) {
    // Later versions of CLBlast refuse a stride of 0 for C, even in a stack of one.
    const clblast::StatusCode code = clblast::GemmStridedBatched<float>(
        clblast::Layout::kRowMajor, transposition(a), transposition(b), m, n, std::min(kLongestSum, k - done), 1,
        static_cast<cl_mem>(a.start.memory), first_element(a) + done * (a.transposed ? a.leading : 1), a.leading,
        a.stride, static_cast<cl_mem>(b.start.memory), first_element(b) + done * (b.transposed ? 1 : b.leading),
        b.leading, b.stride, accumulate || done > 0 ? 1 : 0, static_cast<cl_mem>(c.start.memory), first_element(c),
        c.leading, std::max<int64_t>(c.stride, 1), stack, &queue);
    LZ_RETURN_IF_ERROR(checked("CLBlast's matrix product", static_cast<cl_int>(code)));
  }
  return absl::OkStatus();
}

}  // namespace lazuli::opencl
