#include "lazuli/ops/nn/normalization.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/nn/row_norm.h"

namespace lazuli {
namespace {

struct RowNorm {
  bool centers;
  double epsilon;
  int64_t length;

  Scalar mean(Scalar x) const { return row_sum(x) / static_cast<double>(length); }

  std::string to_string() const { return formatted("%s, epsilon=%s", centers ? "layer" : "rms", exact_text(epsilon)); }
};

/// A row's normalised values and its inverse deviation, for any finite values.
///
/// A row is measured in a unit of its own size, so that its squares neither overflow nor vanish. Everything that
/// chooses that unit is computed once a row.
struct NormalizedRow {
  NormalizedRow(const RowNorm& norm, Scalar x) {
    const bool is_f64 = x.dtype() == DType::kF64;
    const double smallest_normal = is_f64 ? DBL_MIN : FLT_MIN;
    const double largest_unit = is_f64 ? 0x1p900 : 0x1p100;
    const double smallest_unit = std::max(std::sqrt(norm.epsilon), 1 / largest_unit);

    // With a mean to go by, no element is more than 2 · length times the larger of it and the maximum.
    const Scalar size = norm.centers ? max(abs(norm.mean(x)), abs(row_max(x))) : row_max(abs(x));
    const Scalar unit = where(size < largest_unit, max(size, smallest_unit), largest_unit);
    const Scalar scaled = norm.centers ? centered_in_units(norm, x, unit) : x * (1 / unit);
    const Scalar root_of_epsilon = std::sqrt(norm.epsilon) / unit;
    const Scalar variance = norm.mean(scaled * scaled) + root_of_epsilon * root_of_epsilon;

    // In the unit of a huge row, epsilon vanishes. That matters only if the row has no variance at all.
    const Scalar is_flat = norm.epsilon > 0 ? variance < smallest_normal : 0;
    const Scalar factor = 1 / sqrt(where(is_flat, 1, variance));
    values = scaled * factor;
    inverse_deviation = where(is_flat, 1 / std::sqrt(norm.epsilon), factor / unit);
  }

  /// The mean is rounded, by more than the spread if the offset is large. Differences from it are exact then, so their
  /// own mean is that error, and a second subtraction removes it.
  static Scalar centered_in_units(const RowNorm& norm, Scalar x, Scalar unit) {
    const Scalar rough_mean = where(abs(norm.mean(x)) < INFINITY, norm.mean(x), row_max(x));
    // A power of two is exact, and this one keeps the differences and their sum from overflowing.
    const double headroom = 4 * static_cast<double>(std::bit_ceil(static_cast<uint64_t>(norm.length)));
    const Scalar shrink = where(unit < 1, 1, 1 / headroom);
    const Scalar offsets = x * shrink - rough_mean * shrink;
    return (offsets - norm.mean(offsets)) * (1 / (unit * shrink));
  }

  Scalar values = 0;
  Scalar inverse_deviation = 0;
};

/// Inputs: x.
class Normalize final : public FormulaOperation {
 public:
  explicit Normalize(const RowNorm& norm) : FormulaOperation("Normalize", norm.to_string(), 1, -1), norm_(norm) {}
  Scalar formula(const Point& point) const override { return NormalizedRow(norm_, point[0]).values; }

 private:
  RowNorm norm_;
};

/// Inputs: x, and the gradient of its normalisation.
class NormalizeBackward final : public FormulaOperation {
 public:
  explicit NormalizeBackward(const RowNorm& norm)
      : FormulaOperation("NormalizeBackward", norm.to_string(), 2, -1), norm_(norm) {}

  Scalar formula(const Point& point) const override {
    const NormalizedRow row(norm_, point[0]);
    const Scalar g = point[1];
    const Scalar centered = norm_.centers ? g - norm_.mean(g) : g;
    return (centered - row.values * norm_.mean(g * row.values)) * row.inverse_deviation;
  }

 private:
  RowNorm norm_;
};

TensorRef add_row_norm(const char* name, bool centers, double epsilon, absl::Span<const Arg> arguments) {
  const auto shape_rule = [epsilon](Operands inputs) -> absl::StatusOr<TensorType> {
    LZ_RETURN_IF_ERROR(expect_floats(inputs));
    LZ_RETURN_IF_ERROR(check_epsilon(epsilon));
    LZ_RETURN_IF_ERROR(resolve_fixed_axis(-1, inputs[0].shape()).status());
    for (size_t i = 1; i < inputs.size(); ++i) {
      LZ_RETURN_IF_ERROR(expect_shape(i == 1 ? "the scale" : "the bias", inputs[i], {last_size(inputs[0].shape())}));
    }
    return inputs[0].type;
  };
  const auto rewrite = [=](const Rewrite& in) {
    const TensorRef scaled = normalize_rows(in[0], centers, epsilon) * in[1];
    return centers ? scaled + in[2] : scaled;
  };
  return add_composite(name, {{"epsilon", epsilon}}, arguments, shape_rule, rewrite);
}

}  // namespace

TensorRef normalize_rows(const TensorRef& x, bool centers, double epsilon) {
  const RowNorm norm = {centers, epsilon, last_size(x.shape())};
  const auto gradient = [norm](const Backward& backward) {
    return add_builtin_formula(std::make_shared<NormalizeBackward>(norm), {backward.input(), backward.gradient});
  };
  return add_builtin(std::make_shared<Normalize>(norm), {x}, gradient);
}

TensorRef layer_norm(const Arg& x, const Arg& scale, const Arg& bias, double epsilon) {
  return add_row_norm("layer_norm", /*centers=*/true, epsilon, {x, scale, bias});
}

TensorRef rms_norm(const Arg& x, const Arg& scale, std::optional<double> epsilon) {
  const double spacing = x.tensor().dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON;
  return add_row_norm("rms_norm", /*centers=*/false, epsilon.value_or(spacing), {x, scale});
}

}  // namespace lazuli
