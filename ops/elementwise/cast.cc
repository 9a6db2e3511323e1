#include "lazuli/ops/elementwise/cast.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/conversion.h"
#include "lazuli/ops/elementwise/formulas.h"

namespace lazuli {
namespace {

/// The cast opcode saturates instead of failing, so this check runs before it.
void check_fits(Recorder& recorder, const Operand& floats, DType to) {
  // Kernels can only check for finiteness. So `misfits` is 0 where x fits, and infinite or NaN where it does not.
  const DType wide = widened(floats.type.dtype);
  const Operand misfits = recorder.temporary({wide, floats.shape()});
  recorder.map(floats.shape(), {dense_view(floats)}, dense_view(misfits), [&](auto inputs) {
    // The integer below the lowest may not be a float, so the test is on the distance from the lowest.
    const Scalar x = cast(inputs[0], wide);
    const Scalar fits = both(x - traits_of(to).lowest > -1, x < traits_of(to).highest + 1);
    return where(fits, 0, x * INFINITY);
  });
  recorder.check_finite(misfits, "cast");

  Check& check = Recording::of(recorder).last_check();
  check.cast_to = to;
  check.needs_place = true;
  check.rows_are_samples = floats.shape().batched();
}

/// Rounds an f64 to the digits of a float of 16 bits. Going through the nearest f32 would round twice.
Scalar with_digits_of(DType narrow, Scalar x) {
  const DTypeTraits& traits = traits_of(narrow);
  // Veltkamp's splitting keeps the leading digits, and rounds them to even.
  const Scalar spread = x * (std::ldexp(1, traits_of(DType::kF64).digits - traits.digits) + 1);
  const Scalar normal = spread - (spread - x);

  // Subnormal numbers are evenly spaced.
  const double smallest_normal = std::ldexp(1, 2 - traits.max_exponent);
  const double spacing = std::ldexp(smallest_normal, 1 - traits.digits);
  const Scalar subnormal = round(x * (1 / spacing)) * spacing;
  return where(abs(x) < smallest_normal, subnormal, where(abs(x) < 0x1p128, normal, x));
}

/// Inputs: x. It narrows x into a temporary, and widens that again. Readers then take the temporary in its place.
class RoundTo final : public DeviceOperation {
 public:
  explicit RoundTo(DType narrow) : DeviceOperation("RoundTo", Attributes{{"", name_of(narrow)}}), narrow_(narrow) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.convert(recorder.converted(inputs[0], narrow_), output);
  }

 private:
  DType narrow_;
};

}  // namespace

absl::StatusOr<TensorType> Cast::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  return TensorType{to_, inputs[0].shape()};
}

void Cast::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const DType from = inputs[0].type.dtype;
  if (is_float(from) && is_integer(to_)) check_fits(recorder, inputs[0], to_);

  const bool rounds_twice = from == DType::kF64 && is_float(to_) && is_narrow(to_);
  recorder.map(output.shape(), {dense_view(inputs[0])}, dense_view(output),
               [&](auto x) { return cast(rounds_twice ? with_digits_of(to_, x[0]) : x[0], to_); });
}

TensorRef cast(const Arg& x, DType dtype) {
  std::shared_ptr<const DeviceOperation> conversion = std::make_shared<Cast>(dtype);
  if (x.tensor().dtype() == dtype) conversion = std::make_shared<Copy>();
  const auto gradient = [](const Backward& backward) { return cast(backward.gradient, backward.input().dtype()); };
  return add_elementwise({"cast", {{"dtype", name_of(dtype)}}, conversion, gradient}, {x});
}

TensorRef as_if_stored_in(DType narrow, const TensorRef& x) {
  return add_elementwise({.primitive = std::make_shared<RoundTo>(narrow), .gradient = pass_gradient}, {x});
}

TensorRef as_indices(const TensorRef& x) {
  if (x.dtype() != DType::kI64) return x.dtype() == DType::kI32 ? x : cast(x, DType::kI32);
  return add_detached("Indices", {}, DType::kI32, {x},
                      [](const Point& point) { return cast(min(max(point[0], INT32_MIN), INT32_MAX), DType::kI32); });
}

}  // namespace lazuli
