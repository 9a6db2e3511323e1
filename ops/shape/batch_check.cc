#include "lazuli/ops/shape/batch_check.h"

#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

class CheckBatch final : public DeviceOperation {
 public:
  CheckBatch(Attributes attributes, std::function<absl::Status(int64_t)> check)
      : DeviceOperation("CheckBatch", std::move(attributes)), check_(std::move(check)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }
  absl::Status check_batch(int64_t batch) const override { return check_(batch); }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    Copy().emit(recorder, inputs, output);
  }

 private:
  std::function<absl::Status(int64_t)> check_;
};

}  // namespace

TensorRef with_batch_check(const TensorRef& x, Attributes attributes,
                           std::function<absl::Status(int64_t batch)> check) {
  return add_builtin(std::make_shared<CheckBatch>(std::move(attributes), std::move(check)), {x}, pass_gradient);
}

}  // namespace lazuli
