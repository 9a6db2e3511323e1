#include "lazuli/ops/shape/windows.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

constexpr int64_t kMaxSetting = int64_t{1} << 20;

/// Windows of `size` elements that start every `stride` elements along `axis` of a tensor whose shape is `whole`.
struct Sliding {
  Shape whole;
  int axis;
  int64_t size;
  int64_t stride;

  int64_t count() const { return (whole[axis] - size) / stride + 1; }
  Shape windows_shape() const { return with_axis(with_size(whole, axis, size), axis, count()); }
  Attributes attributes() const { return {{"", whole.sizes()}, {"axis", axis}, {"size", size}, {"stride", stride}}; }

  /// A view of the whole tensor over windows_shape(). Element i of window w is element first + w * stride + i of the
  /// axis, so the view overlaps itself if the windows do.
  View view_of(const Operand& operand, int64_t first = 0) const {
    Sizes strides = dense_strides(whole);
    const int64_t step = strides[axis];
    strides.insert(strides.begin() + axis, step * stride);
    return strided_view(operand, strides, first * step);
  }
};

/// Inputs: x. Gives its windows.
class Windows final : public DeviceOperation {
 public:
  explicit Windows(const Sliding& sliding) : DeviceOperation("Windows", sliding.attributes()), sliding_(sliding) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, sliding_.windows_shape()};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(output.shape(), sliding_.view_of(inputs[0]), dense_view(output));
  }

 private:
  Sliding sliding_;
};

/// Inputs: the gradient of the windows. Gives the gradient of x, in which each element is the sum over the windows
/// that contain it.
class WindowsBackward final : public DeviceOperation {
 public:
  explicit WindowsBackward(const Sliding& sliding)
      : DeviceOperation("WindowsBackward", sliding.attributes()), sliding_(sliding) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, sliding_.whole};
  }

  /// Windows may overlap, but no two points of one map kernel may write the same element. So each kernel adds a part
  /// that cannot overlap: `stride` consecutive elements of every window or, if that needs fewer kernels, one window.
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const auto& [whole, axis, size, stride] = sliding_;
    const Operand& gradient = inputs[0];
    const Shape& shape = gradient.shape();
    const Sizes strides = dense_strides(shape);
    const int element_axis = axis + 1;

    // If every element lies in exactly one window, the output need not start from zeros.
    const bool tiles_exactly = size == stride && whole[axis] % size == 0;
    const Operand sums = tiles_exactly ? output : recorder.cleared(output);

    const bool has_few_windows = sliding_.count() * stride < size;
    if (has_few_windows) {
      for (int64_t window = 0; window < sliding_.count(); ++window) {
        const View one_window = dense_view(gradient, window * strides[axis]);
        recorder.copy(with_size(shape, axis, 1), one_window, sliding_.view_of(sums, window * stride));
      }
      return;
    }

    for (int64_t first = 0; first < size; first += stride) {
      const Shape domain = with_size(shape, element_axis, std::min(stride, size - first));
      const View elements = dense_view(gradient, first * strides[element_axis]);
      recorder.copy(domain, elements, sliding_.view_of(sums, first));
    }
  }

 private:
  Sliding sliding_;
};

}  // namespace

std::string Window::to_string() const {
  return formatted("{size=%d, stride=%d, padding=%d, dilation=%d}", size, stride, padding, dilation);
}

absl::Status check_per_axis(const char* name, const Sizes& values, int count, int64_t least) {
  if (std::ssize(values) != count)
    return invalid("%s has %d numbers for %d spatial ax%ss", name, values.size(), count, count == 1 ? "i" : "e");
  for (const int64_t value : values) {
    if (value < least || value > kMaxSetting)
      return invalid("%s must be %d to 2^20, not %s", name, least, Dim(value).to_string());
  }
  return absl::OkStatus();
}

absl::Status check_sizes_per_axis(const char* name, const Sizes& values, int count, int64_t least) {
  Sizes numbers = values;
  std::ranges::replace_if(numbers, [](Dim size) { return !size.is_fixed(); }, least);
  return check_per_axis(name, numbers, count, least);
}

absl::StatusOr<Dim> count_windows(const char* noun, const Window& window, const Shape& x, int axis) {
  const Dim padded = x.dim(axis) + 2 * window.padding;
  if (!is_less(padded, window.span())) return (padded - window.span()) / window.stride + 1;
  return invalid("a %s of %d%s is larger than axis %d of %s, which has %s%s", noun, window.size,
                 window.dilation > 1 ? formatted(", dilated to %d,", window.span()) : "", axis, x.to_string(),
                 padded.to_string(), window.padding > 0 ? " with its padding" : "");
}

TensorRef windows(const TensorRef& x, int axis, int64_t size, int64_t stride) {
  if (!x.valid()) return x;
  const Sliding sliding = {x.shape(), axis, size, stride};

  // Both operations are linear, and each is the gradient of the other.
  const auto second_gradient = [=](const Backward& backward) { return windows(backward.gradient, axis, size, stride); };
  const auto gradient = [=](const Backward& backward) {
    return add_builtin(std::make_shared<WindowsBackward>(sliding), {backward.gradient}, second_gradient);
  };
  return add_builtin(std::make_shared<Windows>(sliding), {x}, gradient);
}

}  // namespace lazuli
