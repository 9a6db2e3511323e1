#include "lazuli/ops/elementwise/formulas.h"

#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/builtin.h"

namespace lazuli {
namespace {

class GivenFormula final : public FormulaOperation {
 public:
  GivenFormula(std::string name, std::string settings, int arity, DType result,
               std::function<Scalar(const Point&)> formula)
      : FormulaOperation(std::move(name), std::move(settings), arity), result_(result), formula_(std::move(formula)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_count(inputs, arity()));
    LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
    return TensorType{result_, shape};
  }

  Scalar formula(const Point& point) const override { return formula_(point); }

 private:
  DType result_;
  std::function<Scalar(const Point&)> formula_;
};

class Positions final : public DeviceOperation {
 public:
  explicit Positions(const Shape& shape) : DeviceOperation("Positions", shape.to_string()), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return TensorType{DType::kI32, shape_}; }

  void emit(Recorder& recorder, Operands /*inputs*/, const Operand& output) const override {
    recorder.copy(shape_, {.strides = dense_view(output).strides}, dense_view(output));
  }

 private:
  Shape shape_;
};

class CheckBatch final : public DeviceOperation {
 public:
  CheckBatch(std::string settings, std::function<absl::Status(int64_t)> check)
      : DeviceOperation("CheckBatch", std::move(settings)), check_(std::move(check)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  absl::Status check_batch(int64_t batch) const override { return check_(batch); }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    Copy().emit(recorder, inputs, output);
  }

 private:
  std::function<absl::Status(int64_t)> check_;
};

}  // namespace

std::shared_ptr<const FormulaOperation> make_formula(std::string name, std::string settings, int arity, DType result,
                                                     std::function<Scalar(const Point&)> formula) {
  return std::make_shared<GivenFormula>(std::move(name), std::move(settings), arity, result, std::move(formula));
}

TensorRef add_detached(std::string name, std::string settings, DType result, absl::Span<const Arg> inputs,
                       std::function<Scalar(const Point&)> formula) {
  const auto arity = static_cast<int>(inputs.size());
  return add_builtin(make_formula(std::move(name), std::move(settings), arity, result, std::move(formula)), inputs, {});
}

TensorRef truncated(const TensorRef& x) {
  return add_detached("Truncated", "", DType::kI32, {x},
                      [](const Point& point) { return cast(point[0], DType::kI32); });
}

TensorRef positions(const Graph& graph, const Shape& shape) {
  const auto operation = std::make_shared<Operation>(Operation{.lowered = std::make_shared<Positions>(shape)});
  return GraphData::of(graph).append({.type = {DType::kI32, shape}, .operation = operation});
}

TensorRef with_batch_check(const TensorRef& x, std::string settings, std::function<absl::Status(int64_t batch)> check) {
  return add_builtin(std::make_shared<CheckBatch>(std::move(settings), std::move(check)), {x},
                     [](const Backward& backward) { return backward.gradient; });
}

}  // namespace lazuli
