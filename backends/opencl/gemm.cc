#include "lazuli/backends/opencl/gemm.h"

#include <clblast.h>

#include <algorithm>
#include <cmath>
#include <concepts>

#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

constexpr auto kRowMajor = clblast::Layout::kRowMajor;

/// A stack of matrices as CLBlast takes it.
struct BlastMatrices {
  BlastMatrices(const gpu::Matrices& matrices, int64_t element_bytes)
      : buffer(static_cast<cl_mem>(matrices.start.memory)),
        first(matrices.start.offset / element_bytes),
        transposition(matrices.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo),
        leading(matrices.leading),
        stride(matrices.stride) {}

  /// Whether CLBlast can address every element. Its kernels index in 32 bits, from the start of the buffer.
  bool fits_32_bit_indices(int64_t stack, int64_t rows, int64_t columns) const {
    const int64_t lines = transposition == clblast::Transpose::kYes ? columns : rows;
    return first + (stack - 1) * stride + lines * leading <= INT32_MAX;
  }

  cl_mem buffer;
  /// The offset of the first matrix in the buffer, in elements.
  int64_t first;
  clblast::Transpose transposition;
  int64_t leading;
  int64_t stride;
};

absl::Status checked_blast(clblast::StatusCode code) {
  return checked("CLBlast's matrix product", static_cast<cl_int>(code));
}

bool fits_32_bit_indices(const gpu::Gemm& gemm) {
  const int64_t element_bytes = size_of(gemm.dtype);
  return BlastMatrices(gemm.a, element_bytes).fits_32_bit_indices(gemm.stack, gemm.m, gemm.k) &&
         BlastMatrices(gemm.b, element_bytes).fits_32_bit_indices(gemm.stack, gemm.k, gemm.n) &&
         BlastMatrices(gemm.c, element_bytes).fits_32_bit_indices(gemm.stack, gemm.m, gemm.n);
}

}  // namespace

template <typename T>
absl::Status Blast::enqueue_small(const gpu::Gemm& gemm, Stopwatch* stopwatch) {
  const BlastMatrices a(gemm.a, sizeof(T));
  const BlastMatrices b(gemm.b, sizeof(T));
  const BlastMatrices c(gemm.c, sizeof(T));
  const T beta = gemm.accumulate ? 1 : 0;
  // Later versions of CLBlast refuse a stride of 0 for C, even in a stack of one.
  const int64_t c_stride = std::max<int64_t>(c.stride, 1);
  return checked_blast(clblast::GemmStridedBatched<T>(kRowMajor, a.transposition, b.transposition, gemm.m, gemm.n,
                                                      gemm.k, 1, a.buffer, a.first, a.leading, a.stride, b.buffer,
                                                      b.first, b.leading, b.stride, beta, c.buffer, c.first, c.leading,
                                                      c_stride, gemm.stack, &queue_, next_event_of(stopwatch)));
}

// CLBlast's GemmStridedBatched cannot be used here. It takes no temporary buffer, and for large matrices it ignores the
// offset and the stride of a matrix that needs no padding.
template <typename T>
absl::Status Blast::enqueue_large(const gpu::Gemm& gemm, Stopwatch* stopwatch) {
  BlastMatrices a(gemm.a, sizeof(T));
  BlastMatrices b(gemm.b, sizeof(T));
  BlastMatrices c(gemm.c, sizeof(T));
  const T beta = gemm.accumulate ? 1 : 0;

  for (int64_t matrix = 0; matrix < gemm.stack; ++matrix) {
    size_t bytes = 0;
    LZ_RETURN_IF_ERROR(checked_blast(clblast::GemmTempBufferSize<T>(kRowMajor, a.transposition, b.transposition, gemm.m,
                                                                    gemm.n, gemm.k, a.first, a.leading, b.first,
                                                                    b.leading, c.first, c.leading, &queue_, bytes)));
    LZ_RETURN_IF_ERROR(reserve_temporary(std::max(bytes, sizeof(cl_int))));

    if (stopwatch != nullptr) {
      // CLBlast gives an event for the last of its kernels only, so a small command of ours marks the start.
      LZ_RETURN_IF_ERROR(enqueue_zeros(queue_, temporary_.get(), 0, sizeof(cl_int), stopwatch->next_event()));
    }

    LZ_RETURN_IF_ERROR(checked_blast(clblast::Gemm<T>(
        kRowMajor, a.transposition, b.transposition, gemm.m, gemm.n, gemm.k, 1, a.buffer, a.first, a.leading, b.buffer,
        b.first, b.leading, beta, c.buffer, c.first, c.leading, &queue_, next_event_of(stopwatch), temporary_.get())));

    for (BlastMatrices* const operand : {&a, &b, &c}) operand->first += operand->stride;
  }
  return absl::OkStatus();
}

absl::Status Blast::reserve_temporary(size_t bytes) {
  if (bytes <= temporary_bytes_) return absl::OkStatus();
  temporary_.reset();
  temporary_bytes_ = 0;
  LZ_ASSIGN_OR_RETURN(temporary_, within("CLBlast's temporary buffer", make_buffer(context_, queue_, bytes)));
  temporary_bytes_ = bytes;
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<bool> Blast::is_large(const gpu::Gemm& gemm) {
  if (!min_large_sizes_.contains(gemm.dtype)) {
    constexpr auto kPrecision = std::same_as<T, double> ? clblast::Precision::kDouble : clblast::Precision::kSingle;
    std::unordered_map<std::string, size_t> settings;
    LZ_RETURN_IF_ERROR(checked_blast(clblast::RetrieveParameters(device_, "GemmRoutine", kPrecision, settings)));
    min_large_sizes_[gemm.dtype] = std::pow(settings["XGEMM_MIN_INDIRECT_SIZE"], 3);
  }
  return static_cast<double>(gemm.m * gemm.n * gemm.k) >= min_large_sizes_[gemm.dtype];
}

template <typename T>
absl::Status Blast::enqueue_as(const gpu::Gemm& gemm, Stopwatch* stopwatch) {
  LZ_ASSIGN_OR_RETURN(const bool large, is_large<T>(gemm));
  return large ? enqueue_large<T>(gemm, stopwatch) : enqueue_small<T>(gemm, stopwatch);
}

absl::Status Blast::enqueue(const gpu::Gemm& gemm, Stopwatch* stopwatch) {
  if (!fits_32_bit_indices(gemm)) {
    return invalid("a matrix product reaches past 2^31 elements of working memory; use a smaller batch");
  }
  if (gemm.dtype == DType::kF32) return enqueue_as<float>(gemm, stopwatch);
  if (gemm.dtype == DType::kF64) return enqueue_as<double>(gemm, stopwatch);
  return invalid("CLBlast has no GEMM for %s", name_of(gemm.dtype));
}

}  // namespace lazuli::opencl
