// cuDNN's convolutions of two spatial axes as its manual describes them, for f32 with the channels last.
#if __has_include(<cudnn.h>)
#include <cudnn.h>

#include <array>
#include <tuple>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

// NOLINTBEGIN(readability-identifier-naming): cuDNN's header names these.
struct cudnnContext : lazuli::fake::Counted {
  cudaStream_t stream = nullptr;
};

struct cudnnTensorStruct : lazuli::fake::Counted {
  /// For a filter, the images are its output channels.
  int images = 0, channels = 0, rows = 0, columns = 0;
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct : lazuli::fake::Counted {
  std::array<int, 2> padding{}, stride{}, dilation{};
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};
// NOLINTEND(readability-identifier-naming)

namespace lazuli::fake {
namespace {

enum Role : uint8_t { kX, kW, kY };

struct Extents {
  explicit Extents(const cudnnTensorStruct* tensor)
      : images(tensor->images), channels(tensor->channels), rows(tensor->rows), columns(tensor->columns) {}

  int64_t size() const { return images * channels * rows * columns; }
  int64_t at(int64_t image, int64_t row, int64_t column, int64_t channel) const {
    return ((image * rows + row) * columns + column) * channels + channel;
  }

  int64_t images, channels, rows, columns;
};

size_t workspace_for(const cudnnTensorStruct* y) { return Extents(y).size(); }

cudnnStatus_t ask_workspace(const cudnnTensorStruct* y, size_t* bytes) {
  *bytes = workspace_for(y);
  return controls().cudnn == CudnnState::kDeclinesLargeBatches && y->images > 4 ? CUDNN_STATUS_NOT_SUPPORTED
                                                                                : CUDNN_STATUS_SUCCESS;
}

/// Everything is in the order of Role.
struct Problem {
  std::array<Extents, 3> extents;
  std::array<const void*, 3> data;
  Role result;
  std::array<int, 2> padding, stride, dilation;

  /// Adds the products of one element of y and one of the filter's positions.
  void add_terms(int64_t image, int64_t row, int64_t column, int64_t position, std::vector<float>& sums) const {
    const auto& [x, w, y] = extents;
    const int64_t x_row = row * stride[0] + position / w.columns * dilation[0] - padding[0];
    const int64_t x_column = column * stride[1] + position % w.columns * dilation[1] - padding[1];
    const bool is_padding = x_row < 0 || x_row >= x.rows || x_column < 0 || x_column >= x.columns;
    if (is_padding && result == kX) return;
    for (int64_t pair = 0; pair < y.channels * x.channels; ++pair) {
      const int64_t in = pair % x.channels;
      const int64_t out = pair / x.channels;
      const std::array places = {x.at(image, x_row, x_column, in), w.at(out, 0, position, in),
                                 y.at(image, row, column, out)};
      float product = 1;
      for (const Role role : {kX, kW, kY}) {
        if (role != result)
          product *= role == kX && is_padding ? 0 : static_cast<const float*>(data[role])[places[role]];
      }
      sums[places[result]] += product;
    }
  }

  void solve(float* out, float kept) const {
    const auto& [x, w, y] = extents;
    std::vector<float> sums(extents[result].size());
    for (int64_t pixel = 0; pixel < y.images * y.rows * y.columns; ++pixel) {
      for (int64_t position = 0; position < w.rows * w.columns; ++position)
        add_terms(pixel / (y.rows * y.columns), pixel / y.columns % y.rows, pixel % y.columns, position, sums);
    }
    if (controls().cudnn == CudnnState::kWrong) sums.back() += 1;
    for (size_t i = 0; i < sums.size(); ++i) out[i] = sums[i] + (kept == 0 ? 0 : kept * out[i]);
  }
};

cudnnStatus_t convolve(cudnnHandle_t handle, std::array<const cudnnTensorStruct*, 3> tensors,
                       std::array<const void*, 3> data, Role result, cudnnConvolutionDescriptor_t form,
                       const void* workspace, size_t workspace_bytes, const void* beta) {
  const Problem problem = {{Extents(tensors[kX]), Extents(tensors[kW]), Extents(tensors[kY])},
                           data,
                           result,
                           form->padding,
                           form->stride,
                           form->dilation};
  require(tensors[kW]->images == tensors[kY]->channels && tensors[kW]->channels == tensors[kX]->channels,
          "a filter has the channels of its images");
  require(workspace_bytes >= workspace_for(tensors[kY]) && is_on_device(workspace, workspace_bytes),
          "cuDNN gets the workspace that it has asked for");
  for (const Role role : {kX, kW, kY})
    require(is_on_device(data[role], problem.extents[role].size() * sizeof(float)),
            "a tensor lies within an allocation");

  ++controls().cudnn_calls;
  controls().last_product_was_tf32 = form->math != CUDNN_FMA_MATH;
  enqueue_kernel(handle->stream, [=, kept = *static_cast<const float*>(beta)] {
    problem.solve(static_cast<float*>(const_cast<void*>(data[result])), kept);
  });
  return CUDNN_STATUS_SUCCESS;
}

template <typename T>
cudnnStatus_t create(T** made) {
  *made = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <typename T>
cudnnStatus_t destroy(T* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter): the header has those names.
extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t) { return "error"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  require(!is_any_capturing(), "cuDNN does not start during a capture");
  return create(handle);
}
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) { return create(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) { return create(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* form) { return create(form); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return destroy(tensor); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return destroy(filter); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t form) { return destroy(form); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  require(format == CUDNN_TENSOR_NHWC && type == CUDNN_DATA_FLOAT && n > 0,
          "a tensor is of a kind that is stood in for");
  std::tie(tensor->images, tensor->channels, tensor->rows, tensor->columns) = std::tuple(n, c, h, w);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t form, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t sums) {
  require(mode == CUDNN_CROSS_CORRELATION && sums == CUDNN_DATA_FLOAT,
          "a convolution is of a kind that is stood in for");
  form->padding = {pad_h, pad_w};
  form->stride = {u, v};
  form->dilation = {dilation_h, dilation_w};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t form, cudnnMathType_t math) {
  form->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t, cudnnFilterDescriptor_t,
                                                      cudnnConvolutionDescriptor_t, cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t, size_t* bytes) {
  return ask_workspace(y, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t,
                                                           cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t,
                                                           cudnnTensorDescriptor_t, cudnnConvolutionBwdDataAlgo_t,
                                                           size_t* bytes) {
  return ask_workspace(y, bytes);
}
cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t,
                                                             cudnnTensorDescriptor_t y, cudnnConvolutionDescriptor_t,
                                                             cudnnFilterDescriptor_t, cudnnConvolutionBwdFilterAlgo_t,
                                                             size_t* bytes) {
  return ask_workspace(y, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void*, cudnnTensorDescriptor_t x_form, const void* x,
                                      cudnnFilterDescriptor_t w_form, const void* w, cudnnConvolutionDescriptor_t form,
                                      cudnnConvolutionFwdAlgo_t, void* workspace, size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_form, void* y) {
  return convolve(handle, {x_form, w_form, y_form}, {x, w, y}, kY, form, workspace, bytes, beta);
}
cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void*, cudnnFilterDescriptor_t w_form,
                                           const void* w, cudnnTensorDescriptor_t y_form, const void* y,
                                           cudnnConvolutionDescriptor_t form, cudnnConvolutionBwdDataAlgo_t algorithm,
                                           void* workspace, size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_form, void* x) {
  require(algorithm != CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, "no algorithm adds atomically");
  return convolve(handle, {x_form, w_form, y_form}, {x, w, y}, kX, form, workspace, bytes, beta);
}
cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void*, cudnnTensorDescriptor_t x_form,
                                             const void* x, cudnnTensorDescriptor_t y_form, const void* y,
                                             cudnnConvolutionDescriptor_t form,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm, void* workspace, size_t bytes,
                                             const void* beta, cudnnFilterDescriptor_t w_form, void* w) {
  require(algorithm == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, "no algorithm adds atomically");
  return convolve(handle, {x_form, w_form, y_form}, {x, w, y}, kW, form, workspace, bytes, beta);
}
}
// NOLINTEND(readability-named-parameter)

}  // namespace lazuli::fake
#endif
