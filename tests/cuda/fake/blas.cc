// cuBLAS as its manual describes it: column-major, with C = alpha op(A) op(B) + beta C.
#include <cublas_v2.h>

#include "lazuli/device/tensor/float16.h"
#include "lazuli/tests/cuda/fake/machine.h"

struct cublasContext : lazuli::fake::Counted {  // NOLINT(readability-identifier-naming): the header's name.
  cudaStream_t stream = nullptr;
  void* own_memory = nullptr;
  bool has_workspace = false;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

namespace lazuli::fake {
namespace {

constexpr size_t kOwnBytes = size_t{8} << 20;

/// op(X) for each matrix of a stack.
template <typename T>
struct Operand {
  const T* start;
  bool transposed;
  int64_t leading;
  int64_t stride;

  int64_t position(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * stride + (transposed ? column + row * leading : row + column * leading);
  }

  void check(int64_t count, int64_t rows, int64_t columns) const {
    require(leading >= (transposed ? columns : rows), "a leading dimension covers a column");
    require(is_on_device(start, (position(count - 1, rows - 1, columns - 1) + 1) * sizeof(T)),
            "a matrix lies within an allocation");
  }
};

template <typename T, typename Factor>
cublasStatus_t multiply(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m, int64_t n,
                        int64_t k, const T* alpha, const Factor* a, int64_t lda, long long a_stride, const Factor* b,
                        int64_t ldb, long long b_stride, const T* beta, T* c, int64_t ldc, long long c_stride,
                        int64_t count) {
  require(handle->has_workspace || !is_any_capturing(), "a captured GEMM has a workspace");
  const Operand<Factor> left = {a, a_op != CUBLAS_OP_N, lda, a_stride};
  const Operand<Factor> right = {b, b_op != CUBLAS_OP_N, ldb, b_stride};
  const Operand<T> result = {c, false, ldc, c_stride};
  left.check(count, m, k);
  right.check(count, k, n);
  result.check(count, m, n);
  controls().last_product_was_tf32 = handle->mode == CUBLAS_TF32_TENSOR_OP_MATH;
  enqueue_kernel(handle->stream, [=, scale = *alpha, kept = *beta] {
    for (int64_t element = 0; element < count * m * n; ++element) {
      const int64_t matrix = element / (m * n);
      const int64_t row = element % m;
      const int64_t column = element / m % n;
      T sum = 0;  // One term at a time, as the real one may: it promises no order and no wider type.
      for (int64_t i = 0; i < k; ++i) sum += a[left.position(matrix, row, i)] * b[right.position(matrix, i, column)];
      T& target = c[result.position(matrix, row, column)];
      target = scale * sum + (kept == 0 ? 0 : kept * target);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  require(!is_any_capturing(), "cuBLAS does not start during a capture");
  void* memory = nullptr;
  if (cudaMalloc(&memory, kOwnBytes) != cudaSuccess) {
    return controls().blas_hides_lack_of_memory ? CUBLAS_STATUS_NOT_INITIALIZED : CUBLAS_STATUS_ALLOC_FAILED;
  }
  *handle = new cublasContext;
  (*handle)->own_memory = memory;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  cudaFree(handle->own_memory);  // That waits for the device.
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  handle->has_workspace = false;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  handle->has_workspace = is_on_device(workspace, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "error"; }

cublasStatus_t cublasSgemmStridedBatched_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                                            int64_t m, int64_t n, int64_t k, const float* alpha, const float* a,
                                            int64_t lda, long long a_stride, const float* b, int64_t ldb,
                                            long long b_stride, const float* beta, float* c, int64_t ldc,
                                            long long c_stride, int64_t count) {
  return multiply(handle, a_op, b_op, m, n, k, alpha, a, lda, a_stride, b, ldb, b_stride, beta, c, ldc, c_stride,
                  count);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* a,
                                             cudaDataType a_type, int64_t lda, long long a_stride, const void* b,
                                             cudaDataType b_type, int64_t ldb, long long b_stride, const void* beta,
                                             void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
                                             int64_t count, cublasComputeType_t sums, cublasGemmAlgo_t /*algorithm*/) {
  const bool is_narrow = a_type == CUDA_R_16F || a_type == CUDA_R_16BF;
  require(is_narrow && b_type == a_type && c_type == CUDA_R_32F && sums == CUBLAS_COMPUTE_32F,
          "the types are a row of cuBLAS's table");
  const auto multiply_as = [&]<typename Factor>(Factor) {
    return multiply(handle, a_op, b_op, m, n, k, static_cast<const float*>(alpha), static_cast<const Factor*>(a), lda,
                    a_stride, static_cast<const Factor*>(b), ldb, b_stride, static_cast<const float*>(beta),
                    static_cast<float*>(c), ldc, c_stride, count);
  };
  return a_type == CUDA_R_16F ? multiply_as(lazuli::Float16()) : multiply_as(lazuli::BFloat16());
}

cublasStatus_t cublasSgemm_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m,
                              int64_t n, int64_t k, const float* alpha, const float* a, int64_t lda, const float* b,
                              int64_t ldb, const float* beta, float* c, int64_t ldc) {
  return multiply(handle, a_op, b_op, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}

cublasStatus_t cublasDgemmStridedBatched_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                                            int64_t m, int64_t n, int64_t k, const double* alpha, const double* a,
                                            int64_t lda, long long a_stride, const double* b, int64_t ldb,
                                            long long b_stride, const double* beta, double* c, int64_t ldc,
                                            long long c_stride, int64_t count) {
  return multiply(handle, a_op, b_op, m, n, k, alpha, a, lda, a_stride, b, ldb, b_stride, beta, c, ldc, c_stride,
                  count);
}

cublasStatus_t cublasDgemm_64(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m,
                              int64_t n, int64_t k, const double* alpha, const double* a, int64_t lda, const double* b,
                              int64_t ldb, const double* beta, double* c, int64_t ldc) {
  return multiply(handle, a_op, b_op, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);
}
}

}  // namespace lazuli::fake
