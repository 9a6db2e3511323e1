#include "lazuli/ops/nn/normalization.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/epsilon.h"
#include "lazuli/ops/nn/row_norm.h"

namespace lazuli {
namespace {

/// The settings of a normalisation over the last axis.
struct RowNorm {
  /// True for layer normalisation, which subtracts the mean, and false for RMS normalisation.
  bool centers;
  double epsilon;
  /// The size of the last axis.
  int64_t length;

  Scalar mean(Scalar x) const { return row_sum(x) / static_cast<double>(length); }

  Attributes attributes() const { return {{"", centers ? "layer" : "rms"}, {"epsilon", epsilon}}; }
};

/// A row's normalised values, (x - mean) / sqrt(variance + epsilon), and the reciprocal of that root.
///
/// The squares of very large or very small values would overflow or underflow. So the row is first divided by a scale,
/// its "unit", which is about as large as its elements and cancels in the result:
///
///   scaled = (x - mean) / unit
///   values = scaled / sqrt(mean(scaled²) + epsilon / unit²)
///
/// The unit costs little, since it is chosen once for each row. RMS normalisation takes the mean to be 0.
struct NormalizedRow {
  NormalizedRow(const RowNorm& norm, Scalar x) {
    const bool is_f64 = x.dtype() == DType::kF64;
    const double smallest_normal = is_f64 ? DBL_MIN : FLT_MIN;
    const double largest_unit = is_f64 ? 0x1p900 : 0x1p100;
    const double smallest_unit = std::max(std::sqrt(norm.epsilon), 1 / largest_unit);

    // Choose the unit. Centering needs the row's mean and maximum anyway, so they serve as its size: no element
    // exceeds 2 · length times the larger of the two.
    const Scalar size = norm.centers ? max(abs(norm.mean(x)), abs(row_max(x))) : row_max(abs(x));
    const Scalar unit = where(size < largest_unit, max(size, smallest_unit), largest_unit);

    // Compute variance + epsilon in that unit.
    const Scalar scaled = norm.centers ? centered_in_units(norm, x, unit) : x * (1 / unit);
    const Scalar root_of_epsilon = std::sqrt(norm.epsilon) / unit;
    const Scalar variance = norm.mean(scaled * scaled) + root_of_epsilon * root_of_epsilon;

    // Divided by a huge unit, epsilon underflows to 0. That matters only if the row has no variance either. Such a flat
    // row gets the exact 1 / sqrt(epsilon) instead of a division by 0.
    const Scalar is_flat = norm.epsilon > 0 ? variance < smallest_normal : 0;
    const Scalar factor = 1 / sqrt(where(is_flat, 1, variance));
    values = scaled * factor;
    inverse_deviation = where(is_flat, 1 / std::sqrt(norm.epsilon), factor / unit);
  }

  /// (x - mean) / unit. If the row has a large offset, the rounding error of its mean can exceed its spread. The
  /// differences from that rough mean are then exact, so their own mean is the error, which is subtracted too.
  static Scalar centered_in_units(const RowNorm& norm, Scalar x, Scalar unit) {
    // If the row's sum has overflowed, its maximum serves as the first estimate.
    const Scalar rough_mean = where(abs(norm.mean(x)) < INFINITY, norm.mean(x), row_max(x));

    // Large rows are scaled down, so that neither the differences nor their sum can overflow. The factor is a power of
    // two, which adds no rounding error.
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
  explicit Normalize(const RowNorm& norm) : FormulaOperation("Normalize", norm.attributes(), 1, -1), norm_(norm) {}
  Scalar formula(const Point& point) const override { return NormalizedRow(norm_, point[0]).values; }

 private:
  RowNorm norm_;
};

/// Inputs: x, and the gradient g of its normalisation y. Gives the gradient of x:
///
///   dx = (g - mean(g) - y * mean(g * y)) / sqrt(variance + epsilon)
///
/// RMS normalisation has no term mean(g). y is recomputed from x.
class NormalizeBackward final : public FormulaOperation {
 public:
  explicit NormalizeBackward(const RowNorm& norm)
      : FormulaOperation("NormalizeBackward", norm.attributes(), 2, -1), norm_(norm) {}

  Scalar formula(const Point& point) const override {
    const NormalizedRow row(norm_, point[0]);
    const Scalar g = point[1];
    const Scalar centered = norm_.centers ? g - norm_.mean(g) : g;
    return (centered - row.values * norm_.mean(g * row.values)) * row.inverse_deviation;
  }

 private:
  RowNorm norm_;
};

}  // namespace

absl::StatusOr<TensorType> RowNormLayer::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  LZ_RETURN_IF_ERROR(check_epsilon(epsilon_));
  LZ_RETURN_IF_ERROR(resolve_sample_axis(-1, inputs[0].shape()).status());

  const Shape row = {last_size(inputs[0].shape())};
  LZ_RETURN_IF_ERROR(expect_shape("the scale", inputs[1], row));
  if (centers_) LZ_RETURN_IF_ERROR(expect_shape("the bias", inputs[2], row));
  return inputs[0].type;
}

TensorRef RowNormLayer::decompose(const Decomposition& node) const {
  const TensorRef scaled = normalize_rows(node[0], centers_, epsilon_) * node[1];
  return centers_ ? scaled + node[2] : scaled;
}

TensorRef normalize_rows(const TensorRef& x, bool centers, double epsilon) {
  const RowNorm norm = {centers, epsilon, last_size(x.shape())};
  const auto gradient = [norm](const Backward& backward) {
    return add_builtin_formula(std::make_shared<NormalizeBackward>(norm), {backward.input(), backward.gradient});
  };
  return add_builtin(std::make_shared<Normalize>(norm), {x}, gradient);
}

TensorRef layer_norm(const Arg& x, const Arg& scale, const Arg& bias, double epsilon) {
  const auto layer = std::make_shared<RowNormLayer>(/*centers=*/true, epsilon);
  return add_composite("layer_norm", {{"epsilon", epsilon}}, layer, {x, scale, bias});
}

TensorRef rms_norm(const Arg& x, const Arg& scale, std::optional<double> epsilon) {
  const double machine_epsilon = std::ldexp(1, 1 - traits_of(widened(x.tensor().dtype())).digits);
  const double chosen = epsilon.value_or(machine_epsilon);
  const auto layer = std::make_shared<RowNormLayer>(/*centers=*/false, chosen);
  return add_composite("rms_norm", {{"epsilon", chosen}}, layer, {x, scale});
}

}  // namespace lazuli
