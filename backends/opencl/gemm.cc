#include "lazuli/backends/opencl/gemm.h"

#include <clblast.h>

#include <algorithm>
#include <cmath>

#include "lazuli/device/status.h"

namespace lazuli::opencl {
namespace {

/// CLBlast adds up all of k in one register. Longer sums, such as those over a large batch, go in parts for accuracy.
constexpr int64_t kLongestSum = 2048;

/// A stack of matrices as CLBlast takes it.
struct BlastMatrices {
  BlastMatrices(const gpu::Matrices& matrices, int64_t element_bytes)
      : buffer(static_cast<cl_mem>(matrices.start.memory)),
        first(matrices.start.offset / element_bytes),
        transposition(matrices.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo),
        leading(matrices.leading),
        stride(matrices.stride) {}

  /// CLBlast's kernels count in 32 bits, from the start of the buffer.
  bool is_in_reach(int64_t stack, int64_t rows, int64_t columns) const {
    const int64_t lines = transposition == clblast::Transpose::kYes ? columns : rows;
    return first + (stack - 1) * stride + lines * leading <= INT32_MAX;
  }

  cl_mem buffer;
  int64_t first;
  clblast::Transpose transposition;
  int64_t leading;
  int64_t stride;
};

absl::Status checked_blast(clblast::StatusCode code) {
  return checked("CLBlast's matrix product", static_cast<cl_int>(code));
}

template <typename T>
absl::Status enqueue_as(cl_command_queue queue, const gpu::Gemm& gemm, double large_product) {
  BlastMatrices a(gemm.a, sizeof(T));
  BlastMatrices b(gemm.b, sizeof(T));
  const BlastMatrices c(gemm.c, sizeof(T));
  const int64_t m = gemm.m;
  const int64_t n = gemm.n;
  if (!a.is_in_reach(gemm.stack, m, gemm.k) || !b.is_in_reach(gemm.stack, gemm.k, n) ||
      !c.is_in_reach(gemm.stack, m, n)) {
    return invalid("a matrix product reaches past 2^31 elements of working memory; use a smaller batch");
  }
  for (int64_t done = 0; done < gemm.k; done += kLongestSum) {
    const int64_t k = std::min(kLongestSum, gemm.k - done);
    const T beta = gemm.accumulate || done > 0 ? 1 : 0;
    if (static_cast<double>(m * n * k) < large_product) {
      // Later versions of CLBlast refuse a stride of 0 for C, even in a stack of one.
      LZ_RETURN_IF_ERROR(checked_blast(clblast::GemmStridedBatched<T>(
          clblast::Layout::kRowMajor, a.transposition, b.transposition, m, n, k, 1, a.buffer, a.first, a.leading,
          a.stride, b.buffer, b.first, b.leading, b.stride, beta, c.buffer, c.first, c.leading,
          std::max<int64_t>(c.stride, 1), gemm.stack, &queue)));
    } else {
      // For large products, the stacked routine ignores the offset and the stride of a matrix that needs no padding.
      for (int64_t i = 0; i < gemm.stack; ++i) {
        LZ_RETURN_IF_ERROR(checked_blast(clblast::Gemm<T>(clblast::Layout::kRowMajor, a.transposition, b.transposition,
                                                          m, n, k, 1, a.buffer, a.first + i * a.stride, a.leading,
                                                          b.buffer, b.first + i * b.stride, b.leading, beta, c.buffer,
                                                          c.first + i * c.stride, c.leading, &queue)));
      }
    }
    a.first += k * (gemm.a.transposed ? a.leading : 1);
    b.first += k * (gemm.b.transposed ? 1 : b.leading);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Blast::enqueue(cl_command_queue queue, const gpu::Gemm& gemm) {
  std::optional<double>& large = large_products_[gemm.in_f64 ? 1 : 0];
  if (!large) {
    std::unordered_map<std::string, size_t> settings;
    const auto precision = gemm.in_f64 ? clblast::Precision::kDouble : clblast::Precision::kSingle;
    LZ_RETURN_IF_ERROR(checked_blast(clblast::RetrieveParameters(device_, "GemmRoutine", precision, settings)));
    large = std::pow(settings["XGEMM_MIN_INDIRECT_SIZE"], 3);
  }
  return gemm.in_f64 ? enqueue_as<double>(queue, gemm, *large) : enqueue_as<float>(queue, gemm, *large);
}

}  // namespace lazuli::opencl
