// Where DeviceOperations emit their kernels.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>
#include <string>
#include <vector>

#include "lazuli/device/kernel/scalar.h"
#include "lazuli/device/kernel/view.h"

namespace lazuli {

class Recording;

/// Each call adds a kernel: loops over the points of `domain`, with views that have a stride for each of its axes.
/// Kernels take effect in the order of the calls. plugin.h defines each kind exactly.
class Recorder {
 public:
  static constexpr int kNoRow = -1;
  /// Computes an element from the current element of each input.
  using Body = absl::FunctionRef<Scalar(std::span<const Scalar> inputs)>;

  /// A tensor for the operation's own use.
  Operand temporary(const TensorType& type);

  /// With a `row_axis`, which may be any axis, `body` may use row_sum and row_max along it.
  void map(const Shape& domain, const std::vector<View>& inputs, const View& output, Body body, int row_axis = kNoRow);
  void copy(const Shape& domain, const View& input, const View& output);
  /// Casts each element of `input` into `output`, which has its shape. Nothing checks the range.
  void convert(const Operand& input, const Operand& output);
  /// The same into a new temporary. An input that is of `dtype` already is returned as it is.
  Operand converted(const Operand& input, DType dtype);
  /// `output` for kernels that add to parts of it: set to zero first, unless it accumulates already.
  Operand cleared(Operand output);
  /// Reduces the axes along which `output` has a stride of 0, with kAdd or, unless it accumulates, kMax. The
  /// output is of floats or of i64.
  void reduce(Opcode combine, const Shape& domain, const View& input, const View& output);
  void reduce(Opcode combine, const Shape& domain, const std::vector<View>& inputs, const View& output, Body body);
  /// Sums a * b over those axes.
  void matmul(const Shape& domain, const View& a, const View& b, const View& output);

  /// Fails the run unless each index is in [-1, limit).
  void check_indices(const Operand& indices, int64_t limit);
  /// Fails the run unless each value is finite. The message calls them `subject`. If that ends in a full stop, it is
  /// the whole message instead.
  void check_finite(const Operand& values, const std::string& subject);

 private:
  friend class Recording;
  explicit Recorder(Recording& recording) : recording_(recording) {}

  Recording& recording_;
};

}  // namespace lazuli
