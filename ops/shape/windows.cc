#include "lazuli/ops/shape/windows.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

constexpr int64_t kLargestSetting = int64_t{1} << 20;

struct Sliding {
  Shape whole;
  int axis;
  int64_t size;
  int64_t stride;

  int64_t count() const { return (whole[axis] - size) / stride + 1; }
  Shape windows_shape() const { return with_axis(with_size(whole, axis, size), axis, count()); }
  Attributes attributes() const { return {{"", whole.sizes()}, {"axis", axis}, {"size", size}, {"stride", stride}}; }

  /// The whole tensor over windows_shape(), from element `first` of each window.
  View view_of(const Operand& operand, int64_t first = 0) const {
    Sizes strides = dense_strides(whole);
    const int64_t step = strides[axis];
    strides.insert(strides.begin() + axis, step * stride);
    return strided_view(operand, strides, first * step);
  }
};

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
    const bool tiles_exactly = size == stride && whole[axis] % size == 0;
    const Operand sums = tiles_exactly ? output : recorder.cleared(output);
    const Shape& all = inputs[0].shape();
    if (sliding_.count() * stride < size) {
      for (int64_t window = 0; window < sliding_.count(); ++window) {
        recorder.copy(with_size(all, axis, 1), dense_view(inputs[0], window * dense_strides(all)[axis]),
                      sliding_.view_of(sums, window * stride));
      }
      return;
    }
    for (int64_t first = 0; first < size; first += stride) {
      recorder.copy(with_size(all, axis + 1, std::min(stride, size - first)),
                    dense_view(inputs[0], first * dense_strides(all)[axis + 1]), sliding_.view_of(sums, first));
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
    if (value < least || value > kLargestSetting) return invalid("%s must be %d to 2^20, not %d", name, least, value);
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> count_windows(const char* noun, const Window& window, const Shape& x, int axis) {
  const int64_t padded = x[axis] + 2 * window.padding;
  if (window.span() <= padded) return (padded - window.span()) / window.stride + 1;
  return invalid("a %s of %d%s is larger than axis %d of %s, which has %d%s", noun, window.size,
                 window.dilation > 1 ? formatted(", dilated to %d,", window.span()) : "", axis, x.to_string(), padded,
                 window.padding > 0 ? " with its padding" : "");
}

TensorRef windows(const TensorRef& x, int axis, int64_t size, int64_t stride) {
  if (!x.valid()) return x;
  const Sliding sliding = {x.shape(), axis, size, stride};
  return add_builtin(std::make_shared<Windows>(sliding), {x}, [=](const Backward& backward) {
    return add_builtin(std::make_shared<WindowsBackward>(sliding), {backward.gradient},
                       [=](const Backward& second) { return windows(second.gradient, axis, size, stride); });
  });
}

}  // namespace lazuli
