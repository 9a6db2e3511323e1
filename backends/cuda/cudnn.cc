// The algorithms are fixed. They are cuDNN's implicit GEMMs that use no atomics, so that results repeat to the bit, and
// that unlike its transforms cannot spread a NaN.
#include "lazuli/backends/cuda/cudnn.h"

#if __has_include(<cudnn.h>)
#include <cudnn.h>
#endif

#if CUDNN_MAJOR == 9
#include <algorithm>
#include <string>
#include <vector>

#include "lazuli/base/platform/libraries.h"
#include "lazuli/base/status.h"

namespace lazuli::cuda {
namespace {

constexpr auto kForwardAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
constexpr auto kDataAlgorithm = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
constexpr auto kFilterAlgorithm = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

/// cuDNN's functions, which are looked up at run time.
struct CudnnCalls {
  void* library;
  bool is_complete = true;

  template <typename Function>
  Function find(const char* name) {
    void* const symbol = platform::find_symbol(library, name);
    is_complete &= symbol != nullptr;
    return reinterpret_cast<Function>(symbol);
  }

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define LZ_CUDNN_CALL(member, function) decltype(&(function)) member = find<decltype(&(function))>(#function)
  LZ_CUDNN_CALL(error_text, cudnnGetErrorString);
  LZ_CUDNN_CALL(create, cudnnCreate);
  LZ_CUDNN_CALL(destroy, cudnnDestroy);
  LZ_CUDNN_CALL(set_stream, cudnnSetStream);
  LZ_CUDNN_CALL(create_tensor, cudnnCreateTensorDescriptor);
  LZ_CUDNN_CALL(set_tensor, cudnnSetTensor4dDescriptor);
  LZ_CUDNN_CALL(destroy_tensor, cudnnDestroyTensorDescriptor);
  LZ_CUDNN_CALL(create_filter, cudnnCreateFilterDescriptor);
  LZ_CUDNN_CALL(set_filter, cudnnSetFilter4dDescriptor);
  LZ_CUDNN_CALL(destroy_filter, cudnnDestroyFilterDescriptor);
  LZ_CUDNN_CALL(create_form, cudnnCreateConvolutionDescriptor);
  LZ_CUDNN_CALL(set_form, cudnnSetConvolution2dDescriptor);
  LZ_CUDNN_CALL(set_math, cudnnSetConvolutionMathType);
  LZ_CUDNN_CALL(destroy_form, cudnnDestroyConvolutionDescriptor);
  LZ_CUDNN_CALL(forward_bytes, cudnnGetConvolutionForwardWorkspaceSize);
  LZ_CUDNN_CALL(backward_data_bytes, cudnnGetConvolutionBackwardDataWorkspaceSize);
  LZ_CUDNN_CALL(backward_filter_bytes, cudnnGetConvolutionBackwardFilterWorkspaceSize);
  LZ_CUDNN_CALL(forward, cudnnConvolutionForward);
  LZ_CUDNN_CALL(backward_data, cudnnConvolutionBackwardData);
  LZ_CUDNN_CALL(backward_filter, cudnnConvolutionBackwardFilter);
#undef LZ_CUDNN_CALL
};

class LoadedCudnn final : public Cudnn {
 public:
  LoadedCudnn(const CudnnCalls& calls, cudaStream_t stream, bool allow_tf32)
      : calls_(calls), stream_(stream), math_(allow_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH) {}
  LoadedCudnn(const LoadedCudnn&) = delete;
  LoadedCudnn& operator=(const LoadedCudnn&) = delete;

  ~LoadedCudnn() override {
    if (x_ != nullptr) calls_.destroy_tensor(x_);
    if (y_ != nullptr) calls_.destroy_tensor(y_);
    if (w_ != nullptr) calls_.destroy_filter(w_);
    if (form_ != nullptr) calls_.destroy_form(form_);
    if (handle_ != nullptr) calls_.destroy(handle_);
  }

  absl::Status prepare(const gpu::Convolution& convolution) override {
    LZ_RETURN_IF_ERROR(start());
    LZ_RETURN_IF_ERROR(describe(convolution));
    size_t bytes = 0;
    if (convolution.kind == LZ_CONVOLUTION) {
      LZ_RETURN_IF_ERROR(checked_cudnn(calls_.forward_bytes(handle_, x_, w_, form_, y_, kForwardAlgorithm, &bytes)));
    } else if (convolution.kind == LZ_CONVOLUTION_BACKWARD_DATA) {
      LZ_RETURN_IF_ERROR(checked_cudnn(calls_.backward_data_bytes(handle_, w_, y_, form_, x_, kDataAlgorithm, &bytes)));
    } else {
      LZ_RETURN_IF_ERROR(
          checked_cudnn(calls_.backward_filter_bytes(handle_, x_, y_, form_, w_, kFilterAlgorithm, &bytes)));
    }
    if (!workspaces_.empty() && bytes <= workspace_bytes_) return absl::OkStatus();

    bytes = std::max({bytes, 2 * workspace_bytes_, sizeof(float)});
    LZ_ASSIGN_OR_RETURN(DeviceMemory workspace, allocate_on_device(bytes));
    workspaces_.push_back(std::move(workspace));
    workspace_bytes_ = bytes;
    return absl::OkStatus();
  }

  absl::Status convolve(const gpu::Convolution& convolution) override {
    LZ_RETURN_IF_ERROR(describe(convolution));
    const float alpha = 1;
    const float beta = convolution.accumulate ? 1 : 0;
    void* const x = pointer_to(convolution.x);
    void* const w = pointer_to(convolution.w);
    void* const y = pointer_to(convolution.y);
    void* const workspace = workspaces_.back().get();
    if (convolution.kind == LZ_CONVOLUTION)
      return checked_cudnn(calls_.forward(handle_, &alpha, x_, x, w_, w, form_, kForwardAlgorithm, workspace,
                                          workspace_bytes_, &beta, y_, y));
    if (convolution.kind == LZ_CONVOLUTION_BACKWARD_DATA)
      return checked_cudnn(calls_.backward_data(handle_, &alpha, w_, w, y_, y, form_, kDataAlgorithm, workspace,
                                                workspace_bytes_, &beta, x_, x));
    return checked_cudnn(calls_.backward_filter(handle_, &alpha, x_, x, y_, y, form_, kFilterAlgorithm, workspace,
                                                workspace_bytes_, &beta, w_, w));
  }

 private:
  absl::Status checked_cudnn(cudnnStatus_t code) const {
    return code == CUDNN_STATUS_SUCCESS
               ? absl::OkStatus()
               : error(absl::StatusCode::kInternal, "cuDNN failed: %s", calls_.error_text(code));
  }

  /// It makes whatever an earlier call has failed to.
  absl::Status start() {
    if (handle_ == nullptr) LZ_RETURN_IF_ERROR(checked_cudnn(calls_.create(&handle_)));
    if (x_ == nullptr) LZ_RETURN_IF_ERROR(checked_cudnn(calls_.create_tensor(&x_)));
    if (y_ == nullptr) LZ_RETURN_IF_ERROR(checked_cudnn(calls_.create_tensor(&y_)));
    if (w_ == nullptr) LZ_RETURN_IF_ERROR(checked_cudnn(calls_.create_filter(&w_)));
    if (form_ == nullptr) LZ_RETURN_IF_ERROR(checked_cudnn(calls_.create_form(&form_)));
    return checked_cudnn(calls_.set_stream(handle_, stream_));
  }

  /// Whatever the layout, cuDNN takes sizes in the order of images, channels, rows and columns.
  absl::Status describe(const gpu::Convolution& convolution) {
    const auto as_ints = [&](auto set, auto descriptor, auto first, auto second, auto... sizes) {
      return checked_cudnn(set(descriptor, first, second, static_cast<int>(sizes)...));
    };
    const lz_convolution& geometry = convolution.geometry;
    const lz_spatial_axis& rows = geometry.axes[0];
    const lz_spatial_axis& columns = geometry.axes[1];
    LZ_RETURN_IF_ERROR(as_ints(calls_.set_tensor, x_, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, convolution.images,
                               geometry.input_channels, rows.input_size, columns.input_size));
    LZ_RETURN_IF_ERROR(as_ints(calls_.set_tensor, y_, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, convolution.images,
                               geometry.output_channels, rows.output_size, columns.output_size));
    LZ_RETURN_IF_ERROR(as_ints(calls_.set_filter, w_, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, geometry.output_channels,
                               geometry.input_channels, rows.kernel_size, columns.kernel_size));

    const auto set_form = [&](auto... settings) {
      return calls_.set_form(form_, static_cast<int>(settings)..., CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
    };
    LZ_RETURN_IF_ERROR(checked_cudnn(
        set_form(rows.padding, columns.padding, rows.stride, columns.stride, rows.dilation, columns.dilation)));
    return checked_cudnn(calls_.set_math(form_, math_));
  }

  CudnnCalls calls_;
  cudaStream_t stream_;
  /// The default would allow TF32.
  cudnnMathType_t math_;
  cudnnHandle_t handle_ = nullptr;
  cudnnTensorDescriptor_t x_ = nullptr;
  cudnnTensorDescriptor_t y_ = nullptr;
  cudnnFilterDescriptor_t w_ = nullptr;
  cudnnConvolutionDescriptor_t form_ = nullptr;
  /// The last is the largest. The others stay, since CUDA graphs may have their addresses.
  std::vector<DeviceMemory> workspaces_;
  size_t workspace_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Cudnn> Cudnn::load(cudaStream_t stream, bool allow_tf32) {
  std::string reason;
  void* const library = platform::open_library("libcudnn.so.9", reason);
  if (library == nullptr) return nullptr;
  const CudnnCalls calls = {library};
  return calls.is_complete ? std::make_unique<LoadedCudnn>(calls, stream, allow_tf32) : nullptr;
}

}  // namespace lazuli::cuda
#else
std::unique_ptr<lazuli::cuda::Cudnn> lazuli::cuda::Cudnn::load(cudaStream_t /*stream*/, bool /*allow_tf32*/) {
  return nullptr;
}
#endif
