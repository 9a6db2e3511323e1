// Softmax along any axis, the batch included.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// What a row of only -inf gives.
enum class EmptyRow : uint8_t {
  kZeros,  ///< Softmax gives zeros, and log_softmax gives -inf. No gradient flows.
  kNan,    ///< Both give NaN, as the plain formula and ONNX do.
};
/// Internal: as in graph files.
inline constexpr std::array kEmptyRowNames = {"zeros", "nan"};

TensorRef softmax(const Arg& x, int64_t axis = -1, EmptyRow empty_row = EmptyRow::kZeros);
TensorRef log_softmax(const Arg& x, int64_t axis = -1, EmptyRow empty_row = EmptyRow::kZeros);

/// Inputs: x.
class Softmax final : public FormulaOperation {
 public:
  explicit Softmax(int64_t axis = -1, EmptyRow empty_row = EmptyRow::kZeros);
  Scalar formula(const Point& point) const override;
  EmptyRow empty_row() const { return empty_row_; }

 private:
  EmptyRow empty_row_;
};

/// Inputs: the softmax's output and its gradient. Gives the gradient of x, in time linear in the row.
class SoftmaxBackward final : public FormulaOperation {
 public:
  explicit SoftmaxBackward(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

/// Inputs: x.
class LogSoftmax final : public FormulaOperation {
 public:
  explicit LogSoftmax(int64_t axis = -1, EmptyRow empty_row = EmptyRow::kZeros);
  Scalar formula(const Point& point) const override;

 private:
  EmptyRow empty_row_;
};

/// Inputs: the log-softmax's output and its gradient. Gives the gradient of x.
class LogSoftmaxBackward final : public FormulaOperation {
 public:
  explicit LogSoftmaxBackward(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

}  // namespace lazuli
