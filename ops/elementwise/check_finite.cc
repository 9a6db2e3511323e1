#include "lazuli/ops/elementwise/check_finite.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// Inputs: x.
class CheckFinite final : public DeviceOperation {
 public:
  explicit CheckFinite(const std::string& subject)
      : DeviceOperation("CheckFinite", Attributes{{"", subject}}), subject_(subject) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    // The subject reaches listings and errors as it is.
    if (std::ranges::any_of(subject_, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }))
      return invalid("the subject cannot have control characters");
    return inputs[0].type;
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.check_finite(inputs[0], subject_);
    recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
  }

 private:
  std::string subject_;
};

}  // namespace

TensorRef check_finite(const Arg& x, const std::string& subject) {
  return add_node({"check_finite", {{"subject", subject}}, std::make_shared<CheckFinite>(subject), pass_gradient}, {x});
}

}  // namespace lazuli
