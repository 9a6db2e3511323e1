#include "lazuli/backends/cuda/blas.h"

#include <utility>

#include "lazuli/device/status.h"

namespace lazuli::cuda {
namespace {

/// What cuBLAS recommends for Hopper. With a workspace of ours it allocates nothing while a graph is captured.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;

absl::Status checked_blas(const char* call, cublasStatus_t code) {
  if (code == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  return error(absl::StatusCode::kInternal, "%s failed: %s", call, cublasGetStatusString(code));
}

cublasOperation_t operation_on(const gpu::Matrices& matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}
float* floats_of(const gpu::Matrices& matrices) { return static_cast<float*>(pointer_to(matrices.start)); }

}  // namespace

absl::Status Blas::start() {
  cublasHandle_t created = nullptr;
  LZ_RETURN_IF_ERROR(checked_blas("cublasCreate", cublasCreate(&created)));
  OwnedHandle handle(created);
  LZ_ASSIGN_OR_RETURN(workspace_, allocate_on_device(kWorkspaceBytes));
  // In this order, because setting the stream resets the workspace.
  LZ_RETURN_IF_ERROR(checked_blas("cublasSetStream", cublasSetStream(created, stream_)));
  LZ_RETURN_IF_ERROR(
      checked_blas("cublasSetWorkspace", cublasSetWorkspace(created, workspace_.get(), kWorkspaceBytes)));
  LZ_RETURN_IF_ERROR(checked_blas(
      "cublasSetMathMode", cublasSetMathMode(created, allow_tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH)));
  handle_ = std::move(handle);
  return absl::OkStatus();
}

absl::Status Blas::gemm(const gpu::Gemm& gemm) {
  if (handle_ == nullptr) LZ_RETURN_IF_ERROR(start());
  const auto& [stack, m, n, k, a, b, c, accumulate] = gemm;
  const float alpha = 1;
  const float beta = accumulate ? 1 : 0;
  // cuBLAS is column-major, so it sees each of our matrices transposed, and is asked for Cᵀ = Bᵀ Aᵀ.
  if (stack == 1) {
    return checked_blas("cublasSgemm",
                        cublasSgemm_64(handle_.get(), operation_on(b), operation_on(a), n, m, k, &alpha, floats_of(b),
                                       b.leading, floats_of(a), a.leading, &beta, floats_of(c), c.leading));
  }
  return checked_blas("cublasSgemmStridedBatched",
                      cublasSgemmStridedBatched_64(handle_.get(), operation_on(b), operation_on(a), n, m, k, &alpha,
                                                   floats_of(b), b.leading, b.stride, floats_of(a), a.leading, a.stride,
                                                   &beta, floats_of(c), c.leading, c.stride, stack));
}

}  // namespace lazuli::cuda
