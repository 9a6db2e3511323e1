#include "lazuli/ops/layers/normalization.h"

#include <cfloat>

#include "lazuli/device/format.h"
#include "lazuli/device/shape_rules.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/binary.h"
#include "lazuli/ops/custom.h"
#include "lazuli/ops/layers/epsilon.h"
#include "lazuli/ops/layers/row_norm.h"

namespace lazuli {
namespace {

struct RowNorm {
  bool centers;
  double epsilon;
  int64_t length;

  Scalar mean(Scalar x) const { return row_sum(x) / static_cast<double>(length); }
  Scalar centered(Scalar x) const { return centers ? x - mean(x) : x; }
  Scalar inverse_deviation(Scalar x) const { return 1 / sqrt(mean(centered(x) * centered(x)) + epsilon); }
  Scalar normalized(Scalar x) const { return centered(x) * inverse_deviation(x); }

  std::string to_string() const { return formatted("%s, epsilon=%s", centers ? "layer" : "rms", exact_text(epsilon)); }
};

/// Inputs: x.
class Normalize final : public FormulaOperation {
 public:
  explicit Normalize(const RowNorm& norm) : FormulaOperation("Normalize", norm.to_string(), 1, -1), norm_(norm) {}
  Scalar formula(const Point& point) const override { return norm_.normalized(point[0]); }

 private:
  RowNorm norm_;
};

/// Inputs: x, and the gradient of its normalisation.
class NormalizeBackward final : public FormulaOperation {
 public:
  explicit NormalizeBackward(const RowNorm& norm)
      : FormulaOperation("NormalizeBackward", norm.to_string(), 2, -1), norm_(norm) {}

  Scalar formula(const Point& point) const override {
    const Scalar y = norm_.normalized(point[0]);
    const Scalar g = point[1];
    return (norm_.centered(g) - y * norm_.mean(g * y)) * norm_.inverse_deviation(point[0]);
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
    return add_formula(std::make_shared<NormalizeBackward>(norm), {backward.input(), backward.gradient});
  };
  return add_custom(std::make_shared<Normalize>(norm), {x}, gradient);
}

TensorRef layer_norm(const Arg& x, const Arg& scale, const Arg& bias, double epsilon) {
  return add_row_norm("layer_norm", /*centers=*/true, epsilon, {x, scale, bias});
}

TensorRef rms_norm(const Arg& x, const Arg& scale, std::optional<double> epsilon) {
  const double spacing = x.tensor().dtype() == DType::kF64 ? DBL_EPSILON : FLT_EPSILON;
  return add_row_norm("rms_norm", /*centers=*/false, epsilon.value_or(spacing), {x, scale});
}

}  // namespace lazuli
