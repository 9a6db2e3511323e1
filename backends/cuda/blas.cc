#include "lazuli/backends/cuda/blas.h"

#include <utility>

#include "lazuli/base/status.h"

namespace lazuli::cuda {
namespace {

/// What cuBLAS recommends for Hopper. With a workspace of ours it allocates nothing while a graph is captured.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

/// cuBLAS loads its kernels when it starts. If that fails with less than this much memory free, it is reported as a
/// lack of memory.
constexpr size_t kBytesToStart = size_t{256} << 20;

absl::Status checked_blas(const char* call, cublasStatus_t code) {
  if (code == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  if (code == CUBLAS_STATUS_ALLOC_FAILED) {
    return error(absl::StatusCode::kResourceExhausted, "%s failed: out of memory", call);
  }
  return error(absl::StatusCode::kInternal, "%s failed: %s", call, cublasGetStatusString(code));
}

/// Calls cublasCreate. On a full card that often returns only "not initialised", which this turns into "out of memory".
cublasStatus_t create_handle(cublasHandle_t& handle) {
  const cublasStatus_t code = cublasCreate(&handle);
  if (code != CUBLAS_STATUS_NOT_INITIALIZED) return code;
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  const bool is_full = cudaMemGetInfo(&free_bytes, &total_bytes) == cudaSuccess && free_bytes < kBytesToStart;
  return is_full ? CUBLAS_STATUS_ALLOC_FAILED : code;
}

cublasOperation_t operation_on(const gpu::Matrices& matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/// `plain_gemm` and `batched_gemm` are cuBLAS's plain and strided batched GEMM for elements of type T.
template <typename T>
absl::Status run_gemm(cublasHandle_t handle, const gpu::Gemm& gemm, auto plain_gemm, auto batched_gemm) {
  const auto& [stack, m, n, k, a, b, c, accumulate, dtype] = gemm;
  const auto start = [](const gpu::Matrices& matrices) { return static_cast<T*>(pointer_to(matrices.start)); };
  const T alpha = 1;
  const T beta = accumulate ? 1 : 0;

  // cuBLAS is column-major, so it sees each of our matrices transposed, and is asked for Cᵀ = Bᵀ Aᵀ.
  cublasStatus_t code = CUBLAS_STATUS_SUCCESS;
  if (stack == 1) {
    code = plain_gemm(handle, operation_on(b), operation_on(a), n, m, k, &alpha, start(b), b.leading, start(a),
                      a.leading, &beta, start(c), c.leading);
  } else {
    code = batched_gemm(handle, operation_on(b), operation_on(a), n, m, k, &alpha, start(b), b.leading, b.stride,
                        start(a), a.leading, a.stride, &beta, start(c), c.leading, c.stride, stack);
  }
  return checked_blas("cuBLAS's matrix product", code);
}

/// Factors of 16 bits with sums and a result in f32, which is what tensor cores compute.
absl::Status run_narrow_gemm(cublasHandle_t handle, const gpu::Gemm& gemm, cudaDataType factors) {
  const auto& [stack, m, n, k, a, b, c, accumulate, dtype] = gemm;
  const float alpha = 1;
  const float beta = accumulate ? 1 : 0;
  return checked_blas(
      "cuBLAS's matrix product",
      cublasGemmStridedBatchedEx_64(handle, operation_on(b), operation_on(a), n, m, k, &alpha, pointer_to(b.start),
                                    factors, b.leading, b.stride, pointer_to(a.start), factors, a.leading, a.stride,
                                    &beta, pointer_to(c.start), CUDA_R_32F, c.leading, c.stride, stack,
                                    CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

}  // namespace

absl::Status Blas::start() {
  cublasHandle_t created = nullptr;
  LZ_RETURN_IF_ERROR(checked_blas("cublasCreate", create_handle(created)));
  OwnedHandle handle(created);
  LZ_ASSIGN_OR_RETURN(DeviceMemory workspace, allocate_on_device(kWorkspaceBytes));

  // The stream is set first, because setting it resets the workspace.
  LZ_RETURN_IF_ERROR(checked_blas("cublasSetStream", cublasSetStream(created, stream_)));
  LZ_RETURN_IF_ERROR(checked_blas("cublasSetWorkspace", cublasSetWorkspace(created, workspace.get(), kWorkspaceBytes)));

  const cublasMath_t math_mode = allow_tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH;
  LZ_RETURN_IF_ERROR(checked_blas("cublasSetMathMode", cublasSetMathMode(created, math_mode)));

  workspace_ = std::move(workspace);
  handle_ = std::move(handle);
  return absl::OkStatus();
}

absl::Status Blas::gemm(const gpu::Gemm& gemm) {
  if (handle_ == nullptr) LZ_RETURN_IF_ERROR(start());
  if (gemm.dtype == DType::kF32)
    return run_gemm<float>(handle_.get(), gemm, cublasSgemm_64, cublasSgemmStridedBatched_64);
  if (gemm.dtype == DType::kF64)
    return run_gemm<double>(handle_.get(), gemm, cublasDgemm_64, cublasDgemmStridedBatched_64);
  if (gemm.dtype == DType::kF16) return run_narrow_gemm(handle_.get(), gemm, CUDA_R_16F);
  if (gemm.dtype == DType::kBf16) return run_narrow_gemm(handle_.get(), gemm, CUDA_R_16BF);
  return invalid("cuBLAS has no GEMM for %s", name_of(gemm.dtype));
}

}  // namespace lazuli::cuda
