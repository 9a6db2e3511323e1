#include "lazuli/ops/signal/fourier.h"

#include <numbers>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

constexpr int64_t kMaxFourierLength = 8192;

struct Transform {
  bool inverse = false;
  bool onesided = false;

  Dim frequencies(Dim length) const { return onesided ? length / 2 + 1 : length; }

  static absl::Status check_length(Dim length) {
    if (!is_less(length, 1) && !is_less(kMaxFourierLength, length)) return absl::OkStatus();
    return invalid("a transform has 1 to %d points, not %s", kMaxFourierLength, length.to_string());
  }

  /// The matrix [length * parts, frequencies * 2] that transforms rows of real numbers, or with 2 parts complex ones.
  TensorRef matrix(const Graph& graph, int64_t length, int64_t parts, DType dtype) const {
    const int64_t count = frequencies(length).size();
    const std::vector<Arg> coordinates = {positions(graph, {length, 1, 1, 1}), positions(graph, {parts, 1, 1}),
                                          positions(graph, {count, 1}), positions(graph, {2})};
    const int direction = inverse ? 1 : -1;
    const double scale = inverse ? 1 / static_cast<double>(length) : 1;
    const auto element = [=](const Point& point) {
      // Each element is a cosine, whose angle is counted in integers, with `length` to a quarter turn. It becomes the
      // sine of at most a quarter turn, so that the zeros and the symmetries of the table are exact.
      const Scalar shift = (point[1] - point[3]) * (direction * length);
      const Scalar angle = fmod(fmod(point[0] * point[2], length) * 4 + shift + 4 * length, 4 * length);
      const Scalar from_zero = abs(angle - 2 * length) - length;
      return sin(cast(from_zero, dtype) * (std::numbers::pi / 2 / static_cast<double>(length))) * scale;
    };
    const Attributes settings = {{"", name_of(dtype)}, {"length", length}, {"inverse", inverse}};
    return reshape(add_detached("FourierMatrix", settings, dtype, coordinates, element), {length * parts, count * 2});
  }
};

/// Inputs: x.
class Dft final : public Composite {
 public:
  explicit Dft(Transform transform) : transform_(transform) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    const Shape& x = inputs[0].shape();
    if (x.rank() < 2 || (x[-1] != 1 && x[-1] != 2))
      return invalid("x must be [..., n, 1] or [..., n, 2], not %s", x.to_string());
    LZ_RETURN_IF_ERROR(Transform::check_length(x.dim(-2)));
    return TensorType{inputs[0].type.dtype,
                      with_size(with_size(x, x.rank() - 1, 2), x.rank() - 2, transform_.frequencies(x.dim(-2)))};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const Shape x = node[0].shape();
    const TensorRef rows = reshape(node[0], with_size(with_size(x, x.rank() - 2, 1), x.rank() - 1, x[-2] * x[-1]));
    return reshape(matmul(rows, transform_.matrix(rows.graph(), x[-2], x[-1], rows.dtype())), node.type.shape);
  }

 private:
  Transform transform_;
};

/// Inputs: signal, window.
class Stft final : public Composite {
 public:
  Stft(int64_t hop, bool onesided) : hop_(hop), transform_{.onesided = onesided} {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, kAnyFloat}));
    LZ_RETURN_IF_ERROR(check_per_axis("hop", {hop_}, 1, 1));
    const Shape& signal = inputs[0].shape();
    const Shape& window = inputs[1].shape();
    if (window.rank() != 1 || !window.is_fixed())
      return invalid("the window must be a list of a fixed size, not %s", window.to_string());
    LZ_RETURN_IF_ERROR(Transform::check_length(window[0]));
    LZ_ASSIGN_OR_RETURN(const int axis, resolve_sample_axis(-1, signal));
    LZ_ASSIGN_OR_RETURN(const Dim frames, count_windows("frame", {window[0], hop_}, signal, axis));

    Sizes sizes = with_size(signal, axis, frames).sizes();
    sizes.insert(sizes.end(), {transform_.frequencies(window[0]).size(), 2});
    return TensorType{inputs[0].type.dtype, Shape(sizes)};
  }

  /// The window goes into the matrix, which is then derived once if the window is a parameter.
  TensorRef decompose(const Decomposition& node) const override {
    const int64_t length = node[1].shape()[0];
    const TensorRef frames = windows(node[0], node[0].shape().rank() - 1, length, hop_);
    const TensorRef matrix = transform_.matrix(frames.graph(), length, 1, frames.dtype());
    return reshape(matmul(frames, matrix * reshape(node[1], {length, 1})), node.type.shape);
  }

 private:
  int64_t hop_;
  Transform transform_;
};

}  // namespace

TensorRef dft(const Arg& x, bool inverse, bool onesided) {
  const Shape shape = x.tensor().shape();
  return add_node({.name = "dft",
                   .attributes = {{"inverse", inverse}, {"onesided", onesided}},
                   .composite = std::make_shared<Dft>(Transform{inverse, onesided}),
                   .crosses_samples = shape.batched() && shape.rank() == 2},
                  {x});
}

TensorRef stft(const Arg& signal, const Arg& window, int64_t hop, bool onesided) {
  return add_composite("stft", {{"hop", hop}, {"onesided", onesided}}, std::make_shared<Stft>(hop, onesided),
                       {signal, window});
}

}  // namespace lazuli
