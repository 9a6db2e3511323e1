#include "lazuli/ops/loss/objective.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

/// Divides by the batch size, or by 1 if the batch is empty.
class PerSample final : public FormulaOperation {
 public:
  PerSample() : FormulaOperation("PerSample", Attributes(), 1) {}
  Scalar formula(const Point& point) const override { return point[0] / max(batch_size(point[0]), 1); }
};

class RequireFinite final : public DeviceOperation {
 public:
  RequireFinite(const std::string& subject, double limit)
      : DeviceOperation("RequireFinite", Attributes{{"", subject}, {"limit", limit}}),
        subject_(subject),
        limit_(limit) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    Recording::of(recorder).check_below(inputs[0], subject_, limit_);
    recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
  }

 private:
  std::string subject_;
  double limit_;
};

TensorRef per_sample(const TensorRef& total) {
  return add_builtin(std::make_shared<PerSample>(), {total},
                     [](const Backward& backward) { return per_sample(backward.gradient); });
}

}  // namespace

absl::StatusOr<TensorRef> add_objective(const Graph& graph) {
  LZ_RETURN_IF_ERROR(graph.status());
  const TensorRef loss = graph.loss();
  if (!loss.valid()) return error(absl::StatusCode::kFailedPrecondition, "the graph has no loss");
  const TensorRef total = sum_to(is_narrow(loss.dtype()) ? cast(loss, DType::kF32) : loss, {});
  return loss.shape().count().depends_on(kBatch) ? per_sample(total) : total;
}

TensorRef count_labels(const TensorRef& labels, DType dtype) { return sum_to(cast(labels >= 0, widened(dtype)), {}); }

TensorRef require_finite(const TensorRef& x, const std::string& subject, double limit) {
  return add_builtin(std::make_shared<RequireFinite>(subject, limit), {x}, {});
}

}  // namespace lazuli
