#include "lazuli/ops/elementwise/cast.h"

#include <cmath>

#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/formulas.h"

namespace lazuli {
namespace {

/// Inputs: floats. The cast opcode saturates instead of failing, so a check of the range runs before it.
class CastToI32 final : public DeviceOperation {
 public:
  CastToI32() : DeviceOperation("Cast", Attributes{{"", name_of(DType::kI32)}}) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{DType::kI32, inputs[0].shape()};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    // Kernels can only check for finiteness. So `misfits` is 0 where x fits, and infinite or NaN where it does not.
    const Operand misfits = recorder.temporary(inputs[0].type);
    recorder.map(output.shape(), {dense_view(inputs[0])}, dense_view(misfits), [](auto x) {
      // The lower bound, -2³¹ - 1, is not an f32, so the test is on the distance from -2³¹.
      const Scalar fits = both(x[0] + 0x1p31 > -1, x[0] < 0x1p31);
      return where(fits, 0, x[0] * INFINITY);
    });
    recorder.check_finite(misfits, "cast");
    Check& check = Recording::of(recorder).last_check();
    check.is_of_cast = true;
    check.rows_are_samples = output.shape().batched();

    recorder.map(output.shape(), {dense_view(inputs[0])}, dense_view(output),
                 [](auto x) { return cast(x[0], DType::kI32); });
  }
};

std::shared_ptr<const DeviceOperation> conversion(DType from, DType to) {
  if (from == to) return std::make_shared<Copy>();
  if (to == DType::kI32) return std::make_shared<CastToI32>();
  return make_formula("Cast", {{"", name_of(to)}}, 1, to, [to](const Point& point) { return cast(point[0], to); });
}

}  // namespace

TensorRef cast(const Arg& x, DType dtype) {
  const auto gradient = [](const Backward& backward) { return cast(backward.gradient, backward.input().dtype()); };
  return add_elementwise({"cast", {{"dtype", name_of(dtype)}}, conversion(x.tensor().dtype(), dtype), gradient}, {x});
}

}  // namespace lazuli
